"""Single layers of unusual kinds beside ONNX Runtime, to find any that nncc is very slow on."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.report import Report
from bench.table import Cell, print_table
from bench.timers import IN_FLOAT32, IN_ONNX_RUNTIME, Settings, Task, interleave, ratio
from frameworks.environments import ONNX_RUNTIME_QUANTIZER, SetupError
from frameworks.jobs import Worker
from frameworks.nncc import temporary_plan
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, load_arrays

# Alone, a layer also pays for turning its input and its result to channels-last and back.
_LEAST_SPEED = 1 / 3


@dataclass(frozen=True)
class _Layer:
    """In ONNX's text form, as workers/onnx/layer.py takes it."""

    inputs: str
    nodes: str


def _integers(name: str, *values: int) -> str:
    return f"{name} = Constant <value_ints = {list(values)}> ()"


def _convolution(
    channels: int, filters: int, sizes: list[int], kernel: int, stride: int = 1, groups: int = 1
) -> _Layer:
    rank = len(sizes)
    weight = [filters, channels // groups, *[kernel] * rank]
    window = f"strides = {[stride] * rank}, pads = {[kernel // 2] * 2 * rank}, group = {groups}"
    return _Layer(f"float{[1, channels, *sizes]} x, float{weight} w", f"y = Conv <{window}> (x, w)")


def _transposed(
    channels: int, filters: int, sizes: list[int], stride: int, groups: int = 1
) -> _Layer:
    rank = len(sizes)
    weight = [channels, filters // groups, *[2 * stride] * rank]
    window = f"strides = {[stride] * rank}, pads = {[stride // 2] * 2 * rank}, group = {groups}"
    return _Layer(
        f"float{[1, channels, *sizes]} x, float{weight} w", f"y = ConvTranspose <{window}> (x, w)"
    )


def _convolutions() -> Iterator[tuple[str, _Layer]]:
    for channels, filters in ((1, 1), (3, 3), (1, 32), (2, 32), (3, 32), (32, 1), (32, 2), (32, 3)):
        name = f"{channels} to {filters}"
        yield f"Conv {name}", _convolution(channels, filters, [256, 256], 3)
        yield f"Conv 1-D {name}", _convolution(channels, filters, [50_000], 7)
        yield f"ConvTranspose {name}", _transposed(channels, filters, [128, 128], 2)
    yield "Conv 1-D 128 to 128", _convolution(128, 128, [4000], 7)
    yield "Conv 1-D, 400 taps", _convolution(1, 64, [16_000], 400, stride=160)
    yield "Conv 1-D depthwise", _convolution(256, 256, [2000], 31, groups=256)
    yield "Conv 3-D 1 to 16", _convolution(1, 16, [32, 32, 32], 3)
    yield "Conv depthwise, 3 channels", _convolution(3, 3, [256, 256], 5, groups=3)
    yield "Conv depthwise, 2 filters each", _convolution(32, 64, [56, 56], 3, groups=32)
    for each in (2, 4, 8):
        yield f"Conv in groups of {each}", _convolution(128, 128, [56, 56], 3, groups=128 // each)
    yield "ConvTranspose 1-D", _transposed(128, 64, [1600], 8)
    yield "ConvTranspose 1-D 512 to 1", _transposed(512, 1, [200], 64)
    yield "ConvTranspose depthwise", _transposed(64, 64, [64, 64], 2, groups=64)


def _products() -> Iterator[tuple[str, _Layer]]:
    shapes = {
        "a row": ([1, 2048], [2048, 1024]),
        "a column": ([1024, 2048], [2048, 1]),
        "an outer product": ([1024, 1], [1, 1024]),
        "many 4x4": ([8192, 4, 4], [8192, 4, 4]),
    }
    for name, (a, b) in shapes.items():
        yield f"MatMul, {name}", _Layer(f"float{a} a, float{b} b", "y = MatMul(a, b)")
    pair = "float[1024, 1024] a, float[1024, 1024] b"
    yield "MatMul, the first transposed", _Layer(pair, "y = Gemm <transA = 1> (a, b)")
    yield "MatMul, the second transposed", _Layer(pair, "y = Gemm <transB = 1> (a, b)")
    quantize = "q, scale, zero = DynamicQuantizeLinear(x)"
    rescale = "f = Cast <to = 1> (sums) y = Mul(f, scale)"
    yield "DynamicQuantizeLinear", _Layer("float[512, 1024] x", quantize.replace("q,", "y,"))
    yield (
        "MatMulInteger, quantized at run time",
        _Layer(
            "float[128, 384] x, int8[384, 1536] w",
            f"{quantize} sums = MatMulInteger(q, w, zero) {rescale}",
        ),
    )
    yield (
        "ConvInteger, quantized at run time",
        _Layer(
            "float[1, 64, 56, 56] x, int8[64, 64, 3, 3] w",
            f"{quantize} sums = ConvInteger(q, w, zero) {rescale}",
        ),
    )


def _elementwise() -> Iterator[tuple[str, _Layer]]:
    broadcasts = {
        "": ([512, 1024], [512, 1024]),
        ", a column by a row": ([2048, 1], [1, 257]),
        ", pixels by 3 channels": ([160_000, 3], [3]),
        ", 3 channels by pixels": ([160_000, 3], [160_000, 1]),
    }
    for kind in ("float", "uint8", "int32", "int64"):
        for name, (a, b) in broadcasts.items():
            for function in ("Add", "Equal"):
                yield (
                    f"{function} {kind}{name}",
                    _Layer(f"{kind}{a} a, {kind}{b} b", f"y = {function}(a, b)"),
                )
    matrix = "[512, 1024]"
    for kind, function in (("int32", "Div"), ("int64", "Mod"), ("int16", "Mul"), ("bool", "And")):
        yield (
            f"{function} {kind}",
            _Layer(f"{kind}{matrix} a, {kind}{matrix} b", f"y = {function}(a, b)"),
        )
    for kind in ("float", "int64"):
        inputs = f"bool{matrix} c, {kind}{matrix} a, {kind}[1] b"
        yield f"Where {kind}", _Layer(inputs, "y = Where(c, a, b)")
    numbers = {"float": 1, "int8": 3, "int32": 6, "int64": 7, "bool": 9}
    for kind in ("int8", "int32", "int64", "bool"):
        for source, result in (("float", kind), (kind, "float")):
            nodes = f"y = Cast <to = {numbers[result]}> (x)"
            yield f"Cast {source} to {result}", _Layer(f"{source}{matrix} x", nodes)
    for function in ("Sin", "Cos", "Atan", "Softplus", "Mish", "Reciprocal"):
        yield function, _Layer(f"float{matrix} x", f"y = {function}(x)")


def _along_axes() -> Iterator[tuple[str, _Layer]]:
    for kind in ("float", "int32", "int64"):
        x = f"{kind}[512, 1024] x"
        for axis in (0, 1):
            name = f"{kind}, axis {axis}"
            for function in ("ReduceSum", "ReduceMax"):
                yield (
                    f"{function} {name}",
                    _Layer(x, f"{_integers('at', axis)} y = {function}(x, at)"),
                )
            yield (
                f"CumSum {name}",
                _Layer(x, f"at = Constant <value_int = {axis}> () y = CumSum(x, at)"),
            )
            yield f"ArgMax {name}", _Layer(x, f"y = ArgMax <axis = {axis}> (x)")
    for kind in ("float", "uint8", "int64"):
        yield f"Transpose {kind}", _Layer(f"{kind}[512, 1024] x", "y = Transpose(x)")
        yield f"Transpose {kind}, 3 channels", _Layer(f"{kind}[160000, 3] x", "y = Transpose(x)")
    yield (
        "Gather of single elements",
        _Layer("float[512, 64] x, int64[1024] at", "y = Gather <axis = 1> (x, at)"),
    )
    for channels in (1, 3):
        x = f"float[1, {channels}, 512, 512] x"
        for pool in ("MaxPool", "AveragePool"):
            nodes = f"y = {pool} <kernel_shape = [3, 3], strides = [2, 2]> (x)"
            yield f"{pool}, {channels} channels", _Layer(x, nodes)
        sizes = _integers("sizes", 1, channels, 700, 700)
        yield (
            f"Resize, {channels} channels",
            _Layer(x, f'{sizes} y = Resize <mode = "linear"> (x, "", "", sizes)'),
        )


def run(settings: Settings, only: re.Pattern[str]) -> Report:
    layers = (*_convolutions(), *_products(), *_elementwise(), *_along_axes())
    jobs = {name: asdict(layer) for name, layer in layers if only.search(name)}
    if not jobs:
        raise SetupError("--only matches no case")
    products = Worker("onnx.layer", ONNX_RUNTIME_QUANTIZER).produce(jobs)
    speeds: dict[str, float] = {}

    def rows() -> Iterator[list[Cell]]:
        for name, product in products.items():
            milliseconds, speeds[name] = _measure(product.folder, settings)
            yield [name, milliseconds, f"{speeds[name]:.2f}"]

    print_table(["Layer", "nncc ms", "ONNX Runtime"], rows())
    slowest = min(speeds, key=speeds.__getitem__)
    title = f"The slowest, {slowest}: {speeds[slowest]:.2f}, at least {_LEAST_SPEED:.2f}"
    figures = {name: {"speed": speed} for name, speed in speeds.items()}
    return Report(figures, {title: speeds[slowest] >= _LEAST_SPEED})


def _measure(folder: Path, settings: Settings) -> tuple[float, float]:
    """nncc's time, and ONNX Runtime's over that."""
    model = folder / "model.onnx"
    task = Task(settings, folder / INPUTS_FILE, load_arrays(folder / EXPECTED_FILE), IN_FLOAT32)
    with temporary_plan() as plan:
        plan.compile(model, settings.nncc_options)
        peers = {"peer": task.peer_timer(IN_ONNX_RUNTIME, model=model)}
        timings = interleave({"nncc": task.timer(plan)}, peers, settings.rounds)
    return timings["nncc"].median_ms, ratio(timings["peer"], timings["nncc"])
