"""nncc/runtime.h, called through ctypes."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_void_p

import numpy as np
import pytest
from c_api_harness import (
    INVALID_PLAN,
    Requirements,
    aligned,
    call,
    function,
    reject,
    requirements,
    span,
)
from harness import COMPILE, Model, assert_close, inspect, residual_network, succeed


def infer(instance, data, entry=0):
    output = np.empty((len(data), 10), "f")
    call("instance_bind_input", instance, entry, 0, *span(data))
    call("instance_bind_output", instance, entry, 0, *span(output))
    call("instance_run", instance, entry)
    return output


def check(instance, batch=1, entry=0):
    model = residual_network(batch)
    assert_close(infer(instance, model.inputs["data"], entry), model.values["softmax"])


@pytest.fixture
def plan():
    """The residual network, with entry points for batches of 1 and 3."""
    residual_network().save()
    succeed(*COMPILE, "--threads", 2, "--shape", "data=1x3x16x16", "--shape", "data=3x3x16x16")
    handle = c_void_p()
    call("plan_open", b"model.plan", byref(handle))
    yield handle
    function("plan_close")(handle)


@pytest.fixture
def create(plan):
    instances = []

    def create_instance(arena=None):
        instances.append(c_void_p())
        place = (None, 0) if arena is None else span(arena)
        call("instance_create", plan, *place, byref(instances[-1]))
        return instances[-1]

    yield create_instance
    for instance in instances:
        function("instance_destroy")(instance)


def test_runs_as_many_samples_as_are_bound(plan, create):
    assert [function("plan_batch")(plan, entry) for entry in range(3)] == [1, 3, 0]
    assert function("plan_output")(plan, 1, 0).contents.sample_bytes == 40
    instance, model = create(), residual_network(3)
    data, output = model.inputs["data"], np.zeros((3, 10), "f")
    call("instance_bind_input", instance, 1, 0, *span(data[:2]))
    call("instance_bind_output", instance, 1, 0, *span(output))
    call("instance_run", instance, 1)
    assert_close(output[:2], model.values["softmax"][:2])
    assert not output[2].any()
    call("instance_bind_output", instance, 1, 0, *span(output[:1]))
    reject("instance_run", instance, 1, saying="not for 2 samples")
    reject("instance_bind_input", instance, 1, 0, data.ctypes.data, 100, saying="3072 for each")


def test_describes_entry_points(plan):
    def describe(name, entry):
        info = function(name)(plan, entry, 0).contents
        return info.name, info.dtype, info.shape[: info.rank], info.bytes

    assert function("plan_entry_count")(plan) == 2
    names = [function("plan_entry_name")(plan, entry) for entry in range(3)]
    assert names == [b"forward", b"forward_1", None]
    for count in ("plan_input_count", "plan_output_count"):
        assert [function(count)(plan, entry) for entry in range(3)] == [1, 1, 0]
    assert describe("plan_input", 1) == (b"data", 0, [3, 3, 16, 16], 9216)
    assert describe("plan_output", 0) == (b"softmax_output", 0, [1, 10], 40)
    assert not function("plan_input")(plan, 0, 1)
    assert not function("plan_output")(plan, 2, 0)


def test_requirements(plan):
    needs, described = requirements(plan, threads=8), inspect()
    assert needs.arena_bytes == described["arena_bytes"]
    assert needs.weight_bytes == described["weight_bytes"]
    assert (needs.extra_bytes, needs.threads) == (0, 2)
    assert requirements(plan, threads=1).threads == 1
    reject("plan_requirements", plan, -1, byref(needs), saying="negative")


def test_entry_points_share_one_arena(plan, create):
    arena = aligned(requirements(plan).arena_bytes)
    instance = create(arena)
    check(instance, batch=3, entry=1)
    check(instance, batch=1, entry=0)
    check(create(arena), batch=3, entry=1)


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_entry_points_share_weights(target):
    m = Model()
    m.returning(m.conv("last", m.conv("first", m.input("data", 1, 64, 7, 7), 128), 256)).save()
    succeed(*COMPILE, "--target", target)
    alone = inspect()["weight_bytes"]
    shapes = ["1x64x7x7", "8x64x7x7", "1x64x56x56"]
    succeed(*COMPILE, "--target", target, *(f"--shape=data={shape}" for shape in shapes))
    assert inspect()["weight_bytes"] == alone


def test_instances_run_on_two_threads(create):
    def work(entry):
        instance, model = create(), residual_network(batch=1 + 2 * entry)
        return model, [infer(instance, model.inputs["data"], entry) for _ in range(30)]

    with ThreadPoolExecutor(2) as pool:
        for model, outputs in pool.map(work, [0, 1, 1, 1]):
            for output in outputs:
                assert_close(output, model.values["softmax"])


def test_open_plan_outlives_its_file(create):
    succeed(*COMPILE, "--output", "stem")
    check(create())


@pytest.mark.usefixtures("plan")
def test_open_from_memory():
    contents = np.fromfile("model.plan", np.uint8)
    memory, shifted = aligned(contents.size), aligned(contents.size, shift=8)
    memory[:] = shifted[:] = contents
    plan, instance = c_void_p(), c_void_p()
    call("plan_open_memory", *span(memory), byref(plan))
    call("instance_create", plan, None, 0, byref(instance))
    check(instance)
    function("instance_destroy")(instance)
    function("plan_close")(plan)
    assert np.array_equal(memory, contents)

    for bad, phrase in [(memory[:-1], "truncated"), (memory[:3], "not an nncc plan")]:
        call("plan_open_memory", *span(bad), byref(plan), status=INVALID_PLAN, saying=phrase)
        assert not plan
    reject("plan_open_memory", *span(shifted), byref(plan), saying="aligned to 64")


def test_failure_clears_the_handle_and_needs_no_error():
    handle = c_void_p(1)
    call("plan_open", b"absent.plan", byref(handle), status=INVALID_PLAN, saying="'absent.plan'")
    assert not handle
    assert function("plan_open")(b".", byref(handle), None) == INVALID_PLAN
    error = ctypes.create_string_buffer(b"#" * 600)
    assert function("plan_open")(b"x" * 2000, byref(handle), error) == INVALID_PLAN
    assert error.raw[511:513] == b"\0#"


def test_null_pointers(plan):
    out = byref(c_void_p())
    for name, *arguments in [
        ("plan_open", None, out),
        ("plan_open", b"model.plan", None),
        ("plan_open_memory", None, 64, out),
        ("plan_requirements", None, 0, byref(Requirements())),
        ("plan_requirements", plan, 0, None),
        ("instance_create", None, None, 0, out),
        ("instance_create", plan, None, 0, None),
        ("instance_create_with", plan, None, out),
        ("instance_bind_input", None, 0, 0, None, 0),
        ("instance_bind_output", None, 0, 0, None, 0),
        ("instance_run", None, 0),
    ]:
        reject(name, *arguments, saying="null")
    function("plan_close")(None)
    function("instance_destroy")(None)
    assert function("plan_entry_count")(None) == 0
    assert not function("plan_input")(None, 0, 0)


def test_bad_arenas(plan):
    size, instance = requirements(plan).arena_bytes, c_void_p(1)
    small, shifted = aligned(size - 1), aligned(size, shift=32)
    reject("instance_create", plan, *span(small), byref(instance), saying=f"needs {size}")
    reject("instance_create", plan, *span(shifted), byref(instance), saying="aligned to 64")
    assert not instance


def test_bad_binding_leaves_the_former_one(create):
    instance, model = create(), residual_network()
    data, shifted = model.inputs["data"], aligned(3072, shift=1)
    output = infer(instance, data)
    reject("instance_bind_input", instance, 2, 0, *span(data), saying="no entry point 2")
    reject("instance_bind_input", instance, 0, 1, *span(data), saying="no input 1")
    reject("instance_bind_input", instance, 0, 0, None, data.nbytes, saying="null")
    reject("instance_bind_input", instance, 0, 0, *span(shifted), saying="misaligned")
    reject("instance_bind_output", instance, 0, 0, *span(data), saying="takes 40 bytes, got 3072")
    reject("instance_run", instance, 1, saying="'data' is not bound")
    reject("instance_run", instance, 2, saying="no entry point 2")
    output[:] = 0
    call("instance_run", instance, 0)
    assert_close(output, model.values["softmax"])


def test_overlapping_buffers(plan, create):
    arena, data = aligned(requirements(plan).arena_bytes), aligned(3072)
    instance = create(arena)
    call("instance_bind_input", instance, 0, 0, *span(data))
    for buffer, phrase in [(data, "'data' and 'softmax_output' overlap"), (arena, "the arena")]:
        call("instance_bind_output", instance, 0, 0, *span(buffer[-40:]))
        reject("instance_run", instance, 0, saying=phrase)
    check(instance)
