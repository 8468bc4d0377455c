"""Measures how far nncc's training, and PyTorch's in float32, stray from PyTorch's in float64."""

import copy
import json
import sys
from collections.abc import Callable
from functools import partial

import torch

from frameworks.workers.protocol import Job, import_nncc
from frameworks.workers.pytorch import finetuning

_STEPS = 20


def _trained(module: torch.nn.Module) -> torch.Tensor:
    return torch.cat([p.detach().double().ravel() for p in module.parameters() if p.requires_grad])


def main(job: Job) -> dict[str, float]:
    start = finetuning.build(job, drops_out=False)
    batches = [finetuning.random_batch(job, job["shape"]) for _ in range(_STEPS)]

    def losses_of(step: Callable[[finetuning.Batch], float], dtype: torch.dtype) -> torch.Tensor:
        def convert(x: torch.Tensor) -> torch.Tensor:
            return x.to(dtype) if x.is_floating_point() else x

        losses = [step({name: convert(x) for name, x in batch.items()}) for batch in batches]
        return torch.tensor(losses, dtype=torch.float64)

    def in_pytorch(dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
        module = copy.deepcopy(start).to(dtype)
        step = partial(finetuning.step_in_pytorch, module, finetuning.optimizer_for(job, module))
        return losses_of(step, dtype), _trained(module)

    (exact_losses, exact), single = in_pytorch(torch.float64), in_pytorch(torch.float32)
    module = copy.deepcopy(start)
    optimizer = finetuning.optimizer_for(job, module)
    trainer = import_nncc(job).torch.Trainer(module, optimizer, batches[0])
    losses = losses_of(lambda batch: trainer.step(**batch), torch.float32)
    trainer.write_back()
    for before, after in zip(start.parameters(), module.parameters(), strict=True):
        assert before.requires_grad or torch.equal(before, after), "a frozen weight has changed"

    figures, change = {}, (exact - _trained(start)).norm()
    for name, (own_losses, weights) in (("pytorch", single), ("nncc", (losses, _trained(module)))):
        figures[f"{name}_losses"] = float((own_losses / exact_losses - 1).abs().max())
        figures[f"{name}_weights"] = float((weights - exact).norm() / change)
    return figures


if __name__ == "__main__":
    print(json.dumps(main(json.load(sys.stdin))))
