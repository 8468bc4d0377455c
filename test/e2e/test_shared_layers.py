"""Seeded layers with enough work to be cut among the workers, against the reference kernels.

`NNCC_TEST_SEEDS=0:5000` chooses others."""

import os
import random

import pytest
from harness import run_plan, succeed
from int8_harness import calibrate, relative_error
from onnx_harness import COMPILE, noise, save

SEEDS = range(*map(int, os.getenv("NNCC_TEST_SEEDS", "0:60").split(":")))


def draw_convolution(pick):
    rank, groups = pick([1, 2, 2, 2, 3]), pick([1, 1, 2, 4, 48, 100])
    reads, writes = (1, 1) if groups > 4 else (pick([3, 8, 20]), pick([5, 16, 24]))
    kernel = [pick([1, 2, 3, 5, 7][: 3 if rank == 3 else 5]) for _ in range(rank)]
    sizes = [pick([1, 3, 5, 7, 9]) for _ in range(rank - 1)] + [pick([150, 31, 9][rank - 1 :])]
    op = pick(["Conv", "Conv", "ConvTranspose"])
    pads = [k // 2 if op == "Conv" else (k - 1) // 2 for k in kernel]
    window = f"group = {groups}, pads = {pads * 2}, strides = {[pick([1, 1, 2])] * rank}"
    weight = (groups * writes, reads) if op == "Conv" else (groups * reads, writes)
    shape = [pick([1, 1, 2, 3]), groups * reads, *sizes]
    return shape, f"c = {op} <{window}> (r, w)", noise(*weight, *kernel) / 8


def draw_product(pick):
    shape = [pick([1, 2, 3]), pick([1, 3]), pick([1, 7, 50, 131]), pick([33, 96])]
    if pick([True, False]):
        return shape, "c = MatMul(r, w)", noise(shape[-1], pick([10, 200])) / 8
    return shape, "t = Transpose <perm = [0, 1, 3, 2]> (x) c = MatMul(r, t)", noise(1)


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_the_reference(seed):
    pick = random.Random(seed).choice
    shape, layer, weight = pick([draw_convolution] * 3 + [draw_product])(pick)
    ending = pick(["Identity", "Relu", "HardSwish", "Tanh"])
    save(f"(float{shape} x) => (float[] y) {{ r = Relu(x) {layer} y = {ending}(c) }}", w=weight)
    inputs, options = {"x": noise(*shape)}, []
    if pick([True, False]):
        calibrate(inputs, "--target=reference")
        options = ["--int8", "--force-int8", "--ranges=ranges.csv"]
    succeed(*COMPILE, *options, "--target=reference")
    expected = run_plan(inputs)["y"]
    for threads in (2, pick([3, 5, 16])):
        succeed(*COMPILE, *options, "--threads", threads, "--disable-pass=plan-tile-bands")
        actual = run_plan(inputs)["y"]
        # A target without VNNI rounds its weights more coarsely.
        assert relative_error(actual, expected) < (0.04 if options else 1e-5)
