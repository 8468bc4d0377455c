"""What the suites share: their options, a case, and the outcome of checking one."""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from frameworks.accuracy import Mismatch
from frameworks.environments import SetupError
from frameworks.jobs import WorkerError
from frameworks.nncc import ProgramError

NEEDS_SLOW = "needs --slow"


@dataclass(frozen=True)
class Options:
    models: Path
    only: re.Pattern[str] | None
    slow: bool
    verbose: bool
    prepare: bool
    record: bool
    keep: Path | None

    def selects(self, name: str) -> bool:
        return self.only is None or self.only.search(name) is not None


class Status(Enum):
    PASSED = "pass"
    FAILED = "FAIL"
    SKIPPED = "skip"


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    text: str


class Skip(Exception):
    """Raised by a check that neither passes nor fails."""


@dataclass(frozen=True)
class Case:
    name: str
    # Returns the figures for the case's line, or raises.
    check: Callable[[], str]

    def attempt(self) -> Outcome:
        try:
            return Outcome(self.name, Status.PASSED, self.check())
        except Skip as reason:
            return Outcome(self.name, Status.SKIPPED, str(reason))
        except (Mismatch, ProgramError, WorkerError) as error:
            return Outcome(self.name, Status.FAILED, str(error))
        except SetupError:
            raise
        except Exception:  # Such as an unreadable output file: one case's failure, not the run's.
            return Outcome(self.name, Status.FAILED, traceback.format_exc())


def attempt_all(cases: Iterable[Case], options: Options, at_once: int = 1) -> Iterator[Outcome]:
    """Listing the cases fills the cache, and `--prepare` stops there."""
    if options.prepare:
        list(cases)
    elif at_once == 1:
        yield from map(Case.attempt, cases)
    else:
        with ThreadPoolExecutor(at_once) as pool:
            yield from pool.map(Case.attempt, cases)
