"""nncc beside the other runtimes on the headline cases, against the project's targets."""

import os
import re
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from bench.peers import presentation
from bench.peers.cases import CASES, Case
from bench.peers.presentation import Row
from bench.report import Report
from bench.timers import Settings, Timing, interleave
from frameworks.accuracy import check_outputs
from frameworks.environments import SetupError
from frameworks.nncc import temporary_plan
from frameworks.workers.protocol import load_arrays

_SPEEDUPS = {"f32": 1.25, "int8": 1.1}
_START_UP_SPEEDUP = 2
_LEAST_NOISE = 0.03
# In bytes: by default on the large images, and with --prefer memory.
_ARENAS = {"MobileNetV2 10x512 f32": 12e6, "MNASNet 10x512 f32": 12e6, "ResNet-34 10x512 f32": 14e6}
_LEAST_ARENAS = {"MobileNetV2 1x224 f32": 2e6, "MobileNetV2 1x224 int8": 0.5e6}


def run(settings: Settings, only: re.Pattern[str], document: Path | None) -> Report:
    cases = [case for case in CASES if only.search(case.name)]
    cases = [case for case in cases if settings.mxnet or case.kind != "MXNet"]
    if not cases:
        raise SetupError("--only matches no case")
    peak = _peak_products(settings.threads)
    rows = {case: _measure(case, settings) for case in cases}
    named = {case.name: row for case, row in rows.items()}
    print(presentation.tables(named, peak))
    if document:
        presentation.write(named, peak, document)
    return Report({name: row.figures() for name, row in named.items()}, _judge(rows))


def _peak_products(threads: int) -> float:
    variables = os.environ | {"OMP_NUM_THREADS": str(threads)}
    return float(subprocess.check_output(["nncc-fma-peak"], env=variables))


def _measure(case: Case, settings: Settings) -> Row:
    print(f"Measuring {case.name}", file=sys.stderr)
    with temporary_plan() as plan:
        contest = case.prepare(settings, plan.folder)
        options = [*contest.options, *settings.nncc_options]
        if case.kind == "int8":
            ranges = str(plan.folder / "ranges.csv")
            plan.compile(contest.model, [*options, "--save-ranges", ranges])
            options = ["--int8", "--ranges", ranges, *settings.nncc_options]
        # With no bands, no product is counted twice.
        plan.compile(contest.model, [*options, "--disable-pass", "plan-tile-bands"])
        (entry,) = plan.inspect()["entries"]
        products = sum(step["products"] for step in entry["steps"] if step["samples"] == 1)
        plan.compile(contest.model, [*options, "--prefer", "memory"])
        least_arena = plan.inspect()["arena_bytes"]

        plan.compile(contest.model, options)
        if case.kind == "f32":
            # The timer's distance is a mean, in which one wrong value could hide.
            check_outputs(plan.run(load_arrays(contest.task.inputs_file)), contest.task.expected)
        timings = interleave({"nncc": contest.task.timer(plan)}, contest.peers, settings.rounds)
        return Row(
            timings.pop("nncc"),
            _best_ways(timings),
            products * entry["batch"] if case.kind != "int8" else None,
            plan.inspect()["arena_bytes"],
            least_arena,
        )


def _best_ways(timings: dict[str, Timing]) -> dict[str, Timing]:
    """A peer that ran in two ways has the better time of the two, and the better memory."""
    ways: dict[str, list[Timing]] = {}
    for name, timing in timings.items():
        ways.setdefault(name.partition(",")[0], []).append(timing)
    return {
        peer: replace(
            min(tried, key=lambda timing: timing.median_ms),
            added_bytes=min(timing.added_bytes for timing in tried),
        )
        for peer, tried in ways.items()
    }


def _judge(rows: dict[Case, Row]) -> dict[str, bool]:
    verdicts = {}
    for kind, target in _SPEEDUPS.items():
        if speedups := [row.speedup() for case, row in rows.items() if case.kind == kind]:
            mean = statistics.geometric_mean(speedups)
            verdicts[f"{kind} speed in geometric mean: {mean:.2f}, at least {target}"] = (
                mean >= target
            )
    for case, row in rows.items():
        speedup, noise = row.speedup(), max(row.ours.spread(), _LEAST_NOISE)
        verdicts[f"{case.name} is not slower: {speedup:.2f}"] = speedup >= 1 - noise
        if case.shape[0] == 1:
            start = row.start_up_speedup()
            title = f"{case.name} start-up: {start:.1f}, at least {_START_UP_SPEEDUP}"
            verdicts[title] = start >= _START_UP_SPEEDUP
        for limits, arena in ((_ARENAS, row.arena_bytes), (_LEAST_ARENAS, row.least_arena_bytes)):
            if limit := limits.get(case.name):
                title = f"{case.name} arena, MB: {arena / 1e6:.2f}, at most {limit / 1e6:g}"
                verdicts[title] = arena <= limit
    return verdicts
