"""Starting a graph at an inner tensor."""

import numpy as np
import onnx
import onnx_harness
import pytest
from harness import COMPILE, assert_close, inspect, refuse, residual_network, run_plan, succeed
from onnx_harness import check, classifier, evaluate, noise, save


@pytest.mark.parametrize("name", ["r", "relu"])
def test_the_shape_is_inferred(name):
    onnx.save(model := classifier(), "model.onnx")
    whole = evaluate(model, {"x": noise(1, 3, 8, 8)}, ["r", "y", "l"])
    check({name: whole["r"]}, {"y": whole["y"]}, "--input", name)
    assert [tensor["name"] for tensor in inspect()["inputs"]] == [name]
    check({name: whole["r"]}, {"l": whole["l"]}, "--input", name, "--output=logits")


def test_what_is_cut_off_may_be_unsupported_and_other_inputs_stay():
    text = """(string[3] words, float[n] z) => (float[] y) {
        [lookup] a = local.Lookup(words) y = Add(a, z) }"""
    save(text)
    refuse(*onnx_harness.COMPILE, saying=["--input NAME"])
    refuse(*onnx_harness.COMPILE, "--input=a", "--dim=n=3", saying=["--shape a="])
    inputs = {"a": noise(3), "z": noise(3, seed=1)}
    check(inputs, {"y": sum(inputs.values())}, "--input=a", "--shape=a=3", "--dim=n=3")


def test_a_node_stays_for_its_other_results():
    text = "(float[4] x) => (float[] y) { a, b = Split <num_outputs = 2> (x) y = Sub(a, b) }"
    save(text)
    inputs = {"x": noise(4), "a": noise(2)}
    check(inputs, {"y": inputs["a"] - inputs["x"][2:]}, "--input=a")


@pytest.mark.parametrize("name", ["block", "block_output"])
def test_mxnet(name):
    m = residual_network().save()
    refuse(*COMPILE, "--input", name, saying=[f"--shape {name}="])
    succeed(*COMPILE, "--input", name, f"--shape={name}=1x32x8x8")
    assert_close(run_plan({name: m.values["block"].astype(np.float32)}), m.outputs())


def test_bad_cuts():
    onnx.save(classifier(), "model.onnx")
    refuse(*onnx_harness.COMPILE, "--input=rellu", saying=["--input", "'relu'"])
    refuse(*onnx_harness.COMPILE, "--input=p", "--output=r", saying=["no output depends on 'p'"])
    residual_network().save()
    refuse(*COMPILE, "--input=blocc", saying=["--input", "'block'"])
    refuse(*COMPILE, "--input=block", "--output=pool", saying=["no output depends on 'block'"])
