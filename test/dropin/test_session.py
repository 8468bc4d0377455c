"""`nncc.InferenceSession` does what ONNX Runtime's does."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nncc
import numpy as np
import onnx
import onnxruntime
import pytest
from decoder_harness import save_decoder, some_tokens
from onnx_harness import noise, parse, save

IMAGE = """(float[n, 3, h, w] x) => (float[n, 4, h, w] y, float[n, 4, 1, 1] mean) {
    y = Conv <pads = [1, 1, 1, 1]> (x, weight) mean = GlobalAveragePool(y) }"""


def save_image_model():
    return save(IMAGE, weight=noise(4, 3, 3, 3))


def assert_agrees(session, feed, names=None):
    actual = session.run(names, feed)
    expected = onnxruntime.InferenceSession("model.onnx").run(names, feed)
    assert type(actual) is list
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    return actual


def described(values):
    return [(value.name, value.type, value.shape) for value in values]


@pytest.mark.filterwarnings("ignore:.*float64")
def test_describes_the_model_without_compiling():
    text = """(float[n, ?, 3] x, int64 k, double[3] b) => (float[n, ?, 3] y, double[3] c, int64 j) {
        y = Relu(x) c = Neg(b) j = Neg(k) }"""
    model = parse(text, b=np.ones(3))
    model.producer_name, model.doc_string, model.domain, model.model_version = "me", "é", "org", 7
    onnx.helper.set_model_props(model, {"character": "一\n\0二\n", "empty": ""})
    onnx.save(model, "model.onnx")
    ours, theirs = nncc.InferenceSession("model.onnx"), onnxruntime.InferenceSession("model.onnx")
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert described(getattr(ours, method)()) == described(getattr(theirs, method)())
    assert (ours.compilations, ours.plan) == (0, None)

    feed = {"x": noise(2, 5, 3), "k": np.array(4)}
    assert_agrees(ours, feed)
    assert_agrees(ours, feed | {"b": np.arange(3.0)}, ["c", "y"])
    nncc.compile("model.onnx", "model.plan", shapes={"x": (2, 5, 3)})
    for session in (ours, nncc.InferenceSession("model.plan")):
        for field, value in vars(session.get_modelmeta()).items():
            assert value == getattr(theirs.get_modelmeta(), field)


def test_takes_the_options_of_real_packages():
    save_image_model()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = nncc.InferenceSession(Path("model.onnx").read_bytes(), options, providers)
    assert_agrees(session, {"x": noise(1, 3, 4, 4).tolist()}, ["mean"])
    assert "1 thread\n" in session.plan.summary
    assert session.get_providers() == ["CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        nncc.InferenceSession("model.onnx", providers=["CUDAExecutionProvider"])


@pytest.mark.parametrize("seed", range(3))
def test_bounds_widen_in_few_steps_and_are_remembered(seed):
    save_image_model()
    random = np.random.default_rng(seed)
    feeds = [{"x": noise(*random.integers([1, 3, 5, 5], [7, 4, 250, 250]))} for _ in range(8)]
    for order, most in ((feeds, 3), (feeds[::-1], 0)):
        session = nncc.InferenceSession("model.onnx")
        for feed in order:
            assert_agrees(session, feed)
        assert session.compilations <= most


def test_bounds_stay_within_a_table_of_positions():
    text = """(float[1, n, 4] x) => (float[] y) {
        n = Shape <start = 1, end = 2> (x) p = Slice(table, zero, n) y = Add(x, p) }"""
    save(text, table=noise(70, 4), zero=[0])
    session = nncc.InferenceSession("model.onnx")
    for length in (3, 9, 40, 64, 70, 12, 69):
        assert_agrees(session, {"x": noise(1, length, 4)})
    assert session.compilations <= 4
    with pytest.raises(nncc.CompileError):
        session.run(None, {"x": noise(1, 71, 4)})
    assert_agrees(session, {"x": noise(1, 5, 4)})


def test_a_size_of_one_still_broadcasts():
    save("(float[a] x, float[b] z) => (float[] y) { y = Add(x, z) }")
    session = nncc.InferenceSession("model.onnx")
    for a, b in ((4, 4), (9, 9), (9, 1), (5, 5), (9, 1), (0, 0)):
        assert_agrees(session, {"x": noise(a), "z": noise(b, seed=1)})


def test_a_size_of_one_is_still_squeezed():
    save("(float[a, 1, 3] x) => (float[] y) { y = Squeeze(x) }")
    session = nncc.InferenceSession("model.onnx")
    for size in (4, 9, 1, 2):
        assert_agrees(session, {"x": noise(size, 1, 3)})


def test_a_symbol_that_stands_for_two_sizes():
    save("(float[n] x, float[n] z) => (float[] y) { y = Concat <axis = 0> (x, z) }")
    session = nncc.InferenceSession("model.onnx")
    for a, b in ((2, 2), (3, 3), (3, 4), (40, 2)):
        assert_agrees(session, {"x": noise(a), "z": noise(b, seed=1)})


def test_a_size_that_depends_on_data_outgrows_its_bound():
    save("(int64 n) => (int64[] y) { y = Range(zero, n, one) }", zero=0, one=1)
    for most in (2, 0):
        session = nncc.InferenceSession("model.onnx")
        for count in (5, 30000, 7):
            assert_agrees(session, {"n": np.array(count)})
        assert session.compilations == most


def test_a_decoder_whose_caller_keeps_the_cache():
    save_decoder()
    session, past, length = (
        nncc.InferenceSession("model.onnx"),
        [np.zeros((1, 2, 0, 8), "f")] * 2,
        0,
    )
    for count in (6, *[1] * 40):
        feed = {
            "input_ids": some_tokens(count, length),
            "attention_mask": np.ones((1, length + count), int),
            "position_ids": np.arange(length, length + count)[None],
            "past_key_values_key": past[0],
            "past_key_values_value": past[1],
        }
        _, *past = assert_agrees(session, feed)
        length += count
    assert session.compilations == 2


@pytest.mark.parametrize(
    ("names", "feed", "phrase"),
    [
        (None, {}, "needs the inputs"),
        (None, {"x": noise(1, 3, 4, 4), "z": 1}, "no input 'z'"),
        (None, {"x": noise(1, 2, 4, 4)}, "the model takes"),
        (None, {"x": noise(3, 4, 4)}, "the model takes"),
        (["Y"], {"x": noise(1, 3, 4, 4)}, "no output 'Y'"),
    ],
)
def test_bad_requests_compile_nothing(names, feed, phrase):
    save_image_model()
    session = nncc.InferenceSession("model.onnx")
    with pytest.raises(nncc.DataError, match=phrase):
        session.run(names, feed)
    assert session.compilations == 0


def test_bad_models_are_named():
    with pytest.raises(FileNotFoundError, match="absent"):
        nncc.InferenceSession("absent.onnx")
    save_image_model()
    Path("short.onnx").write_bytes(Path("model.onnx").read_bytes()[:99])
    with pytest.raises(nncc.CompileError, match=r"short\.onnx.*truncated"):
        nncc.InferenceSession("short.onnx")


def test_the_model_may_be_gone_by_the_first_run():
    save_image_model()
    Path("copy.onnx").write_bytes(Path("model.onnx").read_bytes())
    session = nncc.InferenceSession("copy.onnx")
    os.remove("copy.onnx")
    assert_agrees(session, {"x": noise(1, 3, 4, 4)})


def test_threads_share_a_session():
    save_image_model()
    session = nncc.InferenceSession("model.onnx")
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda n: assert_agrees(session, {"x": noise(1, 3, 1 + n % 9, 8)}), range(40))
        )
    assert session.compilations == 2
