"""Gradients, running statistics and optimizers against MXNet, and training on real digits."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from compare.cases import NEEDS_SLOW, Case, Options, Outcome, Status, attempt_all
from compare.model_checks import TARGET_OPTIONS
from compare.mxnet_cases import arithmetic, layers, movement, recurrent, training, windows
from compare.mxnet_cases.graph import Model, models_of
from compare.training_checks import (
    Training,
    check_checkpoint,
    check_least_memory,
    check_training,
)
from frameworks import mxnet_zoo
from frameworks.accuracy import Mismatch
from frameworks.environments import MXNET
from frameworks.jobs import Worker, WorkerError
from frameworks.mxnet_zoo import PLAIN_KERNELS
from frameworks.nncc import shape_options, temporary_plan
from frameworks.recipe import Recipe
from frameworks.workers.protocol import INPUTS_FILE, load_arrays

_TABLES = (windows, layers, movement, arithmetic, recurrent, training)
_TRAINER = Worker("training.mxnet", MXNET, PLAIN_KERNELS)

# The cases of mxnet-operators that MXNet cannot be the oracle for, and why.
_LEFT_OUT = {
    "activation/(rrelu.*|dropout.*)": "its results are random",
    "rnn/(rnn_relu|rnn_tanh|lstm|gru)-layers": "its dropout between layers is random",
    "dense/embedding-clips|order/(sort|argmax_channel)": "MXNet fails on its backward pass",
    "activation/selu": "MXNet's slope takes the scaled output for the unscaled one",
    "softmax/activation-instance": "MXNet's gradient sums over axis 1, not the softmax's axis",
    "softmax/output-merges-axes": "MXNet infers a label for each position, and reads one a sample",
}
# The groups that need --slow: the end-to-end tests check their rules by finite differences.
_SLOW_GROUPS = ("unary/", "scalar/", "binary/", "broadcast/", "reshape/", "order/")

_NETWORKS: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
    "resnet18_v2": ((4, 3, 64, 64), {"classes": 10}),
    "mobilenetv2_0.25": ((4, 3, 64, 64), {"classes": 10}),
    "densenet3d": ((4, 3, 8, 24, 24), {"stem": (8, 16), "blocks": (4, 2), "growth": 8}),
    "unet": ((2, 3, 64, 64), {"filters": (8, 16, 32, 32, 32)}),
    "transformer": ((24, 4, 32), {"width": 32, "heads": 4}),
}
# The most work in a forward pass of a model in --models, without and with --slow.
_FLOP_LIMITS = (2e8, 1e10)


def run(options: Options) -> Iterator[Outcome]:
    models = {}
    for name, model in models_of(*_TABLES).items():
        if options.selects(name) and (options.slow or not name.startswith(_SLOW_GROUPS)):
            if reasons := [why for names, why in _LEFT_OUT.items() if re.fullmatch(names, name)]:
                yield Outcome(name, Status.SKIPPED, reasons[0])
            else:
                models[name] = model
    yield from attempt_all(_operators(models, options), options, at_once=2)
    yield from attempt_all(_networks(options), options)
    yield from _models(options)
    if options.selects("digits"):
        files = mxnet_zoo.workload("digit-classifier", (1, 1, 28, 28))
        check = partial(_check_digits, *files, mxnet_zoo.mnist_digits(), options)
        yield from attempt_all([Case("digits", check)], options)


def _operators(models: dict[str, Model], options: Options) -> Iterator[Case]:
    targets = list(TARGET_OPTIONS) if options.slow else ["cpu"]
    for onednn in (False, True):
        jobs = {
            name: {"case": model.job(), "recipe": asdict(model.recipe)}
            for name, model in models.items()
            if model.needs_onednn == onednn
        }
        trainer = replace(_TRAINER, variables=()) if onednn else _TRAINER
        for name, product in trainer.produce(jobs).items():
            subject = Training(product, models[name].recipe, "model.json", "model.params")
            yield Case(name, partial(check_training, subject, targets, options))
            if name == "optimizer/momentum-and-decay":
                yield Case(f"{name} checkpoint", partial(_check_checkpoint, subject, options))


def _check_checkpoint(subject: Training, options: Options) -> str:
    loader = Worker("training.mxnet_checkpoint", MXNET, PLAIN_KERNELS)
    return check_checkpoint(subject, loader, {"symbol": subject.model}, ".params", options)


def _train(name: str, symbol: Path, params: Path, shapes: dict[str, Any]) -> Training:
    recipe = Recipe(freeze=_prelu_slopes(symbol))
    job = {"symbol": symbol, "params": params, "shapes": shapes, "recipe": asdict(recipe)}
    return Training(_TRAINER.produce_one(name, job), recipe, "model.json", params)


def _prelu_slopes(symbol: Path) -> tuple[str, ...]:
    """Inside a network, MXNet's gradient for a slope comes out multiplied by that slope.

    It is right where the PReLU is the last node, which is how the operator cases check it.
    """
    nodes = json.loads(symbol.read_text())["nodes"]
    prelus = [node for node in nodes if node["op"] == "LeakyReLU" and len(node["inputs"]) > 1]
    return tuple(nodes[node["inputs"][1][0]]["name"] for node in prelus)


def _networks(options: Options) -> Iterator[Case]:
    targets = list(TARGET_OPTIONS) if options.slow else ["cpu"]
    for network, (shape, sizes) in _NETWORKS.items():
        if options.selects(name := f"network/{network}"):
            subject = _train(name, *mxnet_zoo.workload(network, shape, **sizes), {"data": shape})
            yield Case(name, partial(check_training, subject, targets, options))
            yield Case(f"{name} least-memory", partial(check_least_memory, subject, options))


def _models(options: Options) -> Iterator[Outcome]:
    models = [
        model
        for model in mxnet_zoo.find_models(options.models)
        if options.selects(f"model/{model.name}") and not model.obstacle
    ]
    for prepared in mxnet_zoo.prepare(models):
        name = f"model/{prepared.model.name}"
        try:
            whole = next(view for view in prepared.views() if view.is_whole)
        except WorkerError as error:
            yield Outcome(name, Status.FAILED, str(error))
            continue
        if whole.name == "detections":
            yield Outcome(name, Status.SKIPPED, "a detector: suppression has no gradient")
        elif whole.flops > _FLOP_LIMITS[options.slow]:
            yield Outcome(name, Status.SKIPPED, "too large" if options.slow else NEEDS_SLOW)
        else:
            # The statistics of a single sample are degenerate.
            shapes = {n: [max(s[0], 2), *s[1:]] for n, s in prepared.model.shapes.items()}
            subject = _train(name, prepared.model.symbol, prepared.params, shapes)
            case = Case(name, partial(check_training, subject, ["cpu"], options))
            yield from attempt_all([case], options)


def _check_digits(model: Path, params: Path, digits: Path, options: Options) -> str:
    """Trains from seeded weights, deploys, and judges on every fifth digit, which is held out."""
    images, labels = load_arrays(digits / INPUTS_FILE)["data"], np.load(digits / "labels.npy")
    held_out = np.arange(len(labels)) % 5 == 0
    data = {"data": images[~held_out], "softmax_label": labels[~held_out].astype(np.float32)}
    recipe = Recipe(optimizer="sgd", momentum=0.9, weight_decay=1e-4, learning_rate=0.02)
    with temporary_plan(keep_in=options.keep) as plan:

        def compile_for(batch: int, weights: Path, *more: str) -> None:
            shape = shape_options({"data": (batch, *images.shape[1:])})
            plan.compile(model, ["--params", str(weights), *shape, *TARGET_OPTIONS["cpu"], *more])

        trained = plan.folder / "trained.params"
        compile_for(50, params, *recipe.compiler_options())
        schedule = ["--epochs", "3", "--shuffle", "--save-weights", str(trained)]
        plan.stream(data, [*recipe.runner_options(), *schedule])
        compile_for(int(held_out.sum()), trained)
        classes = plan.run({"data": images[held_out]})["softmax_output"].argmax(axis=1)
        accuracy = np.mean(classes == labels[held_out])
        figures = f"{accuracy:.1%} of {len(classes):,} held-out digits right"
        if not accuracy > 0.95:
            raise Mismatch(f"only {figures}")
    return figures
