"""A plan depends on its target, and not on the machine that compiles it."""

from pathlib import Path

import numpy as np
import onnx
import onnx_harness
import pytest
from harness import assert_close, inspect, run_plan, succeed
from onnx_harness import COMPILE, evaluate, noise

ISAS = ["neon", "baseline", "sse41", "avx", "avx2", "avx2_vnni", "avx512", "avx512_vnni", "amx"]
INPUTS = {"x": noise(1, 3, 40, 40)}
INT8 = ("--int8", "--force-int8", "--calibrate", "samples.npz")


@pytest.fixture
def model():
    text = """(float[1, 3, 40, 40] x) => (float[1, 72, 72] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, first)
        r = Sigmoid(a)
        b = Conv <pads = [1, 1, 1, 1]> (r, square)
        c = Conv <group = 3, strides = [2, 2]> (b, grouped)
        s = Softmax(c)
        f = Reshape(s, shape)
        t = Transpose <perm = [0, 2, 1]> (f)
        y = MatMul(f, t)
    }"""
    np.savez("samples.npz", x=noise(4, 3, 40, 40))
    shapes = {"first": (48, 3, 3, 3), "square": (48, 48, 3, 3), "grouped": (72, 16, 3, 3)}
    weights = {name: noise(*shape) / 12 for name, shape in shapes.items()}
    return onnx_harness.save(text, shape=[1, 72, -1], **weights)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("options", [(), INT8, ("--train", "--loss", "mse")])
def test_every_machine_writes_the_same_plan(model, isa, options):
    plans = set()
    for machine in ("ALL", "SSE41"):
        target = ("--isa", isa, "--threads", 2)
        succeed(*COMPILE, *target, *options, ONEDNN_MAX_CPU_ISA=machine)
        plans.add(Path("model.plan").read_bytes())
    assert len(plans) == 1
    assert inspect()["isa"] == isa


@pytest.mark.parametrize("isa", ISAS)
def test_a_plan_for_any_machine_runs_on_this_one(model, isa):
    succeed(*COMPILE, "--isa", isa)
    assert_close(run_plan(INPUTS), evaluate(model, INPUTS))


def test_the_environment_gives_only_the_default(model):
    succeed(*COMPILE, ONEDNN_MAX_CPU_ISA="SSE41")
    assert inspect()["isa"] == "sse41"


def test_an_older_flag_changes_nothing(model):
    succeed(*COMPILE, *INT8)
    plan = Path("model.plan").read_bytes()
    succeed(*COMPILE, "--no-onednn", *INT8)
    assert Path("model.plan").read_bytes() == plan


@pytest.mark.parametrize(("rows", "warns"), [(2, False), (500, True)])
def test_a_slow_reference_kernel_draws_a_warning(rows, warns):
    text = f"""(int32[{rows}, 500] x) => (int32[{rows}, 5] y) {{
        [ranking] y, at = TopK(x, count)
    }}"""
    onnx.save(onnx_harness.parse(text, count=[5]), "model.onnx")
    warning = succeed(*COMPILE).stderr
    assert ("'ranking': 'top_k' has no fast kernel for int32" in warning) == warns
    assert not succeed(*COMPILE, "--target", "reference").stderr
