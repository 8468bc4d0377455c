"""Times forward and backward passes in PyTorch, with or without every block checkpointed."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torchvision.models import mobilenetv2, resnet

from tools.frameworks.workers import pytorch_modules
from tools.frameworks.workers.protocol import Job
from tools.frameworks.workers.timing import serve_step_timing

_BLOCKS = (resnet.Bottleneck, mobilenetv2.InvertedResidual, pytorch_modules.Appended)


class Checkpointed(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return checkpoint(super().forward, x, use_reentrant=False)


def load(job: Job) -> Callable[[], object]:
    torch.set_num_threads(job["threads"])
    model = pytorch_modules.build(job["module"]).train()
    if job["recompute"]:
        _checkpoint_blocks(model)
    x = torch.randn(job["shape"], requires_grad=job["input_gradient"])

    def step() -> None:
        model.zero_grad()
        x.grad = None
        y = model(x)
        y.backward(torch.randn_like(y))

    return step


def _checkpoint_blocks(module: nn.Module) -> None:
    """A block is a residual or dense one, or else a sequence of layers that holds no other."""
    for name, child in list(module.named_children()):
        is_innermost = not any(list(part.children()) for part in child.children())
        if isinstance(child, _BLOCKS) or (isinstance(child, nn.Sequential) and is_innermost):
            module.add_module(name, Checkpointed(child))
        else:
            _checkpoint_blocks(child)


if __name__ == "__main__":
    serve_step_timing(load)
