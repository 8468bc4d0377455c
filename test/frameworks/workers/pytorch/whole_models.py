"""Exports whole models as their users do: with open sizes, post-processing and caches."""

import shutil
from pathlib import Path

import torch
import torchvision
from optimum.exporters.onnx import main_export

from frameworks.workers.protocol import Job, serve


def _export_detector(name: str, model: Path) -> None:
    torch.manual_seed(0)
    # With seeded weights, every class has about the same low score.
    settings = {"box_score_thresh": 0.01} if "rcnn" in name else {}
    network = torchvision.models.get_model(name, weights=None, weights_backbone=None, **settings)
    # Seeded weights give useful features only once the norms have seen an image.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        photos = torch.rand(2, 3, 19, 25).repeat_interleave(16, 2).repeat_interleave(16, 3)
        images, _ = network.eval().transform(list(photos))
        network.backbone.train()(images.tensors)
    outputs = ["boxes", "labels", "scores", "masks"][: 4 if "mask" in name else 3]
    torch.onnx.export(
        network.eval(),
        ([torch.rand(3, 300, 400)],),
        model,
        dynamo=False,
        opset_version=17,
        input_names=["image"],
        output_names=outputs,
        dynamic_axes={"image": {1: "height", 2: "width"}},
    )


def export(job: Job, folder: Path) -> None:
    if "detector" in job:
        _export_detector(job["detector"], folder / "model.onnx")
        return
    main_export(job["repository"], folder / "all", task=job["task"], do_validation=False)
    (folder / "all" / job["file"]).rename(folder / "model.onnx")
    shutil.rmtree(folder / "all")


if __name__ == "__main__":
    serve(export)
