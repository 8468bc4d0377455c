"""The networks that come from PyTorch or Hugging Face, and how each is exported to ONNX."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from frameworks.environments import ONNX_RUNTIME, PYTORCH
from frameworks.example import Example
from frameworks.jobs import Product, Worker
from frameworks.pytorch_layers import Layer
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE
from frameworks.workers.training.oracle import STATE_FILE

Source = Literal["torchvision", "timm", "transformers", "whisper", "onnx-file", "small"]


@dataclass(frozen=True)
class Network:
    name: str
    source: Source
    # The name that the source knows it by.
    identifier: str
    shape: tuple[int, ...] = (1, 3, 224, 224)
    exporter: Literal["torchscript", "dynamo"] = "torchscript"
    opset: int | None = None
    symbolic_batch: bool = False
    external_data: bool = False
    half_weights: bool = False
    # Part of the default comparison.
    quick: bool = False

    @property
    def is_small(self) -> bool:
        return self.source == "small"

    def example(self, product: Product) -> Example:
        folder = product.folder
        return Example(
            folder / "model.onnx",
            folder / INPUTS_FILE,
            folder / EXPECTED_FILE,
            needs_shapes=self.symbolic_batch,
        )


# One export of each architecture. These are also the benchmark's.
ARCHITECTURES = [
    Network("resnet34", "torchvision", "resnet34"),
    Network("mnasnet1.0", "torchvision", "mnasnet1_0"),
    Network("mobilenet-v2", "torchvision", "mobilenet_v2", quick=True),
    Network("mobilenet-v3", "torchvision", "mobilenet_v3_large", exporter="dynamo", quick=True),
    Network("efficientnet-b0", "torchvision", "efficientnet_b0"),
    Network("densenet121", "torchvision", "densenet121"),
    Network("shufflenet-v2", "torchvision", "shufflenet_v2_x1_0", quick=True),
    Network("convnext-tiny", "torchvision", "convnext_tiny", exporter="dynamo"),
    Network("deeplab-v3", "torchvision", "deeplabv3_resnet50"),
    Network("timm-resnet18", "timm", "timm/resnet18.a1_in1k"),
    Network("vit-base", "transformers", "google/vit-base-patch16-224", exporter="dynamo"),
    Network("minilm", "onnx-file", "Xenova/all-MiniLM-L6-v2", (1, 128), symbolic_batch=True),
]

_batched = partial(Network, source="torchvision", shape=(3, 3, 96, 96), symbolic_batch=True)
_small = partial(Network, source="small", quick=True)
_encoder = partial(_small, identifier="encoder", shape=(2, 7, 32))
_decoder = partial(_small, identifier="decoder", shape=(2, 3, 16, 20))
_recurrent = partial(_small, shape=(6, 2, 5))

NETWORKS = [
    *ARCHITECTURES,
    Network("mobilenet-v2-dynamo", "torchvision", "mobilenet_v2", exporter="dynamo"),
    Network("mobilenet-v3-torchscript", "torchvision", "mobilenet_v3_large"),
    Network("shufflenet-v2-dynamo", "torchvision", "shufflenet_v2_x1_0", exporter="dynamo"),
    # Layer norm and GELU leave in pieces at these opsets.
    Network("convnext-tiny-opset13", "torchvision", "convnext_tiny", opset=13),
    Network("vit-base-torchscript", "transformers", "google/vit-base-patch16-224", opset=14),
    _encoder("encoder-opset14", opset=14),
    _encoder("external-data", exporter="dynamo", external_data=True),
    _batched("symbolic-batch", identifier="shufflenet_v2_x0_5", quick=True),
    _batched("symbolic-batch-dynamo", identifier="resnet18", exporter="dynamo"),
    _decoder("decoder"),
    _decoder("decoder-opset11", opset=11),
    _decoder("decoder-dynamo", exporter="dynamo"),
    _decoder("half-weights", half_weights=True),
    _recurrent("lstm", identifier="lstm"),
    _recurrent("gru", identifier="gru"),
    _recurrent("lstm-dynamo", identifier="lstm", exporter="dynamo", quick=False),
]


def named(name: str) -> Network:
    return next(network for network in NETWORKS if network.name == name)


def export(networks: list[Network]) -> dict[Network, Product]:
    """Installs PyTorch only if a network needs it and is not in the cache."""
    products: dict[str, Product] = {}
    for worker, is_file in (
        (Worker("pytorch.export", PYTORCH), False),
        (Worker("onnx.text_model", ONNX_RUNTIME), True),
    ):
        products |= worker.produce(
            {
                network.name: asdict(network) | {"quick": None}
                for network in networks
                if (network.source == "onnx-file") == is_file
            }
        )
    return {network: products[network.name] for network in networks}


def exported(network: Network) -> Example:
    return network.example(export([network])[network])


def export_module(
    name: str, module: Layer, shape: tuple[int, ...], exporter: str = "training", batch: int = 2
) -> tuple[Path, Path]:
    """The ONNX file and the state of a module. An export for training takes any batch size."""
    job = {"module": module, "shape": (batch, *shape[1:]), "exporter": exporter}
    folder = Worker("training.pytorch_export", PYTORCH).produce_one(name, job).folder
    return folder / "model.onnx", folder / STATE_FILE
