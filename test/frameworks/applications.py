"""Packages from PyPI that are built around ONNX Runtime, and whose session class is replaced."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from frameworks.accuracy import Mismatch, check_outputs
from frameworks.decoders import python_package
from frameworks.environments import APPLICATIONS, PYTORCH, Environment
from frameworks.jobs import Worker, WorkerError
from frameworks.published import PIPER_FILE
from frameworks.workers.protocol import Arrays, load_arrays

MOST_COMPILATIONS = 3
_TEXT = (
    "A compiler that knows every shape can count the bytes before anything runs. So it does. "
    "The small machine in the corner has little memory to spare, and the people who look after "
    "it would rather know the worst today than find out on a busy night. Will it fit? "
    "They name a number, and the plan keeps to it."
)


@dataclass(frozen=True)
class Start:
    """What one process did."""

    figures: dict[str, Any]
    results: Arrays


@dataclass(frozen=True)
class Application:
    name: str
    environment: Environment = APPLICATIONS
    tolerance: float = 1e-4

    def start(self, cache: Path | None, seconds: float = 0) -> Start:
        """On nncc with that cache, or on ONNX Runtime. It then repeats its work for `seconds`."""
        job: dict[str, Any] = {"name": self.name, "text": _TEXT, "seconds": seconds}
        if self.name in ("piper", "silero"):
            speaker = Worker("applications.speech", APPLICATIONS)
            job["speech"] = speaker.produce_one(
                "speech", {"voice": PIPER_FILE, "text": _TEXT}
            ).folder
        if cache:
            job |= {"cache": cache, **python_package()}
        with tempfile.TemporaryDirectory() as folder:
            outputs = Path(folder, "outputs.npz")
            process = Worker("applications.run", self.environment).run(job | {"outputs": outputs})
            if process.returncode:
                raise WorkerError(f"{self.name} failed:\n{process.stderr}")
            return Start(json.loads(process.stdout.splitlines()[-1]), load_arrays(outputs))

    def check(self, ours: Start, theirs: Start) -> float:
        """Returns the error in the floats. All else must be the same."""
        floats = {name: y for name, y in theirs.results.items() if y.dtype.kind == "f"}
        for name, expected in theirs.results.items():
            if not expected.size:
                raise Mismatch(f"ONNX Runtime finds no {name}, so there is nothing to compare")
            if name not in floats and not np.array_equal(ours.results[name], expected):
                raise Mismatch(f"the {name} are {ours.results[name]}, and not {expected}")
        return check_outputs({name: ours.results[name] for name in floats}, floats, self.tolerance)


ALL = [
    Application("rapidocr", tolerance=1e-3),
    Application("magika"),
    Application("silero", PYTORCH),
    # See `published.MODELS`.
    Application("piper", tolerance=5e-3),
]
