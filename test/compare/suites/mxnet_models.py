"""Whole MXNet models, from a folder, against MXNet."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from compare.cases import NEEDS_SLOW, Case, Options, Outcome, Status, attempt_all
from compare.model_checks import TARGET_OPTIONS, check_model
from frameworks import mxnet_zoo
from frameworks.accuracy import Mismatch, check_outputs
from frameworks.example import Example
from frameworks.jobs import WorkerError
from frameworks.mxnet_zoo import PreparedModel
from frameworks.nncc import temporary_plan
from frameworks.workers.protocol import INPUTS_FILE

# The most work that a case may be, without and with --slow. The reference does about 1 GFLOP/s.
_FLOP_LIMITS = {"cpu": (2e11, float("inf")), "reference": (2e9, 1e10)}


def run(options: Options) -> Iterator[Outcome]:
    models = [m for m in mxnet_zoo.find_models(options.models) if options.selects(m.name)]
    for model in models:
        if model.obstacle:
            yield Outcome(model.name, Status.SKIPPED, model.obstacle)
    for prepared in mxnet_zoo.prepare([model for model in models if not model.obstacle]):
        try:
            yield from _compare_views(prepared, options)
            yield from attempt_all(_known_results(prepared, options), options)
        except WorkerError as error:
            yield Outcome(prepared.model.name, Status.FAILED, str(error))


def _compare_views(prepared: PreparedModel, options: Options) -> Iterator[Outcome]:
    views = []
    for view in prepared.views():
        if view.flops <= _FLOP_LIMITS["cpu"][options.slow]:
            views.append(view)
        else:
            yield Outcome(f"{prepared.model.name} {view.name}", Status.SKIPPED, NEEDS_SLOW)
    cases = [
        Case(
            f"{prepared.model.name} {view.name} {target}",
            partial(
                check_model,
                example,
                target,
                options,
                portability=target == "cpu" and view is views[0],
                detections=view.name == "detections",
            ),
        )
        for view, example in zip(views, prepared.examples(views), strict=True)
        for target, limits in _FLOP_LIMITS.items()
        if view.flops <= limits[options.slow]
    ]
    yield from attempt_all(cases, options)


def _known_results(prepared: PreparedModel, options: Options) -> Iterator[Case]:
    """Checks of published models as they are used: on real data, or on an image pyramid."""
    name = prepared.model.name
    if name == "sagemaker-linreg":
        yield Case(f"{name} published-result", partial(_check_regression, prepared, options))
    elif name == "lenet-mnist":
        digits = mxnet_zoo.mnist_digits()
        example = prepared.example_on("digits", digits / INPUTS_FILE)
        yield Case(
            f"{name} digits", partial(_check_digits, example, digits / "labels.npy", options)
        )
    elif name == "mtcnn-det1":
        yield Case(f"{name} pyramid", partial(_check_pyramid, prepared, options))


def _check_pyramid(prepared: PreparedModel, options: Options) -> str:
    sizes = [(math.ceil(288 * 0.709**level), math.ceil(384 * 0.709**level)) for level in range(10)]
    levels = [prepared.example_of_shape({"data": (1, 3, *size)}) for size in sizes]
    shapes = [f"--shape=data=1x3x{height}x{width}" for height, width in sizes]
    with temporary_plan(keep_in=options.keep) as plan:
        plan.compile(prepared.model.symbol, shapes[:1])
        largest = plan.inspect()["arena_bytes"]
        plan.compile(prepared.model.symbol, shapes)
        if (arena := plan.inspect()["arena_bytes"]) > largest:
            raise Mismatch(f"the arena is {arena:,}, and the largest level needs only {largest:,}")
        error = max(check_outputs(plan.run(level.inputs()), level.expected()) for level in levels)
    return f"error {error:.1e}  arena {arena:,}"


def _check_regression(prepared: PreparedModel, options: Options) -> str:
    with temporary_plan(keep_in=options.keep) as plan:
        # No --params: the compiler finds the file beside the model.
        plan.compile(prepared.model.symbol, ["--shape", "data=1x2"])
        outputs = plan.run({"data": np.array([[1, 2]], np.float32)})
        published = {"lro_output": np.array([[4.9999918937683105]], np.float32)}
        return f"error {check_outputs(outputs, published, 2e-7):.1e}"


def _check_digits(example: Example, labels: Path, options: Options) -> str:
    expected = example.expected()
    with temporary_plan(keep_in=options.keep) as plan:
        plan.compile(example.model, example.compiler_options() + TARGET_OPTIONS["cpu"])
        outputs = plan.run(example.inputs())
        error = check_outputs(outputs, expected)
        (name,) = expected
        classes = outputs[name].argmax(axis=1)
        if differing := np.count_nonzero(classes != expected[name].argmax(axis=1)):
            raise Mismatch(f"{differing} digits get another class than in MXNet")
    accuracy = np.mean(classes == np.load(labels))
    return f"error {error:.1e}  all {len(classes):,} classes as in MXNet, {accuracy:.2%} right"
