"""Saves a module as TorchScript with weights of zero, which compress to almost nothing."""

from pathlib import Path

import torch

from frameworks.workers.protocol import Job, serve
from frameworks.workers.pytorch import modules as pytorch_modules


def save(job: Job, folder: Path) -> None:
    # A trace keeps these settings, whatever they are when it runs.
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, job["tf32"]
    model = pytorch_modules.build(job["module"]).train(job["trains"])
    traced = torch.jit.trace(model, torch.randn(2, *job["shape"][1:]), check_trace=False)
    for parameter in traced.parameters():
        parameter.detach().zero_()
    torch.jit.save(traced, folder / "model.pt")


if __name__ == "__main__":
    serve(save)
