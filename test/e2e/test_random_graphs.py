"""The full pipeline under random options, against the reference kernels with no optimization.

`NNCC_TEST_SEEDS=0:5000` chooses other graphs than the few that every run takes, and
`NNCC_TEST_TARGET=cuda` another backend."""

import os
import re

import numpy as np
import pytest
from harness import execute, inspect, run_plan, succeed
from int8_harness import calibrate
from onnx_harness import COMPILE, noise
from random_graphs import RandomGraph
from training_harness import given_gradients, run_step

SEEDS = range(*map(int, os.getenv("NNCC_TEST_SEEDS", "0:60").split(":")))
ONCE_FAILED = [735]
TARGET = os.getenv("NNCC_TEST_TARGET", "cpu")
OPTIONAL = [
    "cse",
    "nn-simplify",
    "nn-fold-affine",
    "nn-fuse-epilogues",
    "nn-fuse-dequantize-conv",
    "nn-fuse-attention",
    "nn-fuse-elementwise",
    "nn-lighten-pooling",
    "nn-read-in-pieces",
    "nn-assign-layouts",
    "plan-choose-algorithms",
    "plan-split-batch",
    "plan-order",
    "plan-tile-bands",
    "plan-rematerialize",
    "plan-share-storage",
]
PLAIN = ("--target", "reference", *(f"--disable-pass={name}" for name in OPTIONAL))


def distance(actual, expected):
    """Of all the arrays together, so that one of nearly zeros does not count for more."""
    assert {name: y.shape for name, y in actual.items()} == {
        name: y.shape for name, y in expected.items()
    }
    a, b = (
        np.concatenate([arrays[name].ravel() for name in expected]) for arrays in (actual, expected)
    )
    return np.linalg.norm(a - b) / max(np.linalg.norm(b), 1e-3)


def compile_somehow(graph, *options):
    options += (
        f"--target={TARGET}",
        "--threads",
        graph.pick(1, 2, 3, 5),
        *graph.pick((), (), ("--isa=avx2",) * (TARGET == "cpu")),
    )
    options += graph.pick(
        (),
        (),
        ("--prefer", "speed"),
        ("--prefer", "memory"),
        ("--disable-pass", graph.pick(*OPTIONAL)),
    )
    summary = succeed(*COMPILE, *options).stdout
    if graph.pick(0, 1):
        budget = int(int(re.search(r"arena +(\d+)", summary)[1]) * graph.pick(0.4, 0.7, 0.9))
        result = execute(*COMPILE, *options, "--memory-budget", budget)
        if result.returncode:
            budget = int(re.search(r"reached is (\d+)", result.stderr)[1])
            succeed(*COMPILE, *options, "--memory-budget", budget)
        assert inspect()["arena_bytes"] <= budget


@pytest.mark.parametrize("seed", sorted({*SEEDS, *ONCE_FAILED}))
def test_agrees_with_the_unoptimized_reference(seed, monkeypatch):
    # Three or five workers may have to share two cores.
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    graph = RandomGraph(seed)
    inputs = graph.save()
    kind = graph.pick("float", "float", "float", "int8", "training")
    if kind == "training":
        succeed(*COMPILE, "--train", *PLAIN)
        inputs |= given_gradients()
        expected = run_step(inputs)
        compile_somehow(graph, "--train")
        # A ReLU or a maximum at rounding's edge moves a gradient by far more than a rounding.
        assert distance(run_step(inputs), expected) < 1e-2
        return
    succeed(*COMPILE, *PLAIN)
    expected = run_plan(inputs)
    if kind == "float":
        compile_somehow(graph)
        assert distance(run_plan(inputs), expected) < 3e-5
        return
    # A byte that rounds the other way spreads, but no further than quantizing itself reaches.
    calibrate(inputs, "--target", "reference")
    quantizing = distance(run_plan(inputs), expected)
    assert quantizing < 0.25
    compile_somehow(graph, "--int8", "--force-int8", "--calibrate", "data.npz")
    assert distance(run_plan(inputs), expected) < 3 * quantizing + 0.02


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_varying_sizes_agree_with_fixed_ones(seed, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    graph = RandomGraph(seed)
    graph.save(is_open=True)
    batch, channels, height, width = graph.shape
    # Its windows are sure to fit only from its own shape upwards.
    most = (
        batch + graph.pick(0, 2),
        channels,
        height + graph.pick(1, 9, 60),
        width + graph.pick(0, 7),
    )
    between = tuple(
        int(graph.random.integers(a, b + 1)) for a, b in zip(graph.shape, most, strict=True)
    )
    expected = {}
    for shape in graph.shape, most, between:
        succeed(*COMPILE, *PLAIN, f"--shape=x={shape}")
        expected[shape] = run_plan({"x": noise(*shape)})
    compile_somehow(
        graph,
        f"--dim=n=1..{most[0]}",
        f"--dim=h={height}..{most[2]}",
        f"--dim=w={width}..{most[3]}",
    )
    for shape, outputs in expected.items():
        assert distance(run_plan({"x": noise(*shape)}), outputs) < 3e-5


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_memory_options_keep_their_word(seed):
    def arena(*more):
        return int(re.search(r"arena +(\d+)", succeed(*COMPILE, *options, *more).stdout)[1])

    graph = RandomGraph(seed)
    np.savez("data.npz", **graph.save())
    int8 = ("--int8", "--force-int8", "--calibrate=data.npz")
    options = (f"--target={TARGET}", *graph.pick((), (), int8, ("--train",)))
    threads = ("--threads", graph.pick(1, 2, 2, 5))
    default, least = arena(*threads), arena(*threads, "--prefer=memory")
    assert least <= default
    assert arena(*threads, "--memory-budget", default) <= default
    least_on_two = arena("--threads=2", "--prefer=memory")
    assert arena("--threads=64", "--memory-budget", least_on_two) <= least_on_two
