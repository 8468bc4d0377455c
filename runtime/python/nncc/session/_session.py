"""The session itself."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nncc._buffers import as_array
from nncc._errors import DataError
from nncc._instance import Arrays
from nncc._plan import Plan
from nncc.session import _cache, _source
from nncc.session._interface import PROVIDER, ModelMetadata, NodeArg, SessionOptions
from nncc.session._plans import Plans

_PLAN_MARK, _PLAN_MARK_OFFSET = b"NNCC", 8
_ERRORS_ONLY = 3


class InferenceSession:
    """Stands in for ONNX Runtime's class. Any number of threads may run one.

    The model is an ONNX file or its bytes, which is compiled when it first runs and again when
    inputs outgrow the plan, or a plan, which is used as it is. The keywords from `memory_budget`
    to `weights` are those of `compile`. `cache` is the folder that keeps the plans, in at most
    `cache_limit` bytes.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        memory_budget: int | str | None = None,
        prefer: Literal["speed", "memory"] | None = None,
        precision: Literal["f32", "bf16"] | None = None,
        weights: Literal["f32", "f16", "bf16", "int8", "int4"] | None = None,
        cache: str | os.PathLike[str] | None = None,
        cache_limit: int | None = None,
        **ignored: Any,
    ) -> None:
        self._options = sess_options or SessionOptions()
        self.set_providers(providers)
        self._given: Plan | None = None
        self._plans: Plans | None = None
        self._run: Callable[[dict[str, np.ndarray]], Arrays]
        threads = max(self._options.intra_op_num_threads, 0)

        file = _source.hold(path_or_bytes)
        path = Path(file.name) if isinstance(path_or_bytes, str | os.PathLike) else None
        if os.pread(file.fileno(), len(_PLAN_MARK), _PLAN_MARK_OFFSET) == _PLAN_MARK:
            with file:
                self._adopt(Plan(path or _source.path_through_descriptor(file)), threads)
        else:
            store = _cache.Cache(
                Path(cache or _cache.default_folder()),
                _cache.default_limit() if cache_limit is None else cache_limit,
            )
            keywords = {
                "threads": threads or None,
                "memory_budget": memory_budget,
                "prefer": prefer,
                "precision": precision,
                "weights": weights,
            }
            self._open(_source.Source(file, path and path.absolute(), store), store, keywords)
        self._types = {output.name: output.dtype for output in self._outputs}

    def _adopt(self, plan: Plan, threads: int) -> None:
        entry = next((each for each in plan.entries if each.name == "evaluate"), plan.entries[0])
        self._given, self._run = plan, plan.instance(threads=threads).run
        self._inputs = list(map(NodeArg.planned, entry.inputs))
        self._outputs = list(map(NodeArg.planned, entry.outputs))
        self._optional_inputs: list[NodeArg] = []
        self._metadata = ModelMetadata.of(plan.metadata)

    def _open(self, source: _source.Source, cache: _cache.Cache, keywords: dict[str, Any]) -> None:
        is_quiet = self._options.log_severity_level >= _ERRORS_ONLY
        self._plans = Plans(source, cache, keywords, is_quiet)
        self._run = self._plans.run
        self._inputs, self._optional_inputs, self._outputs = (
            list(map(NodeArg.declared, source.description[kind]))
            for kind in ("inputs", "optional_inputs", "outputs")
        )
        self._metadata = ModelMetadata.of(source.description["metadata"])

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[np.ndarray]:
        """The outputs of these names, or with None all of them, in the model's own types."""
        names = output_names or self._types
        for name in names:
            if name not in self._types:
                raise DataError(f"there is no output '{name}' among {list(self._types)}")
        outputs = self._run({name: as_array(value) for name, value in input_feed.items()})
        return [np.asarray(outputs[name], self._types[name]) for name in names]

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._optional_inputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        names = [each if isinstance(each, str) else each[0] for each in providers or ()]
        # ONNX Runtime lists Azure's first on any machine, and runs nothing on it.
        if others := [name for name in names if name not in (PROVIDER, "AzureExecutionProvider")]:
            warnings.warn(f"nncc's sessions run on the CPU, and not on {others}", stacklevel=3)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    @property
    def plan(self) -> Plan | None:
        """The one that ran last."""
        return self._plans.latest if self._plans else self._given

    @property
    def compilations(self) -> int:
        """How many plans this session has had to compile."""
        return self._plans.compilations if self._plans else 0
