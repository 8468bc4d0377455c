"""An ONNX model as it was when its session began."""

import json
import os
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from nncc._compiler import run_compiler
from nncc._errors import CompileError, Error
from nncc._home import program
from nncc.session._cache import Cache, digest_of, key_of

T = TypeVar("T")


def hold(model: str | os.PathLike[str] | bytes) -> BinaryIO:
    """An open file outlasts its name, and a compilation may come long after the constructor."""
    if isinstance(model, str | os.PathLike):
        return open(model, "rb")
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(model)
    file.flush()
    return file


def path_through_descriptor(file: BinaryIO) -> str:
    return f"/proc/{os.getpid()}/fd/{file.fileno()}"


class Source:
    def __init__(self, file: BinaryIO, path: Path | None, cache: Cache) -> None:
        """It takes over `file`, which came from `path` unless that is None."""
        self._file, self._path = file, path
        weakref.finalize(self, file.close)
        self._data_files: list[str] = []
        self._digests = [digest_of(file)]
        status = program("nncc").stat()
        compiler = [status.st_size, status.st_mtime_ns]

        key = key_of("description", compiler, self._digests)
        with cache.locked(key):
            # As `nncc --describe` prints it.
            self.description: dict[str, Any] = cache.read_json(key)
            if not self.description:
                self.description = self.use(
                    lambda model: json.loads(run_compiler(["--describe", "--", model]))
                )
                cache.write_json(key, self.description)
        if data_files := self.description["data_files"]:
            if not path:
                raise CompileError("the model has its weights in other files; give its path")
            self._data_files = [os.path.join(path.parent, name) for name in data_files]
            self._digests += map(_digest_at, self._data_files)
        self.key = key_of(compiler, self._digests)

    def use(self, read: Callable[[str], T]) -> T:
        """Calls `read` with a path of the model, and makes sure that it got the right bytes."""
        # Data files are found from the model's real path.
        model = str(self._path) if self._data_files else path_through_descriptor(self._file)
        try:
            result = read(model)
        except CompileError as error:
            self._require_unchanged()
            raise CompileError(str(error).replace(model, str(self._path or "the model"))) from None
        self._require_unchanged()
        return result

    def _require_unchanged(self) -> None:
        own = _digest_at(str(self._path)) if self._data_files else digest_of(self._file)
        if [own, *map(_digest_at, self._data_files)] != self._digests:
            raise Error(f"'{self._path}' has changed since its session began; make a new one")


def _digest_at(path: str) -> str:
    """Empty for what is no file, of which the compiler will complain."""
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return digest_of(file)
