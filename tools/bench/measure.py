"""Measures one network in nncc and in its peers."""

import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tools.bench.subjects import Subject
from tools.frameworks.environments import MXNET, ONNX_RUNTIME, OPENVINO, Environment
from tools.frameworks.jobs import Worker, WorkerError
from tools.frameworks.nncc import Plan, temporary_plan
from tools.frameworks.workers.protocol import Arrays

Figures = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    seconds: float
    mxnet: bool
    pytorch: bool
    openvino: bool
    # Passed on to nncc.
    compiler_options: tuple[str, ...]

    @property
    def nncc_options(self) -> list[str]:
        return ["--threads", str(self.threads), *self.compiler_options]

    def peer_job(self, **details: Any) -> dict[str, Any]:
        return {"threads": self.threads, "seconds": self.seconds, **details}

    def timer(self, plan: Plan, inputs: Arrays) -> Callable[[], Figures]:
        return partial(plan.report, inputs, ["--bench", "--seconds", str(self.seconds)])


@dataclass(frozen=True)
class Timing:
    median_ms: float
    load_ms: float
    # From opening the model to the first result.
    start_up_ms: float
    peak_rss_bytes: int
    # The same, less what a peer's Python and libraries held before it opened the model.
    added_bytes: int
    rounds_ms: list[float]

    def spread(self) -> float:
        """Half the range of the rounds, as a share of their median."""
        return (max(self.rounds_ms) - min(self.rounds_ms)) / 2 / self.median_ms

    @staticmethod
    def over(rounds: list[Figures]) -> "Timing":
        rounds_ms = [figures["median_ms"] for figures in rounds]
        return Timing(
            statistics.median(rounds_ms),
            statistics.median(figures["load_ms"] for figures in rounds),
            statistics.median(figures["load_ms"] + figures["first_run_ms"] for figures in rounds),
            max(figures["peak_rss_bytes"] for figures in rounds),
            max(figures["peak_rss_bytes"] - figures.get("idle_bytes", 0) for figures in rounds),
            rounds_ms,
        )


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
        nncc = settings.timer(plan, inputs)
        timings = interleave({"nncc": nncc, **peers(subject, settings)}, settings.rounds)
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


def peers(subject: Subject, settings: Settings) -> dict[str, Callable[[], Figures]]:
    """For each peer that can run the network, a function that times it in a new process."""
    example = subject.example
    job = settings.peer_job(inputs=example.inputs_file)
    onnx_job = job | {"model": subject.onnx_model}
    candidates = [
        (ONNX_RUNTIME, subject.onnx_model, onnx_job),
        (OPENVINO, settings.openvino and subject.onnx_model, onnx_job),
        (
            MXNET,
            settings.mxnet and subject.runs_in_mxnet,
            job | {"model": example.model, "params": example.params},
        ),
    ]
    return {
        environment.name: partial(time_peer, environment, peer_job)
        for environment, applies, peer_job in candidates
        if applies
    }


def time_peer(environment: Environment, job: dict[str, Any], module: str | None = None) -> Any:
    """What a timing worker prints: by default the one named after its environment."""
    threads = (("OMP_NUM_THREADS", str(job["threads"])),)
    process = Worker(module or f"{environment.name}_timing", environment, threads).run(job)
    if process.returncode:
        raise WorkerError(f"{environment.name} failed:\n{process.stderr}")
    return json.loads(process.stdout.splitlines()[-1])


def interleave(runtimes: dict[str, Callable[[], Figures]], rounds: int) -> dict[str, Timing]:
    """Runtimes take turns, so that a slow spell of the machine falls on all of them."""
    results = [{name: time_it() for name, time_it in runtimes.items()} for _ in range(rounds)]
    return {name: Timing.over([result[name] for result in results]) for name in runtimes}


def ratio(ours: Timing, theirs: Timing) -> float:
    """Taken within each round, where the two were measured moments apart."""
    return statistics.median(a / b for a, b in zip(ours.rounds_ms, theirs.rounds_ms, strict=True))


def _reference_share(plan: Plan, inputs: Arrays) -> float:
    steps = plan.report(inputs, ["--profile"])["steps"]
    slow = sum(step["ms"] for step in steps if step["implementation"].startswith("reference"))
    return slow / (sum(step["ms"] for step in steps) or 1)
