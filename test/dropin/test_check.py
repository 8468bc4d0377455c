"""`nncc.check` passes a plan of its model, and else finds the layer that differs."""

import json
import os

import nncc
import numpy as np
import onnx
import pytest
from decoder_harness import save_decoder
from harness import execute, refuse, succeed
from onnx_harness import noise, parse, save

TEXT = """(float[n, 3, h, 48] x) => (float[] y) {
    [stem] a = Conv <pads = [1, 1, 1, 1]> (x, stem_w) [stem_relu] r = Relu(a)
    [inner] b = Conv <pads = [1, 1, 1, 1]> (r, inner_w) [half] c = Mul(b, factor)
    [sum] s = Add(c, r) [sum_relu] t = Relu(s)
    [down] d = Conv <strides = [2, 2]> (t, down_w) [pool] p = GlobalAveragePool(d)
    [flat] f = Flatten(p) [logits] y = MatMul(f, logits_w)
}"""
SHAPES = {"stem": (32, 3, 3, 3), "inner": (32, 32, 3, 3), "down": (32, 32, 3, 3), "logits": (32, 9)}
FIXED = {"shapes": {"x": (3, 3, 96, 48)}}
X = noise(3, 3, 96, 48)


def save_network(path="model.onnx", changed=None):
    weights = {f"{name}_w": noise(*shape) / 9 for name, shape in SHAPES.items()}
    if changed:
        weights[f"{changed}_w"] = noise(*SHAPES[changed], seed=1) / 3
    onnx.save(parse(TEXT, factor=np.float32(0.5), **weights), path)


@pytest.mark.parametrize(
    "keywords",
    [
        FIXED,
        FIXED | {"prefer": "memory"},
        FIXED | {"calibrate": [X], "options": ["--force-int8"]},
        FIXED | {"calibrate": [X], "options": ["--force-int8"], "prefer": "memory"},
        FIXED | {"precision": "bf16"},
        FIXED | {"train": True, "loss": "mse"},
        {"dims": {"n": (1, 4), "h": (8, 300)}, "prefer": "memory"},
        {"shapes": {"x": [(1, 3, 8, 48), (2, 3, 20, 48)]}},
    ],
)
@pytest.mark.filterwarnings("ignore::nncc.CompileWarning")
def test_finds_the_layer_whose_weight_has_changed(keywords):
    save_network()
    plan = nncc.compile("model.onnx", **keywords)
    report = nncc.check(plan, "model.onnx")
    assert report.passed and report.layer is None
    for layer in SHAPES:
        save_network("other.onnx", changed=layer)
        report = nncc.check(plan, "other.onnx")
        assert not report.passed
        assert layer in report.layer.split(" + ")
        assert report.layer_error > report.tolerance


def test_given_inputs_show_what_random_ones_do_not():
    text = "(float[4] x) => (float[] y) { [limit] y = Min(x, most) }"
    save(text, most=np.float32(100))
    plan = nncc.compile("model.onnx")
    save(text, most=np.float32(200))
    assert nncc.check(plan, "model.onnx").passed
    report = nncc.check(plan, "model.onnx", np.float32([1, 2, 3, 150]))
    assert (report.layer, report.errors) == ("limit", {"y": pytest.approx(1 / 3)})
    assert nncc.check(plan, "model.onnx", {"x": [1, 2, 3, 150]}, tolerance=0.4).passed


def test_nan_must_be_where_the_model_has_it():
    save("(float[64] x) => (float[] y) { y = Sqrt(x) }")
    plan = nncc.compile("model.onnx")
    assert nncc.check(plan, "model.onnx").passed
    save("(float[64] x) => (float[] y) { a = Abs(x) y = Sqrt(a) }")
    assert not nncc.check(plan, "model.onnx").passed


@pytest.mark.parametrize("start", ["t", "sum_relu"])
def test_a_plan_that_is_cut_at_both_ends(start):
    save_network()
    plan = nncc.compile(
        "model.onnx", inputs=[start], outputs=["pool"], shapes={start: (1, 32, 9, 9)}
    )
    assert nncc.check(plan, "model.onnx").passed


def test_a_decoder_with_its_state():
    save_decoder()
    plan = nncc.compile("model.onnx", context=100, dims={"sequence": (1, 16)})
    assert nncc.check(plan, "model.onnx").passed
    save_decoder(seed=1)
    assert nncc.check(plan, "model.onnx").tensor == "x"


def test_a_constant_must_be_given_again():
    save("(float[4] x, float k) => (float[] y) { y = Mul(x, k) }")
    plan = nncc.compile("model.onnx", constants={"k": np.float32(3)})
    with pytest.raises(nncc.DataError, match=r"\['k'\]"):
        nncc.check(plan, "model.onnx")
    assert nncc.check(plan, "model.onnx", {"k": 3}).passed


def test_plans_keep_few_descriptors_for_checking():
    save_network()
    nncc.compile("model.onnx", "model.plan", **FIXED)
    before = len(os.listdir("/proc/self/fd"))
    plans = [nncc.load("model.plan") for _ in range(100)]
    assert len(os.listdir("/proc/self/fd")) <= before + 32
    assert nncc.check(plans[0], "model.onnx").passed


def test_command():
    save_network()
    save_network("other.onnx", changed="down")
    nncc.compile("model.onnx", "model.plan", **FIXED)
    np.save("x.npy", X[:2])
    assert "passed" in succeed("nncc-check", "model.plan", "model.onnx", "--input=x.npy").stdout
    result = execute("nncc-check", "model.plan", "other.onnx", "--json")
    assert result.returncode == 1
    assert json.loads(result.stdout)["layer"].startswith("down")
    refuse("nncc-check", "model.plan", "x.npy", saying=["not an ONNX file"])
    refuse("nncc-check", "model.plan", "model.onnx", "--input=z=x.npy", saying=["no input 'z'"])
    save("(float[4] data) => (float[] y) { y = Neg(data) }")
    refuse("nncc-check", "model.plan", "model.onnx", saying=["is it its model"])
