"""Compiles a PyTorch network ahead of time with Inductor, which is its fastest form on a CPU."""

from pathlib import Path

import torch
from torch._inductor import aoti_compile_and_package

from frameworks.workers.protocol import Job, serve
from frameworks.workers.pytorch import networks as pytorch_networks


def save(job: Job, folder: Path) -> None:
    model = pytorch_networks.build(job["source"], job["identifier"], job["shape"]).eval()
    torch.set_num_threads(job["threads"])
    with torch.no_grad():
        program = torch.export.export(model, (torch.randn(job["shape"]),))
        # Freezing folds the batch norms, and packs the weights for oneDNN in channels-last.
        options = {"freezing": True}
        aoti_compile_and_package(
            program, package_path=str(folder / "model.pt2"), inductor_configs=options
        )


if __name__ == "__main__":
    serve(save)
