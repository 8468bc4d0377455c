"""The headline cases, and what each runtime needs to run one."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.timers import (
    IN_MXNET,
    IN_ONNX_RUNTIME,
    IN_OPENVINO,
    IN_PYTORCH,
    KEEPING_ALLOCATOR,
    ROUNDED,
    Settings,
    Task,
    Timers,
)
from frameworks import int8, mxnet_zoo, pytorch_zoo
from frameworks.environments import OPENVINO_QUANTIZER, PYTORCH_PEER
from frameworks.example import Example
from frameworks.jobs import Worker
from frameworks.pytorch_zoo import Network
from frameworks.workers.protocol import INPUTS_FILE, load_arrays, save_arrays

# It is not held against nncc in the targets, since it may compute in bfloat16.
OPENVINO_DEFAULT = "OpenVINO default"

NETWORKS = {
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
    task: Task
    peers: Timers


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
        network = NETWORKS[self.network]
        if self.shape != network.shape:
            network = replace(network, name=f"{network.name}-large", shape=self.shape)
        example = pytorch_zoo.exported(network)
        if self.kind == "int8":
            return _quantized(network, example, settings, folder)
        return _floating(network, example, settings)

    def _from_mxnet(self, settings: Settings, folder: Path) -> Contest:
        inputs = folder / f"mxnet-{INPUTS_FILE}"
        save_arrays(inputs, {"data": np.random.default_rng(0).random(self.shape, np.float32)})
        example = mxnet_zoo.workload_example("resnet50_v1", inputs)
        task = Task(settings, inputs, example.expected())
        peer = task.peer_timer(IN_MXNET, model=example.model, params=example.params)
        return Contest(example.model, example.compiler_options(), task, {"MXNet": peer})


CASES = [
    *(Case(network, _SMALL, "f32") for network in NETWORKS),
    *(Case(network, _LARGE, "f32") for network in list(NETWORKS)[1:]),
    *(Case(network, _SMALL, "int8") for network in NETWORKS),
    Case("ResNet-50 v1", _SMALL, "MXNet"),
]


def onnx_peers(task: Task, model: Path) -> Timers:
    rounded = replace(task, comparison=ROUNDED)
    return {
        "ONNX Runtime": task.peer_timer(IN_ONNX_RUNTIME, model=model),
        "OpenVINO": task.peer_timer(IN_OPENVINO, model=model),
        OPENVINO_DEFAULT: rounded.peer_timer(IN_OPENVINO, model=model, default_precision=True),
    }


def _floating(network: Network, example: Example, settings: Settings) -> Contest:
    task = Task(settings, example.inputs_file, example.expected())
    peers = onnx_peers(task, example.model)
    if settings.pytorch:
        source = {key: getattr(network, key) for key in ("source", "identifier", "shape")}
        job = source | {"threads": settings.threads}
        compiled = Worker("timing.pytorch_compile", PYTORCH_PEER).produce_one(network.name, job)
        model, tuned = (
            compiled.folder / "model.pt2",
            replace(IN_PYTORCH, variables=KEEPING_ALLOCATOR),
        )
        peers["PyTorch"] = task.peer_timer(IN_PYTORCH, model=model)
        peers["PyTorch, keeping memory"] = task.peer_timer(tuned, model=model)
    return Contest(example.model, [], task, peers)


def _quantized(network: Network, example: Example, settings: Settings, folder: Path) -> Contest:
    """Each runtime quantizes the network itself. OpenVINO also tries ONNX Runtime's result."""
    samples, inputs = int8.photographs("calibration"), folder / f"photograph-{INPUTS_FILE}"
    save_arrays(inputs, {name: crops[:1] for name, crops in load_arrays(samples).items()})
    scheme = int8.OnnxScheme(reduce_range=not int8.has_vnni())
    onnx = int8.ONNX_QUANTIZER.produce_one(
        f"{network.name} timing", scheme.job(example.model, samples, inputs)
    )
    nncf = Worker("int8.openvino_quantize", OPENVINO_QUANTIZER).produce_one(
        network.name, {"model": example.model, "calibration": samples}
    )
    task = Task(settings, inputs, load_arrays(onnx.folder / "float.npz"), ROUNDED)
    qdq, native = onnx.folder / "model.onnx", nncf.folder / "model.xml"
    peers = {
        "ONNX Runtime": task.peer_timer(IN_ONNX_RUNTIME, model=qdq),
        "OpenVINO": task.peer_timer(IN_OPENVINO, model=native),
        "OpenVINO, QDQ": task.peer_timer(IN_OPENVINO, model=qdq),
        OPENVINO_DEFAULT: task.peer_timer(IN_OPENVINO, model=native, default_precision=True),
    }
    return Contest(example.model, int8.calibrated_on(samples), task, peers)
