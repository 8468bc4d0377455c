"""Plans that compute a batch a few samples at a time, and take any smaller one."""

import numpy as np
import pytest
from harness import assert_close, inspect, refuse, residual_network, run_plan, succeed
from onnx_harness import COMPILE, evaluate, noise, save


def entry():
    return inspect()["entries"][0]


def test_arena_stops_growing_with_the_batch():
    residual_network().save()
    arenas = []
    for batch in (256, 4096):
        succeed("nncc", "model.json", "-o", "model.plan", "--shape", f"data={batch}x3x16x16")
        arenas.append(inspect()["arena_bytes"])
    assert arenas[0] == arenas[1]


@pytest.mark.parametrize("options", [(), ("--prefer", "memory"), ("--target", "reference")])
def test_any_batch_up_to_the_compiled_one(options):
    text = """(float[batch, 600] x, float[batch, 1] scale, float[40] shift)
        => (float[] y, float[] s) {
        a = MatMul(x, w)
        r = Relu(a)
        b = MatMul(r, v)
        m = Mul(b, scale)
        s = Exp(shift)
        y = Add(m, s)
    }"""
    model = save(text, w=noise(600, 700) / 25, v=noise(700, 40) / 25)
    succeed(*COMPILE, "--shape", "x=100x600", *options)
    assert entry()["batch"] == 100
    assert entry()["outputs"][0]["shape"] == [100, 40]
    # Large weights want many samples at a time, and all the portions share them.
    assert (entry()["steps"][0]["samples"] > 8) == (options != ("--prefer", "memory"))
    assert inspect()["weight_bytes"] < 1.1 * 4 * 640 * 700
    for batch in (1, 2, 9, 77, 100):
        inputs = {"x": noise(batch, 600), "scale": noise(batch, 1), "shift": noise(40)}
        assert_close(run_plan(inputs), evaluate(model, inputs))

    for rows, scales in ((101, 101), (5, 6)):
        np.savez("inputs.npz", x=noise(rows, 600), scale=noise(scales, 1), shift=noise(40))
        refuse("nncc-run", "model.plan", "--input", "inputs.npz", saying=["or a smaller batch"])


INDEPENDENT = {
    "heads": """h = Reshape(x, heads)
                t = Transpose <perm = [0, 2, 1]> (h)
                p = MatMul(h, t)
                q = Softmax(p)
                y = Reshape(q, rows)""",
    "time-major": """t = Transpose <perm = [1, 0, 2]> (x)
                     c = CumSum(t, zero)
                     y = Transpose <perm = [1, 0, 2]> (c)""",
    "repeated constant": "y = Concat <axis = 1> (x, repeated)",
}
MIXING = {
    "mean": "m = ReduceMean(x, first) y = Sub(x, m)",
    "softmax": "y = Softmax <axis = 0> (x)",
    "each its own constant": "y = Add(x, distinct)",
    "pairs": "f = Flatten(x) t = Transpose(f) y = MatMul(f, t)",
    "regrouped": "r = Reshape(x, regrouped) y = Softmax(r)",
    "batch not first": "t = Transpose <perm = [1, 0, 2]> (x) y = Relu(t)",
    "lookup": "g = Gather(x, shuffled) y = Relu(g)",
}


@pytest.mark.parametrize("name", [*INDEPENDENT, *MIXING])
def test_splits_only_where_samples_are_independent(name):
    constants = {
        "heads": [12, 2, 5],
        "rows": [6, 8],
        "regrouped": [4, 30],
        "zero": 0,
        "first": [0],
        "shuffled": [1, 0, 2, 3, 5, 4],
        "repeated": np.tile(noise(1, 2, 5), (6, 1, 1)),
        "distinct": noise(6, 4, 5),
    }
    model = save(
        f"(float[6, 4, 5] x) => (float[] y) {{ {(INDEPENDENT | MIXING)[name]} }}", **constants
    )
    succeed(*COMPILE, "--prefer", "memory")
    inputs = {"x": noise(6, 4, 5)}
    expected = evaluate(model, inputs)["y"]
    assert_close(run_plan(inputs)["y"], expected)
    assert entry()["batch"] == (6 if name in INDEPENDENT else 1)
    if name in INDEPENDENT:
        assert_close(run_plan({"x": inputs["x"][:4]})["y"], expected[:4])
