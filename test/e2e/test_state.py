"""Outputs that feed the next run live in the arena, where a cache grows in place."""

import numpy as np
import onnx
import pytest
from decoder_harness import WORDS, logits_of, save_decoder, some_tokens
from harness import inspect, refuse, run_plan, succeed
from onnx_harness import COMPILE, evaluate, noise, save
from sizes_harness import assert_same, nncc

SMALL_SLICES = ("--context=40", "--dim=sequence=1..8")


def open_decoder(*options):
    save_decoder()
    succeed(*COMPILE, *options)
    return nncc.load("model.plan").instance()


def expect(outputs, logits, tolerance=1e-5):
    assert_same(outputs, {"logits": logits}, tolerance)


def check_reading_in_pieces(decoder, pieces, tolerance=1e-5):
    tokens, end = some_tokens(sum(pieces)), 0
    expected = logits_of(tokens)
    for count, keep in zip(pieces, [1, 0, 3, 11, 0, 1], strict=False):
        start, end = end, end + count
        first = max(end - keep, start) if keep else start
        expect(decoder.run(tokens[:, start:end], keep=keep), expected[:, first:end], tolerance)
        assert decoder.state_length == end


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ((), 1e-5),
        (("--target=reference",), 1e-5),
        (("--threads=3", "--prefer=memory"), 1e-5),
        (("--state-type=f16",), 3e-3),
        (("--state-type=f16", "--disable-pass=nn-fuse-attention"), 3e-3),
        (("--state-type=f16", "--precision=bf16"), 3e-2),
        (("--state-type=f16", "--target=reference"), 3e-3),
    ],
)
def test_any_pieces_give_the_logits_of_the_whole(options, tolerance):
    check_reading_in_pieces(open_decoder(*SMALL_SLICES, *options), [9, 1, 2, 20, 7, 1], tolerance)


@pytest.mark.parametrize("state_type", ["f32", "f16"])
def test_on_a_gpu(stand_in, state_type):
    decoder = open_decoder(*SMALL_SLICES, "--target=cuda", f"--state-type={state_type}")
    check_reading_in_pieces(decoder, [9, 1, 2, 13], 3e-3)
    saved, expected = decoder.save_state(), decoder.run([[5]])
    decoder.reset_state()
    decoder.restore_state(saved)
    assert_same(decoder.run([[5]]), expected, 0)


@pytest.mark.parametrize("sizes", [["--context=300"], ["--context=40", "--dim=sequence=1"]])
def test_slices_of_the_usual_size_and_of_one(sizes):
    check_reading_in_pieces(open_decoder(*sizes), [int(sizes[0][10:]) - 32, 1, 2, 29])


def test_the_cache_is_never_copied_and_unwanted_logits_are_not_computed():
    open_decoder("--context=300", "--dim=sequence=1..8", "--state-type=f16")
    plan = inspect()
    assert plan["state_bytes"] == 2 * 2 * 300 * 8 * 2
    assert [tensor["name"] for tensor in plan["entries"][0]["inputs"]] == ["input_ids"]
    touching = [
        step["kernel"] for step in plan["entries"][0]["steps"] if "float16" in step["input_dtypes"]
    ]
    assert touching == ["scatter", "scatter", "attention"]
    tokens = some_tokens(21)
    expect(run_plan({"input_ids": tokens}), logits_of(tokens)[:, -1:], 3e-3)
    emitted = succeed("nncc", "model.onnx", *SMALL_SLICES, "--emit=plan").stdout
    assert all(
        "kept_in_slice" in line for line in emitted.splitlines() if 'call "attention"' in line
    )


def test_a_budget_shortens_the_slices():
    open_decoder("--context=300", "--prefer=memory")
    state, usual = inspect()["state_bytes"], inspect()["arena_bytes"]
    budget = state + (usual - state) // 4
    check_reading_in_pieces(open_decoder("--context=300", f"--memory-budget={budget}"), [99, 1, 70])
    assert inspect()["arena_bytes"] <= budget
    refuse(*COMPILE, "--context=300", f"--memory-budget={state}", saying=["a shorter --context"])
    refuse(*COMPILE, "--context=301", saying=["the model has only 300 positions"])


def test_a_failed_run_leaves_the_state_whole():
    decoder, tokens = open_decoder(*SMALL_SLICES), some_tokens(40)
    decoder.run(tokens[:, :25])
    with pytest.raises(
        nncc.ContextFull, match="holds 25 of 40 tokens, and has no room for 16 more"
    ):
        decoder.run(some_tokens(16))
    with pytest.raises(nncc.ContextFull, match="41 tokens, but the context holds 40"):
        decoder.run(some_tokens(41))
    with pytest.raises(nncc.DataError, match=f"index {WORDS} is outside"):
        decoder.run([[*range(12), WORDS]])
    expect(decoder.run(tokens[:, 25:], keep=0), logits_of(tokens)[:, 25:])
    with pytest.raises(nncc.ContextFull, match="holds 40 of 40"):
        decoder.run([[1]])
    decoder.rewind_state(39)
    expect(decoder.run(tokens[:, 39:]), logits_of(tokens)[:, 39:])


def test_rewinding_resetting_and_a_tokenizers_mask():
    decoder, tokens = open_decoder(*SMALL_SLICES), some_tokens(20)
    decoder.run(np.hstack([tokens[:, :12], some_tokens(9, seed=1)]))
    with pytest.raises(nncc.DataError, match="cannot rewind to 22"):
        decoder.rewind_state(22)
    decoder.rewind_state(12)
    expect(decoder.run(tokens[:, 12:]), logits_of(tokens)[:, -1:])
    decoder.reset_state()
    with pytest.raises(nncc.DataError, match="derives 'attention_mask'"):
        decoder.run({"input_ids": tokens, "attention_mask": tokens > 5})
    given = {"attention_mask": np.ones_like(tokens), "position_ids": [range(20)]}
    expect(decoder.run({"input_ids": tokens, **given}), logits_of(tokens)[:, -1:])


def test_a_saved_state_moves_to_any_plan_of_the_model_with_room():
    decoder, tokens = open_decoder(*SMALL_SLICES), some_tokens(50)
    decoder.run(tokens[:, :30])
    saved = bytes(decoder.save_state())
    assert len(saved) == 32 + 2 * 2 * 30 * 8 * 4

    longer = open_decoder("--context=60", "--isa=baseline")
    longer.restore_state(saved)
    for damaged, saying in [
        (saved[:-1], "truncated"),
        (saved[:-1] + b"?", "damaged"),
        (b"x", "not a saved"),
    ]:
        with pytest.raises(nncc.DataError, match=saying):
            longer.restore_state(damaged)
    expect(longer.run(tokens[:, 30:]), logits_of(tokens)[:, -1:])
    with pytest.raises(nncc.DataError, match="has length 50, but the plan has room for 40"):
        decoder.restore_state(longer.save_state())

    save_decoder(seed=1)
    succeed(*COMPILE, *SMALL_SLICES)
    with pytest.raises(nncc.DataError, match="another model"):
        nncc.load("model.plan").instance().restore_state(saved)


def test_a_cache_that_is_named_by_hand_takes_the_callers_mask():
    sizes = ["--dim=batch=1", "--dim=sequence=1..6", "--dim=past=0..10"]
    decoder, tokens = open_decoder("--state=present*=past_key_values*", *sizes), some_tokens(17)

    def read(start, end):
        given = {"attention_mask": np.ones((1, end), int), "position_ids": [range(start, end)]}
        return decoder.run({"input_ids": tokens[:, start:end], **given})

    for start, end in [(0, 6), (6, 7), (7, 10), (10, 16)]:
        expect(read(start, end), logits_of(tokens)[:, start:end])
    with pytest.raises(
        nncc.ContextFull, match="its length is 16, and the plan takes 'past' up to 10"
    ):
        read(16, 17)


def check_against_feeding_back(text, first, requests, *options):
    """`first` has the first value of each input S, whose next is the output next_S."""
    save(text, w=noise(3, 3), start=[-4], end=[99], rows=[0])
    succeed(*COMPILE, "--state=next_*=*", *options)
    instance, model = nncc.load("model.plan").instance(), onnx.load("model.onnx")
    for _ in range(2):
        state = first
        for inputs in requests:
            expected = evaluate(model, inputs | state)
            state = {name: expected.pop(f"next_{name}") for name in first}
            assert_same(instance.run(inputs), expected)
        saved = instance.save_state()
        instance.reset_state()
    instance.restore_state(saved)
    return instance, state


def test_state_of_a_fixed_size_starts_as_zeros():
    text = """(float[2, 3] x, float[2, 3] a, float[2, 3] b)
        => (float[] next_a, float[] y, float[] next_b) {
        m = MatMul(b, w) s = Add(m, x) next_a = Tanh(s) next_b = Identity(a) y = Sub(next_a, a)
    }"""
    zeros = np.zeros((2, 3), "f")
    requests = [{"x": noise(2, 3, seed=n)} for n in range(4)]
    instance, state = check_against_feeding_back(text, {"a": zeros, "b": zeros}, requests)
    assert_same(dict(instance.variables), state)


def test_a_sliding_window_cannot_be_rewound():
    text = """(float[n, 3] x, float[past, 3] window) => (float[] y, float[] next_window) {
        all = Concat <axis = 0> (window, x) y = ReduceSum(all, rows)
        next_window = Slice(all, start, end, rows)
    }"""
    requests = [{"x": noise(n, 3)} for n in (1, 2, 3, 1)]
    first = {"window": np.zeros((0, 3), "f")}
    instance, _ = check_against_feeding_back(
        text, first, requests, "--dim=n=1..3", "--dim=past=0..4"
    )
    assert instance.state_length == 4
    with pytest.raises(nncc.DataError, match="cannot be rewound"):
        instance.rewind_state(2)


@pytest.mark.parametrize(
    ("options", "status", "saying"),
    [
        ("--state=present*=past*", 1, "no input 'past_key' for its output 'present_key'"),
        ("--state=presents*=past*", 1, "no output 'presents*'"),
        ("--state=logits=input_ids", 1, "it holds float32, and that int64"),
        ("--state=present*=past", 2, "one * on each side"),
        ("--state-type=f16", 2, "needs --state or --context"),
        ("--context=9 --train", 2, "for inference"),
        ("--context=9", 1, "--context sets the size 'past'"),
    ],
)
def test_refusals(options, status, saying):
    save_decoder()
    sizes = ["--dim=batch=1", "--dim=sequence=1..6", "--dim=past=0..10"]
    refuse(*COMPILE, *sizes, *options.split(), status=status, saying=[saying])


def test_state_must_start_empty_and_a_context_needs_a_decoder():
    save_decoder()
    for past, saying in [("4", "a range from 0"), ("1..4", "state starts empty")]:
        sizes = ["--dim=batch=1", "--dim=sequence=1", f"--dim=past={past}"]
        refuse(*COMPILE, "--state=present*=past_key_values*", *sizes, saying=[saying])
    save("(float[3] x) => (float[] y) { y = Neg(x) }")
    refuse(*COMPILE, "--context=9", saying=["--context needs a decoder"])
    succeed(*COMPILE)
    with pytest.raises(nncc.DataError, match="keeps no state"):
        nncc.load("model.plan").instance().reset_state()
