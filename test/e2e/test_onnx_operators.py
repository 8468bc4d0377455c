"""Operators whose meaning depends on the opset, on training mode or on the exporter."""

import numpy as np
import onnx
import pytest
from harness import refuse, run_plan, succeed
from onnx_harness import COMPILE, check, noise, save

X = noise(2, 4, 3)
STATISTICS = {
    "scale": noise(4, seed=1),
    "bias": noise(4, seed=2),
    "mean": noise(4, seed=3),
    "variance": 1 + noise(4) ** 2,
}
CONSTANTS = {
    "zero": [0],
    "one": [1],
    "three": [3],
    "parts": [1, 3],
    "edges": [0, 0, 1, 0, 0, 2],
    "half": np.float32(0.5),
    "pair": np.float32([2, 3]),
    "four": np.float32([2, 3, 4, 5]),
    "doubling": np.float32([1, 1, 2]),
}


def save_nodes(nodes, opset, **weights):
    return save(f"(float[2, 4, 3] x) => (float[?] y) {{ {nodes} }}", opset, **weights)


def softmax(axes):
    return np.exp(X) / np.exp(X).sum(axes, keepdims=True)


def hardmax(axes):
    return np.float32(X.max(axes, keepdims=True) == X)


def group_norm(factors):
    groups = X.reshape(2, 2, -1)
    centred = groups - groups.mean(2, keepdims=True)
    normalized = centred / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    return (normalized.reshape(X.shape) + 1) * np.array(factors)[:, None]


def sample(x, positions):
    """Linear interpolation along the last axis."""
    return np.apply_along_axis(lambda row: np.interp(positions, range(len(row)), row), -1, x)


PADDED = np.pad(X, [(0, 0), (0, 0), (1, 2)], constant_values=0.5)
BY_OPSET = [
    (12, "y = Softmax(x)", softmax((1, 2))),
    (12, "y = Softmax <axis = 0> (x)", softmax((0, 1, 2))),
    (13, "y = Softmax(x)", softmax(2)),
    (13, "y = Softmax <axis = 1> (x)", softmax(1)),
    (12, "y = LogSoftmax <axis = 1> (x)", np.log(softmax((1, 2)))),
    (13, "y = LogSoftmax <axis = 1> (x)", np.log(softmax(1))),
    (12, "y = Hardmax <axis = 1> (x)", hardmax((1, 2))),
    (13, "y = Hardmax <axis = 1> (x)", hardmax(1)),
    (10, "y = Clip <max = 0.5> (x)", np.minimum(X, 0.5)),
    (11, 'y = Clip(x, "", half)', np.minimum(X, 0.5)),
    (10, "y = Pad <pads = [0, 0, 1, 0, 0, 2], value = 0.5> (x)", PADDED),
    (11, "y = Pad(x, edges, half)", PADDED),
    (9, "y = Slice <starts = [1], ends = [3], axes = [1]> (x)", X[:, 1:3]),
    (10, "y = Slice(x, one, three, one)", X[:, 1:3]),
    (12, "a, y = Split <axis = 1, split = [1, 3]> (x)", X[:, 1:]),
    (13, "a, y = Split <axis = 1> (x, parts)", X[:, 1:]),
    (18, "a, y = Split <axis = 2, num_outputs = 2> (x)", X[:, :, 2:]),
    (12, "a = Unsqueeze <axes = [0, 2]> (x) y = Squeeze <axes = [0]> (a)", X[:, None]),
    (13, "a = Unsqueeze(x, parts) y = Squeeze(a, three)", X[:, None]),
    (12, "y = ReduceSum <axes = [1]> (x)", X.sum(1, keepdims=True)),
    (13, "y = ReduceSum(x, one)", X.sum(1, keepdims=True)),
    (13, "y = ReduceSum <noop_with_empty_axes = 1> (x)", X),
    (17, "y = ReduceMean <axes = [0], keepdims = 0> (x)", X.mean(0)),
    (18, "y = ReduceMean <keepdims = 0> (x, zero)", X.mean(0)),
    (9, "y, i = TopK <k = 1> (x)", X.max(2, keepdims=True)),
    (11, "y, i = TopK <largest = 0> (x, one)", X.min(2, keepdims=True)),
    (7, "y = Upsample <scales = [1.0, 1.0, 2.0]> (x)", X.repeat(2, 2)),
    (9, 'y = Upsample <mode = "linear"> (x, doubling)', sample(X, np.arange(6) / 2)),
    (10, 'y = Resize <mode = "linear"> (x, doubling)', sample(X, np.arange(6) / 2)),
    (13, 'y = Resize <mode = "linear"> (x, "", doubling)', sample(X, np.arange(6) / 2 - 0.25)),
    (18, "y = GroupNormalization <num_groups = 2> (x, pair, pair)", group_norm([2, 2, 3, 3])),
    (21, "y = GroupNormalization <num_groups = 2> (x, four, four)", group_norm([2, 3, 4, 5])),
]


@pytest.mark.parametrize(
    ("opset", "nodes", "expected"), BY_OPSET, ids=[f"{case[0]}: {case[1]}" for case in BY_OPSET]
)
def test_each_opset_has_its_own_meaning(opset, nodes, expected):
    save_nodes(nodes, opset, **CONSTANTS)
    check({"x": X}, {"y": expected})


@pytest.mark.parametrize(("opset", "centre"), [(10, 2), (16, 1.5)])
def test_roi_align_shifts_by_half_a_pixel_from_opset_16(opset, centre):
    text = "(float[1, 1, 5, 5] x) => (float[1, 1, 1, 1] y) { y = RoiAlign(x, boxes, numbers) }"
    save(text, opset, boxes=np.float32([[1, 1, 3, 3]]), numbers=[0])
    ramp = np.tile(np.arange(5, dtype="f"), (1, 1, 5, 1))
    check({"x": ramp}, {"y": np.full((1, 1, 1, 1), centre)})


def test_an_unknown_attribute_is_not_ignored():
    save_nodes("[gate] y = Relu <threshold = 0.5> (x)", 18)
    refuse(*COMPILE, saying=["node 'gate'", "'threshold'"])


def save_batch_norm(opset, outputs="y", attributes="", statistics=STATISTICS):
    node = f"BatchNormalization <epsilon = 0.01 {attributes}> (x, scale, bias, mean, variance)"
    save_nodes(f"[norm] {outputs} = {node}", opset, **statistics)


def batch_norm(scale, bias, mean, variance):
    scale, bias, mean, variance = (each.reshape(4, -1) for each in (scale, bias, mean, variance))
    return (X - mean) / np.sqrt(variance + 0.01) * scale + bias


@pytest.mark.parametrize(
    ("opset", "attributes"),
    [(7, ", spatial = 1"), (9, ", momentum = 0.5"), (15, ", training_mode = 0")],
)
def test_batch_norm_for_inference_uses_the_running_statistics(opset, attributes):
    save_batch_norm(opset, attributes=attributes)
    assert not check({"x": X}, {"y": batch_norm(**STATISTICS)}).stderr


@pytest.mark.parametrize(
    ("opset", "outputs", "attributes"),
    [(9, "y, a, b, c, d", ""), (15, "y, a, b", ", training_mode = 1")],
)
def test_batch_norm_in_training_mode_warns(opset, outputs, attributes):
    save_batch_norm(opset, outputs, attributes)
    own = STATISTICS | {"mean": X.mean((0, 2)), "variance": X.var((0, 2))}
    warning = check({"x": X}, {"y": batch_norm(**own)}).stderr
    assert warning.startswith("warning: node 'norm': it is in training mode")
    assert "model.eval()" in warning


def test_batch_norm_for_each_position():
    statistics = {
        name: np.outer(value, np.float32([1, 2, 3])) for name, value in STATISTICS.items()
    }
    save_batch_norm(7, attributes=", spatial = 0", statistics=statistics)
    check({"x": X}, {"y": batch_norm(**statistics)})
    save_batch_norm(7, attributes=", spatial = 0")
    refuse(*COMPILE, saying=["node 'norm'", "set spatial=1"])


@pytest.mark.parametrize(("ratio", "training"), [(0.5, True), (0, True), (0.5, False)])
def test_dropout_warns_only_if_it_would_drop(ratio, training):
    nodes = "[drop] y, mask = Dropout(x, ratio, training)"
    save_nodes(nodes, 13, ratio=np.float32(ratio), training=training)
    warning = check({"x": X}, {"y": X}).stderr
    if ratio and training:
        assert warning.startswith("warning: node 'drop': it is in training mode")
        assert "model.eval()" in warning
    else:
        assert not warning


@pytest.mark.parametrize(
    ("transform", "scale", "positions"),
    [
        ("align_corners", 0.5, np.linspace(0, 6, 3)),
        ("align_corners", 1.5, np.linspace(0, 6, 10)),
        ("half_pixel", 1.1, np.arange(7)),
    ],
)
def test_resizing_from_pytorch_follows_the_whole_size(transform, scale, positions):
    """If scale times size has a fraction, PyTorch and ONNX Runtime differ from ONNX's tests."""
    text = f"""(float[1, 1, 2, 7] x) => (float[1, 1, 2, ?] y) {{
        y = Resize <mode = "linear", coordinate_transformation_mode = "{transform}"> (x, "", scales)
    }}"""
    model = save(text, scales=np.float32([1, 1, 1, scale]))
    model.producer_name = "pytorch"
    onnx.save(model, "model.onnx")
    x = noise(1, 1, 2, 7)
    check({"x": x}, {"y": sample(x, positions)})


def test_a_cast_to_an_integer_is_not_fused_away():
    save_nodes("a = Exp(x) b = Cast <to = 6> (a) c = Cast <to = 1> (b) y = Add(c, x)", 18)
    check({"x": X}, {"y": np.trunc(np.exp(X)) + X})


def test_large_integers_stay_exact():
    save("(int64[2] x) => (int64[2] y) { a = Mul(x, n) y = Add(a, n) }", n=3)
    succeed(*COMPILE)
    x = np.array([2**53 + 1, -(2**24) - 1])
    assert run_plan({"x": x})["y"].tolist() == (3 * x + 3).tolist()


def test_an_element_count_that_overflows():
    text = "(float[1] x) => (float[?, ?] y) { [grow] y = Expand(x, sizes) }"
    save(text, sizes=[2**32, 2**32])
    refuse(*COMPILE, saying=["node 'grow'"])


def test_an_output_that_is_a_view_outlives_later_steps():
    save("""(float[2, 4, 3] x) => (float[2, 12] flat, float[2, 4, 3] y) {
        e = Exp(x)
        flat = Flatten(e)
        a = Softmax(e)
        b = Softmax <axis = 1> (x)
        y = Add(a, b)
    }""")
    twice = np.exp(np.exp(X))
    y = twice / twice.sum(2, keepdims=True) + softmax(1)
    check({"x": X}, {"flat": np.exp(X).reshape(2, 12), "y": y})
