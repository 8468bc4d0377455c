"""Folders under $NNCC_CACHE, named by a hash of whatever makes their contents."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

KEY_LENGTH = 12
_COMPLETE = ".complete"


def key_of(ingredients: Any) -> str:
    """Hashes a JSON value, in which a Path stands for its file's bytes."""
    recipe = json.dumps(ingredients, sort_keys=True, default=_file_digest)
    return hashlib.sha256(recipe.encode()).hexdigest()[:KEY_LENGTH]


def folder_for(kind: str, name: str, *ingredients: Any) -> Path:
    root = os.environ.get("NNCC_CACHE") or Path.home() / ".cache" / "nncc"
    return Path(root).resolve() / kind / f"{name}-{key_of(ingredients)}"


def is_complete(folder: Path) -> bool:
    return (folder / _COMPLETE).exists()


def mark_complete(folder: Path) -> None:
    """Called last, so that an interrupted job is done again."""
    (folder / _COMPLETE).touch()


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
