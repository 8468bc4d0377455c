"""Generating tokens: in float32 beside ONNX Runtime, and with narrow weights beside llama.cpp."""

import re
import statistics
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.report import Report
from bench.table import Cell, print_table, three_digits
from bench.timers import Peer, Settings, Task, interleave, ratio, within
from frameworks.decoders import DECODERS, SMOLLM2, Decoder, python_package
from frameworks.environments import LLAMA_CPP, ONNX_RUNTIME, SetupError
from frameworks.jobs import Worker
from frameworks.nncc import Plan, temporary_plan
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, load_arrays

_GENERATING = Peer("timing.generation", ONNX_RUNTIME)
_READING = Peer("timing.language_model", LLAMA_CPP)
_RATES = {
    "prompt": ("A prompt of 512", 1.2),
    "early": ("Tokens after 128", 0.95),
    "late": ("Tokens after 1,984", 0.95),
}
Verdicts = Iterator[tuple[str, bool]]


def _beside_onnx_runtime(
    decoders: list[Decoder], settings: Settings, figures: dict[str, Any]
) -> Verdicts:
    rows: list[list[Cell]] = []
    for decoder in decoders:
        print(f"Measuring {decoder.name}", file=sys.stderr)
        folder = decoder.folder()
        task = Task(settings, folder / INPUTS_FILE, load_arrays(folder / EXPECTED_FILE), within(0))
        files = [file for file in decoder.options_by_file() if file != "decoder_model"]
        with decoder.compiled(settings.nncc_options) as plans:
            timings = interleave(
                {"nncc": task.peer_timer(_GENERATING, **plans)},
                {"peer": task.peer_timer(_GENERATING, folder=folder, files=files)},
                settings.rounds,
            )
        ours, theirs = timings["nncc"], timings["peer"]
        figures[decoder.name] = {"nncc": asdict(ours), "onnxruntime": asdict(theirs)}
        speed = ratio(theirs, ours)
        rows.append(
            [
                decoder.name,
                three_digits(ours.median_ms),
                f"{speed:.2f}",
                ours.added_bytes / 1e6,
                theirs.added_bytes / 1e6,
            ]
        )
        yield (
            f"{decoder.name} is {speed:.2f} times as fast as ONNX Runtime, at least 1.2",
            speed >= 1.2,
        )
    print_table(["Model", "nncc ms", "ONNX Runtime", "Process MB", "Its process MB"], rows)


def _gguf(kind: str) -> Path:
    job = {"repository": SMOLLM2.repository, "kinds": ["Q8_0", "Q4_0"]}
    return (
        Worker("llama_cpp.convert", LLAMA_CPP).produce_one(SMOLLM2.name, job).folder
        / f"{kind}.gguf"
    )


def _compile(plan: Plan, weights: str, settings: Settings) -> dict[str, Any]:
    state = "f32" if weights == "f32" else "f16"
    options = ["--context=2048", f"--weights={weights}", f"--state-type={state}"]
    plan.compile(SMOLLM2.folder() / "model.onnx", [*options, *settings.nncc_options])
    return {"plan": plan.path, **python_package()}


def _ask(settings: Settings, scores: bool, **details: Any) -> Any:
    return _READING.ask(
        settings.peer_job(prose=SMOLLM2.folder() / "prose.npy", scores=scores, **details)
    )


def _beside_llama_cpp(settings: Settings, figures: dict[str, Any]) -> Verdicts:
    print("Measuring beside llama.cpp", file=sys.stderr)
    with temporary_plan() as plan:
        ours = _compile(plan, "int8", settings)
        sizes = {
            "plan": (plan.path.stat().st_size, 150),
            "arena": (plan.inspect()["arena_bytes"], 56),
            "process": (plan.report({}, ["--bench", "--seconds=0"])["peak_rss_bytes"], 220),
        }
        rounds = [
            [
                _ask(settings, False, **job)
                for job in (
                    ours,
                    *({"gguf": _gguf("Q8_0"), "flash": flash} for flash in (False, True)),
                )
            ]
            for _ in range(settings.rounds)
        ]
    figures["llama.cpp"] = {"bytes": sizes, "rates": rounds}
    for name, (size, most) in sizes.items():
        yield f"the {name} takes {size / 1e6:.1f} MB, at most {most}", size <= most * 1e6

    rows = []
    for key, (title, least) in _RATES.items():
        pairs = [(own[key], max(peer[key] for peer in peers)) for own, *peers in rounds]
        speed = statistics.median(a / b for a, b in pairs)
        rows.append([title, *map(statistics.median, zip(*pairs, strict=True)), f"{speed:.2f}"])
        yield (
            f"{title.lower()}: {speed:.2f} times llama.cpp's rate, at least {least}",
            speed >= least,
        )
    print_table(["Tokens a second", "nncc", "llama.cpp", "Ratio"], rows)


def _perplexities(settings: Settings, figures: dict[str, Any]) -> Verdicts:
    print("Measuring perplexities", file=sys.stderr)
    found = figures["perplexity"] = {
        kind: _ask(settings, True, gguf=_gguf(kind), flash=True) for kind in ("Q8_0", "Q4_0")
    }
    for weights in ("f32", "int8", "int4"):
        with temporary_plan() as plan:
            found[weights] = _ask(settings, True, **_compile(plan, weights, settings))
    print_table(
        ["Weights", "Perplexity"], ([kind, f"{value:.3f}"] for kind, value in found.items())
    )
    growth = found["int8"] / found["f32"] - 1
    yield f"int8 moves the perplexity by {growth:+.2%}, at most 0.5%", abs(growth) <= 0.005
    yield "int4's perplexity is below Q4_0's", found["int4"] < found["Q4_0"]


def run(settings: Settings, only: re.Pattern[str]) -> Report:
    figures: dict[str, Any] = {}
    verdicts: dict[str, bool] = {}
    if decoders := [decoder for decoder in DECODERS if only.search(decoder.name)]:
        verdicts.update(_beside_onnx_runtime(decoders, settings, figures))
    if only.search("llama.cpp"):
        verdicts.update(_beside_llama_cpp(settings, figures))
    if only.search("perplexity"):
        verdicts.update(_perplexities(settings, figures))
    if not figures:
        raise SetupError("--only matches no case")
    return Report(figures, verdicts)
