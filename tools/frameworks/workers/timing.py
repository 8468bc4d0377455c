"""The timing loop that every peer runtime's worker shares."""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tools.frameworks.workers.protocol import Arrays, Job, load_arrays

_WARM_UP_RUNS = 2
_LEAST_RUNS = 3


def serve_timing(load: Callable[[Job, Arrays], Callable[[], object]]) -> None:
    """Times the function that `load` returns, and prints the figures as `nncc-run --bench` does."""
    job = json.load(sys.stdin)
    idle_bytes = _status_bytes("VmRSS")
    inputs = load_arrays(job["inputs"])
    start = time.perf_counter()
    run = load(job, inputs)
    loaded = time.perf_counter()
    run()
    figures = {
        "first_run_ms": 1e3 * (time.perf_counter() - loaded),
        "load_ms": 1e3 * (loaded - start),
        "median_ms": median_ms(run, job["seconds"]),
        "peak_rss_bytes": _status_bytes("VmHWM"),
        "idle_bytes": idle_bytes,
    }
    print(json.dumps(figures))


def serve_step_timing(load: Callable[[Job], Callable[[], object]]) -> None:
    """Times training steps. They are too long to spend one on warming up, so the fastest counts.

    The peak leaves out what the process held before it loaded the model: Python and the framework.
    """
    job = json.load(sys.stdin)
    idle_bytes = _status_bytes("VmRSS")
    step = load(job)
    durations: list[float] = []
    while not durations or sum(durations) < job["seconds"]:
        start = time.perf_counter()
        step()
        durations.append(time.perf_counter() - start)
    peak_bytes = _status_bytes("VmHWM") - idle_bytes
    print(json.dumps({"step_ms": 1e3 * min(durations), "peak_bytes": peak_bytes}))


def median_ms(run: Callable[[], object], seconds: float) -> float:
    for _ in range(_WARM_UP_RUNS):
        run()
    durations: list[float] = []
    end = time.perf_counter() + seconds
    while len(durations) < _LEAST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        durations.append(time.perf_counter() - start)
    return 1e3 * statistics.median(durations)


def _status_bytes(field: str) -> int:
    # getrusage would report the parent's peak where that is higher.
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
