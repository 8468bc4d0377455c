"""Runs one plan at several sizes, beside ONNX's own evaluator."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from harness import run_plan, succeed
from onnx_harness import COMPILE, evaluate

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
