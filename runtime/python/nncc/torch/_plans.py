"""Compiles a module's training step, once for each form of batch."""

import tempfile
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from nncc._compiler import compile
from nncc._errors import CompileWarning
from nncc._plan import Plan
from nncc.torch._arguments import Arguments
from nncc.torch._export import TrainingGraph, export_for_training
from nncc.torch._optimizer import Rules

# Each holds the frozen weights.
_MOST_ON_DISK = 16


@dataclass(frozen=True)
class CompiledStep:
    path: Path
    summary: str
    graph: TrainingGraph
    rules: Rules

    def load(self) -> Plan:
        plan = Plan(self.path)
        plan.summary = self.summary
        return plan


class Plans:
    """The files wait on disk, so that only the one in use takes memory."""

    def __init__(
        self, module: torch.nn.Module, optimizer: torch.optim.Optimizer, options: Mapping[str, Any]
    ) -> None:
        self._module, self._optimizer, self._options = module, optimizer, options
        self._folder = tempfile.TemporaryDirectory(prefix="nncc-")
        # The one that was used last comes last.
        self._steps: dict[Hashable, CompiledStep] = {}
        self._compiled = 0

    def step_for(self, arguments: Arguments) -> CompiledStep:
        step = self._steps.pop(arguments.form, None) or self._compile(arguments)
        self._steps[arguments.form] = step
        if len(self._steps) > _MOST_ON_DISK:
            self._steps.pop(next(iter(self._steps))).path.unlink()
        return step

    def _compile(self, arguments: Arguments) -> CompiledStep:
        self._compiled += 1
        if self._compiled == _MOST_ON_DISK // 2:
            warnings.warn(
                "each new shape of a batch is compiled, and there have been many; pad to a few "
                "lengths, as a tokenizer's pad_to_multiple_of does",
                CompileWarning,
                stacklevel=5,
            )
        Rules.check(self._optimizer)
        path = Path(self._folder.name, f"{self._compiled}.plan")
        with tempfile.TemporaryDirectory(prefix="nncc-") as folder:
            graph = export_for_training(self._module, arguments, model := Path(folder, "step.onnx"))
            rules = Rules(self._module, self._optimizer, graph.names)
            options = {**self._options}
            options["options"] = [*rules.compiler_options(), *options["options"]]
            plan = compile(model, path, train=True, loss="output", **options)
        return CompiledStep(path, plan.summary, graph, rules)
