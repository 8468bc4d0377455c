"""Writes what check.py has found so far as Markdown."""

import statistics
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gpu_check.cases import PRECISIONS

Results = dict[str, dict[str, Any]]
_RUNTIMES = ("nncc", "tuned", "channels-first", "channels-last", "compiled")


def table(head: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    names = list(head)
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _cell(result: dict[str, Any]) -> str:
    return f"{result['ms']:.2f} ms, {result['device_mb']:,.0f} MB" if "ms" in result else ""


def _speeds(results: Results, precision: str) -> str:
    rows, ratios = [], []
    for case in [
        job.split()[1]
        for job in results
        if job.startswith("nncc ") and job.endswith(f" {precision}")
    ]:
        found = {runtime: results.get(f"{runtime} {case} {precision}", {}) for runtime in _RUNTIMES}
        eager = [found[r]["ms"] for r in ("channels-first", "channels-last") if "ms" in found[r]]
        ratio = min(eager) / found["nncc"]["ms"] if eager and "ms" in found["nncc"] else None
        ratios += [ratio] if ratio else []
        rows.append([case, *map(_cell, found.values()), f"{ratio:.2f}" if ratio else ""])
    mean = f"Geometric mean: {statistics.geometric_mean(ratios):.2f}" if ratios else ""
    head = [
        "Case",
        "nncc",
        "nncc, tuned",
        "PyTorch",
        "channels last",
        "torch.compile",
        "Eager / nncc",
    ]
    return f"## {precision}\n\n{table(head, rows)}\n\n{mean}"


def _profile(job: str, result: dict[str, Any]) -> str:
    by_kind: Counter[tuple[str, str]] = Counter()
    for step in result["steps"]:
        by_kind[step["kernel"], step["implementation"]] += step["ms"]
    kinds = [[*kind, f"{ms:.3f}"] for kind, ms in by_kind.most_common()]
    slowest = [
        [
            s["kernel"],
            s["shape"],
            f"{s['ms']:.3f}",
            f"{s['runs'] * s['moved_bytes'] / s['ms'] / 1e6:,.0f}",
            s["engine"]["rank"] if "engine" in s else "",
        ]
        for s in sorted(result["steps"], key=lambda step: -step["ms"])[:12]
        if s["ms"] > 0
    ]
    return "\n\n".join(
        [
            f"## Profile of {job}",
            f"{result['launches']} launches move {result['moved_mb']:,.0f} MB. cuDNN's first choice"
            f" fits the workspace in {result['first_choices']} of {result['convolutions']} steps.",
            *result["fallbacks"],
            table(["Kernel", "Runs on", "ms"], kinds),
            table(["Slowest steps", "Result", "ms", "GB/s", "Engine's rank"], slowest),
        ]
    )


def write_report(results: Results, path: Path) -> None:
    checks = [
        [job, "passed" if result["passed"] else "FAILED"]
        for job, result in results.items()
        if "passed" in result
    ]
    parts = [
        "# gpu-check\n\nresults.json has every step, and the output of whatever failed.",
        table(["Check", "Result"], checks),
        *(_speeds(results, precision) for precision in PRECISIONS),
        *(_profile(job, result) for job, result in results.items() if "steps" in result),
    ]
    path.write_text("\n\n".join(parts) + "\n")
