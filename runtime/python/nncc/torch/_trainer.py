"""Takes the steps of a training loop in an arena."""

import os
import shutil
import tempfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nncc._compiler import File
from nncc._errors import DataError
from nncc.torch._arguments import Arguments
from nncc.torch._plans import CompiledStep, Plans
from nncc.torch._ranks import Ranks
from nncc.torch._refusals import refuse

_STATE_VERSION = "1"


class Trainer:
    """Trains what `optimizer` would of `module`, whose forward returns the loss.

    `example` has forward's arguments by name. The weights and the optimizer's state move into an
    arena of at most `memory_budget` bytes, until `write_back`. Every `accumulate` steps make one
    update, with their mean gradient, scaled down to `clip_norm`. Under `torch.distributed` the mean
    is also over the ranks of `process_group`. Other keywords go to `nncc.compile`.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
        example: Mapping[str, Any],
        *,
        memory_budget: int | str | None = None,
        accumulate: int = 1,
        clip_norm: float | None = None,
        process_group: Any = None,
        options: Sequence[str] = (),
        **compile_options: Any,
    ) -> None:
        if isinstance(module, torch.nn.parallel.DistributedDataParallel):
            module, process_group = module.module, module.process_group
        if accumulate < 1:
            raise ValueError(f"accumulate must be at least 1, got {accumulate}")
        self._module, self._optimizer, self._accumulate = module, optimizer, accumulate
        self._ranks = Ranks(process_group)
        if self._ranks.count > 1 and compile_options.get("target") == "cuda":
            refuse("data-parallel training on a GPU")
        self._keeps_gradients = accumulate > 1 or clip_norm is not None or self._ranks.count > 1
        flags = [] if clip_norm is None else [f"--clip-norm={clip_norm}"]
        flags += [] if self._keeps_gradients else ["--update-in-backward"]
        self._options = compile_options | {
            "memory_budget": memory_budget,
            "options": [*flags, *options],
        }
        # How many steps have added to the gradients since the last update.
        self.pending_steps = 0

        self._ranks.copy_from_first(module.state_dict().values())
        self._start(Arguments.of(module, example))

    def step(self, **batch: Any) -> float:
        """Trains on one batch, at the rates that the optimizer has now, and returns its loss.

        A loss that is not finite raises `DataError`, and changes nothing. A batch of a new shape is
        compiled first.
        """
        arguments = Arguments(batch)
        if self._read_roles() != self._roles:
            self.update()
            self.write_back()
            self._start(arguments)
        elif (step := self._plans.step_for(arguments)) is not self._step:
            self._switch_to(step)

        graph, variables = self._step.graph, self._instance.variables
        carried = {name: self._buffers[name] for name in graph.carried}
        self._ranks.copy_from_first([*self._views("statistic"), *carried.values()])
        outputs = self._instance._forward_to_finite_loss(
            arguments.tensors | carried, self._ranks.holds_for_all
        )
        for name in graph.carried:
            self._buffers[name] = torch.from_numpy(outputs[f"next:{name}"])
        for name, count in graph.counted.items():
            self._buffers[name] += count

        if not self._keeps_gradients:
            self._step.rules.write_settings(variables)
            variables["learning_rate"] = 1
        self._instance.backward()
        self.pending_steps += 1
        if self.pending_steps >= self._accumulate:
            self.update()
        return float(outputs["loss"])

    def update(self) -> None:
        """Applies the mean gradient of any pending steps now, as at the end of an epoch."""
        if not self.pending_steps:
            return
        if self._keeps_gradients:
            self._ranks.add_up(self._views("gradient"))
            self._step.rules.write_settings(self._instance.variables)
            self._instance.update(1, 1 / (self.pending_steps * self._ranks.count))
        self.pending_steps = 0
        # With no gradients this changes nothing, but schedulers and hooks wait for it.
        self._optimizer.zero_grad()
        self._optimizer.step()

    @property
    def gradient_norm(self) -> float | None:
        """That of the last update, before it was clipped. None without `clip_norm`."""
        norm = self._instance.variables.get("gradient_norm")
        return None if norm is None else float(norm)

    def write_back(self) -> None:
        """Gives the module and the optimizer the trained state. Training may go on afterwards."""
        tensors = dict(self._module.named_parameters()) | dict(self._module.named_buffers())
        with torch.no_grad():
            for name in self._names("weight", "statistic"):
                tensors[name].copy_(torch.tensor(self._instance.variables[name]))
            for name, value in self._buffers.items():
                self._module.get_buffer(name).copy_(value)
        self._step.rules.store_state(self._instance.variables)

    def save_plan(self, path: File) -> None:
        """Writes the plan of the last batch's shape, with the weights that the module had then."""
        shutil.copyfile(self._step.path, path)

    def save_state(self, path: File) -> None:
        """Writes all that training has changed, as safetensors."""
        from safetensors.numpy import save_file

        metadata = {"nncc:state_version": _STATE_VERSION, "nncc:pending": str(self.pending_steps)}
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            save_file(self._state(), whole := Path(folder, "state"), metadata)
            os.replace(whole, path)

    def load_state(self, path: File) -> None:
        """Goes on from what `save_state` wrote. A file that does not suit changes nothing."""
        from safetensors import SafetensorError, safe_open

        try:
            file = safe_open(path, "numpy")
        except SafetensorError as error:
            raise DataError(f"'{path}' is damaged, or is not safetensors: {error}") from error
        with file:
            metadata, state = file.metadata() or {}, self._state()
            if metadata.get("nncc:state_version") != _STATE_VERSION:
                raise DataError(f"'{path}' is not a state that this version of nncc.torch saves")
            saved = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
            wanted = {name: value.shape for name, value in state.items()}
            if differences := saved.items() ^ wanted.items():
                name, _ = min(differences)
                raise DataError(
                    f"'{path}' does not suit this trainer: its '{name}' is "
                    f"{saved.get(name, 'absent')}, and the trainer's {wanted.get(name, 'absent')}"
                )
            for name in state:
                if name in self._buffers:
                    self._buffers[name] = torch.from_numpy(file.get_tensor(name))
                else:
                    self._instance.variables[name] = file.get_tensor(name)
            self.pending_steps = int(metadata["nncc:pending"])
        self._offset_seed()

    def _read_roles(self) -> Hashable:
        """What is compiled in, and that a loop may change between epochs."""
        return (
            tuple(layer.training for layer in self._module.modules()),
            tuple(
                (bool(group.get("momentum")), *((id(p), p.requires_grad) for p in group["params"]))
                for group in self._optimizer.param_groups
            ),
        )

    def _start(self, arguments: Arguments) -> None:
        """Takes the state from the module and the optimizer."""
        plans = Plans(self._module, self._optimizer, self._options)
        step = plans.step_for(arguments)
        plan = step.load()
        instance = plan.instance()
        step.rules.load_state(instance.variables)
        self._plans, self._step, self.plan, self._instance = plans, step, plan, instance
        self._roles = self._read_roles()
        self._buffers = {
            name: self._module.get_buffer(name).cpu().clone()
            for name in [*step.graph.carried, *step.graph.counted]
        }
        if "dropout_seed" in instance.variables:
            instance.variables["dropout_seed"] = torch.randint(1 << 31, ())
        self._offset_seed()

    def _offset_seed(self) -> None:
        """Each step adds 1 to the seed, so the ranks' sequences do not meet."""
        variables, rank = self._instance.variables, self._ranks.own
        if "dropout_seed" in variables:
            variables["dropout_seed"] = variables["dropout_seed"] % (1 << 40) + (rank << 40)

    def _switch_to(self, step: CompiledStep) -> None:
        """The state goes by way of the disk, since the budget has no room for two arenas."""
        plan, names = step.load(), self._names()
        if names != [variable.name for variable in plan.variables if variable.is_mutable]:
            refuse("a batch that trains other parameters or layers than the example does")
        with tempfile.TemporaryFile() as spool:
            for name in names:
                np.save(spool, self._instance.variables[name])
            del self._instance
            self._step, self.plan, self._instance = step, plan, plan.instance()
            spool.seek(0)
            for name in names:
                self._instance.variables[name] = np.load(spool)

    def _names(self, *roles: str) -> list[str]:
        return [
            variable.name
            for variable in self.plan.variables
            if variable.is_mutable and (variable.role in roles or not roles)
        ]

    def _views(self, role: str) -> list[torch.Tensor]:
        names = self._names(role) if self._ranks.count > 1 else []
        return [torch.from_numpy(self._instance.variables[name]) for name in names]

    def _state(self) -> dict[str, np.ndarray]:
        buffers = {name: value.numpy() for name, value in self._buffers.items()}
        return {name: self._instance.variables[name] for name in self._names()} | buffers
