"""Plans whose sizes each run chooses, beside ONNX Runtime and beside plans of one size."""

import random
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace

from bench.report import Report
from bench.table import print_table, three_digits
from bench.timers import Peer, Settings, Task, Timing, interleave, ratio
from frameworks.decoders import python_package
from frameworks.environments import ONNX_RUNTIME, SetupError
from frameworks.nncc import shape_options, temporary_plan
from frameworks.published import MODELS, Published, sentences

_IN_PYTHON = Peer("timing.requests", ONNX_RUNTIME)
_MINILM = next(model for model in MODELS if model.name == "minilm")
_LEAST_SPEEDS = {
    "minilm": 1.1,
    "ocr-detection": 1,
    "piper": 1,
    "ssdlite": 1,
    "faster-rcnn": 1,
    "mask-rcnn": 1,
}


def _with_requests_to_time(model: Published) -> Published:
    if model.name == "mask-rcnn":  # Each takes seconds.
        return replace(model, name="mask-rcnn-single", requests=model.requests[:1])
    if model is not _MINILM:
        return model
    chance = random.Random(0)
    sizes = [(chance.choice((1, 1, 2, 4, 8)), round(2 ** chance.uniform(2, 9))) for _ in range(40)]
    return replace(model, name="minilm-mixed", requests=[sentences(*size) for size in sizes])


def _beside_peer(model: Published, settings: Settings) -> tuple[Timing, Timing, int]:
    print(f"Measuring {model.name}", file=sys.stderr)
    examples = model.examples()
    expected = {
        f"{n}/{name}": y for n, each in enumerate(examples) for name, y in each.expected().items()
    }
    task = Task(settings, examples[0].inputs_file, expected, model.check)
    requests = [example.inputs_file for example in examples]
    with temporary_plan() as plan:
        plan.compile(examples[0].model, [*model.options, *settings.nncc_options])
        ours = task.peer_timer(_IN_PYTHON, requests=requests, plan=plan.path, **python_package())
        theirs = task.peer_timer(_IN_PYTHON, requests=requests, model=examples[0].model)
        timings = interleave({"nncc": ours, "peer": theirs}, {}, settings.rounds)
        return timings["nncc"], timings["peer"], plan.inspect()["arena_bytes"]


def _beside_fixed_plans(settings: Settings) -> Iterator[tuple[str, bool]]:
    counts = (8, 64, 300)
    examples = replace(
        _MINILM, name="minilm-single", requests=[sentences(1, n) for n in counts]
    ).examples()
    with temporary_plan() as varying, temporary_plan() as fixed:
        varying.compile(examples[0].model, [*_MINILM.options, *settings.nncc_options])
        largest = ["--dim=batch_size=32", "--dim=sequence_length=512"]
        fixed.compile(examples[0].model, [*largest, *settings.nncc_options])
        growth = varying.inspect()["arena_bytes"] / fixed.inspect()["arena_bytes"]
        yield (
            f"minilm's arena is {growth:.2f} times the largest shape's, at most 1.1",
            growth <= 1.1,
        )
        for count, example in zip(counts, examples, strict=True):
            shapes = shape_options({name: x.shape for name, x in example.inputs().items()})
            fixed.compile(example.model, [*shapes, *settings.nncc_options])
            task = Task(settings, example.inputs_file, example.expected())
            timings = interleave(
                {"varying": task.timer(varying), "fixed": task.timer(fixed)}, {}, settings.rounds
            )
            time = ratio(timings["varying"], timings["fixed"])
            yield (
                f"{count} tokens take {time:.2f} times a fixed plan's time, at most 1.15",
                time <= 1.15,
            )


def run(settings: Settings, only: re.Pattern[str]) -> Report:
    # A model that is cut short has no whole counterpart to time.
    if not (models := [model for model in MODELS if only.search(model.name) and not model.cut_at]):
        raise SetupError("--only matches no case")
    verdicts = dict(_beside_fixed_plans(settings)) if _MINILM in models else {}
    rows, figures = [], {}
    for model in models:
        timed = _with_requests_to_time(model)
        ours, theirs, arena_bytes = _beside_peer(timed, settings)
        speed, memory = ratio(theirs, ours), (arena_bytes, ours.added_bytes, theirs.added_bytes)
        rows.append(
            [
                model.name,
                str(len(timed.requests)),
                three_digits(ours.median_ms),
                f"{speed:.2f}",
                *(three_digits(size / 1e6) for size in memory),
            ]
        )
        figures[model.name] = {
            "nncc": asdict(ours),
            "onnxruntime": asdict(theirs),
            "arena_bytes": arena_bytes,
        }
        if least := _LEAST_SPEEDS.get(model.name):
            verdicts[
                f"{model.name} is {speed:.2f} times as fast as ONNX Runtime, at least {least}"
            ] = speed >= least
    print_table(
        [
            "Model",
            "Requests",
            "nncc ms",
            "ONNX Runtime",
            "Arena MB",
            "Process MB",
            "Its process MB",
        ],
        rows,
    )
    return Report(figures, verdicts)
