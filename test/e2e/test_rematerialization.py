"""A budget binds the arena, and changes no bit of any result."""

import re

import numpy as np
import pytest
from harness import COMPILE, inspect, refuse, succeed
from training_harness import CPU, given_gradients, random_network, run_step

TRAIN = (*COMPILE, *CPU, "--train", "--input-gradient", "data")


def least_arena(*options):
    message = refuse(*TRAIN, *options, "--memory-budget", "1kB")
    return int(re.search(r"the smallest arena reached is (\d+) bytes", message)[1])


def train(model, *options):
    """The arena's size, and the bytes of the outputs, gradients and statistics after a step."""
    succeed(*TRAIN, *options)
    results = run_step(model.inputs | given_gradients(), "--save-weights", "weights.npz")
    results |= np.load("weights.npz")
    assert all(np.isfinite(array).all() for array in results.values())
    return inspect()["arena_bytes"], {name: array.tobytes() for name, array in results.items()}


def differing(results, expected):
    assert results.keys() == expected.keys()
    return [name for name in expected if results[name] != expected[name]]


@pytest.mark.parametrize("seed", range(4))
def test_every_budget_gives_the_same_bits(seed):
    model = random_network(seed).save()
    most, expected = train(model, "--prefer", "speed")
    for name, initial in model.weights.items():
        is_statistic, name = name.startswith("aux:"), name[4:]
        assert (expected[name] != initial.tobytes()) == is_statistic
        assert (f"grad:{name}" in expected) != is_statistic

    arena, results = train(model)
    assert arena <= most
    assert not differing(results, expected)

    least = least_arena()
    assert least < 0.9 * most
    for budget in np.linspace(least, most, 3, endpoint=False, dtype=int):
        arena, results = train(model, "--memory-budget", budget)
        assert arena <= budget
        assert not differing(results, expected)


def test_preferring_memory_reaches_the_least_arena():
    model = random_network(4).save()
    arena, results = train(model, "--prefer", "memory")
    assert arena <= least_arena()
    assert not differing(results, train(model, "--prefer", "speed")[1])


def test_training_for_several_steps_gives_the_same_bits():
    """Later steps draw new dropout masks, and start from an arena that earlier ones have used."""
    random_network(5).save()
    random = np.random.default_rng(0)
    data = {"data": random.standard_normal((12, 3, 16, 16), "f"), "label": np.arange(12) % 5}
    np.savez("data.npz", **data)
    recipe = ("--output", "logits", "--loss", "cross-entropy", "--optimizer", "adam")
    states = []
    for preference in ("speed", "memory"):
        succeed(*COMPILE, *CPU, "--train", *recipe, "--prefer", preference)
        run = ("--data", "data.npz", "--learning-rate", 0.001, "--save-state", "state.npz")
        succeed("nncc-run", "model.plan", *run)
        states.append({name: array.tobytes() for name, array in np.load("state.npz").items()})
    assert not differing(*states)


def test_impossible_budget_names_what_is_live():
    model = random_network(0).save()
    message = refuse(*TRAIN, "--memory-budget", "1kB", saying=["smallest arena", "live"])
    assert any(node["name"] in message for node in model.nodes if node["op"] != "null")
