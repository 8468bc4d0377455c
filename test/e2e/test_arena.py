"""Plans run in exactly the printed arena, between guard pages; see embedder.c."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import COMPILE, NETWORKS, Model, assert_close, inspect, succeed

needs_avx2 = pytest.mark.skipif(
    "avx2" not in Path("/proc/cpuinfo").read_text().split(), reason="this machine lacks AVX2"
)
each_network = pytest.mark.parametrize("network", NETWORKS)


def embed(model, *options, **environment):
    """Checks the arena's size and the results. Returns the size of the extra buffer."""
    model.save()
    printed = succeed(*COMPILE, "--threads", 2, *options).stdout
    for name, value in model.inputs.items():
        value.tofile(name)
    # glibc counts the freed blocks in its thread cache as used, and fills that over many runs.
    environment["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"
    report = succeed("nncc-embedder", "model.plan", "outputs", *model.inputs, **environment)
    arena, extra = map(int, report.stdout.split())
    assert re.search(rf"^arena +{arena} bytes", printed, re.MULTILINE)

    rest = np.fromfile("outputs", "f")
    for expected in 2 * list(model.outputs().values()):
        actual, rest = np.split(rest, [expected.size])
        assert_close(actual.reshape(expected.shape), expected)
    assert rest.size == 0
    return extra


@each_network
@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_own_target_needs_only_the_arena(network, target):
    assert embed(network(), "--target", target) == 0


@each_network
def test_fewer_threads_need_only_the_arena(network):
    assert embed(network(), OMP_NUM_THREADS="1") == 0


@each_network
def test_spare_threads_are_not_used(network):
    assert embed(network(), OMP_NUM_THREADS="5") == 0


@each_network
@pytest.mark.parametrize("isa", ["AVX2", "SSE41"])
def test_lower_instruction_set_gives_the_same_results(network, isa):
    assert embed(network(), ONEDNN_MAX_CPU_ISA=isa) % 64 == 0


@needs_avx2
@each_network
@pytest.mark.parametrize("isa", ["ALL", "AVX2"])
def test_avx2_plan_needs_only_the_arena(network, isa):
    assert embed(network(), "--isa", "avx2", ONEDNN_MAX_CPU_ISA=isa) == 0
    assert inspect()["isa"] == "avx2"


@each_network
def test_arena_is_near_the_live_bound(network):
    network().save()
    succeed(*COMPILE)
    plan = inspect()
    bound = plan["live_bound_bytes"]
    assert 0 < bound <= plan["arena_bytes"] <= max(1.01 * bound, bound + 4000)


def test_outputs_that_are_views_survive_later_steps():
    m = Model()
    x = m.relu("relu", m.input("data", 2, 3, 5))
    flat = m.op("Flatten", "flat", [x], x.value.reshape(2, 15))
    part = m.op("slice_axis", "part", [x], x.value[:, 1:], axis=1, begin=1, end=None)
    same = m.op("_copy", "same", [x], x.value)
    assert embed(m.returning(flat, part, same, m.add("twice", x, x))) == 0


def test_weight_given_at_run_time_is_packed_in_the_arena():
    m = Model()
    x, w = m.input("data", 4, 40), m.input("matrix", 24, 40)
    y = m.op("FullyConnected", "y", [x, w], x.value @ w.value.T, num_hidden=24, no_bias=True)
    assert embed(m.returning(y), "--shape", "matrix=24x40") == 0


def test_empty_arena():
    m = Model()
    assert embed(m.returning(m.relu("relu", m.input("data", 37)))) == 0
    assert inspect()["arena_bytes"] == 0
