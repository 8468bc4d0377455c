"""Gradients, running statistics, losses and optimizers of ONNX exports, against PyTorch."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

from compare import pytorch_cases
from compare.cases import NEEDS_SLOW, Case, Options, Outcome, Status, attempt_all
from compare.model_checks import TARGET_OPTIONS
from compare.pytorch_cases import CLASSIFIER, IMAGE, Module
from compare.training_checks import (
    Training,
    check_checkpoint,
    check_least_memory,
    check_training,
)
from frameworks import pytorch_zoo
from frameworks.accuracy import Mismatch
from frameworks.environments import PYTORCH
from frameworks.jobs import Worker
from frameworks.nncc import shape_options, temporary_plan
from frameworks.pytorch_layers import nn
from frameworks.workers.training.oracle import STATE_FILE

_WITHOUT_NORM = nn.Sequential(nn.Conv2d(4, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(336, 5))
# Each export, and whether it has lost a batch norm.
_EXPORTS = {
    "folded-torchscript": (CLASSIFIER, "torchscript", True),
    "folded-dynamo": (CLASSIFIER, "dynamo", True),
    "for-training": (CLASSIFIER, "training", False),
    "no-norm-torchscript": (_WITHOUT_NORM, "torchscript", False),
    "no-norm-dynamo": (_WITHOUT_NORM, "dynamo", False),
}


def run(options: Options) -> Iterator[Outcome]:
    modules = {
        f"{group}/{name}": module
        for group, entries in pytorch_cases.GROUPS.items()
        for name, module in entries.items()
        if options.selects(f"{group}/{name}")
    }
    for name in [name for name, module in modules.items() if module.slow and not options.slow]:
        yield Outcome(name, Status.SKIPPED, NEEDS_SLOW)
        del modules[name]
    yield from attempt_all(_trainings(modules, options), options, at_once=2)
    yield from attempt_all(_exports(options), options)


def _trainings(modules: dict[str, Module], options: Options) -> Iterator[Case]:
    jobs = {name: asdict(module) for name, module in modules.items()}
    for name, product in Worker("training.pytorch", PYTORCH).produce(jobs).items():
        module = modules[name]
        subject = Training(product, module.recipe, "model.onnx", STATE_FILE)
        targets = list(TARGET_OPTIONS) if options.slow and not module.slow else ["cpu"]
        yield Case(name, partial(check_training, subject, targets, options))
        if module.is_deep and options.slow:
            yield Case(f"{name} least-memory", partial(check_least_memory, subject, options))
        if name == "recipe/adam-frozen-stem":
            loader, job = Worker("training.pytorch_checkpoint", PYTORCH), {"module": module.module}
            check = partial(check_checkpoint, subject, loader, job, ".npz", options)
            yield Case(f"{name} checkpoint", check)


def _exports(options: Options) -> Iterator[Case]:
    for title, (module, exporter, is_folded) in _EXPORTS.items():
        if options.selects(name := f"export/{title}"):
            model, _ = pytorch_zoo.export_module(name, module, IMAGE, exporter)
            yield Case(name, partial(_check_warning, model, is_folded, options))


def _check_warning(model: Path, is_folded: bool, options: Options) -> str:
    with temporary_plan(keep_in=options.keep) as plan:
        warnings = plan.compile(model, ["--train", *shape_options({"data": (2, *IMAGE[1:])})])
        if ("batch norm" in warnings) != is_folded:
            raise Mismatch(
                f"{model} should {'' if is_folded else 'not '}draw a warning: {warnings}"
            )
    return "warned about" if is_folded else "no warning"
