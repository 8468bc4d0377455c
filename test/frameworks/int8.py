"""What the int8 comparisons and benchmarks share: data, networks and the peers' quantizers."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from frameworks.environments import ONNX_RUNTIME_QUANTIZER
from frameworks.jobs import Product, Worker
from frameworks.nncc import Plan
from frameworks.pytorch_zoo import Network
from frameworks.workers.protocol import INPUTS_FILE, Job

UNFUSED = ["--disable-pass", "nn-fuse-dequantize-conv"]
ONNX_QUANTIZER = Worker("int8.onnxruntime_quantize", ONNX_RUNTIME_QUANTIZER)

RESNET50 = Network("timm-resnet50", "timm", "timm/resnet50.a1_in1k")

_LAYER_KERNELS = ("conv", "conv_transpose", "dense", "matmul")
_PHOTOGRAPHS = {
    "calibration": [
        ("scikit-image", "astronaut.png"),
        ("scikit-image", "coffee.png"),
        ("scikit-image", "rocket.jpg"),
        ("scikit-learn", "china.jpg"),
    ],
    "test": [
        ("scikit-image", "camera.png"),
        ("scikit-image", "chelsea.png"),
        ("scikit-image", "motorcycle_left.png"),
        ("scikit-learn", "flower.jpg"),
    ],
}

Step = dict[str, Any]


@dataclass(frozen=True)
class OnnxScheme:
    """A way for ONNX Runtime to quantize. The default is its best for x86-64."""

    form: Literal["qdq", "qoperator", "dynamic"] = "qdq"
    activations: Literal["u8", "s8"] = "u8"
    per_channel: bool = True
    reduce_range: bool = False

    @property
    def name(self) -> str:
        return f"{self.form}-{self.activations}-{'channel' if self.per_channel else 'tensor'}"

    def job(self, model: Path, calibration: Path, inputs: Path) -> Job:
        return asdict(self) | {"model": model, "calibration": calibration, "inputs": inputs}


def has_vnni(*forms: str) -> bool:
    """Whether 8-bit products are summed in 32 bits here, by any of the given extensions."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return any(form in flags for form in forms or ("avx512_vnni", "avx_vnni"))


def photographs(purpose: Literal["calibration", "test"]) -> Path:
    """An .npz file of 32 crops. No photograph serves both purposes."""
    job = {"photographs": _PHOTOGRAPHS[purpose]}
    product = Worker("data.photographs", ONNX_RUNTIME_QUANTIZER).produce_one(purpose, job)
    return product.folder / INPUTS_FILE


def small_onnx_models(names: list[str]) -> dict[str, Product]:
    worker = Worker("int8.onnx_networks", ONNX_RUNTIME_QUANTIZER)
    return worker.produce({name: {"name": name} for name in names})


def calibrated_on(samples: Path) -> list[str]:
    return ["--int8", "--calibrate", str(samples)]


def layers(plan: Plan) -> list[Step]:
    """One step for each layer, though it may run in bands and in several portions of the batch."""
    steps = plan.inspect()["entries"][0]["steps"]
    found = [s for s in steps if s["kernel"] in _LAYER_KERNELS and s["samples"] == 1]
    banded = {(step["loop"], step["name"]): step for step in found if step["loop"] is not None}
    return [s for s in found if s["loop"] is None or banded[s["loop"], s["name"]] is s]


def is_int8(layer: Step) -> bool:
    return layer["input_dtypes"][:2] == ["uint8", "int8"]


def describe_layers(plan: Plan) -> str:
    found = layers(plan)
    return f"{sum(map(is_int8, found))} of {len(found)} layers int8"
