"""Trains a model in nncc, and judges it by what workers/training/oracle.py recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from compare.cases import Options, Skip
from compare.model_checks import TARGET_OPTIONS
from frameworks.accuracy import FRAMEWORK_TOLERANCE, Mismatch, check_outputs, check_signatures
from frameworks.jobs import Product, Worker
from frameworks.nncc import Plan, shape_options, temporary_plan
from frameworks.recipe import Recipe
from frameworks.workers.protocol import (
    EXPECTED_FILE,
    INPUTS_FILE,
    Arrays,
    Job,
    load_arrays,
    save_arrays,
)
from frameworks.workers.training import oracle as training_oracle

# How many times the oracle's own noise a result may be off by, beyond the tolerance.
_NOISE_FACTOR = 3
# A gradient this far below the largest is a sum that cancels, as that of a bias before a norm is.
_VANISHING = 1e-5
_SLOPES = ("grad:", "change:")


@dataclass(frozen=True)
class Training:
    """A model, and its framework's results under a recipe."""

    product: Product
    recipe: Recipe
    model_file: str
    # In the product's folder, unless it is absolute.
    params_file: str | Path

    @property
    def model(self) -> Path:
        return self.product.folder / self.model_file

    @property
    def has_weights(self) -> bool:
        params = self.product.folder / self.params_file
        return params.exists() and (params.suffix != ".npz" or bool(load_arrays(params)))

    def read(self, file: str) -> Arrays:
        return load_arrays(self.product.folder / file)

    def first_batch(self) -> Arrays:
        """Of the model's own inputs and labels."""
        batch = training_oracle.split(self.read(INPUTS_FILE), self.recipe.batches)[0]
        return {name: value for name, value in batch.items() if not name.startswith("grad:")}

    def compile(self, plan: Plan, options: Sequence[str]) -> None:
        batch, expected = self.first_batch(), self.read(EXPECTED_FILE)
        params = self.product.folder / self.params_file
        options = [
            *self.recipe.compiler_options(),
            *(["--params", str(params)] if self.has_weights else []),
            *shape_options({n: v.shape for n, v in batch.items() if not n.endswith("label")}),
            *(f"--input-gradient={name}" for name in batch if f"grad:{name}" in expected),
            *options,
        ]
        plan.compile(self.model, options)

    def run(self, plan: Plan, save_to: Path, *options: str) -> Arrays:
        """Returns what a single step writes, and nothing for a data set."""
        inputs, save = self.read(INPUTS_FILE), ["--save-weights", str(save_to), *options]
        if self.recipe.optimizer:
            plan.stream(inputs, [*self.recipe.runner_options(), *save])
            return {}
        # A plan asks for no gradient that it would ignore, such as that of a loss head's output.
        asked = plan.interface("forward", "backward")
        return plan.run({name: value for name, value in inputs.items() if name in asked}, save)


def check_training(training: Training, targets: Sequence[str], options: Options) -> str:
    if not any(v.any() for n, v in training.read(EXPECTED_FILE).items() if n.startswith(_SLOPES)):
        raise Skip("nothing has a gradient")
    figures = []
    for target in targets:
        with temporary_plan(keep_in=options.keep) as plan:
            training.compile(plan, TARGET_OPTIONS[target])
            try:
                figures.append(f"{target} {_judge(_results(training, plan), training)}")
            except Mismatch as mismatch:
                raise Mismatch(f"on {target}, {mismatch}\nmodel: {training.model}") from None
    return "  ".join(figures)


def check_least_memory(training: Training, options: Options) -> str:
    """Recomputing as much as helps must change no bit of what recomputing nothing gives."""
    results, arenas = [], []
    for preference in ("speed", "memory"):
        with temporary_plan(keep_in=options.keep) as plan:
            training.compile(plan, [*TARGET_OPTIONS["cpu"], "--prefer", preference])
            results.append(_results(training, plan))
            arenas.append(plan.inspect()["arena_bytes"])
    check_outputs(results[1], results[0], tolerance=0)
    figures = f"arena {arenas[1]:,} against {arenas[0]:,}"
    if arenas[1] > arenas[0]:
        raise Mismatch(f"recomputing takes more memory: {figures}")
    return f"the same bits, {figures}"


def check_checkpoint(
    training: Training, loader: Worker, job: Job, suffix: str, options: Options
) -> str:
    """Fine-tuned weights must give in their framework what they give in nncc."""
    inputs = {"data": training.first_batch()["data"]}
    with temporary_plan(keep_in=options.keep) as plan:
        training.compile(plan, TARGET_OPTIONS["cpu"])
        weights, state = plan.folder / f"tuned{suffix}", plan.folder / "state.npz"
        training.run(plan, weights, "--save-state", str(state))
        outputs = plan.run(inputs, ["--evaluate", "--resume", str(state)])
        save_arrays(plan.folder / INPUTS_FILE, inputs)
        files = {"params": weights, "inputs": plan.folder / INPUTS_FILE}
        expected = load_arrays(loader.produce_one("tuned", job | files).folder / EXPECTED_FILE)
        return f"error {check_outputs(outputs, expected):.1e}"


def _results(training: Training, plan: Plan) -> Arrays:
    file = plan.folder / "weights.npz"
    results = training.run(plan, file)
    trained = load_arrays(file)
    if training.recipe.optimizer:
        initial = training.read(training_oracle.STATE_FILE)
        results |= {f"change:{n}": trained[n] - initial[n] for n in trained if n in initial}
    return results | {f"statistic:{name}": value for name, value in trained.items()}


def _judge(actual: Arrays, training: Training) -> str:
    expected = training.read(EXPECTED_FILE)
    noise = training.product.read_json(training_oracle.NOISE_FILE)
    if surplus := [n for n in actual if n.startswith("grad:") and n not in expected]:
        raise Mismatch(f"there should be no {', '.join(surplus)}")
    # A weight that cannot affect the loss needs no gradient.
    zeros = {n: value for n, value in expected.items() if n.startswith("grad:") and not value.any()}
    actual = zeros | actual
    check_signatures({name: actual[name] for name in expected if name in actual}, expected)

    sizes = {name: _size(value) for name, value in expected.items()}
    slopes = [name for name in expected if name.startswith(_SLOPES)]
    largest = max(sizes[name] for name in slopes)
    vanishing = [name for name in slopes if sizes[name] <= _VANISHING * largest]
    sizes |= dict.fromkeys(vanishing, largest / 10)

    errors, limits = {}, {}
    for name, wanted in expected.items():
        scale = sizes[name] or 1
        errors[name] = _size(actual[name].astype(np.float64) - wanted) / scale
        limits[name] = FRAMEWORK_TOLERANCE + _NOISE_FACTOR * noise[name] / scale
    if wrong := [name for name in expected if not errors[name] <= limits[name]]:
        lines = [f"  '{name}': {errors[name]:.1e}, above {limits[name]:.1e}" for name in wrong]
        raise Mismatch("\n".join([f"{len(wrong)} of {len(expected)} results differ", *lines[:8]]))
    worst = max(expected, key=lambda name: errors[name] / limits[name])
    return f"{errors[worst]:.1e}" + (f" of {limits[worst]:.1e} allowed" if noise[worst] else "")


def _size(array: np.ndarray) -> float:
    return float(np.linalg.norm(array.astype(np.float64)))
