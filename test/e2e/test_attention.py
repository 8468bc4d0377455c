"""Attention as exporters write it becomes one step, whose arena grows only with the tokens."""

import numpy as np
import onnx
import pytest
from harness import inspect, run_plan, succeed
from int8_harness import calibrate
from onnx_harness import COMPILE, evaluate, noise, save
from sizes_harness import assert_same, check_each
from training_harness import given_gradients, run_step

SIZES = ("--dim=n=1..2", "--dim=m=1..300", "--dim=k=1..300")
LOWEST = np.finfo("f").min

CAUSAL = """rows = Shape <start = 2, end = 3> (q) columns = Shape <start = 2, end = 3> (keys)
    both = Concat <axis = 0> (rows, columns) ones = Expand(yes, both)
    seen = Trilu <upper = 0> (ones)"""
SCORES = {
    "plain": "s = Identity(p)",
    "divided": "s = Div(p, three)",
    "capped": "d = Div(p, three) t = Tanh(d) s = Mul(t, three)",
    "padding added": "u = Unsqueeze(mask, middle) b = Where(u, zero, lowest) s = Add(p, b)",
    "padding selected": "u = Unsqueeze(mask, middle) s = Where(u, p, lowest)",
    "causal": CAUSAL + " b = Where(seen, zero, minus_infinity) s = Add(p, b)",
    "causal and padding": CAUSAL
    + " u = Unsqueeze(mask, middle) a = And(seen, u) s = Where(a, p, lowest)",
    "assigned to the whole of a mask": CAUSAL
    + """ size = Squeeze(rows) width = Squeeze(columns)
        down = Range(nought, size, unit) along = Range(nought, width, unit)
        down_1 = Unsqueeze(down, rest) down_2 = Expand(down_1, both) first = Unsqueeze(down_2, rest)
        along_2 = Expand(along, both) second = Unsqueeze(along_2, rest)
        points = Concat <axis = -1> (first, second) b = Where(seen, zero, lowest)
        old = Expand(three, both) new = ScatterND(old, points, b) s = Add(p, new)""",
    "heads merged into the batch": """whole = Shape(p) last = Shape <start = 2> (p)
        merged = Concat <axis = 0> (rest, last) r = Reshape(p, merged) t = Tanh(r)
        s = Reshape(t, whole)""",
}
CONSTANTS = {
    "three": np.float32(3),
    "zero": np.float32(0),
    "lowest": LOWEST,
    "minus_infinity": np.float32(-np.inf),
    "yes": np.array([True]),
    "middle": [1, 2],
    "rest": [-1],
    "nought": 0,
    "unit": 1,
}


def save_attention(scores, weights="w = Identity(soft)", outputs=""):
    text = f"""(float[n, 4, m, 8] q, float[n, 4, k, 8] keys, float[n, 4, k, 5] v, bool[n, k] mask)
        => (float[] y {outputs}) {{
        across = Transpose <perm = [0, 1, 3, 2]> (keys)
        p = MatMul(q, across)
        {scores}
        soft = Softmax <axis = -1> (s)
        {weights}
        y = MatMul(w, v)
    }}"""
    save(text, **CONSTANTS)


def request(batch, queries, keys):
    mask = noise(batch, keys) > -0.5
    mask[-1] &= batch == 1
    return {
        "q": noise(batch, 4, queries, 8),
        "keys": noise(batch, 4, keys, 8, seed=1),
        "v": noise(batch, 4, keys, 5),
        "mask": mask,
    }


REQUESTS = [request(1, 1, 1), request(2, 300, 300), request(1, 2, 200), request(2, 70, 9)]


def kernels():
    return {step["kernel"] for step in inspect()["entries"][0]["steps"]}


@pytest.mark.parametrize("scores", SCORES)
def test_scores_never_exist_whole(scores):
    save_attention(SCORES[scores])
    check_each(REQUESTS, *SIZES, "--threads=2")
    assert "attention" in kernels()
    assert not kernels() & {"matmul", "softmax"}
    succeed(*COMPILE, "--dim=n=1", "--dim=m=1..4000", "--dim=k=1..4000", "--threads=2")
    assert inspect()["arena_bytes"] < 1e6


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_guard_gives_zeros_to_a_query_that_sees_nothing():
    scores = "u = Unsqueeze(mask, middle) s = Where(u, p, minus_infinity)"
    save_attention(scores, "lost = IsNaN(soft) w = Where(lost, zero, soft)")
    check_each(REQUESTS, *SIZES)
    assert "softmax" not in kernels()


@pytest.mark.parametrize("window", [None, 70])
def test_a_constant_mask_becomes_two_positions_for_each_query(window):
    seen = np.tri(300, dtype=bool) & ~np.tri(300, k=-(window or 300), dtype=bool)
    text = """(float[2, 300, 8] q, float[2, 8, 300] keys, float[2, 300, 8] v) => (float[] y) {
        p = MatMul(q, keys) s = Add(p, mask) w = Softmax <axis = -1> (s) y = MatMul(w, v)
    }"""
    inputs = {"q": noise(2, 300, 8), "keys": noise(2, 8, 300), "v": noise(2, 300, 8, seed=1)}
    save(text, mask=np.where(seen, np.float32(0), LOWEST))
    check_each([inputs])
    assert inspect()["weight_bytes"] < 10_000
    seen[200, 180] = False
    save(text, mask=np.where(seen, np.float32(0), LOWEST))
    check_each([inputs])


def test_weights_that_are_wanted_too_are_still_computed():
    save_attention(SCORES["divided"], outputs=", float[] soft")
    check_each(REQUESTS, *SIZES)
    assert "attention" not in kernels()


def test_positions_that_floats_cannot_tell_apart_are_compared_as_integers():
    text = """(float[1, 5, 8] q, float[1, 8, 5] keys, float[1, 5, 8] v, int64[5] time)
        => (float[] y) {
        p = MatMul(q, keys)
        column = Unsqueeze(time, one)
        seen = LessOrEqual(time, column)
        s = Where(seen, p, lowest)
        w = Softmax <axis = -1> (s)
        y = MatMul(w, v)
    }"""
    save(text, one=[1], lowest=LOWEST)
    floats = {"q": noise(1, 5, 8), "keys": noise(1, 8, 5), "v": noise(1, 5, 8, seed=1)}
    check_each([floats | {"time": 2**40 + np.arange(5)}])
    assert "attention" in kernels()


def test_calibration_sees_the_weights():
    save_attention(SCORES["divided"])
    inputs = request(2, 30, 20)
    calibrate(inputs, "--dim=n=2", "--dim=m=30", "--dim=k=20")
    expected = evaluate(onnx.load("model.onnx"), inputs)
    assert_same(run_plan(inputs), expected, tolerance=0.05)


def test_repeated_heads_are_not_copied():
    text = """(float[1, 6, m, 8] q, float[1, 2, k, 8] keys, float[1, 2, k, 8] v) => (float[] y) {
        keys_1 = Unsqueeze(keys, two) keys_3 = Expand(keys_1, thrice) keys_6 = Reshape(keys_3, six)
        v_1 = Unsqueeze(v, two) v_3 = Expand(v_1, thrice) v_6 = Reshape(v_3, six)
        across = Transpose <perm = [0, 1, 3, 2]> (keys_6)
        scaled = Mul(across, half)
        p = MatMul(q, scaled)
        w = Softmax <axis = -1> (p)
        y = MatMul(w, v_6)
    }"""
    save(text, two=[2], thrice=[1, 1, 3, 1, 1], six=[1, 6, -1, 8], half=np.float32(0.5))
    requests = [
        {"q": noise(1, 6, m, 8), "keys": noise(1, 2, k, 8), "v": noise(1, 2, k, 8, seed=1)}
        for m, k in ((1, 200), (30, 7))
    ]
    check_each(requests, *SIZES[1:])
    assert kernels() == {"attention"}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_on_a_gpu_it_takes_a_block_of_queries_at_a_time(stand_in, precision):
    scores = "u = Unsqueeze(mask, middle) s = Where(u, p, minus_infinity)"
    save_attention(scores, "lost = IsNaN(soft) w = Where(lost, zero, soft)")
    options = ("--target=cuda", f"--precision={precision}", "--dim=n=2")
    succeed(*COMPILE, *options, "--dim=m=8000", "--dim=k=8000")
    assert kernels() == {"attention"}
    assert inspect()["arena_bytes"] < 80e6
    succeed(*COMPILE, *options, "--dim=m=1100", "--dim=k=1000")
    inputs = request(2, 1100, 1000)
    assert_same(
        run_plan(inputs),
        evaluate(onnx.load("model.onnx"), inputs),
        1e-5 if precision == "f32" else 5e-2,
    )


@pytest.mark.parametrize(
    ("scores", "sizes"),
    [
        *((name, (2, 9, 7)) for name in SCORES),
        ("causal and padding", (2, 900, 900)),
        ("capped", (1, 2000, 1100)),
    ],
)
def test_its_gradient_computes_the_scores_again(scores, sizes):
    save_attention(SCORES[scores])
    options = [f"--dim={name}={size}" for name, size in zip("nmk", sizes, strict=True)]
    options += ["--train", "--prefer=speed", *(f"--input-gradient={x}" for x in ("q", "keys", "v"))]
    succeed(*COMPILE, *options, "--disable-pass=nn-fuse-attention")
    inputs = request(*sizes) | given_gradients()
    expected, unfused = run_step(inputs), inspect()["arena_bytes"]
    succeed(*COMPILE, *options)
    assert_same(run_step(inputs), expected)
    assert "softmax" not in kernels()
    assert sizes[1] < 100 or inspect()["arena_bytes"] < unfused / 3


def test_a_bias_on_the_scores_has_a_gradient_too():
    text = """(float[2, 3, 700, 4] q, float[2, 3, 4, 600] keys, float[2, 3, 600, 4] v,
        float[3, 700, 600] bias) => (float[] y) {
        p = MatMul(q, keys) s = Add(p, bias) w = Softmax <axis = -1> (s) y = MatMul(w, v)
    }"""
    save(text)
    q, keys, v, bias = (
        noise(2, 3, 700, 4),
        noise(2, 3, 4, 600),
        noise(2, 3, 600, 4),
        noise(3, 700, 600),
    )
    succeed(*COMPILE, "--train", "--input-gradient=bias")
    assert "attention" in kernels()
    given = given_gradients()
    weights = np.exp(q.astype(float) @ keys + bias)
    weights /= weights.sum(-1, keepdims=True)
    by_weight = given["grad:y"] @ v.swapaxes(2, 3)
    expected = (weights * (by_weight - (by_weight * weights).sum(-1, keepdims=True))).sum(0)
    actual = run_step({"q": q, "keys": keys, "v": v, "bias": bias, **given})["grad:bias"]
    assert_same({"bias": actual}, {"bias": expected})
