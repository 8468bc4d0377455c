"""nncc's options."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import (
    COMPILE,
    NETWORKS,
    Model,
    assert_close,
    concat_network,
    inspect,
    refuse,
    residual_network,
    run_plan,
    succeed,
)

DIGITS = Path(__file__).resolve().parents[2] / "docs/examples/digits"


def test_digits_example():
    outputs = []
    for target in ("cpu", "reference"):
        succeed("nncc", DIGITS / "model.json", "-o", "model.plan", "--target", target)
        outputs.append(run_plan({"data": np.load(DIGITS / "digit.npy")})["softmax_output"])
        assert outputs[-1].argmax() == 1
        assert outputs[-1].sum() == pytest.approx(1)
    assert_close(*outputs)


def test_layers_absorb_their_neighbours():
    assert not residual_network().save().check("--disable-pass", "plan-tile-bands").stderr
    assert [(step["kernel"], step["name"]) for step in inspect()["entries"][0]["steps"]] == [
        ("conv", "stem + stem_norm + stem_relu"),
        ("max_pool", "pool"),
        ("conv", "inner + inner_relu"),
        ("conv", "outer + outer_norm + sum + block"),
        ("conv", "self + self_sum"),
        ("avg_pool", "average"),
        ("dense", "logits"),
        ("softmax", "softmax"),
    ]


@pytest.mark.parametrize("options", [(), ("--random-weights",)])
def test_builds_reproduce(options):
    concat_network().save()
    if options:
        Path("model.params").unlink()
    shutil.copytree(".", "elsewhere", ignore=shutil.ignore_patterns("elsewhere"))
    options = ("--threads", 2, *options)
    succeed(*COMPILE, *options, MALLOC_PERTURB_="1")
    again = ("nncc", "elsewhere/model.json", "-o", "again.plan", *options)
    succeed(*again, MALLOC_PERTURB_="2", OMP_NUM_THREADS="1")
    assert Path("again.plan").read_bytes() == Path("model.plan").read_bytes()


@pytest.mark.parametrize("spelling", ["2x3x16x16", "2,3,16,16", "(2, 3, 16, 16)"])
def test_shape_overrides_the_hint(spelling):
    residual_network(batch=1).save()
    residual_network(batch=2).check("--shape", f"data={spelling}")


def test_output_cuts_off_what_follows():
    model = residual_network()
    model.node("average")["op"] = "NoSuchPooling"
    del model.weights["arg:logits_weight"]
    model.save()
    succeed(*COMPILE, "--output", "block_output", "--output", "stem")
    assert [output["name"] for output in inspect()["outputs"]] == ["block_output", "stem_output"]
    expected = {f"{name}_output": model.values[name] for name in ("block", "stem")}
    assert_close(run_plan(model.inputs), expected)


def test_constant_fixes_an_input():
    model = concat_network().save()
    np.save("side.npy", model.inputs.pop("side").astype("float64"))
    model.check("--constant", "side=side.npy")
    assert [tensor["name"] for tensor in inspect()["inputs"]] == ["data"]


def test_constant_network():
    model = residual_network().save()
    np.save("data.npy", model.inputs["data"])
    succeed(*COMPILE, "--constant", "data=data.npy")
    succeed("nncc-run", "model.plan", "-o", "outputs.npz")
    assert_close(dict(np.load("outputs.npz")), model.outputs())
    assert inspect()["arena_bytes"] == 0


def test_random_weights_size_the_real_plan():
    model = residual_network().save()
    succeed(*COMPILE)
    real = inspect()
    Path("model.params").unlink()
    succeed(*COMPILE, "--random-weights")
    assert inspect() == real
    probabilities = run_plan(model.inputs)["softmax_output"]
    assert probabilities.sum() == pytest.approx(1)
    assert probabilities.std() > 0


@pytest.mark.parametrize("network", NETWORKS)
def test_emitted_nn_compiles_to_the_same_results(network):
    model = network().save()
    succeed(*COMPILE)
    succeed("nncc", "model.json", "--emit", "nn", "-o", "model.mlir")
    succeed("nncc", "model.mlir", "-o", "again.plan")
    for key in ("arena_bytes", "weight_bytes", "inputs", "outputs"):
        assert inspect("again.plan")[key] == inspect()[key]
    again = run_plan(model.inputs, "again.plan")
    np.testing.assert_equal(again, run_plan(model.inputs))
    assert_close(again, model.outputs())


def test_emitted_plan_passes_the_memory_check():
    residual_network().save()
    succeed(*COMPILE)
    Path("plan.mlir").write_text(succeed("nncc", "model.json", "--emit", "plan").stdout)
    checked = succeed("nncc-opt", "plan.mlir", "--plan-verify-memory").stdout
    assert f"plan.arena_bytes = {inspect()['arena_bytes']} " in checked


def test_emit_appends_to_a_redirected_standard_output():
    residual_network().save()
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        subprocess.run(["nncc", "model.json", "--emit", "nn"], stdout=log, check=True)
    assert Path("log").read_text().startswith("earlier\nmodule")


def test_mlir_flags():
    model = residual_network().save()
    log = model.check("--mlir-print-ir-after=nn-fuse-epilogues", "--mlir-timing").stderr
    assert "activation = #nn.program<relu(x0)>" in log
    assert "Execution time report" in log


def optional_passes():
    return re.search(r"--disable-pass [^{]*{(.*?)}", succeed("nncc", "--help").stdout, re.DOTALL)[1]


@pytest.mark.parametrize("network", NETWORKS)
def test_optional_passes_keep_the_results(network):
    model = network().save()
    options = [f"--disable-pass={name}" for name in re.findall(r"[\w-]+", optional_passes())]
    assert "--disable-pass=nn-fuse-epilogues" in options
    for option in options:
        model.check(option)
    model.check(*options)


def test_disabled_pass_does_not_run():
    residual_network().save()
    succeed(*COMPILE, "--disable-pass", "nn-fuse-epilogues")
    assert "inner_relu" in [step["name"] for step in inspect()["entries"][0]["steps"]]
    refuse(*COMPILE, "--disable-pass", "plan-verify-memory", status=2)


def test_memory_budget_is_exact():
    residual_network().save()
    message = refuse(*COMPILE, "--memory-budget", 1)
    arena = int(message.partition("reached is ")[2].split()[0])
    succeed(*COMPILE, "--memory-budget", arena)
    assert inspect()["arena_bytes"] == arena
    refuse(*COMPILE, "--memory-budget", arena - 1, saying=[f"{arena} bytes", f"of {arena - 1}"])


@pytest.mark.parametrize(
    ("budget", "size"),
    [("2MB", 2_000_000), ("2MiB", 2 << 20), ("300 kB", 300_000), ("1.5MB", 1_500_000)],
)
def test_memory_budget_units(budget, size):
    m = Model()
    m.returning(m.conv("last", m.conv("first", m.input("data", 1, 1, 4, 4), 16), 1)).save()
    options = ("--shape", "data=1x1x4x65536", "--memory-budget", budget)
    refuse(*COMPILE, *options, saying=[f"budget of {size}"])
