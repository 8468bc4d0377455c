"""The headline cases, and what each runtime needs to run one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tools.bench.measure import Figures, Settings, time_peer
from tools.frameworks import int8, mxnet_zoo, pytorch_zoo
from tools.frameworks.environments import (
    MXNET,
    ONNX_RUNTIME,
    OPENVINO,
    OPENVINO_QUANTIZER,
    PYTORCH,
)
from tools.frameworks.example import Example
from tools.frameworks.jobs import Worker
from tools.frameworks.nncc import shape_options
from tools.frameworks.pytorch_zoo import Network
from tools.frameworks.workers.protocol import INPUTS_FILE, save_arrays

Timers = dict[str, Callable[[], Figures]]

_NETWORKS = {
    "ResNet-50": Network("resnet50", "torchvision", "resnet50"),
    "ResNet-34": pytorch_zoo.named("resnet34"),
    "MobileNetV2": pytorch_zoo.named("mobilenet-v2"),
    "MNASNet": pytorch_zoo.named("mnasnet1.0"),
}
_SMALL, _LARGE = (1, 3, 224, 224), (10, 3, 512, 512)


@dataclass(frozen=True)
class Contest:
    """A model for nncc, and a timer for each peer. A peer with two names ran in two ways."""

    model: Path
    options: list[str]
    inputs_file: Path
    peers: Timers
    # What nncc must compute, in float32.
    example: Example | None = None


@dataclass(frozen=True)
class Case:
    network: str
    shape: tuple[int, ...]
    kind: str

    @property
    def name(self) -> str:
        return f"{self.network} {self.shape[0]}x{self.shape[-1]} {self.kind}"

    def prepare(self, settings: Settings, folder: Path) -> Contest:
        if self.kind == "MXNet":
            return self._from_mxnet(settings, folder)
        network = _NETWORKS[self.network]
        if self.shape != network.shape:
            network = replace(network, name=f"{network.name}-large", shape=self.shape)
        example = network.example(pytorch_zoo.export([network])[network])
        return (_quantized if self.kind == "int8" else _floating)(network, example, settings)

    def _from_mxnet(self, settings: Settings, folder: Path) -> Contest:
        model, params = mxnet_zoo.workload("resnet50_v1", self.shape)
        inputs = folder / f"mxnet-{INPUTS_FILE}"
        save_arrays(inputs, {"data": np.random.default_rng(0).random(self.shape, np.float32)})
        job = settings.peer_job(inputs=inputs, model=model, params=params)
        options = ["--params", str(params), *shape_options({"data": self.shape})]
        return Contest(model, options, inputs, {"MXNet": partial(time_peer, MXNET, job)})


CASES = [
    *(Case(network, _SMALL, "f32") for network in _NETWORKS),
    *(Case(network, _LARGE, "f32") for network in list(_NETWORKS)[1:]),
    *(Case(network, _SMALL, "int8") for network in _NETWORKS),
    Case("ResNet-50 v1", _SMALL, "MXNet"),
]


def _floating(network: Network, example: Example, settings: Settings) -> Contest:
    job = partial(settings.peer_job, inputs=example.inputs_file)
    peers: Timers = {
        "ONNX Runtime": partial(time_peer, ONNX_RUNTIME, job(model=example.model)),
        "OpenVINO": partial(time_peer, OPENVINO, job(model=example.model)),
    }
    if settings.pytorch:
        source = {
            "source": network.source,
            "identifier": network.identifier,
            "shape": network.shape,
        }
        script = Worker("pytorch_script", PYTORCH).produce_one(network.name, source)
        peers["PyTorch"] = partial(time_peer, PYTORCH, job(model=script.folder / "model.pt"))
    return Contest(example.model, [], example.inputs_file, peers, example)


def _quantized(network: Network, example: Example, settings: Settings) -> Contest:
    """Each runtime quantizes the network itself. OpenVINO also tries ONNX Runtime's result."""
    samples = int8.photographs("calibration")
    scheme = int8.OnnxScheme(reduce_range=not int8.has_vnni())
    onnx = int8.ONNX_QUANTIZER.produce_one(
        f"{network.name} timing", scheme.job(example.model, samples, example.inputs_file)
    )
    nncf = Worker("openvino_quantize", OPENVINO_QUANTIZER).produce_one(
        network.name, {"model": example.model, "calibration": samples}
    )
    job = partial(settings.peer_job, inputs=example.inputs_file)
    peers: Timers = {
        "ONNX Runtime": partial(time_peer, ONNX_RUNTIME, job(model=onnx.folder / "model.onnx")),
        "OpenVINO": partial(time_peer, OPENVINO, job(model=nncf.folder / "model.xml")),
        "OpenVINO, QDQ": partial(time_peer, OPENVINO, job(model=onnx.folder / "model.onnx")),
    }
    return Contest(example.model, int8.calibrated_on(samples), example.inputs_file, peers)
