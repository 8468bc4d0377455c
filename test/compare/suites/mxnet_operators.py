"""Small graphs, from the tables in mxnet_cases, against MXNet on both targets."""

from collections.abc import Iterator
from functools import partial

from compare.cases import Case, Options, Outcome, attempt_all
from compare.model_checks import TARGET_OPTIONS
from compare.mxnet_cases import (
    arithmetic,
    detection,
    formats,
    layers,
    movement,
    numpy_style,
    recurrent,
    windows,
)
from compare.mxnet_cases.graph import Model, models_of
from frameworks.accuracy import Mismatch, check_outputs
from frameworks.environments import MXNET
from frameworks.example import Example
from frameworks.jobs import Product, Worker
from frameworks.mxnet_zoo import PLAIN_KERNELS
from frameworks.nncc import Refusal, temporary_plan
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE

_TABLES = (formats, windows, layers, movement, arithmetic, detection, recurrent, numpy_style)
_TIMEOUT_SECONDS = 30


def run(options: Options) -> Iterator[Outcome]:
    models = {name: model for name, model in models_of(*_TABLES).items() if options.selects(name)}
    products: dict[str, Product] = {}
    for onednn in (False, True):
        worker = Worker("mxnet.operator", MXNET, () if onednn else PLAIN_KERNELS)
        products |= worker.produce(
            {name: model.job() for name, model in models.items() if model.needs_onednn == onednn}
        )
    cases = [Case(name, partial(_check, models[name], products[name], options)) for name in models]
    return attempt_all(cases, options, at_once=2)


def _check(model: Model, product: Product, options: Options) -> str:
    folder = product.folder
    params = folder / "model.params"
    example = Example(
        folder / "model.json",
        folder / INPUTS_FILE,
        folder / EXPECTED_FILE,
        params if params.exists() else None,
        cut_at=tuple(model.cut_at),
    )
    if model.refusal:
        return _check_refusal(example, model.refusal)
    errors = []
    for target, target_options in TARGET_OPTIONS.items():
        with temporary_plan(_TIMEOUT_SECONDS, options.keep) as plan:
            plan.compile(example.model, example.compiler_options() + target_options)
            try:
                error = check_outputs(plan.run(example.inputs()), example.expected())
            except Mismatch as mismatch:
                raise Mismatch(f"on {target}, {mismatch}\nmodel: {example.model}") from None
            errors.append(f"{target} {error:.1e}")
    return "  ".join(errors)


def _check_refusal(example: Example, text: str) -> str:
    try:
        with temporary_plan(_TIMEOUT_SECONDS) as plan:
            plan.compile(example.model, example.compiler_options())
    except Refusal as refusal:
        if text not in refusal.stderr:
            raise Mismatch(f"the refusal does not say '{text}': {refusal.reason}") from None
        return "refused, as it should be"
    raise Mismatch(f"{example.model} compiled, but should be refused")
