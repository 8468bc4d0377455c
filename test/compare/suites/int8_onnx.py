"""Models that ONNX Runtime quantized, against ONNX Runtime."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from compare.cases import NEEDS_SLOW, Case, Options, Outcome, Status, attempt_all
from compare.int8_checks import ONE_STEP, near, worst_everywhere
from frameworks import int8, pytorch_zoo
from frameworks.accuracy import Mismatch, check_signatures, describe_difference, distance
from frameworks.example import Example
from frameworks.int8 import OnnxScheme
from frameworks.jobs import Product, WorkerError
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, Arrays, load_arrays

# Two runs that round independently are at most about 1.4 times as far apart as each is from float.
_NOISE_MULTIPLE = 1.5

_STATIC = [
    OnnxScheme(form, activations, per_channel)
    for form in ("qdq", "qoperator")
    for activations in ("u8", "s8")
    for per_channel in (True, False)
]
_DYNAMIC = [OnnxScheme("dynamic", per_channel=per_channel) for per_channel in (True, False)]
# Between them these two take every option.
_QUICK = [OnnxScheme("qdq", "s8", True), OnnxScheme("qoperator", "u8", False), *_DYNAMIC]

_LAYERS = (
    *("conv", "conv-relu", "grouped", "depthwise", "conv-3d", "transposed", "gemm", "matmul"),
    *("add", "concat", "average-pool", "worst-case-conv", "worst-case-matmul"),
)
_SCHEMES = {
    **dict.fromkeys(_LAYERS, _STATIC),
    # ONNX has no QLinear form of this.
    "transposed": [scheme for scheme in _STATIC if scheme.form == "qdq"],
    "network": _STATIC + _DYNAMIC,
    "mobilenet-v2": _STATIC,
    "encoder-opset14": _DYNAMIC,
}
_FROM_PYTORCH = ("mobilenet-v2", "encoder-opset14")


def run(options: Options) -> Iterator[Outcome]:
    chosen = {}
    for model, schemes in _SCHEMES.items():
        for scheme in schemes:
            if options.selects(name := f"{model}/{scheme.name}"):
                if options.slow or scheme in _QUICK or model == "network":
                    chosen[name] = (model, scheme)
                else:
                    yield Outcome(name, Status.SKIPPED, NEEDS_SLOW)
    sources = _float_models(sorted({model for model, _ in chosen.values()}))
    jobs = {}
    for name, (model, scheme) in chosen.items():
        try:
            folder = sources[model].folder
        except WorkerError as error:
            yield Outcome(name, Status.FAILED, str(error))
        else:  # Calibrated on the input itself: clipping would hide differences.
            jobs[name] = scheme.job(folder / "model.onnx", *[folder / INPUTS_FILE] * 2)
    cases = []
    for name, product in int8.ONNX_QUANTIZER.produce(jobs).items():
        is_layer = chosen[name][0] in _LAYERS
        cases.append(Case(name, partial(_check, product, jobs[name]["inputs"], is_layer, options)))
    yield from attempt_all(cases, options)


def _float_models(names: list[str]) -> dict[str, Product]:
    exported = pytorch_zoo.export([pytorch_zoo.named(n) for n in names if n in _FROM_PYTORCH])
    products = int8.small_onnx_models([name for name in names if name not in _FROM_PYTORCH])
    return products | {network.name: product for network, product in exported.items()}


def _check(product: Product, inputs: Path, is_layer: bool, options: Options) -> str:
    folder = product.folder
    example = Example(folder / "model.onnx", inputs, folder / EXPECTED_FILE, needs_shapes=False)
    expected = example.expected()
    noise = distance(load_arrays(folder / "float.npz"), expected)
    judge = near({"ONNX Runtime": expected}, _NOISE_MULTIPLE * noise)
    if is_layer:
        judge = partial(_steps_apart, expected, product.read_json("step.json"))
    unfused, fused = (
        worst_everywhere(example, flags, judge, options) for flags in (int8.UNFUSED, [])
    )
    if is_layer:
        return f"{unfused:.2f} steps  fused {fused:.2f}"
    return f"{unfused:.2%}  fused {fused:.2%}  ONNX Runtime to float {noise:.2%}"


def _steps_apart(expected: Arrays, step: float, outputs: Arrays) -> float:
    check_signatures(outputs, expected)
    ((name, wanted),) = expected.items()
    steps = np.abs(outputs[name] - wanted) / step
    if (wrong := ~(steps <= ONE_STEP)).any():
        difference = describe_difference(name, outputs[name], wanted, wrong)
        raise Mismatch(f"{steps.max():.2f} steps from ONNX Runtime\n{difference}")
    return float(steps.max())
