"""Whole steps of PyTorch modules with nncc's Trainer, beside plain and checkpointed PyTorch."""

import json
import re
import sys
from dataclasses import asdict, dataclass, field
from typing import Any

from bench.report import Report
from bench.table import print_table
from bench.timers import KEEPING_ALLOCATOR, Figures, Settings
from frameworks.decoders import python_package
from frameworks.environments import PYTORCH
from frameworks.jobs import Worker, WorkerError
from frameworks.nncc import temporary_plan
from frameworks.pytorch_layers import Layer, nn
from frameworks.workers.protocol import INPUTS_FILE, Job, load_arrays

_OVER_CHECKPOINTED, _OVER_PLAIN = 1.2, 1.3
_FURTHER = 5


@dataclass(frozen=True)
class Task:
    name: str
    # A repository of Hugging Face's, or a network.
    model: str | Layer
    shape: tuple[int, ...]
    budget_mb: int | None
    # Float64 would take long on the real one.
    small_shape: tuple[int, ...]
    # The layers that get LoRA's adapters.
    adapted: tuple[str, ...] = ()
    frozen_norms: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    def job(self) -> Job:
        return python_package() | asdict(self)


_SMOLLM2 = ("HuggingFaceTB/SmolLM2-135M-Instruct", (1, 512), 100, (1, 32), ("q_proj", "v_proj"))
TASKS = [
    Task("smollm2", *_SMOLLM2),
    Task("smollm2-int8", *_SMOLLM2, options={"weights": "int8"}),
    Task("distilgpt2", "distilbert/distilgpt2", (4, 256), 100, (2, 32), ("c_attn",)),
    Task("distilbert", "distilbert/distilbert-base-uncased", (16, 128), 950, (4, 16)),
    Task("unet", nn.UNet(), (10, 3, 256, 256), 520, (1, 3, 256, 256)),
    Task("resnet18", nn.resnet18(), (1, 3, 2048, 2048), 250, (1, 3, 128, 128), frozen_norms=True),
    Task(
        "densenet3d",
        nn.DenseNet3d(),
        (32, 3, 16, 112, 112),
        700,
        (2, 3, 16, 32, 32),
        options={"precision": "bf16"},
    ),
    *(
        Task(name, getattr(nn, name)(), (10, 3, 512, 512), None, (8, 3, 64, 64))
        for name in ("resnet34", "mnasnet1_0", "mobilenet_v2")
    ),
]


def _ask(module: str, job: Job, variables: tuple[tuple[str, str], ...] = ()) -> Figures:
    process = Worker(module, PYTORCH, variables).run(job)
    if process.returncode:
        raise WorkerError(f"{job['name']}: {process.stderr.strip()}")
    return json.loads(process.stdout.splitlines()[-1])


def _time_nncc(task: Task, settings: Settings, budget: str | None) -> Figures:
    options = task.options | {"threads": settings.threads, "memory_budget": budget}
    with temporary_plan() as plan:
        files = {"plan": plan.path, "inputs": plan.folder / INPUTS_FILE}
        job = task.job() | files | {"threads": settings.threads, "steps": 3, "trainer": options}
        figures = _ask("timing.finetuning", job)
        alone = plan.report(load_arrays(files["inputs"]), ["--bench", "--seconds", "0"])
    return figures | {"arena_bytes": alone["arena_bytes"], "alone_bytes": alone["peak_rss_bytes"]}


def _time_pytorch(task: Task, settings: Settings, recompute: bool) -> Figures:
    """The allocator that keeps freed memory is the faster, and the default one the leaner."""
    job = task.job() | {"threads": settings.threads, "recompute": recompute}
    lean = _ask("timing.finetuning", job | {"steps": 2})
    fast = _ask("timing.finetuning", job | {"steps": 3}, KEEPING_ALLOCATOR)
    return lean | {"step_ms": min(lean["step_ms"], fast["step_ms"])}


def _cells(name: str, row: Figures) -> list[str]:
    def step(figures: Figures, size: str = "peak_bytes") -> str:
        return f"{figures['step_ms'] / 1e3:.2f} s, {figures[size] / 1e6:,.0f} MB"

    ours = row["nncc"]
    sizes = (f"{ours[key] / 1e6:,.0f} MB" for key in ("alone_bytes", "peak_bytes"))
    return [
        name,
        step(ours, "arena_bytes"),
        *sizes,
        f"{ours['compile_seconds']:.0f} s",
        step(row["no budget"], "arena_bytes"),
        *(step(row[peer]) if peer in row else "" for peer in ("checkpointed", "plain")),
    ]


def run(settings: Settings, only: re.Pattern[str]) -> Report:
    rows: dict[str, Figures] = {}
    verdicts: dict[str, bool] = {}
    for task in (task for task in TASKS if task.budget_mb and only.search(task.name)):
        print(f"Measuring {task.name}", file=sys.stderr)
        try:
            budgeted = _time_nncc(task, settings, f"{task.budget_mb}MB")
        except WorkerError as error:
            verdicts[
                f"{task.name} fits {task.budget_mb} MB: {str(error).rpartition('Error: ')[2]}"
            ] = False
            continue
        row = rows[task.name] = {"nncc": budgeted, "no budget": _time_nncc(task, settings, None)}
        contests = ("nncc", "checkpointed", _OVER_CHECKPOINTED), ("no budget", "plain", _OVER_PLAIN)
        for ours, theirs, least in (
            contests if settings.pytorch and "weights" not in task.options else ()
        ):
            row[theirs] = _time_pytorch(task, settings, recompute=theirs == "checkpointed")
            speed = row[theirs]["step_ms"] / row[ours]["step_ms"]
            verdicts[f"{task.name}: {speed:.2f} times {theirs} PyTorch, at least {least}"] = (
                speed >= least
            )
    titles = ["", "nncc: step, arena", "`nncc-run`", "`Trainer`", "Start", "No budget: step, arena"]
    print_table(
        [*titles, "PyTorch, checkpointed", "PyTorch"], (_cells(*row) for row in rows.items())
    )
    return Report(rows, verdicts)


def follow(only: re.Pattern[str]) -> Report:
    """Errors against float64: the losses' largest, and the weights' as a share of their change."""
    rows = {
        task.name: _ask("training.following", task.job() | {"shape": task.small_shape})
        for task in TASKS
        if only.search(task.name) and "weights" not in task.options
    }
    keys = ["nncc_losses", "pytorch_losses", "nncc_weights", "pytorch_weights"]
    print_table(
        ["", "Losses: nncc", "PyTorch", "Weights: nncc", "PyTorch"],
        ([name, *(f"{row[key]:.1e}" for key in keys)] for name, row in rows.items()),
    )
    ratios = {name: row["nncc_weights"] / row["pytorch_weights"] for name, row in rows.items()}
    verdicts = {
        f"{name} strays {ratio:.1f} times as far as PyTorch, at most {_FURTHER}": ratio <= _FURTHER
        for name, ratio in ratios.items()
    }
    return Report(rows, verdicts)
