"""Finds what in a module's training no traced graph can follow."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import torch
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from nncc._errors import CompileError


def refuse(what: str, remedy: str = "") -> NoReturn:
    raise CompileError(f"nncc cannot follow {what}" + (remedy and f"; {remedy}"))


def check_module(module: torch.nn.Module) -> None:
    for name, layer in module.named_modules():
        where = f"'{name}'" if name else "the module"
        if layer._backward_hooks or layer._backward_pre_hooks:
            refuse(f"the backward hook on {where}")
        if getattr(layer, "gradient_checkpointing", False) and layer.training:
            refuse(
                f"the gradient checkpointing of {where}", "turn it off, and give a memory_budget"
            )
        if isinstance(layer, _BatchNorm) and layer.training:
            if isinstance(layer, torch.nn.SyncBatchNorm):
                refuse(f"the SyncBatchNorm {where}")
            if layer.momentum is None and layer.track_running_stats:
                refuse(f"the cumulative average of {where}", "give it a momentum")
    for name, parameter in module.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            refuse(f"the gradient hook on '{name}'")


def check_backward_graph(loss: torch.Tensor) -> None:
    """A trace keeps only the forward of a custom function, and would differentiate that."""
    seen, pending = set(), [loss.grad_fn]
    while pending:
        if (node := pending.pop()) is None or node in seen:
            continue
        seen.add(node)
        if function := getattr(node, "_forward_cls", None):
            refuse(
                f"the backward of the custom autograd function {function.__name__}",
                "write it with PyTorch's own operators and detach()",
            )
        pending += [earlier for earlier, _ in node.next_functions]


class _Watcher(TorchFunctionMode):
    _last_draw: torch.Tensor | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.Tensor.register_hook:
            refuse("a gradient hook that forward registers")
        # The tracer knows it only by this name.
        if func == torch.Tensor.data.__get__:
            return args[0].detach()
        # Many transformers skip a layer if `torch.rand([]) < layerdrop`, which is mostly 0.
        if (
            func is torch.Tensor.lt
            and args[0] is self._last_draw
            and isinstance(args[1], int | float)
            and args[1] == 0
        ):
            return False
        result = func(*args, **(kwargs or {}))
        if func is torch.rand and result.ndim == 0:
            self._last_draw = result
        return result


@contextmanager
def watching_forward() -> Iterator[None]:
    """A trace would keep one draw of a random number that is not PyTorch's."""

    def states() -> dict[str, Any]:
        return {"Python's random": random.getstate(), "numpy.random": repr(np.random.get_state())}

    before = states()
    with _Watcher():
        yield
    for name, state in states().items():
        if state != before[name]:
            refuse(f"the use of {name} in forward", "draw with torch.rand, or pass the numbers in")
