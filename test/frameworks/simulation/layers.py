"""MXNet's quantized convolutions and dense layers, fused and not."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from frameworks.simulation.values import (
    INT32_MAX,
    LEVELS,
    WHOLE_LEVELS,
    Mode,
    Node,
    Quantized,
    Range,
    calibrated_range,
    operands,
    reach,
    saturate,
    scale_for,
    symmetric,
)
from frameworks.simulation.windows import Attributes, convolve, flag


@dataclass(frozen=True)
class FusedConvolution:
    """The inputs of `_sg_mkldnn_conv` by role, and the operators that it stands for."""

    chain: list[Node]
    data: Quantized
    weight: np.ndarray
    bias: np.ndarray | None
    # Gamma, beta, mean and variance, or nothing.
    norm: list[np.ndarray]
    addend: Quantized | None

    @staticmethod
    def of(node: Node, inputs: list[Any]) -> "FusedConvolution":
        chain, rest = _chain(node), iter(inputs[2:])
        bias = None if flag(chain[0]["attrs"], "no_bias") else next(rest)
        norm = [next(rest) for _ in range(4 * flag(node["attrs"], "with_bn"))]
        addend = next(rest) if flag(node["attrs"], "with_sum") else None
        return FusedConvolution(chain, inputs[0], inputs[1], bias, norm, addend)

    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight and bias with batch norm in them, rounded to float32 where MXNet does."""
        bias = np.zeros(len(self.weight), np.float32) if self.bias is None else self.bias
        if not self.norm:
            return self.weight, bias
        gamma, beta, mean, variance = self.norm
        attributes = self.chain[1].get("attrs", {})
        deviation = np.sqrt(variance.astype(np.float64) + float(attributes.get("eps", 1e-3)))
        gain = ((1 if flag(attributes, "fix_gamma", True) else gamma) / deviation).astype("f4")
        return self.weight * _along(0, gain, self.weight), beta + gain * (bias - mean)


def fused_convolution(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    layer, bounds = FusedConvolution.of(node, inputs), calibrated_range(node)
    weight, bias = layer.folded()
    attributes = layer.chain[0]["attrs"]
    weight_scales = _weight_scales(weight, bias, layer.data.scale, bounds is not None)
    bias, scales = _quantize_bias(bias, weight_scales, layer.data.scale)
    if mode.defects and (groups := int(attributes.get("num_group", 1))) > 1:
        # All filters of the n-th group are quantized at the scale of the n-th filter.
        weight_scales = np.repeat(weight_scales[:groups], len(weight) // groups)
    sums = convolve(layer.data.values, _quantize_weight(weight, weight_scales), attributes)
    real = (sums + _along(1, bias, sums)) / _along(1, scales, sums)
    dtype = "int8"
    for step in layer.chain[1 + bool(layer.norm) :]:
        if step["op"] == "elemwise_add" and layer.addend:
            real, dtype = real + layer.addend.values / layer.addend.scale, "int8"
        elif step["op"] == "clip" and mode.defects:
            dtype = "uint8"  # Left to saturation, even in an int32 result.
        else:
            real, dtype = _activate(step, real), "uint8"
    if bounds:
        values = real * scale_for(dtype, bounds)
        if mode.defects and layer.addend:
            # The result is written over the addend, in its type: uint8 over int8 stops at 127.
            values = saturate(values, layer.addend.dtype)
        return mode.narrow(values, dtype, bounds)
    bounds = _product_range(layer.data.dtype, layer.data.range, symmetric(np.abs(weight).max()))
    return mode.narrow(real * scales[0], "int32", bounds)


def fused_dense(node: Node, inputs: list[Any], mode: Mode) -> Quantized | np.ndarray:
    layer, *activations = _chain(node)
    count = 2 if flag(layer["attrs"], "no_bias") else 3
    data = inputs[0]
    if flag(node["attrs"], "channel_wise_quantize"):
        bias = inputs[2] if count == 3 else np.zeros(len(inputs[1]), np.float32)
        weight_scales = _weight_scales(inputs[1], bias, data.scale, per_channel=True)
        integers = _quantize_weight(inputs[1], weight_scales)
        bias, scales = _quantize_bias(bias, weight_scales, data.scale)
    else:
        _, weight, *stored_bias = operands(inputs, count)
        integers, scales = weight.values, np.array(data.scale * weight.scale)
        bias = np.rint(stored_bias[0].real() * scales) if stored_bias else 0
    real = (_multiply(data.values, integers, layer["attrs"]) + bias) / scales
    for step in activations:
        real = _activate(step, real)
    if flag(node["attrs"], "enable_float_output"):
        return real.astype(np.float32)
    if bounds := calibrated_range(node):
        dtype = "uint8" if activations else "int8"
        return mode.narrow(real * scale_for(dtype, bounds), dtype, bounds)
    return mode.narrow(real * scales, "int32", _product_range(data.dtype, data.range, weight.range))


def convolution(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    data, weight, *bias = operands(inputs, 2 if flag(node["attrs"], "no_bias") else 3)
    sums = convolve(data.values, weight.values, node["attrs"])
    # The CPU kernel takes uint8 data for int8 here, which doubles the result.
    bounds = _product_range("int8" if mode.defects else data.dtype, data.range, weight.range)
    if bias:  # It also adds the bias's integers as they are, whatever their scale.
        offsets = bias[0].values if mode.defects else _rescaled(bias[0], data, weight)
        sums += _along(1, offsets, sums)
    return mode.narrow(sums, "int32", bounds)


def dense(node: Node, inputs: list[Any], mode: Mode) -> Quantized:
    data, weight, *bias = operands(inputs, 2 if flag(node["attrs"], "no_bias") else 3)
    sums = _multiply(data.values, weight.values, node["attrs"])
    if bias:
        sums += _rescaled(bias[0], data, weight)
    return mode.narrow(sums, "int32", _product_range(data.dtype, data.range, weight.range))


def _chain(node: Node) -> list[Node]:
    return [inner for inner in node["subgraphs"][0]["nodes"] if inner["op"] != "null"]


def _along(axis: int, vector: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    return vector.reshape(-1, *[1] * (tensor.ndim - axis - 1))


def _multiply(x: np.ndarray, weight: np.ndarray, attributes: Attributes) -> np.ndarray:
    rows = x.reshape(len(x), -1) if flag(attributes, "flatten", True) else x
    return rows.astype(np.float64) @ weight.T


def _activate(step: Node, x: np.ndarray) -> np.ndarray:
    if step["op"] == "clip":
        return np.clip(x, 0, float(step["attrs"]["a_max"]))
    if step["op"] == "relu" or step.get("attrs", {}).get("act_type") == "relu":
        return np.maximum(x, 0)
    raise NotImplementedError(f"the fused activation {step} is not simulated")


def _weight_scales(
    weight: np.ndarray, bias: np.ndarray, data_scale: float, per_channel: bool
) -> np.ndarray:
    ends = np.abs(weight).reshape(len(weight), -1).max(axis=1)
    if not per_channel:
        ends[:] = ends.max()
    scales = np.array([scale_for("int8", symmetric(end)) for end in ends], np.float32)
    if per_channel:  # The bias has to fit in half of int32.
        with np.errstate(divide="ignore"):
            scales = np.minimum(scales, np.float32(2**30) / np.abs(bias) / np.float32(data_scale))
    return scales


def _quantize_weight(weight: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return saturate(np.rint(weight * _along(0, scales, weight)), "int8")


def _quantize_bias(
    bias: np.ndarray, weight_scales: np.ndarray, data_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """The bias's integers, and the scale of each channel's sum."""
    scales = weight_scales * np.float32(data_scale)
    return np.rint(bias * scales), scales.astype(np.float64)


def _rescaled(bias: Quantized, data: Quantized, weight: Quantized) -> np.ndarray:
    return np.trunc(bias.values * data.scale * weight.scale * reach(bias.range) / LEVELS["int8"])


def _product_range(dtype: str, data: Range, weight: Range) -> Range:
    step = reach(data) / WHOLE_LEVELS[dtype] * reach(weight) / WHOLE_LEVELS["int8"]
    return symmetric(step * INT32_MAX)
