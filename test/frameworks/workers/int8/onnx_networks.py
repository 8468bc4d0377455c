"""Writes float ONNX models for ONNX Runtime to quantize: single layers, and one small network."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from frameworks.workers.protocol import INPUTS_FILE, Job, save_arrays, serve


class Builder:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: dict[str, np.ndarray] = {}

    def given(self, values: np.ndarray) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = values.astype(np.float32)
        return name

    def data(self, *shape: int) -> str:
        """Off centre, so that the zero point matters, and on a scale of its own."""
        return self.given(self.random.normal(0.7, 1, shape) * self.random.uniform(0.5, 2))

    def constant(self, values: np.ndarray) -> str:
        name = f"weight{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def weight(self, *shape: int) -> str:
        gains = self.random.uniform(0.5, 2, (shape[0], *[1] * (len(shape) - 1)))
        return self.constant(gains * self.random.normal(0, math.prod(shape[1:]) ** -0.5, shape))

    def op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv(self, x: str, *shape: int, **attributes: Any) -> str:
        pads = [size // 2 for size in shape[2:]] * 2
        return self.op(
            "Conv", x, self.weight(*shape), self.weight(shape[0]), pads=pads, **attributes
        )

    def dense(self, x: str, units: int, depth: int) -> str:
        return self.op("Gemm", x, self.weight(units, depth), self.weight(units), transB=1)


def _worst_case(b: Builder, operator: str, data: tuple[int, ...], weight: tuple[int, ...]) -> str:
    """The largest inputs and weights side by side, whose pairs of products overflow 16 bits."""
    signs = np.resize([1, -1], 16).reshape((-1, 1, 1, 1) if operator == "Conv" else (1, -1))
    pixels = b.given(b.random.uniform(0.9, 1, data))
    return b.op(operator, pixels, b.constant(np.broadcast_to(signs, weight)))


def _network(b: Builder) -> str:
    x = b.op("Relu", b.conv(b.data(4, 3, 20, 20), 16, 3, 3, 3))
    x = b.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    branch = b.op("Relu", b.conv(x, 16, 1, 3, 3, group=16))
    x = b.op("Relu", b.op("Add", x, b.conv(branch, 16, 16, 1, 1)))
    x = b.op("Concat", x, b.conv(x, 8, 16, 3, 3), axis=1)
    x = b.op("Relu", b.conv(x, 32, 24, 3, 3, strides=[2, 2]))
    return b.dense(b.op("Flatten", b.op("GlobalAveragePool", x)), 32, 32)


_IMAGE = (2, 16, 9, 11)
_WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
_MODELS: dict[str, Callable[[Builder], str]] = {
    "conv": lambda b: b.conv(b.data(*_IMAGE), 24, 16, 3, 3),
    "conv-relu": lambda b: b.op("Relu", b.conv(b.data(2, 3, 9, 11), 24, 3, 5, 5, strides=[2, 2])),
    "grouped": lambda b: b.conv(b.data(*_IMAGE), 24, 4, 3, 3, group=4, dilations=[2, 2]),
    "depthwise": lambda b: b.conv(b.data(*_IMAGE), 16, 1, 3, 3, group=16),
    "conv-3d": lambda b: b.conv(b.data(1, 8, 5, 6, 7), 16, 8, 3, 3, 3),
    "transposed": lambda b: b.op(
        "ConvTranspose", b.data(*_IMAGE), b.weight(16, 8, 3, 3), **_WINDOW
    ),
    "gemm": lambda b: b.dense(b.data(5, 70), 33, 70),
    "matmul": lambda b: b.op("MatMul", b.data(2, 5, 70), b.weight(70, 33)),
    "add": lambda b: b.op("Add", b.data(*_IMAGE), b.data(*_IMAGE)),
    "concat": lambda b: b.op("Concat", b.data(*_IMAGE), b.data(*_IMAGE), axis=1),
    # In QDQ form a pool is quantized only if its input already is.
    "average-pool": lambda b: b.op(
        "AveragePool", _MODELS["add"](b), count_include_pad=1, **_WINDOW
    ),
    "worst-case-conv": lambda b: _worst_case(b, "Conv", (1, 32, 6, 6), (16, 32, 3, 3)),
    "worst-case-matmul": lambda b: _worst_case(b, "MatMul", (8, 256), (256, 16)),
    "network": _network,
}


def write(job: Job, folder: Path) -> None:
    builder = Builder()
    result = _MODELS[job["name"]](builder)
    inputs = [_float_tensor(name, value.shape) for name, value in builder.inputs.items()]
    graph = helper.make_graph(
        builder.nodes, job["name"], inputs, [_float_tensor(result, None)], builder.constants
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "model.onnx")
    save_arrays(folder / INPUTS_FILE, builder.inputs)


def _float_tensor(name: str, shape: tuple[int, ...] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


if __name__ == "__main__":
    serve(write)
