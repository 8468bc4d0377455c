"""Times forward and backward passes in PyTorch, with or without every block checkpointed."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torchvision.models import mobilenetv2, resnet

from frameworks.workers.protocol import Arrays, Job, load_arrays
from frameworks.workers.pytorch import modules as pytorch_modules
from frameworks.workers.timing.loop import Run, serve_step_timing

_BLOCKS = (
    resnet.BasicBlock,
    resnet.Bottleneck,
    mobilenetv2.InvertedResidual,
    pytorch_modules.Appended,
)
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class Checkpointed(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return checkpoint(super().forward, x, use_reentrant=False)


def load(job: Job, inputs: Arrays) -> tuple[Callable[[], object], Run]:
    torch.set_num_threads(job["threads"])
    torch.manual_seed(0)
    model = pytorch_modules.build(job["module"]).train()
    if job["state"]:
        model.load_state_dict({n: torch.tensor(v) for n, v in load_arrays(job["state"]).items()})
    if job["recompute"]:
        checkpoint_blocks(model)
    x, head_gradient = (torch.from_numpy(inputs.pop(name)) for name in ("data", "gradient"))
    if job["channels_last"]:
        layout = CHANNELS_LAST[x.dim()]
        model, x = model.to(memory_format=layout), x.contiguous(memory_format=layout)
    x.requires_grad_(job["input_gradient"])
    last_output: list[Tensor] = []

    def step() -> None:
        model.zero_grad()
        x.grad = None
        y = model(x)
        y.backward(head_gradient)
        last_output[:] = [y.detach()]

    return step, lambda: [*last_output, *(weight.grad for weight in model.parameters())]


def checkpoint_blocks(module: nn.Module) -> None:
    """A block is a residual or dense one, or else a sequence of layers that holds no other."""
    for name, child in list(module.named_children()):
        is_innermost = not any(list(part.children()) for part in child.children())
        if isinstance(child, _BLOCKS) or (isinstance(child, nn.Sequential) and is_innermost):
            module.add_module(name, Checkpointed(child))
        else:
            checkpoint_blocks(child)


if __name__ == "__main__":
    serve_step_timing(load)
