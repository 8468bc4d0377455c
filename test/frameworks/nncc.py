"""Calls nncc, nncc-inspect and nncc-run, which must be on PATH."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from frameworks import peak_memory
from frameworks.environments import SetupError
from frameworks.workers.protocol import Arrays, load_arrays


class ProgramError(Exception):
    """One of the programs failed, crashed or hung. The message holds the command."""

    def __init__(self, command: str, status: int | None, stderr: str) -> None:
        ending = "did not finish" if status is None else f"ended with status {status}"
        super().__init__(f"{ending}:\n$ {command}\n{stderr.rstrip()}")
        self.command = command
        self.status = status
        self.stderr = stderr


class Refusal(ProgramError):
    """nncc turned a model down as it should: status 1, an error message and no output file."""

    @property
    def reason(self) -> str:
        return self.stderr.partition("error:")[2].strip().partition("\n")[0]


@dataclass(frozen=True)
class Plan:
    """A plan file, in a folder that also takes the arrays passed to the programs."""

    folder: Path
    timeout_seconds: float

    @property
    def path(self) -> Path:
        return self.folder / "model.plan"

    def compile(self, model: Path, options: Sequence[str], constants: Arrays | None = None) -> str:
        """Returns the compiler's warnings."""
        fixed = self._array_options("--constant", constants or {})
        try:
            return self._call(["nncc", model, "-o", self.path, *options, *fixed]).stderr
        except ProgramError as error:
            if error.status == 1 and "error:" in error.stderr and not self.path.exists():
                raise Refusal(error.command, error.status, error.stderr) from None
            raise

    def compile_measured(self, model: Path, options: Sequence[str]) -> tuple[float, int]:
        """Compiles, and returns the compiler's seconds and peak resident bytes."""
        launcher = [sys.executable, "-I", "-S", peak_memory.__file__]
        output = self._call([*launcher, "nncc", model, "-o", self.path, *options])
        seconds, peak_bytes = output.stdout.split()[-2:]
        return float(seconds), int(peak_bytes)

    def inspect(self) -> dict[str, Any]:
        return json.loads(self._call(["nncc-inspect", self.path, "--json"]).stdout)

    def interface(self, *entries: str) -> dict[str, dict[str, Any]]:
        """The inputs and outputs of some entry points, by name."""
        chosen = [entry for entry in self.inspect()["entries"] if entry["name"] in entries]
        return {t["name"]: t for entry in chosen for t in entry["inputs"] + entry["outputs"]}

    def run(
        self, inputs: Arrays, options: Sequence[str] = (), variables: dict[str, str] | None = None
    ) -> Arrays:
        outputs = self.folder / "outputs.npz"
        outputs.unlink(missing_ok=True)
        self._call([*self._run_command(inputs), "-o", outputs, *options], variables)
        return load_arrays(outputs)

    def stream(self, data: Arrays, options: Sequence[str]) -> None:
        """Runs a training plan on a data set."""
        self._call(["nncc-run", self.path, *self._array_options("--data", data), *options])

    def report(self, inputs: Arrays, options: Sequence[str]) -> dict[str, Any]:
        """What nncc-run prints for `--bench` or `--profile`."""
        return json.loads(self._call([*self._run_command(inputs), *options, "--json"]).stdout)

    def _run_command(self, inputs: Arrays) -> list[str | Path]:
        return ["nncc-run", self.path, *self._array_options("--input", inputs)]

    def _array_options(self, flag: str, arrays: Arrays) -> list[str]:
        options = []
        for index, (name, value) in enumerate(arrays.items()):
            file = self.folder / f"{flag.lstrip('-')}{index}.npy"
            np.save(file, np.asarray(value, order="C"))
            options += [flag, f"{name}={file}"]
        return options

    def _call(
        self, command: Sequence[str | Path], variables: dict[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        variables = variables or {}
        shown = shlex.join([*(f"{n}={v}" for n, v in variables.items()), *map(str, command)])
        try:
            process = subprocess.run(
                command,
                env=os.environ | variables,
                capture_output=True,
                errors="replace",
                timeout=self.timeout_seconds,
            )
        except FileNotFoundError:
            raise SetupError(f"{command[0]} is not on PATH: run `tools/dev build`") from None
        except subprocess.TimeoutExpired:
            raise ProgramError(shown, None, f"stopped after {self.timeout_seconds} s") from None
        if process.returncode:
            raise ProgramError(shown, process.returncode, process.stderr)
        return process


def shape_options(shapes: Mapping[str, Sequence[int]]) -> list[str]:
    return [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]


@contextmanager
def temporary_plan(timeout_seconds: float = 600, keep_in: Path | None = None) -> Iterator[Plan]:
    """With `keep_in`, the files of a block that raises stay there, so its commands can be rerun."""
    if keep_in:
        keep_in.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="nncc-", dir=keep_in))
    keep = keep_in is not None
    try:
        yield Plan(folder, timeout_seconds)
        keep = False
    except Refusal:
        keep = False
        raise
    finally:
        if not keep:
            shutil.rmtree(folder)
