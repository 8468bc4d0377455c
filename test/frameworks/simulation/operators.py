"""MXNet's quantized operators that have no 8-bit weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from frameworks.simulation.values import (
    WHOLE_LEVELS,
    Mode,
    Node,
    Quantized,
    calibrated_range,
    reach,
    saturate,
    scale_for,
    symmetric,
)
from frameworks.simulation.windows import pool


def quantize(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    bounds, dtype = (inputs[1].item(), inputs[2].item()), _result_type(node, "uint8")
    scale = np.float32(WHOLE_LEVELS[dtype]) / np.float32(reach(bounds))
    stated = symmetric(reach(bounds)) if dtype == "int8" else bounds
    return mode.narrow(inputs[0] * scale, dtype, stated)


def quantize_v2(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    (x,), dtype = inputs, _result_type(node, "int8")
    bounds = calibrated_range(node) or (x.min().item(), x.max().item())
    stated = symmetric(reach(bounds)) if dtype == "int8" else bounds
    return mode.narrow(x * np.float32(scale_for(dtype, bounds)), dtype, stated)


def requantize(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    real, dtype = inputs[0].values / inputs[0].scale, _result_type(node, "int8")
    end = reach(calibrated_range(node) or (real.min(), real.max()))
    stated = symmetric(end) if dtype == "int8" else (0, end)
    return mode.narrow(real * WHOLE_LEVELS[dtype] / end, dtype, stated)


def dequantize(node: Node, inputs: list[Any], mode: Mode) -> np.ndarray:
    return inputs[0].real()


def pooling(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    return mode.narrow(pool(inputs[0].values, node["attrs"]), inputs[0].dtype, inputs[0].range)


def activation(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    """Only ReLU has a quantized form. It keeps its input's type and range."""
    return replace(inputs[0], values=np.maximum(inputs[0].values, 0))


def flatten(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    return replace(inputs[0], values=inputs[0].values.reshape(len(inputs[0].values), -1))


def concat(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    parts = inputs[: len(inputs) // 3]
    ends = [0, *(end for part in parts for end in part.range)]
    dtype, bounds = _common_type(parts), (min(ends), max(ends))
    rescaled = [part.values * np.float32(scale_for(dtype, bounds) / part.scale) for part in parts]
    return mode.narrow(np.concatenate(rescaled, int(node["attrs"].get("dim", 1))), dtype, bounds)


def add(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    parts, bounds = inputs[:2], calibrated_range(node)
    dtype = _common_type(parts) if bounds else "int32"
    bounds = bounds or symmetric(sum(reach(part.range) for part in parts))
    terms = [x.values.astype(np.float64) * scale_for(dtype, bounds) / x.scale for x in parts]
    if mode.defects and parts[0].dtype != parts[1].dtype:
        # The uint8 term goes through int8 at the result's scale, even if that is int32's.
        unsigned = int(parts[1].dtype == "uint8")
        terms[unsigned] = saturate(np.rint(terms[unsigned]), "int8")
    return mode.narrow(terms[0] + terms[1], dtype, bounds)


def batch_norm(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    x, bounds = inputs[0], calibrated_range(node)
    if bounds is None:
        raise ValueError("MXNet cannot run a quantized batch norm that is not calibrated")
    if mode.defects and x.dtype == "uint8":  # It drops a bit first.
        x = mode.narrow(x.values * scale_for("int8", x.range) / x.scale, "int8", x.range)
    gamma, beta, mean, variance = (vector[:, None, None] for vector in inputs[1:5])
    gain = gamma / np.sqrt(variance + float(node["attrs"].get("eps", 1e-3)))
    real = (x.values / x.scale - mean) * gain + beta
    return mode.narrow(real * scale_for("int8", bounds), "int8", bounds)


def _result_type(node: Node, default: str) -> str:
    dtype, bounds = node.get("attrs", {}).get("out_type", default), calibrated_range(node)
    if dtype == "auto":
        return "uint8" if bounds and bounds[0] >= 0 else "int8"
    return dtype


def _common_type(parts: list[Quantized]) -> str:
    return "uint8" if all(part.dtype == "uint8" for part in parts) else "int8"
