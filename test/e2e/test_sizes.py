"""Sizes that each run chooses, by the shapes of its inputs."""

import ctypes
import json

import numpy as np
import pytest
from harness import inspect, refuse, residual_network, run_plan, succeed
from onnx_harness import COMPILE, evaluate, noise, save
from sizes_harness import assert_same, check_each, nncc

RANGES = ("--dim", "batch=1..4", "--dim", "tokens=1..40")


def encoder():
    text = """(float[batch, tokens, 16] x, float[batch, tokens] mask) => (float[] y, float[] mean) {
        shape = Shape(x)
        leading = Slice(shape, zero, two)
        split = Concat <axis = 0> (leading, heads)
        q = MatMul(x, w)
        r = Reshape(q, split)
        h = Transpose <perm = [0, 2, 1, 3]> (r)
        k = Transpose <perm = [0, 2, 3, 1]> (r)
        s = MatMul(h, k)
        bias = Unsqueeze(mask, middle)
        t = Add(s, bias)
        p = Softmax(t)
        o = MatMul(p, h)
        u = Transpose <perm = [0, 2, 1, 3]> (o)
        v = Reshape(u, shape)
        y = LayerNormalization(v, scale)
        mean = ReduceMean <keepdims = 0> (y, one)
    }"""
    lists = {"zero": [0], "one": [1], "two": [2], "heads": [2, -1], "middle": [1, 2]}
    return save(text, w=noise(16, 16) / 4, scale=noise(16), **lists)


def sentences(batch, tokens):
    return {"x": noise(batch, tokens, 16), "mask": noise(batch, tokens)}


@pytest.mark.parametrize(
    "options", [(), ("--prefer=memory",), ("--prefer=speed",), ("--target=reference",)]
)
def test_one_plan_takes_any_sizes_in_its_ranges(options):
    encoder()
    sizes = [(1, 1), (4, 40), (3, 17), (3, 17), (2, 40), (4, 2)]
    check_each([sentences(*each) for each in sizes], *RANGES, *options)


def test_on_a_gpu(stand_in):
    model = encoder()
    succeed(*COMPILE, *RANGES, "--target=cuda")
    for inputs in sentences(3, 17), sentences(4, 40):
        assert_same(run_plan(inputs), evaluate(model, inputs))


def test_the_arena_is_about_that_of_the_largest_sizes():
    encoder()
    for options, version in (([], 2), (["--disable-pass=nn-fuse-attention"], 1)):
        succeed(*COMPILE, "--dim=batch=4", "--dim=tokens=400", *options)
        fixed = inspect()
        succeed(*COMPILE, "--dim=batch=1..4", "--dim=tokens=1..400", *options)
        assert inspect()["arena_bytes"] <= 1.1 * fixed["arena_bytes"]
        assert (fixed["format_version"], inspect()["format_version"]) == (version, 2)


def test_an_open_symbol_shows_the_flag():
    encoder()
    refuse(*COMPILE, "--dim=batch=1", saying=["--dim tokens=MIN..MAX", "--shape x=1x<tokens>x16"])
    refuse(*COMPILE, *RANGES, "--dim=token=3x", saying=["--dim", "'token"])
    refuse(*COMPILE, *RANGES, "--dim=tokenz=3", saying=["did you mean 'tokens'"])
    refuse(*COMPILE, "--dim=tokens=9..3", status=2, saying=["9..3"])
    refuse(*COMPILE, *RANGES, "--bound=nowhere=3", saying=["--bound", "'nowhere'"])
    refuse(*COMPILE, *RANGES, "--train", saying=["training needs fixed sizes"])


def test_bad_sizes_name_the_tensor_and_leave_the_instance_usable():
    model = encoder()
    succeed(*COMPILE, *RANGES)
    instance = nncc.load("model.plan").instance()
    with pytest.raises(nncc.DataError, match=r"'x' has size 41 .* 1 to 40.* --dim 'tokens=1..41'"):
        instance.run(sentences(2, 41))
    with pytest.raises(nncc.DataError, match=r"'mask' has size 6 .* 'x' has 5 .* 'tokens'"):
        instance.run({"x": noise(2, 5, 16), "mask": noise(2, 6)})
    with pytest.raises(nncc.DataError, match=r"'x' has .*5.*--dim"):
        instance.run(sentences(5, 3))
    assert_same(instance.run(sentences(2, 5)), evaluate(model, sentences(2, 5)))


def test_the_tools_report_sizes_and_bounds():
    encoder()
    plan = nncc.compile("model.onnx", "model.plan", dims={"batch": 2, "tokens": (1, 40)})
    assert plan.entries[0].outputs[0].axes[1] == nncc.Axis(1, 40, "tokens", False)
    assert "2x1..40x16" in succeed("nncc-inspect", "model.plan").stdout
    np.savez("inputs.npz", **sentences(2, 7))
    report = succeed("nncc-run", "model.plan", "--input=inputs.npz", "--json").stdout
    assert json.loads(report)["outputs"][0]["shape"] == [2, 7, 16]


def test_an_output_buffer_may_be_larger_than_needed():
    model = encoder()
    plan = nncc.compile("model.onnx", shapes={"x": (2, range(1, 41), 16)})
    room = np.zeros((2, 40, 16), "f")
    outputs = plan.run(sentences(2, 3), out={"y": room})
    assert np.shares_memory(outputs["y"], room)
    assert_same(outputs, evaluate(model, sentences(2, 3)))


def test_an_empty_cache_and_a_derived_size():
    text = """(float[1, new, 4] x, float[1, past, 4] cache, float[1, "past + new"] mask)
              => (float[] present, float[] y) {
        present = Concat <axis = 1> (cache, x)
        y = MatMul(mask, present)
    }"""
    save(text)

    def step(past, new):
        return {"x": noise(1, new, 4), "cache": noise(1, past, 4), "mask": noise(1, past + new)}

    check_each([step(0, 3), step(3, 1), step(9, 4)], "--dim=past=0..9", "--dim=new=1..4")
    with pytest.raises(nncc.DataError, match=r"'mask' has size 5 .* make 4"):
        nncc.load("model.plan").run(step(3, 1) | {"mask": noise(1, 5)})


def test_sizes_that_the_model_needs_to_be_equal_are_checked_by_each_run():
    save("(float[a] x, float[b] z) => (float[] y) { [sum] y = Add(x, z) }")
    check_each([{"x": noise(3), "z": noise(3, seed=1)}], "--dim=a=2..8", "--dim=b=2..9")
    with pytest.raises(nncc.DataError, match=r"node 'sum'.* must be equal"):
        nncc.load("model.plan").run({"x": noise(3), "z": noise(4)})


IMAGE_OPERATORS = {
    "same padding": """y = AveragePool
        <auto_pad = "SAME_UPPER", kernel_shape = [3, 3], strides = [2, 2]> (x)""",
    "ceil mode": "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x)",
    "transposed": "y = ConvTranspose <strides = [2, 2], pads = [1, 0, 1, 0]> (x, w)",
    "nearest": 'y = Resize(x, "", twice)',
    "linear": 'y = Resize <mode = "linear"> (x, "", uneven)',
    "cubic to a size": """y = Resize
        <mode = "cubic", exclude_outside = 1, axes = [2, 3]> (x, "", "", size)""",
    "reflected": 'y = Pad <mode = "reflect"> (x, pads)',
    "cropped": "y = Slice(x, starts, ends, axes)",
    "tiled by its shape": "s = Shape(x) t = Div(s, s) y = Tile(x, t)",
    "divided by its size": "s = Size(x) f = Cast <to = 1> (s) y = Div(x, f)",
    "normalized": "y = InstanceNormalization(x, scale, scale)",
    "lower triangle": "y = Trilu <upper = 0> (x)",
}


@pytest.mark.parametrize("name", IMAGE_OPERATORS)
def test_operators_on_images_of_any_size(name):
    floats = {"twice": [1, 1, 2, 2], "uneven": [1, 1, 0.75, 1.5], "scale": [1, 2, 3]}
    save(
        f"(float[1, 3, h, w] x) => (float[] y) {{ {IMAGE_OPERATORS[name]} }}",
        19,
        w=noise(3, 3, 3, 3),
        **{key: np.float32(value) for key, value in floats.items()},
        **{"size": [6, 9], "pads": [0, 0, 1, 2, 0, 0, 3, 0], "axes": [2, 3]},
        **{"starts": [1, -3], "ends": [-1, 2**63 - 1]},
    )
    images = [{"x": noise(1, 3, *size)} for size in [(4, 4), (20, 16), (7, 10), (12, 5)]]
    check_each(images, "--shape=x=1x3x4..20x4..16")


def test_an_mxnet_model_with_a_range():
    residual_network().save()
    succeed("nncc", "model.json", "-o", "model.plan", "--shape=data=1..5x3x16x13..16")
    for batch in 1, 4:
        m = residual_network(batch)
        assert_same(run_plan(m.inputs), m.outputs())


def test_int8_with_ranges():
    text = """(float[1, 8, h, w] x) => (float[] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, k)
        b = Relu(a)
        y = Conv <strides = [2, 2]> (b, k)
    }"""
    model = save(text, k=noise(8, 8, 3, 3) / 8)
    np.savez("data.npz", x=noise(4, 8, 24, 30))
    succeed(*COMPILE, "--shape=x=1x8x3..64x3..64", "--int8", "--force-int8", "--calibrate=data.npz")
    for size in (5, 9), (64, 41):
        inputs = {"x": noise(1, 8, *size)}
        assert_same(run_plan(inputs), evaluate(model, inputs), tolerance=0.1)


def test_the_heap_does_not_grow_with_changing_sizes():
    class Usage(ctypes.Structure):
        _fields_ = tuple((f"field{number}", ctypes.c_size_t) for number in range(10))

    measure = ctypes.CFUNCTYPE(Usage)(("mallinfo2", ctypes.CDLL(None)))
    encoder()
    instance = nncc.compile("model.onnx", dims={"batch": (1, 4), "tokens": (1, 40)}).instance()
    requests = [sentences(1 + n % 4, 1 + n * 7 % 40) for n in range(200)]

    def bytes_in_use_after(rounds):
        for inputs in requests * rounds:
            instance.run(inputs)
        return measure().field7 + measure().field4

    warm = bytes_in_use_after(2)
    assert bytes_in_use_after(50) - warm < 10_000
