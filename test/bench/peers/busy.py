"""Latency while other processes want the same cores, beside ONNX Runtime's."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

from bench.peers.cases import CASES
from bench.report import Report
from bench.table import print_table, three_digits
from bench.timers import Settings, Timing, interleave
from frameworks.environments import SetupError
from frameworks.nncc import temporary_plan

_PEER = "ONNX Runtime"
_NETWORKS = ("ResNet-50", "MobileNetV2")
_MOST_SLOWDOWN = 1.2


def run(settings: Settings, only: re.Pattern[str]) -> Report:
    cases = [case for case in CASES if case.network in _NETWORKS and case.shape[0] == 1]
    if not (cases := [case for case in cases if only.search(case.name)]):
        raise SetupError("--only matches no case")
    rows: dict[str, dict[str, Timing]] = {}
    for case in cases:
        print(f"Measuring {case.name}", file=sys.stderr)
        with temporary_plan() as plan:
            contest = case.prepare(settings, plan.folder)
            plan.compile(contest.model, [*contest.options, *settings.nncc_options])
            ours, peer = {"nncc": contest.task.timer(plan)}, {_PEER: contest.peers[_PEER]}
            for count in (1, 2):
                with _busy_processes(count):
                    rows[f"{case.name}, {count} busy"] = interleave(ours, peer, settings.rounds)
    titles = ["Case", "nncc mean", "99th percentile", f"{_PEER} mean", "99th percentile"]
    print_table(titles, ([name, *_cells(row)] for name, row in rows.items()))
    figures = {name: {n: asdict(timing) for n, timing in row.items()} for name, row in rows.items()}
    return Report(figures, _judge(rows))


@contextmanager
def _busy_processes(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: 0"]))
            stack.callback(process.kill)
        yield


def _cells(row: dict[str, Timing]) -> list[str]:
    return [three_digits(ms) for timing in row.values() for ms in (timing.mean_ms, timing.p99_ms)]


def _judge(rows: dict[str, dict[str, Timing]]) -> dict[str, bool]:
    slowdowns = {
        f"{name}, {figure}": getattr(row["nncc"], figure) / getattr(row[_PEER], figure)
        for name, row in rows.items()
        for figure in ("mean_ms", "p99_ms")
    }
    return {
        f"{title} over {_PEER}'s: {slowdown:.2f}, at most {_MOST_SLOWDOWN}": (
            slowdown <= _MOST_SLOWDOWN
        )
        for title, slowdown in slowdowns.items()
    }
