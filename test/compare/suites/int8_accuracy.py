"""Trained networks that nncc quantizes, calibrated and judged on different samples."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from compare import calibration_checks
from compare.cases import NEEDS_SLOW, Case, Options, Outcome, Status, attempt_all
from compare.model_checks import TARGET_OPTIONS, WITHOUT_VNNI
from frameworks import int8, mxnet_zoo, pytorch_zoo
from frameworks.accuracy import Mismatch, distance
from frameworks.example import Example
from frameworks.int8 import OnnxScheme
from frameworks.jobs import Product, WorkerError
from frameworks.nncc import temporary_plan
from frameworks.pytorch_zoo import Network
from frameworks.workers.onnx import batches
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, load_arrays, save_arrays

_MOST_POINTS_LOST = 0.3
# One digit in ten calibrates, and the rest are judged in batches of that many.
_DIGIT_BATCH = 500

_QUICK_NETWORK = pytorch_zoo.named("timm-resnet18")
# Not every mirror of Hugging Face has this one.
_OPTIONAL_NETWORK = Network("timm-mobilenet-v2", "timm", "timm/mobilenetv2_100.ra_in1k")
_NETWORKS = (_QUICK_NETWORK, int8.RESNET50, _OPTIONAL_NETWORK)


def run(options: Options) -> Iterator[Outcome]:
    yield from attempt_all(calibration_checks.cases(options), options)
    yield from attempt_all(_digit_cases(options), options)
    for network in _NETWORKS:
        if not options.selects(network.name):
            continue
        if network is not _QUICK_NETWORK and not options.slow:
            yield Outcome(network.name, Status.SKIPPED, NEEDS_SLOW)
            continue
        try:
            yield from attempt_all(_photograph_cases(network, options), options)
        except WorkerError as error:
            if network is _OPTIONAL_NETWORK and "huggingface_hub" in str(error):
                yield Outcome(network.name, Status.SKIPPED, "Hugging Face did not supply it")
            else:
                yield Outcome(network.name, Status.FAILED, str(error))


def _digit_cases(options: Options) -> Iterator[Case]:
    models = mxnet_zoo.find_models(options.models)
    chosen = [m for m in models if m.name == "lenet-mnist" and options.selects(m.name)]
    for prepared in mxnet_zoo.prepare(chosen):
        digits = mxnet_zoo.mnist_digits()
        example = prepared.example_on("digits", digits / INPUTS_FILE)
        labels = np.load(digits / "labels.npy")
        for method in calibration_checks.METHODS:
            # Left to itself, the compiler may keep most of so small a network in float.
            for title, forced in ((method, []), (f"{method} forced", ["--force-int8"])):
                flags = ["--calibration", method, *forced]
                check = partial(_check_digits, example, labels, flags, options)
                yield Case(f"{prepared.model.name} {title}", check)


def _check_digits(example: Example, labels: np.ndarray, flags: list[str], options: Options) -> str:
    digits, (scores,) = example.inputs()["data"], example.expected().values()
    judged = np.arange(len(digits)) % (len(digits) // _DIGIT_BATCH) != 0
    shape = ["--shape", f"data={_DIGIT_BATCH}x1x28x28"]
    with temporary_plan(keep_in=options.keep) as plan:
        samples = plan.folder / "calibration.npz"
        save_arrays(samples, {"data": digits[~judged]})
        common = [*shape, *TARGET_OPTIONS["cpu"], *int8.calibrated_on(samples)]
        plan.compile(example.model, common + flags)
        (ours,) = batches.run_all(plan.run, {"data": digits[judged]}, _DIGIT_BATCH).values()
        before, after = (np.mean(s.argmax(1) == labels[judged]) for s in (scores[judged], ours))
        figures = f"{after:.2%} right, float {before:.2%}  {int8.describe_layers(plan)}"
        if 100 * (before - after) > _MOST_POINTS_LOST:
            raise Mismatch(f"more than {_MOST_POINTS_LOST} points lost: {figures}")
        if "--force-int8" in flags and not all(map(int8.is_int8, int8.layers(plan))):
            raise Mismatch(f"a layer stayed float: {figures}")
    return figures


def _photograph_cases(network: Network, options: Options) -> Iterator[Case]:
    model = pytorch_zoo.exported(network).model
    samples = int8.photographs("calibration"), int8.photographs("test")
    for vnni in (True, False) if int8.has_vnni() else (False,):
        name = network.name if vnni else f"{network.name} without-vnni"
        job = OnnxScheme(reduce_range=not vnni).job(model, *samples)
        peer = int8.ONNX_QUANTIZER.produce_one(name, job)
        yield Case(name, partial(_check_photographs, model, samples, peer, vnni, options))


def _check_photographs(
    model: Path, samples: tuple[Path, Path], peer: Product, vnni: bool, options: Options
) -> str:
    logits = load_arrays(peer.folder / "float.npz")
    theirs = distance(load_arrays(peer.folder / EXPECTED_FILE), logits)
    target = TARGET_OPTIONS["cpu"] + ([] if vnni else ["--isa", "avx2"])
    with temporary_plan(keep_in=options.keep) as plan:
        plan.compile(model, target + int8.calibrated_on(samples[0]))
        run_batch = partial(plan.run, variables={} if vnni else WITHOUT_VNNI)
        ours = distance(batches.run_all(run_batch, load_arrays(samples[1]), 1), logits)
        figures = f"error {ours:.2%}, ONNX Runtime {theirs:.2%}  {int8.describe_layers(plan)}"
        if ours > theirs:
            raise Mismatch(f"further from the float logits than ONNX Runtime: {figures}")
    return figures
