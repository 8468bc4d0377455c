"""Writes small ONNX models from ONNX's text syntax, and runs the programs on them."""

import numpy as np
import onnx
from harness import assert_close, run_plan, succeed
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator

COMPILE = ("nncc", "model.onnx", "-o", "model.plan")


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, "f")


def parse(text, opset=18, **weights):
    """A model from a graph without its name, which functions in the domain `local` may follow."""
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> graph {text}'
    )
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def save(text, opset=18, **weights):
    model = parse(text, opset, **weights)
    onnx.save(model, "model.onnx")
    return model


def evaluate(model, inputs, names=None):
    names = names or [output.name for output in model.graph.output]
    return dict(zip(names, ReferenceEvaluator(model).run(names, inputs), strict=True))


def check(inputs, expected, *options):
    """Compiles model.onnx, runs the plan and compares. Returns the compiler's result."""
    result = succeed(*COMPILE, *options)
    assert_close(run_plan(inputs), expected)
    return result


def classifier():
    text = """(float[1, 3, 8, 8] x) => (float[1, 5] y) {
        [stem] a = Conv <pads = [1, 1, 1, 1], strides = [1, 1], group = 1> (x, w, b)
        [norm] n = BatchNormalization <epsilon = 0.01> (a, b, b, b, variance)
        [relu] r = Relu(n)
        [pool] p = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (r)
        [flat] f = Flatten <axis = 1> (p)
        [logits] l = Gemm <transB = 1> (f, m)
        [softmax] y = Softmax <axis = -1> (l)
    }"""
    weights = {"w": noise(4, 3, 3, 3) / 5, "b": noise(4), "m": noise(5, 64) / 8}
    return parse(text, variance=1 + noise(4) ** 2, **weights)
