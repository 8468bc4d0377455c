"""16-bit floats in a CPU's layers: as the factors of --precision bf16, and as stored weights."""

import numpy as np
import onnx
import pytest
from harness import inspect, refuse, run_plan, succeed
from int8_harness import layer_types, relative_error
from onnx_harness import COMPILE, evaluate, noise, save
from sizes_harness import assert_same
from training_harness import given_gradients, run_step

LAYERS = {
    "dense": ("MatMul(x, w)", (3, 37, 50), (50, 70)),
    "long sums": ("MatMul(x, w)", (300, 2600), (2600, 64)),
    "3x3": ("Conv <pads = [1, 1, 1, 1]> (x, w)", (2, 18, 21, 17), (20, 18, 3, 3)),
    "long windows": ("Conv <pads = [1, 1, 1, 1]> (x, w)", (1, 300, 5, 5), (64, 300, 3, 3)),
    "strided groups": (
        "Conv <strides = [2, 3], group = 2> (x, w)",
        (1, 20, 30, 31),
        (16, 10, 2, 3),
    ),
    "long rows": ("Conv <dilations = [3], pads = [3, 3]> (x, w)", (1, 8, 3000), (9, 8, 3)),
    "volumes": ("Conv <pads = [1, 0, 1, 0, 1, 1]> (x, w)", (1, 8, 5, 6, 7), (8, 8, 2, 3, 3)),
    "transposed": ("ConvTranspose <strides = [3, 2]> (x, w)", (1, 12, 9, 8), (12, 10, 2, 4)),
}


def rounded(x):
    bits = x.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_gives_the_exact_sums_of_its_rounded_factors(layer, monkeypatch):
    node, shape, weight = LAYERS[layer]
    text = f"(float{list(shape)} x) => (float[] y) {{ y = {node} }}"
    x, w = noise(*shape), noise(*weight)
    expected = evaluate(save(text, w=rounded(w)), {"x": rounded(x)})
    save(text, w=w)
    for options in (["--threads=3"], ["--prefer=memory"]):
        succeed(*COMPILE, "--precision=bf16", *options)
        assert set(layer_types()) == {("float32", "bfloat16")}
        assert_same(run_plan({"x": x}), expected)
    assert inspect()["format_version"] == 2
    for older in ("AVX512_CORE", "AVX2", "SSE41"):
        monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", older)
        assert_same(run_plan({"x": x}), expected)


@pytest.mark.parametrize("kind", ["f16", "bf16"])
@pytest.mark.parametrize("layer", [name for name in LAYERS if "MatMul" not in LAYERS[name][0]])
def test_narrow_weights_of_a_convolution_are_widened_as_it_runs(layer, kind):
    node, shape, weight = LAYERS[layer]
    text = f"(float{list(shape)} x) => (float[] y) {{ y = {node} }}"
    x, w = noise(*shape), noise(*weight)
    expected = evaluate(
        save(text, w=rounded(w) if kind == "bf16" else w.astype("e").astype("f")), {"x": x}
    )
    save(text, w=w)
    for options in (["--threads=3"], ["--prefer=memory"]):
        assert f"{kind} in convolutions" in succeed(*COMPILE, f"--weights={kind}", *options).stdout
        assert set(layer_types()) == {("float32", {"f16": "float16", "bf16": "bfloat16"}[kind])}
        assert_same(run_plan({"x": x}), expected, 3e-5)


def test_a_model_in_float16_keeps_its_convolutions_so():
    text = "(float16[1, 64, 28, 28] x) => (float16[] y) { y = Conv <pads = [1, 1, 1, 1]> (x, w) }"
    x, w = noise(1, 64, 28, 28).astype("e").astype("f"), noise(64, 64, 3, 3).astype("e")
    expected = evaluate(save(text.replace("float16", "float"), w=w.astype("f")), {"x": x})
    save(text, w=w)
    succeed(*COMPILE)
    assert inspect()["weight_bytes"] < 1.1 * w.nbytes
    assert "winograd" in succeed("nncc-run", "model.plan", "--profile").stdout
    assert_same(run_plan({"x": x}), expected, 1e-3)


def test_products_of_two_activations_and_their_gradients():
    save("(float[2, 40, 90] a, float[2, 90, 34] b) => (float[] y) { y = MatMul(a, b) }")
    a, b = noise(2, 40, 90), noise(2, 90, 34)
    succeed(*COMPILE, "--precision=bf16", "--train", "--input-gradient=a", "--input-gradient=b")
    given = given_gradients()
    results = run_step({"a": a, "b": b, **given})
    a, b, dy = map(rounded, (a, b, given["grad:y"]))
    assert_same(
        results, {"y": a @ b, "grad:a": dy @ b.swapaxes(1, 2), "grad:b": a.swapaxes(1, 2) @ dy}
    )


@pytest.mark.parametrize("sizes", [(70, 131), (5, 1)])
def test_attention(sizes):
    queries, keys = sizes
    text = f"""(float[3, {queries}, 34] q, float[3, 34, {keys}] keys, float[3, {keys}, 21] v)
        => (float[] y) {{
        p = MatMul(q, keys) w = Softmax <axis = -1> (p) y = MatMul(w, v)
    }}"""
    save(text)
    inputs = {"q": noise(3, queries, 34) / 6, "keys": noise(3, 34, keys), "v": noise(3, keys, 21)}
    succeed(*COMPILE, "--precision=bf16")
    assert (
        1e-4
        < relative_error(run_plan(inputs)["y"], evaluate(onnx.load("model.onnx"), inputs)["y"])
        < 6e-3
    )


def test_few_channels_stay_in_float32_and_tf32_is_for_gpus():
    save("(float[1, 3, 9, 9] x) => (float[] y) { y = Conv(x, w) }", w=noise(16, 3, 3, 3))
    succeed(*COMPILE, "--precision=bf16")
    assert set(layer_types()) == {("float32", "float32")}
    refuse(*COMPILE, "--precision=tf32", status=2, saying=["needs --target cuda"])
