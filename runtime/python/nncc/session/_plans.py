"""A model's plans: those that are loaded, those in the cache, and new ones."""

import os
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache as memoize
from pathlib import Path
from typing import Any

import numpy as np

from nncc._compiler import compile
from nncc._errors import CompileError, CompileWarning, DataError
from nncc._instance import Arrays
from nncc._plan import Plan
from nncc.session._bounds import FIRST_DATA_BOUND, Bounds, Shapes, data_bound_for, propose
from nncc.session._cache import Cache, key_of
from nncc.session._source import Source

# What the runtime says when a wider plan, or one of fixed sizes, would do.
_OVER_BOUND = re.compile(r"has reached (\d+), which is over its bound of (\d+)")
_UNSUITED_SIZES = re.compile("at these sizes|has size|has shape")
_MOST_LOADED, _MOST_REMEMBERED = 4, 64


@memoize
def _processor_features() -> list[str]:
    return re.findall(r"^flags.*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[:1]


def _machine() -> list[Any]:
    """All that the compiler's default target depends on."""
    variables = ("OMP_NUM_THREADS", "ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")
    return [_processor_features(), len(os.sched_getaffinity(0)), *map(os.environ.get, variables)]


@dataclass
class _History:
    """What all the processes that share a cache have met with one model. The newest come first."""

    # Those shapes that called for a plan.
    seen: list[Shapes]
    compiled: list[Bounds]

    def add(self, shapes: Shapes, bounds: Bounds) -> None:
        self.seen = [shapes, *self.seen][:_MOST_REMEMBERED]
        others = [each for each in self.compiled if not bounds.includes(each)]
        self.compiled = [bounds, *others][:_MOST_REMEMBERED]


class Plans:
    def __init__(
        self, source: Source, cache: Cache, keywords: Mapping[str, Any], is_quiet: bool
    ) -> None:
        self._source, self._cache = source, cache
        self._keywords, self._is_quiet = keywords, is_quiet
        self._key = key_of(source.key, keywords, _machine())
        inputs = source.description["inputs"] + source.description["optional_inputs"]
        self._declared = {each["name"]: each for each in inputs}
        self._symbols = {each["name"]: each["symbols"] or [] for each in inputs}
        self._history = _History([], [])
        self._loaded: list[tuple[Bounds, Plan]] = []
        self._last: tuple[Shapes, Bounds, Plan] | None = None
        self._lock = threading.Lock()
        self.compilations = 0

    @property
    def latest(self) -> Plan | None:
        return self._last[2] if self._last else None

    def run(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        shapes = {name: array.shape for name, array in inputs.items()}
        last = self._last
        _, bounds, plan = last if last and last[0] == shapes else self._choose(shapes)
        while True:
            try:
                return plan.run(inputs)
            except DataError as error:
                over = _OVER_BOUND.search(str(error))
                if over and int(over[2]) == bounds.data:
                    wanted = replace(bounds, data=data_bound_for(int(over[1])))
                elif _UNSUITED_SIZES.search(str(error)) and not bounds.is_exact:
                    # As where a size of 1 broadcasts, which one that varies never does.
                    wanted = Bounds.exactly(shapes, bounds.data)
                else:
                    raise
            _, bounds, plan = self._choose(shapes, wanted)

    def _choose(self, shapes: Shapes, wanted: Bounds | None = None) -> tuple[Shapes, Bounds, Plan]:
        with self._lock:
            fitting = (
                each
                for each in self._loaded
                if (each[0] == wanted if wanted else each[0].covers(shapes))
            )
            if not (found := next(fitting, None)):
                self._require_declared(shapes)
                found = self._find_or_compile(shapes, wanted)
                others = [each for each in self._loaded if not found[0].includes(each[0])]
                self._loaded = [found, *others][:_MOST_LOADED]
            self._last = (shapes, *found)
            return self._last

    def _require_declared(self, shapes: Shapes) -> None:
        """The compiler would let these shapes override the model's own."""
        required = [each["name"] for each in self._source.description["inputs"]]
        if missing := [name for name in required if name not in shapes]:
            raise DataError(f"the model also needs the inputs {missing}")
        for name, shape in shapes.items():
            if name not in self._declared:
                raise DataError(f"there is no input '{name}' among {required}")
            stated = self._declared[name]["shape"]
            if stated is not None and (
                len(stated) != len(shape)
                or any(isinstance(a, int) and a != b for a, b in zip(stated, shape, strict=True))
            ):
                raise DataError(
                    f"the input '{name}' has shape {shape}, but the model takes {stated}"
                )

    def _find_or_compile(self, shapes: Shapes, wanted: Bounds | None) -> tuple[Bounds, Plan]:
        with self._cache.locked(self._key):
            if stored := self._cache.read_json(self._key):
                self._history = _History(stored["seen"], [Bounds(**b) for b in stored["compiled"]])
            history = self._history
            for bounds in history.compiled:
                if bounds == wanted if wanted else bounds.covers(shapes):
                    return bounds, self._fetch(bounds)
            data = max((each.data for each in history.compiled), default=FIRST_DATA_BOUND)
            seen = [*history.seen, shapes]
            *hopes, last = [wanted] if wanted else propose(seen, self._symbols, data)
            bounds, plan = self._first_to_compile(hopes) or (last, self._fetch(last))
            history.add(shapes, bounds)
            self._cache.write_json(self._key, asdict(history))
            return bounds, plan

    def _first_to_compile(self, hopes: list[Bounds]) -> tuple[Bounds, Plan] | None:
        for bounds in hopes:
            with suppress(CompileError):
                return bounds, self._fetch(bounds)
        return None

    def _fetch(self, bounds: Bounds) -> Plan:
        keywords = {**self._keywords, **bounds.compiler_keywords(self._symbols)}

        def make(path: Path) -> Plan:
            with self._heeding_log_level():
                plan = self._source.use(lambda model: compile(model, path, **keywords))
            self.compilations += 1
            return plan

        return self._cache.fetch(key_of(self._key, asdict(bounds)), make, Plan)

    @contextmanager
    def _heeding_log_level(self) -> Iterator[None]:
        if not self._is_quiet:
            yield
            return
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CompileWarning)
            yield
