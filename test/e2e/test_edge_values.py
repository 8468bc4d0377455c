"""Inference on sizes and values at the edge of what an operator defines."""

import ml_dtypes
import numpy as np
import pytest
from harness import COMPILE as COMPILE_MXNET
from harness import Model, assert_close, refuse, run_plan, succeed
from onnx_harness import COMPILE, check, evaluate, noise, save

# Each makes `y` from `x`, whose batch size is `n` as an integer and `count` as a float.
READING_THE_BATCH_SIZE = {
    "divided by it": "y = Div(x, count)",
    "as a scale": "r = Sqrt(count) s = Mul(x, r) y = Relu(s)",
    "counting down": "i = Range(count, zero, minus) c = Unsqueeze(i, last) y = Add(x, c)",
    "as an index": "i = Sub(n, one) g = Gather(table, i) y = Mul(x, g)",
}


def save_with_batch_size(body):
    text = f"""(float[batch, 6] x) => (float[] y) {{
        shape = Shape(x)
        n = Gather(shape, first)
        count = Cast <to = 1> (n)
        {body}
    }}"""
    numbers = {"zero": np.float32(0), "minus": np.float32(-1), "first": 0, "one": 1, "last": [1]}
    return save(text, table=noise(9), **numbers)


@pytest.mark.parametrize("kind", READING_THE_BATCH_SIZE)
def test_graph_that_reads_its_batch_size_reads_a_smaller_one_too(kind):
    model, inputs = save_with_batch_size(READING_THE_BATCH_SIZE[kind]), {"x": noise(5, 6)}
    check(inputs, evaluate(model, inputs), "--shape=x=5x6")
    fewer = {"x": noise(3, 6)}
    assert_close(run_plan(fewer), evaluate(model, fewer))


def test_graph_that_only_reshapes_by_its_batch_size_takes_a_smaller_one():
    model = save_with_batch_size("r = Relu(x) y = Reshape(r, shape)")
    inputs = {"x": noise(3, 6)}
    check(inputs, evaluate(model, inputs), "--shape=x=5x6")


def attend(q, k, v, is_seen):
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])) * is_seen
    return weights / np.maximum(weights.sum(3, keepdims=True), 1e-30) @ v


@pytest.mark.parametrize("mask_type", ["bool", "float"])
def test_attention_gives_zeros_for_a_query_that_sees_no_key(mask_type):
    q, k, v = noise(2, 2, 3, 4), noise(2, 2, 5, 4), noise(2, 2, 5, 4, seed=1)
    is_seen = np.tril(np.ones((3, 5), bool), -1)
    text = f"""(float[2, 2, 3, 4] q, {mask_type}[3, 5] mask) => (float[] y) {{
        y = Attention(q, k, v, mask)
    }}"""
    save(text, 23, k=k, v=v)
    mask = is_seen if mask_type == "bool" else np.where(is_seen, 0, -np.inf).astype("f")
    check({"q": q, "mask": mask}, {"y": attend(q, k, v, is_seen)})


def test_causal_attention_counts_back_from_the_valid_length():
    q, k, v = noise(2, 2, 2, 4), noise(2, 2, 6, 4), noise(2, 2, 6, 4, seed=1)
    text = """(float[2, 2, 2, 4] q, int64[2] lengths) => (float[] y) {
        y = Attention <is_causal = 1> (q, k, v, , , , lengths)
    }"""
    save(text, 24, k=k, v=v)
    lengths = np.array([3, 6])
    last_seen = lengths[:, None, None, None] + np.array([[-2], [-1]])
    check({"q": q, "lengths": lengths}, {"y": attend(q, k, v, np.arange(6) <= last_seen)})


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ik", [(3, 1), (4, 2)]),
        ("aij,aij->a", [(2, 1, 5), (2, 3, 1)]),
        ("...i,...i->...", [(1, 3, 4), (2, 1, 1)]),
        ("ij,jk,kl->il", [(2, 3), (1, 4), (1, 2)]),
    ],
)
def test_einsum_broadcasts_axes_of_size_one(equation, shapes):
    inputs = {f"x{n}": noise(*shape, seed=n) for n, shape in enumerate(shapes)}
    declared = ", ".join(f"float{list(x.shape)} {name}" for name, x in inputs.items())
    call = f'Einsum <equation = "{equation}"> ({", ".join(inputs)})'
    save(f"({declared}) => (float[] y) {{ y = {call} }}")
    check(inputs, {"y": np.einsum(equation, *inputs.values())})


def test_einsum_refuses_sizes_that_differ():
    save('(float[2, 3] x) => (float[] y) { y = Einsum <equation = "ij,ji->"> (x, x) }')
    refuse(*COMPILE, saying=["'j' has the sizes 3 and 2"])


AWKWARD = np.float32(
    [0.1, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, -3e-6, 2e-8, 65519, 65520, -1e30, 3.4e38, np.inf]
)


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize(("code", "dtype"), [(10, np.float16), (16, ml_dtypes.bfloat16)])
def test_cast_to_16_bits_rounds(code, dtype, target):
    x = np.concatenate([AWKWARD, [np.nan], noise(52) * 100]).astype("f")
    text = f"""(float[64] x) => (float[] y, float[] like, float[] folded) {{
        narrow = Cast <to = {code}> (x)
        y = Cast <to = 1> (narrow)
        l = CastLike(x, narrow)
        like = Cast <to = 1> (l)
        c = Cast <to = {code}> (constant)
        folded = Cast <to = 1> (c)
    }}"""
    save(text, constant=x)
    succeed(*COMPILE, "--target", target)
    with np.errstate(over="ignore"):
        expected = x.astype(dtype).astype("f")
    for name, actual in run_plan({"x": x}).items():
        np.testing.assert_array_equal(actual, expected, name)


def test_mxnet_cast_to_float16_rounds():
    m = Model()
    x = m.input("data", 3, 7)
    narrow = m.op("Cast", "narrow", [x], None, dtype="float16")
    m.returning(m.op("Cast", "wide", [narrow], None, dtype="float32")).save()
    succeed(*COMPILE_MXNET)
    np.testing.assert_array_equal(run_plan(m.inputs)["wide_output"], x.value.astype("e"))


def test_integer_to_a_fractional_power():
    save("(int32[4] x) => (int32[] y) { y = Pow(x, p) }", p=np.float32([0.5, 1.5, 2.5, -1]))
    succeed(*COMPILE)
    assert run_plan({"x": np.int32([17, 5, 3, 2])})["y"].tolist() == [4, 11, 15, 0]


def test_normalizing_far_from_zero():
    save("(float[2, 3, 4, 4] x) => (float[] y) { y = MeanVarianceNormalization(x) }")
    x = (noise(2, 3, 4, 4) * 8).round() + 4096
    centred = x - x.mean((0, 2, 3), keepdims=True, dtype=float)
    check({"x": x}, {"y": centred / centred.std((0, 2, 3), keepdims=True)})


def test_normalizing_a_row_of_zeros():
    save("(float[2, 2] x) => (float[] y) { y = LpNormalization(x) }")
    check({"x": np.float32([[0, 0], [3, 4]])}, {"y": np.float32([[0, 0], [0.6, 0.8]])})


@pytest.mark.parametrize("isa", ["ALL", "AVX2", "AVX", "SSE41"])
@pytest.mark.parametrize("kernel", [3, 7])
def test_depthwise_convolution_with_a_sum_on_any_processor(isa, kernel, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", isa)
    text = f"""(float[1, 24, 9, 9] x) => (float[] y) {{
        r = Sigmoid(x)
        t = Tanh(x)
        c = Conv <group = 24, pads = {[kernel // 2] * 4}> (t, w)
        s = Add(c, r)
        y = Conv(s, v)
    }}"""
    model = save(text, w=noise(24, 1, kernel, kernel), v=noise(8, 24, 1, 1))
    inputs = {"x": noise(1, 24, 9, 9)}
    succeed(*COMPILE)
    assert_close(run_plan(inputs), evaluate(model, inputs))
