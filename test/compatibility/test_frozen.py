import json
import sys
from pathlib import Path

import interface
import numpy as np
import pytest
from harness import inspect, run_plan, succeed
from interface import LIBRARIES, ROOT

STAND_IN = LIBRARIES / "libnncc_cuda_stand_in.so"
ROUNDING = {"bfloat": 1e-2, "halved-state": 2e-3}


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def frozen(request):
    return request.param


def assert_matches(actual, file):
    for name, expected in np.load(file).items():
        # Kernels that round to 16 bits may do so at other places in a later release.
        room = ROUNDING.get(file.name.removesuffix("-expected.npz"), 0) * abs(expected).max()
        np.testing.assert_allclose(actual[name], expected, 1e-4, 1e-5 + room, err_msg=name)


def check_plan(plan):
    stem = plan.with_suffix("")
    assert_matches(run_plan(np.load(f"{stem}-inputs.npz"), plan), Path(f"{stem}-expected.npz"))


def plans_named(pattern):
    plans = sorted(Path(__file__).parent.glob(f"format-*/{pattern}.plan"))
    return [pytest.param(plan, id=f"{plan.parent.name}/{plan.stem}") for plan in plans]


@pytest.mark.parametrize("isa", ["ALL", "AVX2", "SSE41"])
@pytest.mark.parametrize("plan", [each for each in plans_named("*") if "/cuda" not in each.id])
def test_plan(plan, isa, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", isa)
    check_plan(plan)


def test_no_plan_is_newer_than_its_folder(frozen):
    newest = max(inspect(plan)["format_version"] for plan in frozen.glob("*.plan"))
    assert f"format-{newest}" == frozen.name


def test_plans_hold_what_they_are_named_for(frozen):
    def steps(name):
        return [step for entry in inspect(frozen / name)["entries"] for step in entry["steps"]]

    assert any(step["turns"] > 1 for step in steps("tiled.plan"))
    assert any("int8" in step["input_dtypes"] for step in steps("int8.plan"))
    assert any(step["recomputes"] for step in steps("training.plan"))


def test_every_kernel_has_a_frozen_plan(frozen):
    entries = [entry for plan in frozen.glob("*.plan") for entry in inspect(plan)["entries"]]
    used = {step["kernel"] for entry in entries for step in entry["steps"]}
    assert used == json.loads((frozen / "kernels.json").read_text()).keys()


def test_every_attribute_of_format_2_has_a_frozen_plan():
    plans = b"".join(plan.read_bytes() for plan in Path(__file__).parent.glob("format-2/*.plan"))
    older, newer = interface.kernels(1), interface.kernels(2)
    added = {word for name in newer for word in newer[name] if word not in older.get(name, ())}
    assert [word for word in added if f"{word}\0".encode() not in plans] == []


def test_a_released_format_neither_gains_nor_loses_a_name(frozen):
    version = int(frozen.name.removeprefix("format-"))
    assert interface.kernels(version) == json.loads((frozen / "kernels.json").read_text())


@pytest.mark.parametrize("plan", plans_named("cuda*"))
def test_cuda_plan(plan, monkeypatch):
    assert inspect(plan)["target"] == "cuda"
    if not STAND_IN.exists():
        pytest.skip("there is no CUDA toolkit here")
    monkeypatch.setenv("NNCC_CUDA_LIBRARY", str(STAND_IN))
    check_plan(plan)


def test_training_resumes(frozen):
    data = ("--data", frozen / "training-inputs.npz", "--learning-rate", 0.01)
    succeed(
        "nncc-run",
        frozen / "training.plan",
        *data,
        "--resume",
        frozen / "state.npz",
        "--save-weights",
        "weights.npz",
    )
    assert_matches(np.load("weights.npz"), frozen / "resumed.npz")


def test_calibration_table(frozen):
    int8 = ("--int8", "--force-int8", "--ranges", frozen / "ranges.csv", "--target=reference")
    succeed("nncc", frozen / "model.json", *int8, "-o", "model.plan")
    assert_matches(run_plan(np.load(frozen / "int8-inputs.npz")), frozen / "int8-expected.npz")


def test_schema_only_grows(frozen):
    schema = ROOT / "runtime/schema/plan.fbs"
    succeed("flatc", "--conform", frozen / "plan.fbs", schema)
    # flatc lets a field be dropped from the end.
    assert declarations(frozen / "plan.fbs") <= declarations(schema)


def declarations(schema):
    found, owner = set(), ""
    for line in schema.read_text().splitlines():
        words = line.partition("//")[0].split()
        if words and words[0] in ("table", "struct"):
            owner = words[1]
        elif words and ":" in words[0]:
            found.add((owner, *words))
    return found


def test_interface_only_grows(frozen):
    earlier = json.loads((frozen / "interface.json").read_text())
    for kind, members in interface.numbered().items():
        assert members[: len(earlier[kind])] == earlier[kind]
    for kind, names in interface.named(frozen / "training.plan").items():
        assert set(earlier[kind]) <= names, kind


@pytest.mark.parametrize("header", ["of that release", "of today"])
def test_c_program(frozen, header):
    include = frozen if header == "of that release" else ROOT / "runtime/include"
    link = (
        f"-L{LIBRARIES}",
        f"-Wl,-rpath,{LIBRARIES}",
        "-lnncc_runtime",
        "-Wl,--allow-shlib-undefined",
    )
    succeed(
        "x86_64-conda-linux-gnu-gcc",
        "-std=c99",
        "-Wall",
        "-Werror",
        f"-I{include}",
        frozen / "program.c",
        *link,
        "-o",
        "program",
    )
    np.load(frozen / "float-inputs.npz")["data"].tofile("input")
    np.load(frozen / "float-expected.npz")["logits_output"].tofile("expected")
    assert (
        succeed(
            "./program", frozen / "float.plan", frozen / "training.plan", "input", "expected"
        ).stdout
        == "passed\n"
    )


def test_python_script(frozen):
    variables = {"NNCC_HOME": str(LIBRARIES.parent), "PYTHONPATH": str(ROOT / "runtime/python")}
    assert succeed(sys.executable, frozen / "script.py", **variables).stdout == "passed\n"
