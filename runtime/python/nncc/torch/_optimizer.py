"""Describes a PyTorch optimizer to the compiler, and moves its state in and out of an arena."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from nncc._instance import Variables
from nncc.torch._refusals import refuse

# PyTorch's names for an optimizer's state, and the plan's.
_PREFIXES = {
    "momentum_buffer": "momentum:",
    "exp_avg": "adam_mean:",
    "exp_avg_sq": "adam_variance:",
}
_UNSUPPORTED = ("amsgrad", "dampening", "differentiable", "maximize")


def _settings_of(group: Mapping[str, Any]) -> dict[str, float]:
    """As `--group` names them, in the order of `group_settings`."""
    beta1, beta2 = group.get("betas", (0, 0))
    settings = {
        "rate": group["lr"],
        "weight-decay": group["weight_decay"],
        "momentum": group.get("momentum", 0),
        "beta1": beta1,
        "beta2": beta2,
        "epsilon": group.get("eps", 0),
    }
    return {name: float(value) for name, value in settings.items()}


def _shared(optimizer: torch.optim.Optimizer, key: str) -> bool:
    values = {bool(group.get(key)) for group in optimizer.param_groups}
    if len(values) > 1:
        refuse(f"parameter groups that differ in {key}")
    return values.pop()


class Rules:
    """What an optimizer does to those of a module's parameters that a graph reads."""

    def __init__(
        self, module: torch.nn.Module, optimizer: torch.optim.Optimizer, read: Collection[str]
    ) -> None:
        self._optimizer = optimizer
        names = {parameter: name for name, parameter in module.named_parameters()}
        # The names in each of the optimizer's groups, by its number, unless there are none.
        self._groups: dict[int, list[str]] = {}
        self.trained: dict[str, torch.Tensor] = {}
        for number, group in enumerate(optimizer.param_groups):
            for parameter in filter(lambda each: each.requires_grad, group["params"]):
                if parameter not in names:
                    refuse("an optimizer with a parameter that is not the module's")
                if (name := names[parameter]) not in read:
                    continue
                if parameter.dtype != torch.float32:
                    refuse(f"the training of '{name}' in {parameter.dtype}", "call .float() on it")
                self._groups.setdefault(number, []).append(name)
                self.trained[name] = parameter
        if not self.trained:
            refuse("an optimizer that has none of the parameters that the loss depends on")

    @staticmethod
    def check(optimizer: torch.optim.Optimizer) -> None:
        if type(optimizer) not in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW):
            refuse(f"the optimizer {type(optimizer).__name__}", "use SGD, Adam or AdamW")
        for group in optimizer.param_groups:
            for key in filter(group.get, _UNSUPPORTED):
                refuse(f"the optimizer's {key}={group[key]}")

    def compiler_options(self) -> list[str]:
        if isinstance(self._optimizer, torch.optim.SGD):
            options = ["--optimizer=sgd"]
            if _shared(self._optimizer, "nesterov"):
                options += ["--momentum=0", "--nesterov"]
        else:
            is_decoupled = _shared(self._optimizer, "decoupled_weight_decay")
            options = [f"--optimizer={'adamw' if is_decoupled else 'adam'}"]
        # Whoever runs the saved plan gives the rate of the fastest group.
        groups = self._optimizer.param_groups
        rates = [float(group.get("initial_lr", group["lr"])) for group in groups]
        for number, names in self._groups.items():
            rate = rates[number] / max(rates) if max(rates) else 1
            settings = _settings_of(groups[number]) | {"rate": rate}
            spelled = ",".join(f"{name}={value}" for name, value in settings.items())
            options.append(f"--group={','.join(names)}:{spelled}")
        return options + [f"--train-only={name}" for name in self.trained]

    def write_settings(self, variables: Variables) -> None:
        """They include the rates, so the plan's own `learning_rate` must be 1."""
        table = variables["group_settings"].copy()
        for row, number in enumerate(self._groups, start=1):
            settings = _settings_of(self._optimizer.param_groups[number])
            shares = {beta: 1 - settings[beta] for beta in ("beta1", "beta2")}
            table[row] = list((settings | shares).values())
        variables["group_settings"] = table

    def _states(self, variables: Variables) -> Iterator[tuple[torch.Tensor, str, str]]:
        for name, parameter in self.trained.items():
            for key, prefix in _PREFIXES.items():
                if prefix + name in variables:
                    yield parameter, key, prefix + name

    def load_state(self, variables: Variables) -> None:
        steps = set()
        for parameter, key, name in self._states(variables):
            state = self._optimizer.state.get(parameter, {})
            steps.add(float(state.get("step", 0)))
            if state.get(key) is not None:
                variables[name] = state[key].cpu()
        if len(steps) > 1:
            refuse("Adam on parameters that have taken unequal numbers of steps", "make a new one")
        if "adam_step" in variables:
            variables["adam_step"] = np.float32(max(steps, default=0))

    def store_state(self, variables: Variables) -> None:
        for parameter, key, name in self._states(variables):
            state = self._optimizer.state[parameter]
            state[key] = torch.tensor(variables[name], device=parameter.device)
            if "adam_step" in variables:
                state["step"] = torch.tensor(variables["adam_step"])
