"""Models as they are published, each in one plan for many sizes, against ONNX Runtime."""

from collections.abc import Iterator
from functools import partial

from compare.cases import NEEDS_SLOW, Case, Options, Outcome, Status, attempt_all
from frameworks.example import Example
from frameworks.nncc import temporary_plan
from frameworks.published import MODELS, Published


def run(options: Options) -> Iterator[Outcome]:
    models = [model for model in MODELS if options.selects(model.name)]
    for model in models:
        if not (model.is_quick or options.slow):
            yield Outcome(model.name, Status.SKIPPED, NEEDS_SLOW)
    cases = (
        Case(model.name, partial(_check, model, model.examples(), options))
        for model in models
        if model.is_quick or options.slow
    )
    yield from attempt_all(cases, options)


def _check(model: Published, examples: list[Example], options: Options) -> str:
    with temporary_plan(keep_in=options.keep) as plan:
        plan.compile(examples[0].model, [*model.options, *examples[0].compiler_options()])
        worst = max(model.check(plan.run(each.inputs()), each.expected()) for each in examples)
        figure = f"missed {worst:.0%}" if model.is_detector else f"error {worst:.1e}"
        return (
            f"{figure} at {len(examples)} sizes  arena {plan.inspect()['arena_bytes'] / 1e6:.1f} MB"
        )
