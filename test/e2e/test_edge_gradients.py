"""Gradients where a function has a kink, a pole or nothing to weigh. The values are PyTorch's."""

import numpy as np
import pytest
from harness import assert_close, succeed
from onnx_harness import COMPILE, noise, save
from training_harness import run_step

ROWS = np.float32([[0, 0, 0], [3, 0, 4]])


def gradient_of_sum(body, x, shape, **weights):
    save(f"(float{list(x.shape)} x) => (float[] y) {{ {body} }}", **weights)
    succeed(*COMPILE, "--train", "--input-gradient=x")
    return run_step({"x": x, "grad:y": np.ones(shape, "f")})["grad:x"]


def test_norm_of_zeros():
    gradient = gradient_of_sum("y = ReduceL2(x, axes)", ROWS, (2, 1), axes=[1])
    assert_close(gradient, np.float32([[0, 0, 0], [0.6, 0, 0.8]]))


def test_standard_deviation_of_equal_values():
    body = "m = ReduceMean(x, axes) d = Sub(x, m) s = Mul(d, d) v = ReduceMean(s, axes) y = Sqrt(v)"
    x = np.float32([[2, 2], [1, 5]])
    assert_close(gradient_of_sum(body, x, (2, 1), axes=[1]), np.float32([[0, 0], [-0.5, 0.5]]))


@pytest.mark.parametrize(("op", "winner"), [("Max", 1), ("Min", 0)])
def test_a_tie_shares_the_gradient(op, winner):
    body = f"y = {op}(x, c)"
    gradient = gradient_of_sum(body, np.float32([1, 2]), (2,), c=np.float32([1, 1]))
    assert_close(gradient, np.float32([0.5, winner]))


def test_softmax_of_a_row_that_is_masked_and_then_zeroed():
    body = "s = Add(x, mask) p = Softmax(s) n = IsNaN(p) w = Where(n, zero, p) y = Mul(w, v)"
    mask, v = np.float32([[-np.inf] * 3, [0, 0, -np.inf]]), np.float32([1, 3, 9])
    gradient = gradient_of_sum(
        body, np.zeros((2, 3), "f"), (2, 3), mask=mask, v=v, zero=np.float32(0)
    )
    assert_close(gradient, np.float32([[0, 0, 0], [-0.5, 0.5, 0]]))


@pytest.mark.parametrize(
    ("shape", "ending", "labels"),
    [
        ((3, 4, 1, 1), "p = Softmax <axis = 1> (x) y = Flatten(p)", (3,)),
        ((3, 5, 4), "p = Softmax(x) y = Transpose <perm = [0, 2, 1]> (p)", (3, 5)),
        ((3, 4), "p = Softmax(x) i = Identity(p) y = Flatten(i)", (3,)),
    ],
)
def test_cross_entropy_finds_the_softmax_behind_views(shape, ending, labels):
    save(f"(float{list(shape)} x) => (float[] y) {{ {ending} }}")
    succeed(*COMPILE, "--train", "--input-gradient=x", "--loss=cross-entropy")
    x, label = noise(*shape), np.arange(np.prod(labels)).reshape(labels) % 4
    chances = np.exp(x.reshape(-1, 4)) / np.exp(x.reshape(-1, 4)).sum(1, keepdims=True)
    is_label = np.eye(4)[label.ravel()]
    results = run_step({"x": x, "label": label})
    assert results["loss"] == pytest.approx(-np.log(chances[is_label > 0]).mean(), rel=1e-5)
    assert_close(results["grad:x"], (chances - is_label).reshape(shape) / label.size)
