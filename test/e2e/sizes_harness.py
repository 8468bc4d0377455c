"""Runs one plan at several sizes, beside ONNX's own evaluator."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from harness import run_plan, succeed
from onnx_harness import COMPILE, evaluate, noise, save

os.environ.setdefault("NNCC_HOME", str(Path(shutil.which("nncc")).parents[1]))
sys.path.append(str(Path(__file__).parents[2] / "runtime" / "python"))
import nncc


def assert_same(actual, expected, tolerance=1e-5):
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        assert actual[name].shape == np.shape(wanted), name
        limit = tolerance * np.abs(wanted).max(initial=0) if actual[name].dtype.kind == "f" else 0
        np.testing.assert_allclose(actual[name], wanted, rtol=0, atol=limit, err_msg=name)


def check_each(requests, *options, oracle=None):
    """Compiles model.onnx once. One instance takes all requests, so none may leave a trace."""
    result = succeed(*COMPILE, *options)
    model = onnx.load("model.onnx")
    oracle = oracle or (lambda inputs: evaluate(model, inputs))
    instance = nncc.load("model.plan").instance()
    for inputs in requests:
        assert_same(instance.run(inputs), oracle(inputs))
    assert_same(run_plan(requests[0]), oracle(requests[0]))
    return result


def compile_everything_that_varies():
    """Bands, a measured size, a branch and a loop."""
    text = """(float[1, 3, h, w] x) => (float[] y, int64[] where) {
        a = Conv <strides = [2, 2]> (x, widen)
        b = Resize(a, "", twice)
        c = Conv(b, narrow)
        top = ReduceMax <keepdims = 0> (c, sides)
        is_high = Greater(top, limit)
        where = NonZero(is_high)
        y = Loop(trips, "", top) <
          body = step (int64 i, bool going, float[] old) => (bool goes, float[] new) {
            goes = Identity(going)
            total = ReduceSum <keepdims = 0> (old)
            flag = Greater(total, limit)
            new = If(flag) <then_branch = yes () => (float[] p) { p = Neg(old) },
                            else_branch = no () => (float[] q) { q = Abs(old) }>
        }>
    }"""
    floats = {"twice": np.float32([1, 1, 2, 2]), "limit": np.float32(1)}
    save(
        text, widen=noise(8, 3, 3, 3), narrow=noise(1, 8, 1, 1), sides=[0, 1, 3], trips=20, **floats
    )
    succeed(*COMPILE, "--shape=x=1x3x8..200x8..40", "--prefer=memory", "--threads=2")
