"""Exports a PyTorch module to ONNX for training, or as PyTorch does by default."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from frameworks.workers.protocol import Job, save_arrays, serve
from frameworks.workers.pytorch import modules as pytorch_modules
from frameworks.workers.training.oracle import STATE_FILE

_EXPORTERS: dict[str, dict[str, Any]] = {
    "training": {
        "dynamo": False,
        "training": torch.onnx.TrainingMode.TRAINING,
        "do_constant_folding": False,
    },
    "torchscript": {"dynamo": False},
    "dynamo": {"dynamo": True},
}


def export(model: nn.Module, x: Tensor, folder: Path, exporter: str, **options: Any) -> None:
    """The sample input disturbs the exported running statistics, so the true ones are saved too."""
    save_arrays(folder / STATE_FILE, {n: v.numpy() for n, v in model.state_dict().items()})
    torch.onnx.export(
        copy.deepcopy(model).train(exporter == "training"),
        (x,),
        folder / "model.onnx",
        input_names=["data"],
        output_names=["output"],
        **_EXPORTERS[exporter],
        **options,
    )


def _write(job: Job, folder: Path) -> None:
    torch.manual_seed(0)
    # A small sample keeps the export quick, and leaves the batch size to `--shape`.
    any_batch = {"dynamic_axes": {"data": {0: "batch"}}} if job["exporter"] == "training" else {}
    x = torch.randn(job["shape"])
    export(pytorch_modules.build(job["module"]), x, folder, job["exporter"], **any_batch)


if __name__ == "__main__":
    serve(_write)
