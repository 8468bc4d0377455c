"""Hands jobs to a worker in a framework's environment, and caches what each job writes."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache as memoize
from pathlib import Path
from typing import Any

from frameworks import cache
from frameworks.environments import PACKAGES_ROOT, Environment
from frameworks.workers.protocol import ERROR_FILE, Job

_PROJECT_IMPORT = re.compile(r"^from (frameworks[\w.]*) import (.*)", re.MULTILINE)


class WorkerError(Exception):
    """A framework could not do a job."""


@dataclass(frozen=True)
class Product:
    """A job's cache folder. Failure is reported on use, so that it fails one case and no more."""

    _folder: Path

    @property
    def folder(self) -> Path:
        if not cache.is_complete(self._folder):
            raise WorkerError((self._folder / ERROR_FILE).read_text())
        return self._folder

    def read_json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text())


@dataclass(frozen=True)
class Worker:
    """A module of frameworks.workers, and where it runs."""

    module: str
    environment: Environment
    variables: tuple[tuple[str, str], ...] = ()

    def run(self, request: Any) -> subprocess.CompletedProcess[str]:
        """Runs the worker once, with `request` as JSON on its standard input."""
        return subprocess.run(
            [self.environment.python(), "-m", self._qualified_name],
            input=json.dumps(request, default=str),
            env=self.environment.process_variables() | dict(self.variables),
            capture_output=True,
            text=True,
        )

    def produce(self, jobs: dict[str, Job]) -> dict[str, Product]:
        """Does, in one process, those of the named jobs that are not in the cache."""
        maker = (self.environment.packages, self.variables, _sources(self._qualified_name))
        maker_key = cache.key_of(maker)
        folders = {
            name: cache.folder_for(self.module, re.sub(r"[^\w.-]", "_", name), maker_key, job)
            for name, job in jobs.items()
        }
        pending = [name for name in jobs if not cache.is_complete(folders[name])]
        if pending:
            subject = pending[0] if len(pending) == 1 else f"{len(pending)} cases"
            print(f"Preparing {subject} with {self.environment.name}", file=sys.stderr)
        for name in pending:
            _start_afresh(folders[name])
        while pending:
            process = self.run([(folders[name], jobs[name]) for name in pending])
            pending = [name for name in pending if not _is_settled(folders[name])]
            if pending:  # The worker died on this job. A new one takes the rest.
                report = f"{self.module} ended with status {process.returncode}\n{process.stderr}"
                (folders[pending.pop(0)] / ERROR_FILE).write_text(report)
        return {name: Product(folder) for name, folder in folders.items()}

    def produce_one(self, name: str, job: Job) -> Product:
        return self.produce({name: job})[name]

    @property
    def _qualified_name(self) -> str:
        return f"frameworks.workers.{self.module}"


def _is_settled(folder: Path) -> bool:
    return cache.is_complete(folder) or (folder / ERROR_FILE).exists()


def _start_afresh(folder: Path) -> None:
    """Also drops what earlier versions of the job left: seeded weights run to gigabytes."""
    name = folder.name.rpartition("-")[0]
    for stale in folder.parent.glob(f"{name}-{'[0-9a-f]' * cache.KEY_LENGTH}"):
        shutil.rmtree(stale)
    folder.mkdir(parents=True)


@memoize
def _sources(module: str) -> list[Path]:
    """A module's file and those of the project's modules that it imports."""
    path = PACKAGES_ROOT / f"{module.replace('.', '/')}.py"
    if not path.exists():
        return []
    found = {path}
    for package, names in _PROJECT_IMPORT.findall(path.read_text()):
        members = [name.partition(" as ")[0] for name in names.split(", ")]
        for imported in (package, *(f"{package}.{member}" for member in members)):
            found.update(_sources(imported))
    return sorted(found)
