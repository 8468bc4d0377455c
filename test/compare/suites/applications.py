"""Packages from PyPI, with `nncc.InferenceSession` in the place of ONNX Runtime's class."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from compare.cases import Case, Options, Outcome, attempt_all
from frameworks.accuracy import Mismatch
from frameworks.applications import ALL, MOST_COMPILATIONS, Application


def run(options: Options) -> Iterator[Outcome]:
    cases = (Case(each.name, partial(_check, each)) for each in ALL if options.selects(each.name))
    yield from attempt_all(cases, options)


def _check(application: Application) -> str:
    theirs = application.start(None)
    with tempfile.TemporaryDirectory() as cache:
        starts = [application.start(Path(cache)) for _ in range(2)]
    error = max(application.check(start, theirs) for start in starts)
    first, second = (start.figures["compilations"] for start in starts)
    if not 0 < max(first) <= MOST_COMPILATIONS or any(second):
        raise Mismatch(f"its models took {first} compilations, and {second} on a second start")
    return f"error {error:.1e}  compilations {first}"
