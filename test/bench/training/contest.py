"""Training steps under a memory budget, beside PyTorch's checkpointing and MXNet's mirroring."""

import math
import re
import statistics
import sys
from dataclasses import replace
from functools import partial

import numpy as np

from bench.report import Report
from bench.table import print_table
from bench.timers import Figures, Settings, Timers
from bench.training.checks import Agreement
from bench.training.peers import peers
from bench.training.workloads import WORKLOADS, Workload
from frameworks.environments import SetupError
from frameworks.nncc import Plan, ProgramError, temporary_plan
from frameworks.workers.protocol import INPUTS_FILE, Arrays, save_arrays

_COMPILE_SECONDS = 60
_OVERHEAD_MB = 80
_SLOWDOWN = 1.25


def run(settings: Settings, only: re.Pattern[str], batch: int | None) -> Report:
    workloads = [workload for workload in WORKLOADS if only.search(workload.name)]
    if not workloads:
        raise SetupError("--only matches no network")
    rows: dict[str, Figures] = {}
    verdicts: dict[str, bool] = {}
    for workload in workloads:
        print(f"Measuring {workload.name}", file=sys.stderr)
        sized = replace(workload, shape=(batch or workload.shape[0], *workload.shape[1:]))
        try:
            rows[workload.name] = _measure(sized, settings)
            verdicts |= _judge(workload.name, rows[workload.name])
        except ProgramError as error:
            verdicts[f"{workload.name} compiles and runs: {error}"] = False
    _print_table(rows)
    return Report(rows, verdicts)


def _measure(workload: Workload, settings: Settings) -> Figures:
    model, options = workload.model()
    options += settings.nncc_options
    with temporary_plan() as budgeted, temporary_plan() as unbudgeted:
        budget = ["--memory-budget", f"{workload.budget_mb}MB"]
        seconds, _ = budgeted.compile_measured(model, options + budget)
        unbudgeted.compile(model, options)
        inputs, agreement = budgeted.folder / INPUTS_FILE, Agreement(workload.has_dropout)
        save_arrays(inputs, arrays := _make_inputs(budgeted))
        runtimes: Timers = {}
        for title, plan in (("nncc", budgeted), ("nncc, no budget", unbudgeted)):
            agreement.check(
                title, "mxnet" if workload.from_mxnet else "pytorch", _step(plan, arrays)
            )
            runtimes[title] = partial(_time_plan, plan)
        runtimes |= peers(workload, settings, inputs, agreement)
        rounds = [{n: time_it() for n, time_it in runtimes.items()} for _ in range(settings.rounds)]
    return {
        "shape": workload.shape,
        "budget_bytes": workload.budget_mb * 10**6,
        "compile_seconds": seconds,
        "runtimes": {name: _medians([turn[name] for turn in rounds]) for name in runtimes},
    }


def _make_inputs(plan: Plan) -> Arrays:
    data, output = plan.interface("forward").values()
    shapes, random = {"data": data["shape"], "gradient": output["shape"]}, np.random.default_rng(0)
    return {
        name: random.standard_normal(tuple(shape), np.float32) for name, shape in shapes.items()
    }


def _step(plan: Plan, arrays: Arrays) -> list[np.ndarray]:
    """The output and the weights' gradients. Saving them in a timed run would add to its peak."""
    data, output = plan.interface("forward")
    results = plan.run({data: arrays["data"], f"grad:{output}": arrays["gradient"]})
    results.pop(f"grad:{data}", None)
    return [results.pop(output), *results.values()]


def _time_plan(plan: Plan) -> Figures:
    report = plan.report({}, ["--profile", "--seconds", "0"])
    arena = report["arena_bytes"]
    buffers = plan.interface("forward", "backward").values()
    buffer_bytes = sum(np.dtype(t["dtype"]).itemsize * math.prod(t["shape"]) for t in buffers)
    accounted = arena + plan.path.stat().st_size + buffer_bytes

    def recomputation(key: str) -> float:
        extra = sum(step[key] for step in report["steps"] if step["recomputes"])
        return extra / (sum(step[key] for step in report["steps"]) - extra)

    return {
        "step_ms": report["median_ms"],
        "peak_bytes": report["peak_rss_bytes"],
        "arena_bytes": arena,
        "overhead_bytes": report["peak_rss_bytes"] - accounted,
        "predicted_extra": recomputation("predicted_ms"),
        "measured_extra": recomputation("ms"),
    }


def _medians(rounds: list[Figures]) -> Figures:
    """Empty if the runtime failed in any round."""
    keys = rounds[0] if all(rounds) else {}
    return {key: statistics.median(figures[key] for figures in rounds) for key in keys}


def _judge(name: str, row: Figures) -> dict[str, bool]:
    runtimes = row["runtimes"]
    ours = runtimes["nncc"]
    figures = [
        ("arena, MB", ours["arena_bytes"] / 1e6, row["budget_bytes"] / 1e6),
        ("compile time, s", row["compile_seconds"], _COMPILE_SECONDS),
        ("other resident memory, MB", ours["overhead_bytes"] / 1e6, _OVERHEAD_MB),
        ("step / unbudgeted", ours["step_ms"] / runtimes["nncc, no budget"]["step_ms"], _SLOWDOWN),
    ]
    if "PyTorch" in runtimes:
        theirs = runtimes["PyTorch"].get("step_ms", math.nan)
        figures.append(("step / PyTorch's", ours["step_ms"] / theirs, 1))
    return {
        f"{name} {title}: {figure:.2f}, at most {limit:g}": figure <= limit
        for title, figure, limit in figures
    }


def _print_table(rows: dict[str, Figures]) -> None:
    """With a column for each network."""
    columns = [_cells(row) for row in rows.values()]
    lines = ([title, *(column[title] for column in columns)] for title in next(iter(columns), {}))
    print_table(["", *rows], lines)


def _cells(row: Figures) -> dict[str, str]:
    def megabytes(size: float) -> str:
        return f"{size / 1e6:,.0f} MB"

    def step(figures: Figures) -> str:
        return f"{figures['step_ms'] / 1e3:.2f} s, {megabytes(figures['peak_bytes'])}"

    ours = row["runtimes"]["nncc"]
    extra = f"{ours['predicted_extra']:.1%}, {ours['measured_extra']:.1%}"
    return {
        "Input": "x".join(map(str, row["shape"])),
        "Budget": megabytes(row["budget_bytes"]),
        "Arena": megabytes(ours["arena_bytes"]),
        "Arena with no budget": megabytes(row["runtimes"]["nncc, no budget"]["arena_bytes"]),
        "Compile time": f"{row['compile_seconds']:.1f} s",
        "Recomputation: predicted, measured": extra,
        "Other resident memory": megabytes(ours["overhead_bytes"]),
        **{name: step(run) if run else "failed" for name, run in row["runtimes"].items()},
    }
