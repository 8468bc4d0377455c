"""The cuda target. Plans run through the stand-in of test/cuda, where that has been built."""

import ctypes
import re
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np
import onnx_harness
import pytest
from c_api_harness import INVALID_DATA, OUT_OF_ORDER, call, function, requirements, span
from cuda_harness import CUDA, LIBRARIES, STAND_IN, implementations, needs_toolkit, profile
from harness import (
    COMPILE,
    NETWORKS,
    Model,
    assert_close,
    inspect,
    refuse,
    residual_network,
    run_plan,
    succeed,
)
from int8_harness import calibrate, relative_error
from tiling_harness import RandomNetwork
from training_harness import given_gradients, random_network, run_step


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
    onnx_harness.save("(float[3, 3] x) => (float y) { [volume] y = Det(x) }")
    refuse(*onnx_harness.COMPILE, *CUDA, saying=["'volume'", "no cuda kernel", "--output"])


def test_refuses_a_precision_that_does_not_apply():
    residual_network().save()
    refuse(*COMPILE, "--tf32", status=2, saying=["--target cuda"])
    refuse(*COMPILE, "--target=reference", "--precision=bf16", status=2, saying=["cpu or cuda"])
    refuse(*COMPILE, *CUDA, "--tf32", "--precision=bf16", status=2, saying=["excludes"])
    refuse(
        *COMPILE, *CUDA, "--precision=bf16", "--int8", "--ranges=r.csv", status=2, saying=["--int8"]
    )


@needs_toolkit
def test_has_code_for_every_generation_and_ptx_for_later_ones():
    library = (LIBRARIES / "libnncc_cuda.so").read_bytes()
    # A fat binary's entry: its kind, a version, its header's size, and later its architecture.
    entries = re.findall(
        rb"([\x01\x02])\x00\x01\x01.\x00\x00\x00.{20}(.)\x00\x00\x00", library, re.DOTALL
    )
    found = {(kind[0], architecture[0]) for kind, architecture in entries}
    ptx, cubin = 1, 2
    assert found >= {(ptx, 120), *((cubin, number) for number in (75, 80, 90, 100, 120))}


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("behaviour", ["willing", "unfused", "greedy"])
def test_inference(stand_in, network, behaviour):
    stand_in(behaviour)
    network().save().check(*CUDA)
    assert ("cuda:fallback" if behaviour == "greedy" else "cudnn") in implementations()


def test_bias_residual_and_relu_are_one_launch(stand_in):
    m = Model()
    x = m.input("data", 1, 8, 12, 12)
    y = m.relu("relu", m.add("sum", m.conv("second", m.relu("inner", m.conv("first", x, 8)), 8), x))
    m.returning(y).save().check(*CUDA)
    assert [(step["implementation"], step["launches"]) for step in profile()] == [("cudnn", 1)] * 2
    stand_in("unfused")
    assert [step["launches"] for step in profile()] == [2, 2]


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(("precision", "error"), [("tf32", 2e-3), ("bf16", 3e-2)])
def test_lower_precisions(stand_in, network, precision, error):
    model = network().save()
    succeed(*COMPILE, *CUDA, "--precision", precision)
    assert (inspect()["precision"], inspect()["tf32"]) == (precision, precision == "tf32")
    actual = run_plan(model.inputs)
    assert all(y.dtype == np.float32 for y in actual.values())
    assert (
        1e-6 < max(relative_error(actual[name], y) for name, y in model.outputs().items()) < error
    )


def test_bf16_halves_activations_and_weights():
    m = Model()
    x = m.input("data", 1, 64, 64, 64)
    for layer in range(3):
        x = m.pool(f"pool{layer}", m.relu(f"relu{layer}", m.conv(f"conv{layer}", x, 64)), "max")
    m.returning(x).save()
    plans = {}
    for precision in ("tf32", "bf16"):
        succeed(*COMPILE, *CUDA, "--precision", precision)
        plans[precision] = inspect()
    assert [plan["format_version"] for plan in plans.values()] == [1, 2]
    assert plans["bf16"]["weight_bytes"] == plans["tf32"]["weight_bytes"] // 2
    types = [step["dtype"] for step in plans["bf16"]["entries"][0]["steps"]]
    assert set(types[:-1]) == {"bfloat16"}


def test_bf16_trains_float32_weights(stand_in):
    model = random_network(0, layers=8).save()
    succeed(*COMPILE, "--train", "--target", "reference")
    inputs = model.inputs | given_gradients()
    expected = run_step(inputs)
    succeed(*COMPILE, "--train", *CUDA, "--precision=bf16")
    plan, actual = inspect(), run_step(inputs)
    assert {variable["dtype"] for variable in plan["variables"]} <= {"float32", "int64"}
    steps = [step for entry in plan["entries"][:2] for step in entry["steps"]]
    assert {step["dtype"] for step in steps if step["kernel"] == "moments"} == {"float32"}
    assert "bfloat16" in {step["dtype"] for step in steps if step["kernel"] == "conv_transpose"}
    a, b = (
        np.concatenate([arrays[name].ravel() for name in expected]) for arrays in (actual, expected)
    )
    assert relative_error(a, b) < 0.1


def test_a_gpu_without_bf16_says_so(stand_in, monkeypatch):
    model = residual_network().save()
    succeed(*COMPILE, *CUDA, "--precision=bf16")
    monkeypatch.setenv("NNCC_STAND_IN_GPU", "75")
    assert (
        "cudnn has no engine"
        in succeed("nncc-run", "model.plan", "--profile", "--seconds=0").stdout
    )
    actual = run_plan(model.inputs)
    assert all(relative_error(actual[name], y) < 3e-2 for name, y in model.outputs().items())


def test_tuning_times_the_engines(stand_in):
    model = residual_network().save()
    succeed(*COMPILE, *CUDA)

    def ranks(*options):
        return {
            step["engine"]["rank"]
            for step in profile(*options)
            if step["implementation"] == "cudnn"
        }

    # The stand-in makes the first choice seem slow.
    assert ranks() == {0}
    assert 0 not in ranks("--tune")
    np.savez("inputs.npz", **model.inputs)
    succeed("nncc-run", "model.plan", "--tune", "--input", "inputs.npz", "-o", "outputs.npz")
    assert_close(dict(np.load("outputs.npz")), model.outputs())

    plan = c_void_p()
    call("plan_open", b"model.plan", byref(plan))
    call("plan_tune", plan)
    call("plan_tune", plan, status=OUT_OF_ORDER, saying="before any instance")
    function("plan_close")(plan)


def test_samples_that_are_not_aligned_still_run_on_the_libraries(stand_in):
    m = Model()
    m.returning(m.relu("relu", m.conv("conv", m.input("data", 3, 3, 5, 5), 5))).save()
    m.check(*CUDA, "--prefer=memory")
    assert inspect()["entries"][0]["steps"][0]["samples"] == 1
    # The stand-in checks each address against the alignment that the engine was chosen for.
    assert "cudnn" in implementations()
    assert not any("fallback" in step for step in profile())


def test_initial_weights_stay_on_the_host():
    m = Model()
    m.returning(m.dense("dense", m.input("data", 2, 1000), 1000)).save()
    summary = succeed(*COMPILE, "--train", *CUDA).stdout
    on_device = float(re.search(r"device +([\d.]+) MB", summary)[1]) * 1e6
    assert inspect()["weight_bytes"] > 4e6
    assert on_device < inspect()["arena_bytes"] + 1e5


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
    whole = inspect()["arena_bytes"]
    succeed(*onnx_harness.COMPILE, *CUDA, "--prefer=memory")
    budget = (whole + inspect()["arena_bytes"]) // 2
    assert budget < whole * 0.9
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
    recordings = ctypes.CDLL(STAND_IN).nncc_stand_in_recordings
    before = recordings()
    for _ in range(2):
        call("instance_record", instance, 0)
    assert recordings() == before + 1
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
