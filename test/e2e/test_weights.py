"""Weights that stay narrow in the plan, and weights that are tied."""

import re

import ml_dtypes
import numpy as np
import pytest
from harness import inspect, refuse, run_plan, succeed
from onnx_harness import COMPILE, evaluate, noise, parse, save
from sizes_harness import assert_same, check_each

WORDS, WIDTH = 250, 192
TEXT = """(int64[n] ids) => (float[] y) {
    table_32 = Cast <to = 1> (table)
    head_32 = Cast <to = 1> (head)
    x = Gather(table_32, ids)
    [logits] p = MatMul(x, head_32)
    y = Add(p, bias)
}"""
TABLE, HEAD, BIAS = noise(WORDS, WIDTH), noise(WIDTH, WORDS), noise(WORDS)
REQUESTS = [{"ids": np.arange(count) * 7 % WORDS - 3} for count in (1, 3, 4, 120)]
TOKENS = "--dim=n=1..120"


def bits_of_each_weight(matrices):
    return inspect()["weight_bytes"] * 8 / (matrices * TABLE.size)


@pytest.mark.parametrize(("kind", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_narrow_floats_are_the_nearest_ones(kind, dtype):
    rounded = parse(TEXT, table=TABLE.astype(dtype), head=HEAD.astype(dtype), bias=BIAS)
    save(TEXT, table=TABLE, head=HEAD, bias=BIAS)
    check_each(REQUESTS, TOKENS, f"--weights={kind}", oracle=lambda x: evaluate(rounded, x))
    assert 16 <= bits_of_each_weight(2) < 17


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_weights_stay_as_narrow_as_the_model_has_them(dtype):
    save(TEXT, table=TABLE.astype(dtype), head=HEAD.astype(dtype), bias=BIAS)
    check_each(REQUESTS, TOKENS)
    assert bits_of_each_weight(2) < 17
    check_each(REQUESTS, TOKENS, "--weights=f32")
    assert bits_of_each_weight(2) >= 32


def test_weights_that_replace_narrow_ones_are_not_rounded():
    save(TEXT, table=TABLE.astype("e"), head=HEAD.astype("e"), bias=BIAS)
    np.savez("new.npz", table=TABLE, head=HEAD, bias=BIAS)
    exact = parse(TEXT, table=TABLE, head=HEAD, bias=BIAS)
    check_each(REQUESTS, TOKENS, "--params=new.npz", oracle=lambda x: evaluate(exact, x))


@pytest.mark.parametrize(("kind", "bits", "most"), [("int8", 9, 0.7), ("int4", 5.3, 8.5)])
def test_the_summary_gives_the_true_error(kind, bits, most):
    save("(int64[n] ids) => (float[] y) { y = Gather(table, ids) }", table=TABLE)
    summary = succeed(*COMPILE, f"--dim=n={WORDS}", f"--weights={kind}").stdout
    decoded = run_plan({"ids": np.arange(WORDS)})["y"]
    percent = 100 * np.linalg.norm(decoded - TABLE) / np.linalg.norm(TABLE)
    assert float(re.search(r"an error of ([\d.]+)%", summary)[1]) == pytest.approx(percent, 0.02)
    assert percent < most
    assert bits_of_each_weight(1) < bits

    # A layer reads the same numbers.
    save(TEXT, table=TABLE, head=TABLE[::-1].T, bias=BIAS)
    oracle = parse(TEXT, table=decoded, head=decoded[::-1].T, bias=BIAS)
    check_each(REQUESTS, TOKENS, f"--weights={kind}", oracle=lambda x: evaluate(oracle, x))


def test_tied_weights_are_stored_once_in_at_least_8_bits():
    save(TEXT, table=TABLE, head=TABLE.T, bias=BIAS)
    check_each(REQUESTS, TOKENS)
    assert bits_of_each_weight(1) < 34
    succeed(*COMPILE, TOKENS, "--weights=int4")
    assert 8 < bits_of_each_weight(1) < 9.3


def test_zeros_and_extremes_survive():
    table = TABLE.copy()
    table[0], table[1, :64], table[2] = 0, 1e-42, TABLE[2] * 1e30
    save("(int64[3] ids) => (float[] y) { y = Gather(table, ids) }", table=table)
    for kind, tolerance in (("int8", 0.01), ("int4", 0.2)):
        succeed(*COMPILE, f"--weights={kind}")
        rows = run_plan({"ids": np.arange(3)})["y"]
        assert_same(dict(enumerate(rows)), dict(enumerate(table[:3])), tolerance)


@pytest.mark.parametrize(("kind", "weight"), [("f16", 1e5), ("int8", np.inf), ("int4", np.nan)])
def test_a_weight_that_does_not_fit_is_refused(kind, weight):
    head = HEAD.copy()
    head[5, 5] = weight
    save(TEXT, table=TABLE, head=head, bias=BIAS)
    refuse(*COMPILE, TOKENS, f"--weights={kind}", saying=["'logits'", "--weights bf16"])


def test_only_a_cpu_takes_the_option():
    save(TEXT, table=TABLE, head=HEAD, bias=BIAS)
    refuse(
        *COMPILE,
        "--dim=n=2",
        "--weights=int8",
        "--target=cuda",
        status=2,
        saying=["--weights int8"],
    )
