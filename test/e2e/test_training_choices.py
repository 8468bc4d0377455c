"""What trains, by which rules, and what the compiler says of an export from PyTorch."""

import numpy as np
import onnx
import pytest
from harness import assert_close, inspect, refuse, succeed
from onnx_harness import COMPILE, noise, parse
from training_harness import run_step

TRAIN = (*COMPILE, "--train", "--loss", "output")
WEIGHTS = {"gain": np.float32(1.5), "matrix": noise(4, 3), "bias": noise(3)}
X = noise(5, 4)


@pytest.fixture(autouse=True)
def model(_in_empty_folder):
    text = """(float[5, 4] x) => (float loss) {
        products = MatMul(x, matrix) scaled = Mul(products, gain) y = Add(scaled, bias)
        loss = ReduceSumSquare <keepdims = 0> (y)
    }"""
    onnx.save(parsed := parse(text, **WEIGHTS), "model.onnx")
    return parsed


def gradients():
    products = X @ WEIGHTS["matrix"]
    dy = 2 * (products * WEIGHTS["gain"] + WEIGHTS["bias"])
    return {"gain": (dy * products).sum(), "matrix": X.T @ dy * WEIGHTS["gain"], "bias": dy.sum(0)}


def weights_after_a_step(*options):
    succeed(*TRAIN, *options)
    run_step({"x": X}, "--learning-rate", 0.1, "--save-weights", "weights.npz")
    return dict(np.load("weights.npz"))


def test_train_only_trains_a_scalar_and_lists_nothing_frozen():
    printed = succeed(*TRAIN, "--train-only", "gain", "--train-only", "b*").stdout
    assert "training 2 of 3 weights, with 4 of 16 numbers" in printed
    results = run_step({"x": X})
    assert results.keys() == {"loss", "grad:gain", "grad:bias"}
    for name in ("gain", "bias"):
        assert_close(results[f"grad:{name}"], gradients()[name])
    assert "matrix" not in [variable["name"] for variable in inspect()["variables"]]


@pytest.mark.parametrize("options", [(), ("--update-in-backward",)])
def test_adamw_with_a_group(options):
    group = ("--group", "b*:weight-decay=0,rate=3")
    after = weights_after_a_step("--optimizer", "adamw", "--weight-decay", 0.5, *group, *options)
    assert_close(after["matrix"], WEIGHTS["matrix"] * 0.95 - 0.1 * np.sign(gradients()["matrix"]))
    assert_close(after["bias"], WEIGHTS["bias"] - 0.3 * np.sign(gradients()["bias"]))
    assert ("gradient" in [each["role"] for each in inspect()["variables"]]) != bool(options)


def test_clipping_and_nesterov():
    options = ("--momentum", 0.5, "--nesterov", "--clip-norm", 2)
    after = weights_after_a_step("--optimizer", "sgd", *options)
    norm = np.hypot(*(np.linalg.norm(gradients()[name]) for name in ("matrix", "bias")))
    assert_close(after["bias"], WEIGHTS["bias"] - 0.1 * 1.5 * gradients()["bias"] * 2 / norm)


@pytest.mark.parametrize(
    ("options", "status", "saying"),
    [
        (("--train-only", "bia"), 1, "did you mean 'bia*'"),
        (("--group", "bias"), 1, "PATTERN:SETTING=VALUE"),
        (("--group", "bias:decay=0"), 1, "weight-decay"),
        (("--group", "bias:beta1=1"), 1, "below 1"),
        (("--group", "bias:rate=2", "--group", "*:rate=3"), 1, "'bias' is in two groups"),
        (("--clip-norm", "0"), 2, "above 0"),
        (("--clip-norm", "1", "--update-in-backward"), 2, "excludes"),
    ],
)
def test_bad_choices(options, status, saying):
    command = (*TRAIN, "--train-only", "*", "--optimizer", "adam", *options)
    refuse(*command, status=status, saying=[saying])


def test_a_loss_must_be_one_number():
    refuse(*TRAIN, "--train-only", "*", "--output", "y", saying=["one element", "5x3"])


def test_warnings_of_what_an_export_loses(model):
    assert "padding_idx" not in succeed(*TRAIN).stderr
    model.producer_name = "pytorch"
    model.graph.node.insert(0, onnx.helper.make_node("Identity", ["bias"], ["other.bias"]))
    onnx.save(model, "model.onnx")
    printed = succeed(*TRAIN).stderr
    assert "padding_idx" in printed
    assert "'bias' and 'other.bias'" in printed
