"""Faults that other compilers and runtimes have shipped, each with the right value."""

import numpy as np
import onnx_harness
import pytest
from harness import COMPILE, Model, assert_close, inspect, run_plan, succeed, windows
from int8_harness import saved_range
from onnx_harness import noise
from training_harness import run_step


@pytest.mark.parametrize(
    "attributes", [{}, {"fix_gamma": True}, {"fix_gamma": False}, {"eps": 2e-5}, {"eps": 0.5}]
)
@pytest.mark.parametrize("is_folded", [False, True])
def test_batch_norm_has_its_own_gamma_and_epsilon(attributes, is_folded):
    m = Model()
    x = m.input("data", 1, 4, 5, 5)
    m.returning(m.batch_norm("norm", m.conv("conv", x, 4) if is_folded else x, **attributes))
    assert ("attrs" in m.node("norm")) == bool(attributes)
    m.save().check()


def test_pooling_rounds_down_and_counts_its_padding():
    m = Model()
    x = m.input("data", 1, 2, 112, 112)
    m.returning(m.pool("max", x, "max"), m.pool("avg", x, "avg"))
    m.node("max")["attrs"]["pooling_convention"] = "valid"
    m.nodes[0]["attrs"]["__shape__"] = "(1, 2, 9, 9)"
    m.save().check("--shape", "data=1x2x112x112")
    assert [output["shape"] for output in inspect()["outputs"]] == [[1, 2, 56, 56]] * 2


@pytest.mark.parametrize(
    ("codes", "reverse", "shape"),
    [
        ((0, -1), False, (2, 60)),
        ((2, -2, 1), False, (2, 3, 4, 5, 1)),
        ((-3, -2), False, (6, 4, 5)),
        ((0, 0, -4, 2, -1, 0), False, (2, 3, 2, 2, 5)),
        ((-1, 0), True, (24, 5)),
    ],
)
def test_reshape_codes(codes, reverse, shape):
    m = Model()
    x = m.input("data", 2, 3, 4, 5)
    m.returning(
        m.op("Reshape", "y", [x], x.value.reshape(shape), shape=codes, reverse=reverse)
    ).save().check()


def run_quantized(text, inputs, **weights):
    onnx_harness.save(text, 19, **weights)
    succeed(*onnx_harness.COMPILE)
    return run_plan(inputs)


def integers(low, high, *shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


@pytest.mark.parametrize("isa", ["ALL", "AVX2"])
def test_bright_padded_int8_convolution_is_exact_at_the_borders(isa, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", isa)
    x, w = integers(200, 251, 1, 32, 6, 6), integers(-127, 128, 8, 32, 3, 3, dtype=np.int8)
    scales = np.float32(2.0) ** -np.arange(11, 19, dtype="f").clip(max=13)
    text = """(uint8[1, 32, 6, 6] x) => (uint8[] y) {
        y = QLinearConv <pads = [1, 1, 1, 1]> (x, one, zero, w, scales, zeros, one, zero)
    }"""
    y = run_quantized(
        text,
        {"x": x},
        w=w,
        scales=scales,
        zeros=np.zeros(8, np.int8),
        one=np.float32(1),
        zero=np.uint8(100),
    )["y"]
    sums = np.einsum("nchwij,fcij->nfhw", windows(x.astype(int) - 100, 3, 1, 1), w.astype(int))
    assert np.array_equal(y, np.clip(np.rint(sums * scales[:, None, None] + 100), 0, 255))


def test_int8_average_pads_with_the_zero_point():
    x = integers(0, 256, 1, 16, 5, 5)
    text = """(uint8[1, 16, 5, 5] x) => (uint8[] y) {
        a = DequantizeLinear(x, scale, zero)
        b = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> (a)
        y = QuantizeLinear(b, scale, zero)
    }"""
    y = run_quantized(text, {"x": x}, scale=np.float32(0.5), zero=np.uint8(77))["y"]
    assert np.array_equal(y, np.rint(windows(x.astype(float), 3, 1, 1, 77).mean((4, 5))))


def test_concatenation_of_signed_and_unsigned_bytes():
    inputs = {
        "u": integers(0, 256, 1, 3, 4, 4),
        "s": integers(-128, 128, 1, 5, 4, 4, dtype=np.int8),
    }
    text = """(uint8[1, 3, 4, 4] u, int8[1, 5, 4, 4] s) => (uint8[] y) {
        a = DequantizeLinear(u, fine)
        b = DequantizeLinear(s, coarse)
        c = Concat <axis = 1> (a, b)
        y = QuantizeLinear(c, coarse, zero)
    }"""
    y = run_quantized(
        text, inputs, fine=np.float32(1 / 3), coarse=np.float32(1), zero=np.uint8(128)
    )["y"]
    assert np.array_equal(y, np.rint(np.concatenate([inputs["u"] / 3, inputs["s"]], 1)) + 128)


def test_quantized_layer_with_an_int8_reader_and_a_float_one():
    x, w = integers(0, 9, 1, 16, 4, 4), integers(-3, 4, 16, 16, 1, 1, dtype=np.int8)
    text = """(uint8[1, 16, 4, 4] x) => (uint8[] y, float[] z) {
        a = QLinearConv(x, one, zero, w, one, none, three, zero)
        y = QLinearConv(a, three, zero, w, one, none, nine, zero)
        z = DequantizeLinear(a, three, zero)
    }"""
    scales = {"one": np.float32(1), "three": np.float32(3), "nine": np.float32(9)}
    outputs = run_quantized(text, {"x": x}, w=w, zero=np.uint8(128), none=np.int8(0), **scales)

    def layer(values):
        return np.rint(np.einsum("nchw,fc->nfhw", values, w[..., 0, 0]) / 3).clip(-128, 127)

    assert np.array_equal(outputs["z"], 3 * layer(x - 128.0))
    assert np.array_equal(outputs["y"], layer(layer(x - 128.0)) + 128)


def test_ranges_are_taken_before_a_residual_overwrites_them():
    m = Model()
    x = m.conv("first", m.input("data", 1, 16, 8, 8), 16)
    y = m.conv("second", m.relu("relu", x), 16)
    m.returning(m.conv("last", m.add("sum", y, x), 16)).save()
    np.savez("data.npz", **m.inputs)
    succeed(
        *COMPILE, "--int8", "--force-int8", "--calibrate", "data.npz", "--save-ranges", "ranges.csv"
    )
    for name in ("first", "sum"):
        assert_close(
            np.array(saved_range(name)), np.array([m.values[name].min(), m.values[name].max()])
        )


@pytest.mark.parametrize("preference", ["speed", "memory"])
def test_concatenation_that_is_a_layers_input_and_residual(preference):
    m = Model()
    x = m.input("data", 1, 8, 9, 9)
    early = m.conv("early", x, 8)
    late = m.conv("late", m.conv("wide", m.conv("wider", x, 64), 32), 8)
    joined = m.concat("joined", early, late)
    m.returning(m.conv("last", m.add("sum", m.conv("self", joined, 16), joined), 4)).save().check(
        "--prefer", preference
    )


def test_residual_in_another_layout():
    m = Model()
    y = m.conv("conv", m.input("data", 2, 8, 5, 7), 16)
    x = m.relu("relu", m.add("sum", y, m.input("planar", 2, 16, 5, 7)))
    m.returning(m.conv("last", x, 8)).save().check()


def test_recomputing_needs_only_some_results_and_updates_statistics_once():
    m = Model()
    x = m.input("data", 4, 8, 12, 12)
    for layer in range(4):
        x = m.relu(
            f"relu{layer}", m.batch_norm(f"norm{layer}", m.conv(f"conv{layer}", x, 8), momentum=0.5)
        )
        x = m.op("Dropout", f"drop{layer}", [x], x.value, p=0.5)
    m.returning(x).save()
    results = []
    for preference in ("speed", "memory"):
        succeed(*COMPILE, "--train", "--prefer", preference)
        gradients = run_step(
            m.inputs | {"grad:drop3_output": noise(4, 8, 12, 12)}, "--save-weights", "weights.npz"
        )
        results.append(gradients | dict(np.load("weights.npz")))
    assert inspect()["predicted_extra_time"] > 0
    np.testing.assert_equal(results[1], results[0])
    assert_close(
        results[1]["norm0_moving_mean"],
        (m.weights["aux:norm0_moving_mean"] + m.values["conv0"].mean((0, 2, 3))) / 2,
    )
