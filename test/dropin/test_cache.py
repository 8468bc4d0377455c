"""The plans that sessions keep on disk."""

import subprocess
import sys
from pathlib import Path

import nncc
import numpy as np
import onnx
import pytest
from onnx_harness import noise, parse

X = noise(2, 100)


def save_layer(seed=0, **how):
    weight = noise(100, 100, seed=seed)
    model = parse("(float[n, 100] x) => (float[] y) { y = MatMul(x, w) }", w=weight)
    Path("data").unlink(missing_ok=True)
    onnx.save(model, "model.onnx", **how)
    return weight


def compilations_to_run(weight, **keywords):
    session = nncc.InferenceSession("model.onnx", **keywords)
    np.testing.assert_allclose(session.run(None, {"x": X})[0], X @ weight, atol=1e-4)
    return session.compilations


def entries():
    files = [path for path in Path("cache/plans").iterdir() if path.suffix != ".lock"]
    return sorted(files, key=lambda path: -path.stat().st_size)


@pytest.mark.parametrize("how", [{}, {"save_as_external_data": True, "location": "data"}])
def test_other_weights_of_the_same_size_and_date_get_another_plan(how):
    for seed, expected in ((0, 1), (0, 0), (1, 1), (0, 0)):
        weight = save_layer(seed, **how)
        subprocess.run(["touch", "-c", "-d", "2020-01-01", "model.onnx", "data"], check=True)
        assert compilations_to_run(weight) == expected


def test_a_model_that_is_overwritten_before_the_first_run_poisons_nothing():
    save_layer(0)
    session = nncc.InferenceSession("model.onnx")
    save_layer(1)
    with pytest.raises(nncc.Error, match="has changed"):
        session.run(None, {"x": X})
    assert compilations_to_run(save_layer(0)) == 1


def test_options_are_part_of_the_key():
    weight = save_layer()
    assert [compilations_to_run(weight, prefer=each) for each in (None, "memory", None)] == [
        1,
        1,
        0,
    ]


@pytest.mark.parametrize("entry", range(3))
@pytest.mark.parametrize("damage", ["flip", "truncate", "empty", "remove"])
def test_a_damaged_entry_is_made_again(entry, damage):
    weight = save_layer()
    compilations_to_run(weight)
    path = entries()[entry]
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.unlink()
    if damage != "remove":
        path.write_bytes(contents[: {"flip": None, "truncate": -9, "empty": 0}[damage]])
    assert compilations_to_run(weight) == (entry == 0)
    assert compilations_to_run(weight) == 0
    assert len(entries()) == 3


def test_another_sound_plan_cannot_stand_in():
    compilations_to_run(save_layer(0))
    other = entries()[0].read_bytes()
    weight = save_layer(1)
    compilations_to_run(weight)
    for path in entries()[:2]:
        path.write_bytes(other)
    assert compilations_to_run(weight) == 1


def test_the_plans_that_were_used_last_stay_within_the_limit():
    Path("cache/plans").mkdir(parents=True)
    Path("cache/plans/notes.txt").write_text("mine")
    counts = []
    for seed in (0, 1, 0, 2, 0, 1):
        counts.append(compilations_to_run(save_layer(seed), cache_limit=120_000))
        assert sum(path.stat().st_size for path in entries()) <= 120_004
    assert counts == [1, 1, 0, 1, 0, 1]
    assert Path("cache/plans/notes.txt").read_text() == "mine"


def test_a_plan_over_the_limit_still_runs(monkeypatch):
    monkeypatch.setenv("NNCC_PLAN_CACHE_MB", "0")
    assert compilations_to_run(save_layer()) == 1
    assert entries() == []


def test_a_folder_that_cannot_be_made_is_a_warning():
    with pytest.warns(nncc.CompileWarning, match="cannot be written"):
        assert compilations_to_run(save_layer(), cache="model.onnx/plans") == 1


def test_processes_that_start_together_compile_once():
    save_layer()
    script = """if True:
        import nncc, numpy
        session = nncc.InferenceSession("model.onnx")
        print(session.run(None, {"x": numpy.ones((2, 100))})[0].sum(), session.compilations)"""
    processes = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(5)
    ]
    sums, counts = zip(*(process.communicate()[0].split() for process in processes), strict=True)
    assert len(set(sums)) == 1
    assert sum(map(int, counts)) == 1
