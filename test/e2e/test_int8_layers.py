"""Layers run on integers, and give the right results on every instruction set."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import COMPILE as COMPILE_MXNET
from harness import inspect, residual_network, run_plan, succeed, windows
from int8_harness import calibrate, layer_types, relative_error
from onnx_harness import COMPILE, evaluate, noise, save

INT8 = ("uint8", "int8")

# The graph's body, and the shapes of x, w and y.
LAYERS = {
    "grouped": (
        "y = Conv <group = 2, pads = [1, 1, 1, 1]> (x, w)",
        [(2, 12, 6, 5), (10, 6, 3, 3), (2, 10, 6, 5)],
    ),
    "depthwise": (
        "y = Conv <group = 19, pads = [1, 1, 1, 1], strides = [2, 2]> (x, w)",
        [(1, 19, 7, 7), (19, 1, 3, 3), (1, 19, 4, 4)],
    ),
    "transposed": (
        "r = Relu(x) y = ConvTranspose <pads = [1, 1, 1, 1], strides = [2, 2]> (r, w)",
        [(1, 8, 4, 5), (8, 6, 4, 4), (1, 6, 8, 10)],
    ),
    "3d": (
        "y = Conv <pads = [1, 0, 1, 1, 0, 1]> (x, w)",
        [(1, 4, 4, 5, 4), (8, 4, 3, 3, 3), (1, 8, 4, 3, 4)],
    ),
    "matmul": (
        "t = Transpose <perm = [0, 2, 1]> (x) y = MatMul(x, t)",
        [(2, 9, 24), (1,), (2, 9, 9)],
    ),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_layer_runs_in_int8(kind):
    body, (x, w, y) = LAYERS[kind]
    model = save(f"(float{list(x)} x) => (float{list(y)} y) {{ {body} }}", w=noise(*w))
    inputs = {"x": noise(*x, seed=1)}
    calibrate(inputs)
    assert layer_types() == [INT8]
    assert relative_error(run_plan(inputs)["y"], evaluate(model, inputs)["y"]) < 0.03


@pytest.mark.parametrize("made_for", ["avx2", "avx512_vnni"])
@pytest.mark.parametrize("kind", [*LAYERS, "residual"])
def test_same_bits_on_every_instruction_set(kind, made_for, monkeypatch):
    residual = (
        "a = Conv <pads = [1, 1, 1, 1]> (x, w) r = Relu(a) c = Conv <pads = [1, 1, 1, 1]> (r, w)"
    )
    residual += " s = Add(c, r) y = Conv <pads = [1, 1, 1, 1]> (s, w)"
    body, (x, w, _) = LAYERS.get(kind, (residual, [(1, 40, 9, 9), (40, 40, 3, 3), None]))
    save(f"(float{list(x)} x) => (float[] y) {{ {body} }}", w=noise(*w))
    inputs = {"x": noise(*x, seed=1)}
    calibrate(inputs, "--isa", made_for)
    results = set()
    for isa in ("AVX2", "AVX2_VNNI", "AVX512_CORE", "AVX512_CORE_VNNI", "AVX512_CORE_BF16"):
        monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", isa)
        results.add(run_plan(inputs)["y"].tobytes())
        profile = succeed("nncc-run", "model.plan", "--profile", "--seconds=0", "--json").stdout
        layers = [step for step in json.loads(profile)["steps"] if step["kernel"] != "map"]
        assert not [step for step in layers if step["implementation"].startswith("reference")]
    assert len(results) == 1


def exact_convolution(x, w, groups):
    """A 3x3 convolution of integers, padded with zeros."""
    pairs = zip(np.split(windows(x, 3, 1, 1), groups, axis=1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,fcij->nfhw", *pair) for pair in pairs], axis=1)


@pytest.mark.parametrize(
    ("groups", "zero", "isa"), [(1, 0, "AVX2"), (2, 77, "AVX2"), (32, 77, "AVX2"), (1, 77, "ALL")]
)
def test_full_range_weights_do_not_saturate(groups, zero, isa, monkeypatch):
    """Without VNNI, two products of 255 and 127 overflow the 16 bits that they are summed in."""
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", isa)
    random = np.random.default_rng(0)
    w = random.choice([-128, 127], (32, 32 // groups, 3, 3))
    w[0], w[1] = 127, -128
    x = random.choice([0, 255], (2, 32, 6, 7))
    x[0] = 255
    sums = exact_convolution(x - zero, w, groups)
    scale = np.float32(np.abs(sums).max() / 120)
    text = f"""(uint8[2, 32, 6, 7] x) => (uint8[2, 32, 6, 7] y) {{
        y = QLinearConv <pads = [1, 1, 1, 1], group = {groups}>
            (x, one, zero, w, one, none, scale, middle)
    }}"""
    zeros = {"zero": np.uint8(zero), "none": np.int8(0), "middle": np.uint8(128)}
    save(text, w=w.astype("i1"), one=np.float32(1), scale=scale, **zeros)
    results = []
    for target in ("cpu", "reference"):
        succeed(*COMPILE, "--target", target)
        assert layer_types() == [INT8]
        results.append(run_plan({"x": x.astype("u1")})["y"].astype(int))
        assert np.abs(results[-1] - (sums / scale + 128)).max() <= 0.51
    assert np.abs(results[0] - results[1]).max() <= 1


@pytest.mark.parametrize("constant", [True, False])
def test_full_range_matrices_do_not_saturate(constant, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    x, w = np.full((4, 64), 255, "u1"), np.tile(np.int8([127, -128]), (64, 8))
    text = f"""(uint8[4, 64] x {"" if constant else ", int8[64, 16] w"}) => (float[4, 16] y) {{
        a = DequantizeLinear(x, one, zero)
        b = DequantizeLinear(w, one)
        y = MatMul(a, b)
    }}"""
    save(text, one=np.float32(1), zero=np.uint8(3), **({"w": w} if constant else {}))
    succeed(*COMPILE)
    assert layer_types() == [INT8]
    result = run_plan({"x": x} if constant else {"x": x, "w": w})["y"]
    np.testing.assert_array_equal(result, (x.astype(int) - 3) @ w)


def test_zero_point_cancels_exactly_in_a_long_sum():
    """The sum of the raw products is 10^8, which a float holds only to the nearest 8."""
    x = np.full((4, 4608), 200, "u1")
    x[:, 0] += np.arange(4, dtype="u1")
    text = """(uint8[4, 4608] x) => (uint8[4, 16] y) {
        y = QLinearMatMul(x, one, zero, w, one, none, scale, base)
    }"""
    zeros = {"zero": np.uint8(200), "none": np.int8(0), "base": np.uint8(7)}
    save(text, w=np.full((4608, 16), 127, "i1"), one=np.float32(1), scale=np.float32(3), **zeros)
    succeed(*COMPILE)
    assert np.abs(run_plan({"x": x})["y"].T - np.rint(7 + np.arange(4) * 127 / 3)).max() <= 1


def test_tiny_weights_keep_a_large_bias():
    """In steps of the products, this bias would overflow an int32."""
    text = """(float[1, 8, 5, 5] x) => (float[1, 8, 5, 5] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w, b)
        y = Conv(a, v)
    }"""
    weights = {"w": noise(8, 8, 3, 3) * 1e-12, "b": noise(8) * 1000, "v": noise(8, 8, 1, 1)}
    model, inputs = save(text, **weights), {"x": noise(1, 8, 5, 5)}
    calibrate(inputs)
    assert layer_types() == [INT8, INT8]
    assert relative_error(run_plan(inputs)["y"], evaluate(model, inputs)["y"]) < 0.03


def test_int8_plan_runs_in_its_arena():
    model = residual_network().save()
    np.savez("data.npz", **model.inputs)
    succeed(*COMPILE_MXNET, "--int8", "--force-int8", "--calibrate", "data.npz")
    assert layer_types() == 5 * [INT8]
    model.inputs["data"].tofile("data")
    # glibc counts the freed blocks in its thread cache as used.
    tunables = "glibc.malloc.tcache_count=0"
    report = succeed("nncc-embedder", "model.plan", "outputs", "data", GLIBC_TUNABLES=tunables)
    assert int(report.stdout.split()[0]) == inspect()["arena_bytes"]
    result = run_plan(model.inputs)["softmax_output"]
    assert Path("outputs").read_bytes() == 2 * result.tobytes()
    assert relative_error(result, model.outputs()["softmax_output"]) < 0.03
