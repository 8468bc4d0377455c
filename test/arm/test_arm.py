import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nncc
import numpy as np
import pytest
from adoption_harness import ROOT, glibc_needed, succeed
from decoder_harness import logits_of, save_decoder, some_tokens
from training_harness import random_network

from frameworks import pytorch_zoo
from frameworks.accuracy import distance
from frameworks.published import MODELS

TOOLS, PYTHON = (Path(os.environ[f"NNCC_TEST_ARM_{name}"]) for name in ("TOOLS", "PYTHON"))
# The first has dot products, and the second, as in a Raspberry Pi 4, does not.
CORES = NEWER, OLDER = ["neoverse-n1", "cortex-a72"]
# Each takes over ten seconds under emulation.
LONG = "*AsOneProduct:*CutIntoParts:*NeverSaturate:*SkipsOnlyWhat*:*CodedWeights"
FOR_ARM = {"threads": 2, "options": ["--isa=neon"]}


def emulate(core, *command, **variables):
    """On the oldest glibc that the build allows."""
    sysroot = TOOLS / "aarch64-conda-linux-gnu/sysroot"
    qemu = TOOLS / "bin/qemu-execve-aarch64"
    return succeed(qemu, "-cpu", core, "-L", sysroot, *command, bare=True, **variables)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The Arm wheel, installed."""
    folder = tmp_path_factory.mktemp("wheel")
    pip = (sys.executable, "-m", "pip")
    succeed(*pip, "wheel", "--no-deps", "-w", folder, ROOT / "runtime", NNCC_MACHINE="aarch64")
    for_arm = ("--platform=manylinux_2_28_aarch64", "--no-deps", "--target", folder / "site")
    succeed(*pip, "install", *for_arm, *folder.glob("nncc_runtime-*.whl"))
    return folder / "site"


_SCRIPT = """if True:
    import ctypes, platform, sys, numpy, nncc
    from nncc import _library
    assert platform.machine() == "aarch64"
    plan, inputs = nncc.load(sys.argv[1]), dict(numpy.load(sys.argv[2]))
    instance = plan.instance()
    if sys.argv[3:] == ["step"]:
        results = instance.step(inputs, 0.05)
        weights = [each.name for each in plan.variables if each.role == "weight"]
        results |= {name: instance.variables[name] for name in weights}
    else:
        results = instance.run(inputs)
    numpy.savez("outputs.npz", **results)
    needs = _library.Requirements()
    _library.call("plan_requirements", plan._handle, 0, ctypes.byref(needs))
    print(needs.extra_bytes)"""


def run_on_arm(site, inputs, *arguments, core=NEWER):
    """model.plan, which must need nothing beside its arena there."""
    np.savez("inputs.npz", **inputs)
    command = (PYTHON / "bin/python", "-c", _SCRIPT, "model.plan", "inputs.npz", *arguments)
    assert emulate(core, *command, PYTHONPATH=site) == "0\n"
    return dict(np.load("outputs.npz"))


def run_unit_tests(*runs):
    """Each run is a core, and GoogleTest's filter."""

    def run(core, pattern):
        program = ROOT / "build/arm-tests/bin/nncc-unit-tests"
        return emulate(core, program, f"--gtest_filter={pattern}")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for printed in pool.map(run, *zip(*runs, strict=True)):
            assert "[       OK ]" in printed


def test_unit_tests():
    # Only products of bytes differ on the older core.
    run_unit_tests(
        (NEWER, f"Kernels.*-*Int8*:{LONG}"),
        (NEWER, f"-Kernels.*:{LONG}"),
        *((core, f"*Int8*-{LONG}") for core in CORES),
    )


def test_long_unit_tests():
    run_unit_tests((NEWER, LONG), (OLDER, "*NeverSaturate"))


def test_the_runtime_is_small_and_needs_only_glibc(site):
    library = site / "nncc/lib/libnncc_runtime.so.1"
    assert library.stat().st_size <= 2e6
    assert glibc_needed(library, bundled=set()) <= (2, 28)
    assert "sdot" in succeed(TOOLS / "bin/aarch64-conda-linux-gnu-objdump", "-d", library)


@pytest.fixture(scope="session")
def mobilenet():
    return pytorch_zoo.exported(pytorch_zoo.named("mobilenet-v2"))


def test_mobilenet(site, mobilenet):
    inputs = mobilenet.inputs()
    shapes = {name: x.shape for name, x in inputs.items()}
    nncc.compile(mobilenet.model, "model.plan", shapes=shapes, **FOR_ARM)
    on_arm = run_on_arm(site, inputs)
    assert distance(on_arm, nncc.compile(mobilenet.model, shapes=shapes).run(inputs)) < 1e-5
    assert distance(on_arm, mobilenet.expected()) < 1e-4


@pytest.mark.parametrize("core", CORES)
def test_mobilenet_in_int8(site, mobilenet, core):
    inputs = mobilenet.inputs()
    shapes = {name: x.shape for name, x in inputs.items()}
    plan = nncc.compile(mobilenet.model, "model.plan", shapes=shapes, calibrate=[inputs], **FOR_ARM)
    on_arm = run_on_arm(site, inputs, core=core)
    assert distance(on_arm, plan.run(inputs)) < 1e-6
    assert distance(on_arm, mobilenet.expected()) < 0.25


def test_minilm(site):
    example = next(model for model in MODELS if model.name == "minilm").examples()[1]
    inputs = {name: x[:2, :19] for name, x in example.inputs().items()}
    dims = {"batch_size": (1, 32), "sequence_length": (1, 512)}
    nncc.compile(example.model, "model.plan", dims=dims, **FOR_ARM)
    on_x86 = nncc.compile(example.model, dims=dims).run(inputs)
    assert distance(run_on_arm(site, inputs), on_x86) < 1e-5


def test_training_step(site):
    m = random_network(3)
    m.returning(m.heads[0]).save()
    inputs = m.inputs | {"label": np.array([4, 0, 2, 1])}
    options = {"train": True, "loss": "cross-entropy", "optimizer": "sgd", "prefer": "memory"}
    nncc.compile("model.json", "model.plan", **options, **FOR_ARM)
    on_arm = run_on_arm(site, inputs, "step")
    trainer = nncc.compile("model.json", **options).instance()
    before = {name: trainer.variables[name].copy() for name in on_arm.keys() & trainer.variables}
    for name, value in trainer.step(inputs, 0.05).items():
        np.testing.assert_allclose(on_arm[name], value, rtol=1e-4, atol=1e-5)
    moves = [
        {"all": np.concatenate([(after[name] - before[name]).ravel() for name in before])}
        for after in (on_arm, trainer.variables)
    ]
    assert distance(*moves) < 1e-3


@pytest.mark.parametrize("weights", ["f32", "f16", "int8"])
def test_decoder(site, weights):
    save_decoder()
    inputs = {"input_ids": some_tokens(9)}
    options = {"context": 32, "state_type": "f16", "weights": weights}
    plan = nncc.compile("model.onnx", "model.plan", **options, **FOR_ARM)
    on_arm = run_on_arm(site, inputs)
    assert distance(on_arm, plan.run(inputs)) < 1e-3
    assert distance(on_arm, {"logits": logits_of(inputs["input_ids"])[:, -1:]}) < 0.05


def test_frozen_plans_of_x86(site):
    script = f"""if True:
        import pathlib, numpy, nncc
        count = 0
        for path in pathlib.Path("{ROOT}/test/compatibility").glob("format-*/*.plan"):
            if path.name.startswith("cuda"):
                continue
            plan, stem = nncc.load(path), str(path.with_suffix(""))
            room = 1e-2 if path.stem in ("bfloat", "halved-state") else 1e-4
            instance, inputs = plan.instance(), dict(numpy.load(stem + "-inputs.npz"))
            if plan.is_training:
                results = instance.forward(inputs) | instance.backward() | dict(instance.variables)
            else:
                results = instance.run(inputs)
            for name, expected in numpy.load(stem + "-expected.npz").items():
                numpy.testing.assert_allclose(results[name], expected, room, room, err_msg=stem)
            count += 1
        print(count)"""
    assert int(emulate(NEWER, PYTHON / "bin/python", "-c", script, PYTHONPATH=site)) >= 8


def test_c_program_on_the_archive():
    succeed("bash", ROOT / "tools/dev", "install-runtime", Path("arm").absolute(), "aarch64")
    frozen = ROOT / "test/compatibility/format-1"
    flags = ("-Iarm/include", "-Larm/lib", "-Wl,-rpath,arm/lib", "-lnncc_runtime", "-o", "program")
    succeed(TOOLS / "bin/aarch64-conda-linux-gnu-gcc", frozen / "program.c", *flags)
    np.load(frozen / "float-inputs.npz")["data"].tofile("input")
    np.load(frozen / "float-expected.npz")["logits_output"].tofile("expected")
    plans = (frozen / "float.plan", frozen / "training.plan")
    assert emulate(OLDER, "./program", *plans, "input", "expected") == "passed\n"
