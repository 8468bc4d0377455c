"""What `nncc --train` puts in a plan, prints and refuses."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import COMPILE, assert_close, inspect, refuse, run_plan, succeed
from training_harness import CPU, given_gradients, random_network, run_step

TRAIN = (*COMPILE, *CPU, "--train")


@pytest.fixture
def model():
    """With two batch norms, one dropout and two outputs."""
    return random_network(0, layers=8).save()


def arena_with(*options):
    succeed(*TRAIN, *options)
    return inspect()["arena_bytes"]


def gradients_with(model, *options):
    succeed(*TRAIN, *options)
    results = run_step(model.inputs | given_gradients())
    return {name[5:]: value for name, value in results.items() if name.startswith("grad:")}


@pytest.mark.usefixtures("model")
def test_entry_points():
    always = ["forward", "backward", "evaluate", "init", "zero_grad"]
    for options, expected in [((), always), (("--optimizer", "sgd"), [*always, "update"])]:
        succeed(*TRAIN, *options)
        assert [entry["name"] for entry in inspect()["entries"]] == expected


@pytest.mark.usefixtures("model")
def test_summary():
    printed = succeed(*TRAIN, "--prefer", "memory").stdout
    assert re.search(rf"^arena +{inspect()['arena_bytes']} bytes", printed, re.MULTILINE)
    assert re.search(r"\d%", printed)
    assert "2 batch norms" in printed
    assert "1 dropout" in printed


@pytest.mark.usefixtures("model")
def test_memory_curve():
    printed = succeed(*TRAIN, "--memory-curve").stdout
    assert printed.count("%") >= succeed(*TRAIN).stdout.count("%") + 2


def test_evaluate_is_inference(model):
    succeed(*TRAIN)
    assert_close(run_step(model.inputs, "--evaluate"), model.outputs())


def test_saved_weights_deploy(model):
    succeed(*TRAIN, "--optimizer", "sgd")
    save = ("--save-weights", "tuned.params", "--save-state", "state.npz")
    run_step(model.inputs | given_gradients(), "--learning-rate", 1e-4, *save)
    evaluated = run_step(model.inputs, "--evaluate", "--resume", "state.npz")
    assert not np.allclose(evaluated["logits_output"], model.outputs()["logits_output"], atol=0.01)
    succeed(*COMPILE, "--params", "tuned.params")
    assert_close(run_plan(model.inputs), evaluated)


def test_gradients_are_for_weights_and_for_inputs_on_request(model):
    weights = {name[4:]: w.shape for name, w in model.weights.items() if name.startswith("arg:")}
    assert {name: g.shape for name, g in gradients_with(model).items()} == weights
    assert gradients_with(model, "--input-gradient", "data").keys() == {"data", *weights}


def test_frozen_weights_get_no_gradient_and_change_no_other(model):
    everything = gradients_with(model)
    others = gradients_with(model, "--freeze", "stem_*", "--freeze", "*_bias")
    expected = {n: g for n, g in everything.items() if not re.fullmatch("stem_.*|.*_bias", n)}
    assert_close(others, expected)


def test_frozen_layers_keep_no_activations():
    model = random_network(0).save()
    body = [name[4:] for name in model.weights if name.startswith("arg:") and "logits" not in name]
    frozen = [f"--freeze={name}" for name in body]
    assert arena_with("--prefer", "speed", *frozen) < arena_with("--prefer", "speed") * 0.7


def test_optimizer_state_counts_in_the_arena(model):
    weight_bytes = sum(w.nbytes for name, w in model.weights.items() if name.startswith("arg:"))
    plain = arena_with("--prefer", "speed", "--optimizer", "sgd")
    for copies, options in [(1, ("sgd", "--momentum", 0.9)), (2, ("adam",))]:
        growth = arena_with("--prefer", "speed", "--optimizer", *options) - plain
        assert growth == pytest.approx(copies * weight_bytes, rel=0.05)


@pytest.mark.parametrize("spelling", ["mirror_stage", "__mirror_stage__", "__force_mirroring__"])
def test_mirroring_marks_change_nothing(model, spelling):
    succeed(*TRAIN)
    unmarked = Path("model.plan").read_bytes()
    for node in model.nodes[::2]:
        node.setdefault("attrs", {})[spelling] = "True"
    model.save()
    succeed(*TRAIN)
    assert Path("model.plan").read_bytes() == unmarked


def test_builds_reproduce():
    random_network(1).save()
    options = ("--optimizer", "adam", "--prefer", "memory")
    succeed(*TRAIN, *options, MALLOC_PERTURB_="1")
    first = Path("model.plan").read_bytes()
    succeed(*TRAIN, *options, MALLOC_PERTURB_="2", OMP_NUM_THREADS="1")
    assert Path("model.plan").read_bytes() == first


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--loss mse", "--train"),
        ("--optimizer sgd", "--train"),
        ("--freeze stem_weight", "--train"),
        ("--input-gradient data", "--train"),
        ("--train --loss hinge", "cross-entropy"),
        ("--train --optimizer lion", "adam"),
        ("--train --momentum 0.9", "--optimizer"),
        ("--train --optimizer adam --momentum 0.9", "--momentum"),
        ("--train --optimizer sgd --betas 0.9,0.99", "--betas"),
        ("--train --optimizer adam --betas 0.9,1", "--betas"),
        ("--train --optimizer sgd --weight-decay=-1", "--weight-decay"),
        ("--train --memory-budget plenty", "--memory-budget"),
        ("--train --prefer both", "speed"),
        ("--train --int8 --calibrate model.params", "--int8"),
    ],
)
def test_bad_command_line(options, phrase):
    refuse(*COMPILE, *options.split(), status=2, saying=[phrase])


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ("--freeze stem_wieght", ["stem_wieght", "did you mean 'stem_weight'"]),
        ("--input-gradient date", ["date", "did you mean 'data'"]),
        ("--freeze *", ["train"]),
    ],
)
def test_options_that_do_not_fit_the_model(options, phrases):
    refuse(*TRAIN, *options.split(), saying=phrases)
