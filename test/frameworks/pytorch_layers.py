"""Describes PyTorch modules without importing PyTorch: `nn.Sequential(nn.Linear(3, 4), nn.tanh())`.

A name is that of a module of torch.nn or workers/pytorch/modules.py, of a torchvision model, or of
a function of torch, which takes the input as its first argument.
"""

from collections.abc import Callable
from typing import Any

Layer = dict[str, Any]


class _Layers:
    def __getattr__(self, name: str) -> Callable[..., Layer]:
        def describe(*arguments: Any, **options: Any) -> Layer:
            return {"name": name, "arguments": arguments, "options": options}

        return describe


nn = _Layers()
