"""Saves a PyTorch network as frozen TorchScript, which is its fastest form on a CPU."""

from pathlib import Path

import torch

from tools.frameworks.workers import pytorch_networks
from tools.frameworks.workers.protocol import Job, serve


def save(job: Job, folder: Path) -> None:
    model = pytorch_networks.build(job["source"], job["identifier"], job["shape"]).eval()
    with torch.no_grad():
        traced = torch.jit.trace(model, torch.randn(1, *job["shape"][1:]), check_trace=False)
    torch.jit.save(torch.jit.freeze(traced), folder / "model.pt")


if __name__ == "__main__":
    serve(save)
