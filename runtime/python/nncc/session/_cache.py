"""Files that are costly to make, in a folder of limited size that processes share."""

import fcntl
import hashlib
import json
import os
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from nncc._errors import CompileWarning, PlanError

T = TypeVar("T")

# A key, and then the entry's seal, or else a mark that it is being written.
_OURS = re.compile(r"[0-9a-f]{32}\.([0-9a-f]{32}|partial)")
_ABANDONED_SECONDS = 3600


def key_of(*ingredients: Any) -> str:
    return hashlib.sha256(json.dumps(ingredients, sort_keys=True).encode()).hexdigest()[:32]


def digest_of(file: BinaryIO) -> str:
    """It leaves the file's position alone, which forked processes share."""
    digest, offset = hashlib.sha256(), 0
    while part := os.pread(file.fileno(), 1 << 18, offset):
        digest.update(part)
        offset += len(part)
    return digest.hexdigest()


def default_folder() -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NNCC_PLAN_CACHE") or Path(root, "nncc", "plans"))


def default_limit() -> int:
    return int(float(os.environ.get("NNCC_PLAN_CACHE_MB") or 2000) * 1e6)


class Cache:
    """An entry's name seals its key and its contents, so one that is damaged is never loaded."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder.absolute(), limit

    @contextmanager
    def locked(self, key: str) -> Iterator[None]:
        """Keeps two processes from making the same thing. It does not nest."""
        with ExitStack() as stack:
            # Where nothing can be written, there is nothing to guard.
            with suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                # Keys share locks, since a lock's file can never be removed.
                descriptor = os.open(
                    self._folder / f"{key[:2]}.lock", os.O_RDWR | os.O_CREAT, 0o666
                )
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                # A child that was forked meanwhile has the descriptor too.
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            yield

    def read(self, key: str, load: Callable[[Path], T]) -> T | None:
        for path in self._folder.glob(f"{key}.*"):
            # Another process may evict it at any time.
            with suppress(OSError, PlanError):
                if path == self._sealed(key, path):
                    with suppress(OSError):
                        os.utime(path)
                    return load(path)
        return None

    def write(self, key: str, make: Callable[[Path], T]) -> T:
        """`make` writes a file, and gives what it has loaded from that. Hold the lock."""
        if not os.access(self._folder, os.W_OK | os.X_OK) or not self._folder.is_dir():
            warnings.warn(
                f"'{self._folder}' cannot be written, so each start compiles again; name another "
                "folder with cache= or NNCC_PLAN_CACHE",
                CompileWarning,
                stacklevel=1,
            )
            with tempfile.TemporaryDirectory(prefix="nncc-") as folder:
                return make(Path(folder, key))
        partial = self._folder / f"{key}.partial"
        value = make(partial)
        sealed = partial.replace(self._sealed(key, partial))
        for stale in set(self._folder.glob(f"{key}.*")) - {sealed}:
            stale.unlink(missing_ok=True)
        self._evict()
        return value

    def fetch(self, key: str, make: Callable[[Path], T], load: Callable[[Path], T]) -> T:
        found = self.read(key, load)
        return self.write(key, make) if found is None else found

    def read_json(self, key: str) -> Any:
        return self.read(key, lambda path: json.loads(path.read_bytes()))

    def write_json(self, key: str, value: Any) -> None:
        self.write(key, lambda path: path.write_text(json.dumps(value)))

    def _sealed(self, key: str, path: Path) -> Path:
        with path.open("rb") as file:
            return self._folder / f"{key}.{key_of(key, digest_of(file))}"

    def _evict(self) -> None:
        """Keeps the entries that were used last. A process that has another one mapped runs on."""
        entries = []
        for path in self._folder.iterdir():
            with suppress(OSError):
                if _OURS.fullmatch(path.name):
                    entries.append((path.stat(), path))
        room = self._limit
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            if path.suffix == ".partial":
                is_kept = time.time() - status.st_mtime < _ABANDONED_SECONDS
            elif is_kept := status.st_size <= room:
                room -= status.st_size
            if not is_kept:
                with suppress(OSError):
                    path.unlink()
