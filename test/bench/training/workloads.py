"""The networks to train, as each runtime gets them."""

from dataclasses import dataclass
from pathlib import Path

from frameworks import mxnet_zoo, pytorch_zoo
from frameworks.nncc import shape_options
from frameworks.pytorch_layers import Layer, nn


@dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, ...]
    budget_mb: int
    in_pytorch: Layer
    in_mxnet: str
    # Whether nncc gets MXNet's symbol rather than PyTorch's export.
    from_mxnet: bool = False
    input_gradient: bool = False
    has_dropout: bool = False

    def files(self) -> tuple[Path, Path]:
        """The model that nncc gets, and its weights."""
        if self.from_mxnet:
            return mxnet_zoo.workload(self.in_mxnet, self.shape)
        return pytorch_zoo.export_module(self.name, self.in_pytorch, self.shape)

    def model(self) -> tuple[Path, list[str]]:
        """The file to compile, and the options that go with it."""
        model, params = self.files()
        options = ["--train", "--params", str(params), *shape_options({"data": self.shape})]
        return model, options + (["--input-gradient", "data"] if self.input_gradient else [])


WORKLOADS = [
    Workload(
        "densenet3d", (32, 3, 16, 112, 112), 1200, nn.DenseNet3d(), "densenet3d", from_mxnet=True
    ),
    Workload(
        "unet",
        (10, 3, 256, 256),
        750,
        nn.UNet(),
        "unet",
        from_mxnet=True,
        input_gradient=True,
        has_dropout=True,
    ),
    Workload("resnet50", (32, 3, 224, 224), 900, nn.resnet50(), "resnet50_v1"),
    Workload(
        "mobilenet-v2",
        (10, 3, 512, 512),
        800,
        nn.mobilenet_v2(),
        "mobilenetv2_1.0",
        has_dropout=True,
    ),
]
