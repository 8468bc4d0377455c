"""Sizes that depend on data."""

import numpy as np
import pytest
from harness import refuse, run_plan, succeed
from onnx_harness import COMPILE, evaluate, noise, save
from sizes_harness import assert_same, check_each, nncc

MATRICES = [np.round(noise(6, 4)), np.zeros((6, 4), "f"), np.ones((6, 4), "f"), noise(6, 4)]
BOUNDED_BY_THE_GRAPH = {
    "NonZero": "y = NonZero(x)",
    "rows by a mask": "m = Greater(x, zero) i = NonZero(m) t = Transpose(i) y = GatherND(x, t)",
    "Compress": """s = ReduceSum <keepdims = 0> (x, one) m = Greater(s, zero)
        y = Compress <axis = 0> (x, m)""",
    "Unique": "y = Unique(x)",
    "Unique's counts": "a, b, c, y = Unique <axis = 0> (x)",
    "TopK": "a = ArgMax(x) k = ReduceMax <keepdims = 0> (a, one) y, i = TopK <axis = 0> (x, k)",
    "Slice": "a = ArgMax(x) k = ReduceMax <keepdims = 0> (a, one) y = Slice(x, k, end)",
    "Expand": "a = ArgMax(x) k = ReduceMax <keepdims = 0> (a, one) y = Expand(zero, k)",
    "Range": "a = ArgMax(x) k = ReduceMax <keepdims = 0> (a) y = Range(first, k, step)",
}


def save_selection(name):
    text = f"(float[6, 4] x) => (float[] y) {{ {BOUNDED_BY_THE_GRAPH[name]} }}"
    return save(text, zero=np.float32(0), one=[1], end=[5], first=-2, step=2)


@pytest.mark.parametrize("name", BOUNDED_BY_THE_GRAPH)
def test_a_size_that_the_graph_bounds_needs_no_option(name):
    save_selection(name)
    check_each([{"x": x} for x in MATRICES])


@pytest.mark.parametrize("name", ["rows by a mask", "Unique"])
def test_on_a_gpu(name, stand_in):
    model = save_selection(name)
    succeed(*COMPILE, "--target=cuda")
    assert_same(run_plan({"x": MATRICES[0]}), evaluate(model, {"x": MATRICES[0]}))


@pytest.mark.parametrize("option", ["--bound=16", "--bound=count=16"])
def test_a_bound_is_asked_for_and_then_enforced(option):
    save(
        "(int64 n) => (int64[] y) { [count] r = Range(zero, n, one) y = Mul(r, r) }", zero=0, one=1
    )
    refuse(*COMPILE, saying=["node 'count'", "--bound N", "--constant n="])
    check_each([{"n": np.array(n)} for n in (5, 0, 16, -3)], option)
    instance = nncc.load("model.plan").instance()
    with pytest.raises(nncc.DataError, match=r"'count' has reached 17.* 16.* --bound 'count=N'"):
        instance.run({"n": 17})
    assert instance.run({"n": 3})["y"].tolist() == [0, 1, 4]
    succeed(*COMPILE, "--constant=n=3")
    assert run_plan({})["y"].tolist() == [0, 1, 4]


def test_a_window_of_fixed_length_at_any_offset():
    text = """(int64[1] at) => (float[] y, int64[] r) {
        end = Add(at, three)
        y = Slice(table, at, end)
        first = Squeeze(at)
        last = Squeeze(end)
        r = Range(first, last, one)
    }"""
    save(text, table=noise(9, 2), three=[3], one=1)
    check_each([{"at": np.array([at])} for at in (0, 4, 7, 30, -5, -2)])
    assert nncc.load("model.plan").entries[0].outputs[1].axes[0].formula is None


def boxes_and_scores(count, seed):
    corners = np.abs(noise(2, count, 2, seed=seed))
    return {
        "boxes": np.concatenate([corners, corners + 1], 2),
        "scores": noise(2, 3, count, seed=seed),
    }


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_suppression_and_alignment_of_any_number_of_boxes(target, request):
    if target == "cuda":
        request.getfixturevalue("stand_in")
    text = """(float[2, n, 4] boxes, float[2, 3, n] scores) => (int64[] kept, float[] crops) {
        kept = NonMaxSuppression(boxes, scores, most, overlap, least)
        where = Gather <axis = 1> (kept, ends)
        chosen = GatherND(boxes, where)
        image = Gather <axis = 1> (kept, zero)
        crops = RoiAlign <output_height = 2, output_width = 2, sampling_ratio = 2>
            (images, chosen, image)
    }"""
    limits = {"most": [4], "overlap": np.float32([0.4]), "least": np.float32([0.1])}
    model = save(text, ends=[0, 2], zero=0, images=noise(2, 3, 6, 6), **limits)
    succeed(*COMPILE, "--dim=n=1..30", f"--target={target}")
    for inputs in boxes_and_scores(30, 0), boxes_and_scores(3, 1):
        assert_same(run_plan(inputs), evaluate(model, inputs))


@pytest.mark.parametrize(
    ("operator", "mean", "deviation"),
    [
        ("RandomNormalLike <mean = 1.0, scale = 2.0", 1, 2),
        ("RandomUniformLike <high = 6.0", 3, 3**0.5),
    ],
)
def test_random_numbers_are_seeded(operator, mean, deviation):
    text = f"""(float[n] x) => (float[] y, float[] z) {{
        y = {operator}, seed = 1.0> (x)
        z = {operator}, seed = 2.0> (x)
    }}"""
    save(text)
    plan, inputs = nncc.compile("model.onnx", dims={"n": (1, 100_000)}), np.zeros(90_000, "f")
    y, z = plan.run(inputs).values()
    np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], atol=0.03)
    assert np.abs(np.corrcoef([y[1:], y[:-1], z[1:]]) - np.eye(3)).max() < 0.02
    assert np.array_equal(plan.run(inputs)["y"], y)
