"""The cuda target. Plans run through the stand-in of test/cuda, where that has been built."""

import ctypes
import json
import shutil
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import onnx_harness
import pytest
from c_api_harness import INVALID_DATA, call, function, requirements, span
from harness import (
    COMPILE,
    NETWORKS,
    Model,
    assert_close,
    execute,
    inspect,
    refuse,
    residual_network,
    run_plan,
    succeed,
)
from int8_harness import calibrate, relative_error
from tiling_harness import RandomNetwork
from training_harness import given_gradients, random_network, run_step

CUDA = ("--target", "cuda")
LIBRARIES = Path(shutil.which("nncc")).parents[1] / "lib"
STAND_IN = LIBRARIES / "libnncc_cuda_stand_in.so"
needs_toolkit = pytest.mark.skipif(not STAND_IN.exists(), reason="there is no CUDA toolkit here")


@pytest.fixture
def stand_in(monkeypatch):
    if not STAND_IN.exists():
        pytest.skip("there is no CUDA toolkit here")
    monkeypatch.setenv("NNCC_CUDA_LIBRARY", str(STAND_IN))
    return lambda behaviour: monkeypatch.setenv("NNCC_STAND_IN", behaviour)


def implementations():
    report = json.loads(
        succeed("nncc-run", "model.plan", "--profile", "--seconds", 0, "--json").stdout
    )
    assert report["extra_bytes"] == 0
    return {step["implementation"] for step in report["steps"]}


def test_compiles_with_no_cuda_library():
    residual_network().save()
    result = succeed(*COMPILE, *CUDA, LD_DEBUG="libs")
    assert "libcu" not in result.stderr.replace("libcurl", "")
    assert "device " in result.stdout
    plan = inspect()
    assert (plan["target"], plan["tf32"]) == ("cuda", False)
    convolutions = [step for step in plan["entries"][0]["steps"] if step["kernel"] == "conv"]
    assert all(0 < step["scratch_bytes"] <= plan["arena_bytes"] for step in convolutions)


def test_cpu_plans_load_neither_cuda_nor_onednn():
    residual_network().save()
    succeed(*COMPILE)
    loaded = succeed("nncc-run", "model.plan", "--bench", "--seconds", 0, LD_DEBUG="libs").stderr
    assert "libc.so" in loaded
    assert not any(
        name in loaded for name in ("dnnl", "libcuda", "libcudnn", "libcublas", "nncc_cuda")
    )


def test_says_what_is_missing(monkeypatch):
    residual_network().save()
    succeed(*COMPILE, *CUDA)
    run = ("nncc-run", "model.plan", "--bench")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    refuse(
        *run, saying=["no usable GPU" if STAND_IN.exists() else "cannot be loaded", "--target cpu"]
    )
    monkeypatch.setenv("NNCC_CUDA_LIBRARY", "absent.so")
    refuse(*run, saying=["absent.so", "--target cpu"])


def test_refuses_an_operator_with_no_kernel():
    m = Model()
    boxes = m.input("data", 1, 5, 6)
    m.returning(m.op("_contrib_box_nms", "suppress", [boxes], None)).save()
    refuse(*COMPILE, *CUDA, saying=["'suppress'", "no cuda kernel", "--output"])
    refuse(*COMPILE, "--tf32", status=2, saying=["--target cuda"])


@needs_toolkit
def test_has_code_for_both_architectures():
    tool = shutil.which("cuobjdump")
    if not tool:
        pytest.skip("cuobjdump is not on PATH")
    listed = execute(tool, "--list-elf", LIBRARIES / "libnncc_cuda.so").stdout
    assert "sm_80" in listed
    assert "sm_90" in listed


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("behaviour", ["willing", "unfused", "refusing", "greedy", "tf32"])
def test_inference(stand_in, network, behaviour):
    stand_in(behaviour)
    network().save().check(*CUDA, *(["--tf32"] if behaviour == "tf32" else []))
    assert ("cuda:fallback" if behaviour == "greedy" else "cudnn") in implementations()


def test_a_smaller_batch(stand_in):
    residual_network(11).save().check(*CUDA)
    model = residual_network(7)
    assert_close(run_plan(model.inputs), model.outputs())


@pytest.mark.parametrize("seed", [0, 4])
def test_bands_under_a_budget(stand_in, seed):
    inputs = RandomNetwork(seed, height=150).save()
    succeed(*onnx_harness.COMPILE, "--target", "reference")
    expected = run_plan(inputs)
    succeed(*onnx_harness.COMPILE, *CUDA)
    assert all(step["loop"] is None for step in inspect()["entries"][0]["steps"])
    budget = inspect()["arena_bytes"] * 3 // 4
    succeed(*onnx_harness.COMPILE, *CUDA, "--memory-budget", budget)
    assert inspect()["arena_bytes"] <= budget
    assert any(step["turns"] > 1 for step in inspect()["entries"][0]["steps"])
    assert_close(run_plan(inputs), expected)


@pytest.mark.parametrize("seed", [1, 5])
def test_int8(stand_in, seed):
    inputs = RandomNetwork(seed, height=60).save()
    calibrate(inputs, "--target", "reference")
    expected = run_plan(inputs)
    assert "against float" in calibrate(inputs, *CUDA)
    assert "cublaslt:int8" in implementations()
    for name, actual in run_plan(inputs).items():
        assert relative_error(actual, expected[name]) < 2e-3


@pytest.mark.parametrize("seed", [0, 1])
def test_training_under_a_budget(stand_in, seed):
    model = random_network(seed).save()
    succeed(*COMPILE, "--train", "--target", "reference")
    inputs = model.inputs | given_gradients()
    expected = run_step(inputs)
    arenas = []
    for preference in ("speed", "memory"):
        succeed(*COMPILE, "--train", *CUDA, "--prefer", preference)
        arenas.append(inspect()["arena_bytes"])
    assert arenas[1] < arenas[0]
    succeed(*COMPILE, "--train", *CUDA, "--memory-budget", sum(arenas) // 2)
    assert inspect()["predicted_extra_time"] > 0
    actual, largest = run_step(inputs), max(np.abs(value).max() for value in expected.values())
    for name, value in expected.items():
        assert np.abs(actual[name] - value).max() <= 1e-4 * max(np.abs(value).max(), largest / 100)


@pytest.mark.parametrize("optimizer", [("sgd", "--momentum", 0.9), ("adam", "--epsilon", 0.01)])
def test_optimizers_and_saved_state(stand_in, optimizer):
    model = residual_network(4).save()
    np.savez("data.npz", data=model.inputs["data"], label=np.arange(4))
    results = []
    for target in ("reference", "cuda"):
        succeed(
            *COMPILE,
            "--train",
            "--target",
            target,
            "--loss",
            "cross-entropy",
            "--optimizer",
            *optimizer,
        )
        train = ("nncc-run", "model.plan", "--data", "data.npz", "--learning-rate", 0.01)
        succeed(*train, "--save-state", "state.npz")
        succeed(*train, "--resume", "state.npz", "--save-weights", "weights.npz")
        results.append(dict(np.load("weights.npz")))
    assert_close(results[1], results[0])


class Options(ctypes.Structure):
    _fields_ = (
        ("arena", c_void_p),
        ("arena_bytes", c_size_t),
        ("extra", c_void_p),
        ("extra_bytes", c_size_t),
        ("threads", c_int),
        ("stream", c_void_p),
    )


def test_callers_stream_and_graphs(stand_in):
    onnx_harness.save(
        "(int64[3] i) => (float[3, 4] y) { [lookup] y = Gather(table, i) }",
        table=(table := onnx_harness.noise(5, 4)),
    )
    succeed(*onnx_harness.COMPILE, *CUDA)
    plan, instance = c_void_p(), c_void_p()
    call("plan_open", b"model.plan", byref(plan))
    assert requirements(plan).staging_bytes == 128
    call("instance_create_with", plan, byref(Options(stream=1)), byref(instance))
    indices, rows = np.zeros(3, np.int64), np.zeros((3, 4), "f")
    call("instance_bind_input", instance, 0, 0, *span(indices))
    call("instance_bind_output", instance, 0, 0, *span(rows))
    # The stand-in also fails if what is recorded allocates or waits.
    call("instance_record", instance, 0)
    for indices[:] in ([4, 0, 2], [1, 1, -1]):
        rows[:] = 0
        call("instance_run", instance, 0)
        assert not rows.any()
        call("instance_wait", instance)
        assert (rows == table[indices]).all()
    indices[1] = 5
    call("instance_run", instance, 0)
    call("instance_wait", instance, status=INVALID_DATA, saying="'lookup': the index 5 is outside")
    call("instance_wait", instance)
    function("instance_destroy")(instance)
    function("plan_close")(plan)
