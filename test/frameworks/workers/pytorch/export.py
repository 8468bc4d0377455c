"""Exports a PyTorch network to ONNX, and records what PyTorch computes."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, Job, save_arrays, serve
from frameworks.workers.pytorch import networks as pytorch_networks

# The most that f32 may differ from f64 in PyTorch itself, if a comparison is to mean anything.
_CONDITION_LIMIT = 2e-5


def export(job: Job, folder: Path) -> None:
    model = pytorch_networks.build(job["source"], job["identifier"], job["shape"]).eval()
    x = torch.randn(job["shape"], generator=torch.Generator().manual_seed(1))
    if job["half_weights"]:
        # nncc computes an f16 model in f32, so PyTorch does too, from the same rounded values.
        model, x = model.half().float(), x.half().float()
    with torch.no_grad():
        outputs = model(x)
        _check_conditioning(outputs, copy.deepcopy(model).double()(x.double()))
    expected = {f"output{index}": y.numpy() for index, y in enumerate(outputs)}
    if job["half_weights"]:
        model, x = model.half(), x.half()
    save_arrays(folder / INPUTS_FILE, {"input": x.numpy()})
    save_arrays(folder / EXPECTED_FILE, expected)

    options: dict[str, Any] = {}
    if job["symbolic_batch"]:
        x = x[:2]  # Traced at another batch size than the one that it is run at.
        if job["exporter"] == "dynamo":
            options["dynamic_shapes"] = ({0: "batch"},)
        else:
            options["dynamic_axes"] = {name: {0: "batch"} for name in ("input", *expected)}
    torch.onnx.export(
        model,
        (x,),
        folder / "model.onnx",
        input_names=["input"],
        output_names=list(expected),
        dynamo=job["exporter"] == "dynamo",
        opset_version=job["opset"],
        external_data=job["external_data"],
        **options,
    )


def _check_conditioning(outputs: tuple[Tensor, ...], exact: tuple[Tensor, ...]) -> None:
    for single, double in zip(outputs, exact, strict=True):
        error = float((single - double).abs().max() / double.abs().max())
        if not error < _CONDITION_LIMIT:
            raise ValueError(f"the network is ill-conditioned: f32 and f64 differ by {error:.1e}")


if __name__ == "__main__":
    serve(export)
