"""Where the programs and the library are, and the commands that start the programs."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from nncc._errors import Error


def home() -> Path:
    """The folder with `bin` and `lib`: the wheel's own, unless `NNCC_HOME` names another."""
    return Path(os.environ.get("NNCC_HOME") or Path(__file__).parent)


def program(name: str) -> Path:
    path = home() / "bin" / name
    if not path.exists():
        raise Error(
            f"there is no '{name}' in {path.parent}; the package nncc has it, and "
            "nncc-runtime only runs plans"
        )
    return path


def main() -> NoReturn:
    """Becomes the program that this command is named after."""
    path = program(Path(sys.argv[0]).name)
    os.execv(path, [str(path), *sys.argv[1:]])
