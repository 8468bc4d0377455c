"""Measures one network in nncc and in its peers."""

from dataclasses import dataclass

from tools.bench.subjects import Subject
from tools.bench.timers import (
    IN_MXNET,
    IN_ONNX_RUNTIME,
    IN_OPENVINO,
    Settings,
    Task,
    Timers,
    Timing,
    interleave,
    ratio,
)
from tools.frameworks.nncc import Plan, temporary_plan
from tools.frameworks.workers.protocol import Arrays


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


def measure(name: str, subject: Subject, settings: Settings) -> Result:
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
