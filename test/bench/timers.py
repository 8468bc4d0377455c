"""Times a runtime in a new process, and checks what it computed there."""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from frameworks.accuracy import FRAMEWORK_TOLERANCE, Mismatch, distance
from frameworks.environments import (
    MXNET,
    ONNX_RUNTIME,
    OPENVINO,
    PYTORCH_PEER,
    Environment,
)
from frameworks.jobs import Worker, WorkerError
from frameworks.nncc import Plan
from frameworks.workers.protocol import Arrays, Job, load_arrays

Figures = dict[str, Any]
Timer = Callable[[], Figures]
Timers = dict[str, Timer]
# Takes the actual and the expected outputs. Returns a measure of their likeness, or raises.
Comparison = Callable[[Arrays, Arrays], float]


def within(limit: float) -> Comparison:
    def compare(actual: Arrays, expected: Arrays) -> float:
        if (error := distance(actual, expected)) > limit:
            raise Mismatch(f"the outputs are {error:.2g} from the expected ones, over {limit:g}")
        return error

    return compare


IN_FLOAT32 = within(FRAMEWORK_TOLERANCE)
# For int8 and bfloat16, this tells rounding from a wrong result and no more.
ROUNDED = within(0.25)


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

    @property
    def bench_options(self) -> list[str]:
        return ["--bench", "--seconds", str(self.seconds)]

    def peer_job(self, **details: Any) -> Job:
        return {"threads": self.threads, "seconds": self.seconds, **details}


@dataclass(frozen=True)
class Peer:
    worker: str
    environment: Environment
    variables: tuple[tuple[str, str], ...] = ()

    def ask(self, job: Job) -> Any:
        """What the worker prints last."""
        variables = (("OMP_NUM_THREADS", str(job["threads"])), *self.variables)
        process = Worker(self.worker, self.environment, variables).run(job)
        if process.returncode:
            raise WorkerError(f"{self.environment.name} failed:\n{process.stderr}")
        return json.loads(process.stdout.splitlines()[-1])

    def time(self, job: Job) -> tuple[Figures, list[np.ndarray]]:
        with tempfile.TemporaryDirectory() as folder:
            outputs = Path(folder, "outputs.npz")
            return self.ask(job | {"outputs": outputs}), list(load_arrays(outputs).values())


# glibc then keeps what is freed, as the allocators in PyTorch's tuning guide do.
KEEPING_ALLOCATOR = (("MALLOC_MMAP_MAX_", "0"), ("MALLOC_TRIM_THRESHOLD_", str(2**40)))
IN_ONNX_RUNTIME = Peer("timing.onnxruntime", ONNX_RUNTIME)
IN_OPENVINO = Peer("timing.openvino", OPENVINO)
IN_PYTORCH = Peer("timing.pytorch", PYTORCH_PEER)
IN_MXNET = Peer("timing.mxnet", MXNET)


@dataclass(frozen=True)
class Task:
    """What every runtime is given, and must make of it."""

    settings: Settings
    inputs_file: Path
    expected: Arrays
    comparison: Comparison = IN_FLOAT32

    def timer(self, plan: Plan) -> Timer:
        def time_it() -> Figures:
            outputs = plan.folder / "timed.npz"
            files = ["--input", str(self.inputs_file), "-o", str(outputs)]
            figures = plan.report({}, [*self.settings.bench_options, *files])
            return self._checked(figures, load_arrays(outputs).values())

        return time_it

    def peer_timer(self, peer: Peer, **details: Any) -> Timer:
        job = self.settings.peer_job(inputs=self.inputs_file, **details)
        return lambda: self._checked(*peer.time(job))

    def _checked(self, figures: Figures, outputs: Iterable[np.ndarray]) -> Figures:
        named = dict(zip(self.expected, outputs, strict=False))
        return figures | {"error": self.comparison(named, self.expected)}


@dataclass(frozen=True)
class Timing:
    median_ms: float
    mean_ms: float
    p99_ms: float
    load_ms: float
    # From opening the model to the first result.
    start_up_ms: float
    peak_rss_bytes: int
    # The same, less what a peer's Python and libraries held before it opened the model.
    added_bytes: int
    error: float
    rounds_ms: list[float]

    def spread(self) -> float:
        """Half the range of the rounds, as a share of their median."""
        return (max(self.rounds_ms) - min(self.rounds_ms)) / 2 / self.median_ms

    @staticmethod
    def over(rounds: list[Figures]) -> "Timing":
        def median(*terms: str) -> float:
            return statistics.median(sum(figures[term] for term in terms) for figures in rounds)

        return Timing(
            median("median_ms"),
            median("mean_ms"),
            median("p99_ms"),
            median("load_ms"),
            median("load_ms", "first_run_ms"),
            max(figures["peak_rss_bytes"] for figures in rounds),
            max(figures["peak_rss_bytes"] - figures.get("idle_bytes", 0) for figures in rounds),
            max(figures["error"] for figures in rounds),
            [figures["median_ms"] for figures in rounds],
        )


def interleave(ours: Timers, peers: Timers, rounds: int) -> dict[str, Timing]:
    """Runtimes take turns, so that a slow spell of the machine falls on all of them.

    A wrong result of ours ends the benchmark. A peer's is reported, and its time does not count.
    """
    timers = ours | peers
    results: dict[str, list[Figures]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name in list(results):
            try:
                results[name].append(timers[name]())
            except Mismatch as error:
                if name in ours:
                    raise
                print(f"{name} is left out: {error}", file=sys.stderr)
                del results[name]
    return {name: Timing.over(figures) for name, figures in results.items()}


def ratio(ours: Timing, theirs: Timing) -> float:
    """Taken within each round, where the two were measured moments apart."""
    return statistics.median(a / b for a, b in zip(ours.rounds_ms, theirs.rounds_ms, strict=True))
