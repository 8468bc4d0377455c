"""Measures many networks at batch 1, in nncc and in its peers."""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.subjects import Subject, find_subjects
from bench.table import Cell, print_table
from bench.timers import (
    IN_MXNET,
    IN_ONNX_RUNTIME,
    IN_OPENVINO,
    Figures,
    Settings,
    Task,
    Timers,
    Timing,
    interleave,
    ratio,
)
from frameworks.accuracy import Mismatch
from frameworks.environments import SetupError
from frameworks.jobs import WorkerError
from frameworks.nncc import Plan, ProgramError, temporary_plan
from frameworks.workers.protocol import Arrays


@dataclass(frozen=True)
class Result:
    name: str
    note: str
    timings: dict[str, Timing]
    ratio_to_onnxruntime: float | None
    arena_bytes: int
    weight_bytes: int
    compile_seconds: float
    compiler_peak_rss_bytes: int
    reference_share: float


_PEER_TITLES = {"onnxruntime": "ORT", "mxnet": "MXNet", "openvino": "OpenVINO"}


def run(settings: Settings, models: Path, only: re.Pattern[str], only_prepares: bool) -> Figures:
    subjects = [entry for entry in find_subjects(models) if only.search(entry[0])]
    if not subjects:
        raise SetupError("--only matches no network")
    columns = _columns(settings)
    results, failures = [], []

    def rows() -> Iterator[list[Cell]]:
        for name, make_subject in subjects:
            try:
                subject = make_subject()
                if only_prepares:
                    yield [name, subject.note]
                else:
                    results.append(_measure(name, subject, settings))
                    yield [cell_of(results[-1]) for cell_of in columns.values()]
            except (ProgramError, WorkerError, Mismatch) as error:
                failures.append(name)
                print(f"{name} failed: {error}", file=sys.stderr)

    print_table(["Network", "Note"] if only_prepares else list(columns), rows())
    return {"networks": [asdict(result) for result in results], "failed": failures}


def _columns(settings: Settings) -> dict[str, Callable[[Result], Cell]]:
    shown = {"onnxruntime": True, "mxnet": settings.mxnet, "openvino": settings.openvino}
    runtimes = {"nncc": "nncc"} | {n: title for n, title in _PEER_TITLES.items() if shown[n]}
    return {
        "Network": lambda result: result.name,
        **{f"{title} ms": _timed(name, "median_ms", 1) for name, title in runtimes.items()},
        "nncc / ORT": lambda result: result.ratio_to_onnxruntime,
        "Arena MB": lambda result: result.arena_bytes / 1e6,
        **{f"{t} peak MB": _timed(name, "peak_rss_bytes", 1e6) for name, t in runtimes.items()},
        "Compile s": lambda result: result.compile_seconds,
        "Compile peak MB": lambda result: result.compiler_peak_rss_bytes / 1e6,
        "Weights MB": lambda result: result.weight_bytes / 1e6,
        "In reference kernels": lambda result: f"{result.reference_share:.1%}",
        "Note": lambda result: result.note,
    }


def _timed(runtime: str, field: str, unit: float) -> Callable[[Result], Cell]:
    def figure(result: Result) -> Cell:
        timing = result.timings.get(runtime)
        return getattr(timing, field) / unit if timing else None

    return figure


def _measure(name: str, subject: Subject, settings: Settings) -> Result:
    example, inputs = subject.example, subject.example.inputs()
    options = [*example.compiler_options(), *settings.nncc_options]
    with temporary_plan() as plan:
        seconds, peak = plan.compile_measured(example.model, options)
        task = Task(settings, example.inputs_file, example.expected(), subject.comparison)
        timings = interleave({"nncc": task.timer(plan)}, _peers(subject, task), settings.rounds)
        summary, peer = plan.inspect(), timings.get("onnxruntime")
        return Result(
            name=name,
            note=subject.note,
            timings=timings,
            ratio_to_onnxruntime=ratio(timings["nncc"], peer) if peer else None,
            arena_bytes=summary["arena_bytes"],
            weight_bytes=summary["weight_bytes"],
            compile_seconds=seconds,
            compiler_peak_rss_bytes=peak,
            reference_share=_reference_share(plan, inputs),
        )


def _peers(subject: Subject, task: Task) -> Timers:
    example, timers = subject.example, {}
    if subject.onnx_model:
        timers["onnxruntime"] = task.peer_timer(IN_ONNX_RUNTIME, model=subject.onnx_model)
    if subject.onnx_model and task.settings.openvino:
        timers["openvino"] = task.peer_timer(IN_OPENVINO, model=subject.onnx_model)
    if subject.runs_in_mxnet and task.settings.mxnet:
        timers["mxnet"] = task.peer_timer(IN_MXNET, model=example.model, params=example.params)
    return timers


def _reference_share(plan: Plan, inputs: Arrays) -> float:
    steps = plan.report(inputs, ["--profile"])["steps"]
    slow = sum(step["ms"] for step in steps if step["implementation"].startswith("reference"))
    return slow / (sum(step["ms"] for step in steps) or 1)
