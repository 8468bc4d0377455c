"""The worker's side of frameworks.jobs, and the files that every example consists of."""

import importlib
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from frameworks import cache

Job = dict[str, Any]
Arrays = dict[str, np.ndarray]

ERROR_FILE = "error.txt"
INPUTS_FILE = "inputs.npz"
EXPECTED_FILE = "expected.npz"


def serve(do_job: Callable[[Job, Path], None]) -> None:
    """Calls `do_job(job, folder)` for each job on standard input."""
    for name, job in json.load(sys.stdin):
        folder = Path(name)
        try:
            do_job(job, folder)
        except Exception:
            (folder / ERROR_FILE).write_text(traceback.format_exc())
        else:
            cache.mark_complete(folder)


def import_nncc(job: Job) -> Any:
    os.environ["NNCC_HOME"] = job["home"]
    sys.path.append(job["package"])
    return importlib.import_module("nncc")


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with path.open("wb") as file:  # Given a name, NumPy would append `.npz` to it.
        np.savez(file, **arrays)


def load_arrays(path: Path | str) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)
