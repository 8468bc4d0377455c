"""The timing loop that every peer runtime's worker shares."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from frameworks.workers.protocol import Arrays, Job, load_arrays, save_arrays

# Computes the outputs, in order, as anything that NumPy can read.
Run = Callable[[], Iterable[Any]]

_WARM_UP_RUNS = 2
_LEAST_RUNS = 3


def serve_timing(load: Callable[[Job, Arrays], Run]) -> None:
    """Does what `nncc-run --bench --json -o` does, for the function that `load` returns."""
    job = json.load(sys.stdin)
    idle_bytes = status_bytes("VmRSS")
    inputs = load_arrays(job["inputs"])
    start = time.perf_counter()
    run = load(job, inputs)
    loaded = time.perf_counter()
    run()
    figures = {
        "first_run_ms": 1e3 * (time.perf_counter() - loaded),
        "load_ms": 1e3 * (loaded - start),
        **latencies(run, job["seconds"]),
        "peak_rss_bytes": status_bytes("VmHWM"),
        "idle_bytes": idle_bytes,
    }
    _report(job, figures, run())


def serve_step_timing(load: Callable[[Job, Arrays], tuple[Callable[[], object], Run]]) -> None:
    """Times training steps. They are too long to spend one on warming up, so the fastest counts.

    `load` returns the step, and a function that gives the last step's output and weight gradients.
    The peak leaves out what the process held before it loaded the model: Python and the framework.
    """
    job = json.load(sys.stdin)
    idle_bytes = status_bytes("VmRSS")
    step, results = load(job, load_arrays(job["inputs"]))
    durations = durations_ms(step, job["seconds"], job["least_steps"])
    figures = {"step_ms": min(durations), "peak_bytes": status_bytes("VmHWM") - idle_bytes}
    _report(job, figures, results())


def latencies(run: Callable[[], object], seconds: float) -> dict[str, float]:
    for _ in range(_WARM_UP_RUNS):
        run()
    times = sorted(durations_ms(run, seconds, _LEAST_RUNS))
    return {
        "median_ms": times[len(times) // 2],
        "mean_ms": sum(times) / len(times),
        "p99_ms": times[len(times) * 99 // 100],
    }


def durations_ms(run: Callable[[], object], seconds: float, least_runs: int) -> list[float]:
    durations: list[float] = []
    end = time.perf_counter() + seconds
    while len(durations) < least_runs or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        durations.append(1e3 * (time.perf_counter() - start))
    return durations


def _report(job: Job, figures: dict[str, float], outputs: Iterable[Any]) -> None:
    save_arrays(Path(job["outputs"]), {str(n): np.asarray(y) for n, y in enumerate(outputs)})
    print(json.dumps(figures))


def status_bytes(field: str) -> int:
    # getrusage would report the parent's peak where that is higher.
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
