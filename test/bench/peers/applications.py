"""Packages from PyPI, with their own session class and with nncc's."""

import re
import statistics
import sys
import tempfile
from pathlib import Path

from bench.report import Report
from bench.table import print_table, three_digits
from bench.timers import Figures, Settings
from frameworks.applications import ALL, MOST_COMPILATIONS, Application
from frameworks.environments import SetupError


def _measure(application: Application, settings: Settings) -> Figures:
    print(f"Measuring {application.name}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        cold = application.start(Path(folder)).figures
        rounds = [
            [application.start(cache, settings.seconds) for cache in (Path(folder), None)]
            for _ in range(settings.rounds)
        ]
    figures = {"cold": cold, "error": max(application.check(*each) for each in rounds)}
    for key in ("ms", "first_ms", "added_bytes"):
        pairs = [(ours.figures[key], theirs.figures[key]) for ours, theirs in rounds]
        figures[key] = statistics.median(ours for ours, _ in pairs)
        figures[f"{key}_ratio"] = statistics.median(theirs / ours for ours, theirs in pairs)
    return figures | {"recompiled": sum(sum(ours.figures["compilations"]) for ours, _ in rounds)}


def run(settings: Settings, only: re.Pattern[str]) -> Report:
    if not (chosen := [each for each in ALL if only.search(each.name)]):
        raise SetupError("--only matches no case")
    figures = {each.name: _measure(each, settings) for each in chosen}
    rows = []
    verdicts: dict[str, bool] = {}
    for name, each in figures.items():
        counts, speed, memory = (
            each["cold"]["compilations"],
            each["ms_ratio"],
            each["added_bytes_ratio"],
        )
        rows.append(
            [
                name,
                three_digits(each["ms"]),
                f"{speed:.2f}",
                three_digits(each["added_bytes"] / 1e6),
                f"{memory:.2f}",
                f"{each['first_ms_ratio']:.2f}",
                ", ".join(map(str, counts)),
                f"{(each['cold']['first_ms'] - each['first_ms']) / 1e3:.1f}",
            ]
        )
        verdicts |= {
            f"{name} is {speed:.2f} times as fast as on ONNX Runtime, above 1": speed > 1,
            f"{name} takes {memory:.2f} times the memory on ONNX Runtime, above 1": memory > 1,
            f"{name} compiles {counts} times, at most {MOST_COMPILATIONS} for each model, and then "
            f"{each['recompiled']}": max(counts) <= MOST_COMPILATIONS and not each["recompiled"],
        }
    heads = ["Package", "nncc ms", "ONNX Runtime", "MB", "ONNX Runtime", "Its start"]
    print_table([*heads, "Compilations", "Their seconds"], rows)
    return Report(figures, verdicts)
