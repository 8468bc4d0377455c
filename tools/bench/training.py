"""Training steps under a memory budget, beside PyTorch's checkpointing and MXNet's mirroring."""

import math
import re
import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tools.bench.measure import Figures, Settings, time_peer
from tools.bench.report import Report
from tools.frameworks import mxnet_zoo, pytorch_zoo
from tools.frameworks.environments import MXNET, PYTORCH, Environment, SetupError
from tools.frameworks.jobs import WorkerError
from tools.frameworks.nncc import Plan, ProgramError, shape_options, temporary_plan
from tools.frameworks.pytorch_layers import Layer, nn

_COMPILE_SECONDS = 60
_OVERHEAD_MB = 80
_SLOWDOWN = 1.25


@dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, ...]
    budget_mb: int
    in_pytorch: Layer
    in_mxnet: str
    # Whether nncc gets MXNet's symbol rather than PyTorch's export.
    from_mxnet: bool = False
    input_gradient: bool = False

    def model(self) -> tuple[Path, list[str]]:
        """The file to compile, and the options that go with it."""
        if self.from_mxnet:
            model, params = mxnet_zoo.workload(self.in_mxnet, self.shape)
        else:
            model, params = pytorch_zoo.export_module(self.name, self.in_pytorch, self.shape)
        options = ["--train", "--params", str(params), *shape_options({"data": self.shape})]
        return model, options + (["--input-gradient", "data"] if self.input_gradient else [])


WORKLOADS = [
    Workload(
        "densenet3d", (32, 3, 16, 112, 112), 1200, nn.DenseNet3d(), "densenet3d", from_mxnet=True
    ),
    Workload(
        "unet", (10, 3, 256, 256), 750, nn.UNet(), "unet", from_mxnet=True, input_gradient=True
    ),
    Workload("resnet50", (32, 3, 224, 224), 900, nn.resnet50(), "resnet50_v1"),
    Workload("mobilenet-v2", (10, 3, 512, 512), 800, nn.mobilenet_v2(), "mobilenetv2_1.0"),
]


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
        runtimes: dict[str, Callable[[], Figures]] = {
            "nncc": partial(_time_plan, budgeted),
            "nncc, no budget": partial(_time_plan, unbudgeted),
            **_peers(workload, settings),
        }
        rounds = [{n: time_it() for n, time_it in runtimes.items()} for _ in range(settings.rounds)]
    return {
        "shape": workload.shape,
        "budget_bytes": workload.budget_mb * 10**6,
        "compile_seconds": seconds,
        "runtimes": {name: _medians([turn[name] for turn in rounds]) for name in runtimes},
    }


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


def _peers(workload: Workload, settings: Settings) -> dict[str, Callable[[], Figures]]:
    job = settings.peer_job(
        module=workload.in_pytorch,
        network=workload.in_mxnet,
        shape=workload.shape,
        input_gradient=workload.input_gradient,
    )
    candidates = [
        ("PyTorch", PYTORCH, settings.pytorch, False),
        ("PyTorch, checkpointed", PYTORCH, settings.pytorch, True),
        ("MXNet", MXNET, settings.mxnet, False),
        ("MXNet, mirrored", MXNET, settings.mxnet, True),
    ]

    def time_it(title: str, environment: Environment, recompute: bool) -> Figures:
        module = f"{environment.name}_training_timing"
        try:
            return time_peer(environment, job | {"recompute": recompute}, module)
        except WorkerError as error:
            print(f"{title}: {error}", file=sys.stderr)
            return {}

    return {
        title: partial(time_it, title, environment, recompute)
        for title, environment, applies, recompute in candidates
        if applies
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
    """In Markdown, with a column for each network."""
    columns = [_cells(row) for row in rows.values()]

    def print_line(title: str, cells: Iterable[str]) -> None:
        print(f"| {title:<36} |" + "".join(f" {cell:>20} |" for cell in cells))

    print_line("", rows)
    print("|---" * (1 + len(rows)) + "|")
    for title in next(iter(columns), {}):
        print_line(title, (column[title] for column in columns))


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
