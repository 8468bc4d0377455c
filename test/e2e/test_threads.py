"""No result depends on the threads that a run gets, and a budget holds for any number of them."""

import json
import re

import numpy as np
import onnx_harness
import pytest
from harness import COMPILE, Model, assert_close, execute, inspect, run_plan, succeed
from onnx_harness import noise


def network(side=48):
    m = Model()
    x = m.relu("stem_relu", m.conv("stem", m.input("data", 1, 3, side, side), 32))
    x = m.relu("block", m.add("sum", m.conv("inner", x, 32), x))
    x = m.conv("wide", m.pool("pool", x, "max"), 96, kernel=1)
    return m.returning(m.conv("head", x, 64, stride=2)).save()


def compile_float():
    network()
    succeed(*COMPILE, "--threads=4")


def compile_int8():
    np.savez("data.npz", **network().inputs)
    succeed(*COMPILE, "--threads=4", "--int8", "--calibrate=data.npz")


def compile_training():
    network()
    succeed(*COMPILE, "--threads=4", "--train", "--input-gradient=data")


def compile_onednn_layers():
    text = """(float[1, 32, 40, 40] x, float[1, 32, 40, 200] k) => (float[] y) {
        c = Conv <group = 2, pads = [1, 1, 1, 1]> (x, w)
        y = MatMul(c, k)
    }"""
    onnx_harness.save(text, w=noise(32, 16, 3, 3))
    succeed(*onnx_harness.COMPILE, "--threads=4")


VARIABLES = [
    {"OMP_NUM_THREADS": "1"},
    {"OMP_NUM_THREADS": "3,2"},
    {"OMP_NUM_THREADS": "many"},
    {"OMP_THREAD_LIMIT": "1"},
    {"OMP_MAX_ACTIVE_LEVELS": "0"},
    {"OMP_DYNAMIC": "true"},
    {"OMP_NESTED": "true"},
    {"OMP_PROC_BIND": "true", "OMP_PLACES": "cores"},
    {"OMP_WAIT_POLICY": "passive"},
    {"OMP_SCHEDULE": "dynamic"},
    {"OMP_STACKSIZE": "64K"},
]


@pytest.mark.parametrize(
    "compile_plan", [compile_float, compile_int8, compile_training, compile_onednn_layers]
)
def test_same_bits_in_every_host(compile_plan, monkeypatch):
    def hashes(situation, **variables):
        return succeed("nncc-host", "model.plan", situation, **variables).stdout.split()

    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    compile_plan()
    assert max(step["workers"] for entry in inspect()["entries"] for step in entry["steps"]) > 1
    expected = hashes("alone")
    for variables in VARIABLES:
        assert hashes("alone", **variables) == expected, variables
    for situation, runs in {"no-threads": 1, "one-thread": 1, "openmp": 4, "fork": 4}.items():
        assert hashes(situation) == expected * runs, situation


def test_right_when_openmp_would_give_one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setenv("OMP_THREAD_LIMIT", "1")
    network().check("--threads=4")


@pytest.mark.parametrize(("setting", "threads"), [("3", 3), ("2,4", 2), ("9", 4)])
def test_omp_num_threads_sets_the_default(setting, threads):
    compile_float()
    bench = ("nncc-run", "model.plan", "--bench", "--seconds=0", "--json")
    assert json.loads(succeed(*bench, OMP_NUM_THREADS=setting).stdout)["threads"] == threads


def test_many_threads_keep_the_arena_and_any_budget():
    model = network(side=160)
    succeed(*COMPILE, "--threads=2")
    on_two = inspect()["arena_bytes"]
    model.check("--threads=64")
    assert inspect()["arena_bytes"] <= 3 * on_two
    refusal = execute(*COMPILE, "--threads=2", "--memory-budget=1").stderr
    least = int(re.search(r"reached is (\d+)", refusal)[1])
    succeed(*COMPILE, "--threads=64", "--memory-budget", least)
    assert inspect()["arena_bytes"] <= least
    assert_close(run_plan(model.inputs), model.outputs())


def test_small_steps_get_fewer_workers():
    m = Model()
    x = m.conv("large", m.input("data", 1, 64, 56, 56), 64)
    m.returning(x, m.dense("small", m.input("row", 1, 4), 3)).save()
    succeed(*COMPILE, "--threads=16", "--disable-pass=plan-tile-bands")
    workers = {step["name"]: step["workers"] for step in inspect()["entries"][0]["steps"]}
    assert workers["small"] <= 2 < workers["large"]
