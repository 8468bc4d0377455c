"""Speed on models of many kinds, each at one shape, most of them as their makers publish them."""

import re
import statistics
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from bench.peers.cases import NETWORKS, OPENVINO_DEFAULT, onnx_peers
from bench.report import Report
from bench.table import print_table, three_digits
from bench.timers import IN_FLOAT32, ROUNDED, Settings, Task, Timing, interleave, ratio
from frameworks import pytorch_zoo
from frameworks.environments import PUBLISHED_MODELS, SetupError
from frameworks.example import Example
from frameworks.jobs import Worker
from frameworks.nncc import temporary_plan
from frameworks.published import OCR_FILE, PIPER_FILE
from frameworks.pytorch_zoo import Network, exported
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE

_PEERS = ["ONNX Runtime", "OpenVINO"]
_QUANTIZED = "MiniLM, its `model_quantized.onnx`"


@dataclass(frozen=True)
class _File:
    """An ONNX file in a Hugging Face repository, or else in a Python package."""

    file: str
    # A kind that workers/onnx/published.py makes up, or a file of them.
    inputs: str | Path
    shape: tuple[int, ...] = ()
    repository: str | None = None
    # Leaves out what comes before this node.
    first_node: str | None = None

    def example(self) -> Example:
        worker = Worker("onnx.published", PUBLISHED_MODELS)
        folder = worker.produce_one(self.file, asdict(self)).folder
        return Example(folder / "model.onnx", folder / INPUTS_FILE, folder / EXPECTED_FILE)


def _named(name: str) -> Example:
    return exported(pytorch_zoo.named(name))


def _quantized_minilm() -> Example:
    repository, tokens = pytorch_zoo.named("minilm").identifier, _named("minilm").inputs_file
    return _File("onnx/model_quantized.onnx", tokens, repository=repository).example()


_CASES: dict[str, Callable[[], Example]] = {
    **{n: partial(exported, NETWORKS[n]) for n in ("ResNet-50", "ResNet-34", "MobileNetV2")},
    "EfficientNet-B0": partial(_named, "efficientnet-b0"),
    # OpenVINO cannot read the other exporter's file.
    "ConvNeXt-T": partial(exported, Network("convnext-script", "torchvision", "convnext_tiny")),
    "ViT-B/16": partial(_named, "vit-base"),
    "MiniLM, 128 tokens": partial(_named, "minilm"),
    _QUANTIZED: _quantized_minilm,
    "Whisper tiny's encoder": partial(
        exported, Network("whisper-tiny", "whisper", "openai/whisper-tiny", (1, 80, 3000))
    ),
    "Causal attention, 2,048 tokens": partial(
        exported, Network("attention", "small", "attention", (1, 2048, 512))
    ),
    "Magika": _File("magika/models/standard_v3_3/model.onnx", "bytes", (1, 2048)).example,
    "RapidOCR detection, 736x736": _File(OCR_FILE.format("det"), "page", (1, 3, 736, 736)).example,
    "RapidOCR recognition, 48x320": _File(OCR_FILE.format("rec"), "page", (1, 3, 48, 320)).example,
    "Piper's vocoder, 200 frames": _File(
        PIPER_FILE,
        "noise",
        (1, 192, 200),
        repository="rhasspy/piper-voices",
        first_node="/dec/conv_pre/Conv",
    ).example,
}


_TRANSFORMERS = list(_CASES)[5:10]


@dataclass(frozen=True)
class _Row:
    ours: Timing
    in_bfloat: Timing
    peers: dict[str, Timing]
    arena_bytes: int

    def speed(self) -> float:
        """Beside the faster peer in float32."""
        return min(ratio(self.peers[name], self.ours) for name in _PEERS if name in self.peers)

    def bfloat_speed(self) -> float:
        return ratio(self.peers[OPENVINO_DEFAULT], self.in_bfloat)

    def cells(self) -> list[str]:
        rounding = self.peers.get(OPENVINO_DEFAULT)
        return [
            three_digits(self.ours.median_ms),
            three_digits(self.arena_bytes / 1e6),
            *(
                f"{ratio(self.peers[name], self.ours):.2f}" if name in self.peers else "wrong"
                for name in _PEERS
            ),
            three_digits(self.in_bfloat.median_ms),
            f"{self.bfloat_speed():.2f}" if rounding else "wrong",
            f"{self.in_bfloat.error:.2%}",
            f"{rounding.error:.2%}" if rounding else "",
        ]


def _verdicts(rows: dict[str, _Row]) -> dict[str, bool]:
    speeds = {name: row.speed() for name, row in rows.items()}
    rounded = [row for row in rows.values() if OPENVINO_DEFAULT in row.peers]
    figures = [
        ("transformers", statistics.geometric_mean(speeds[name] for name in _TRANSFORMERS), 1.25),
        ("all", statistics.geometric_mean(speeds.values()), 1.2),
        (f"the slowest, {min(speeds, key=speeds.__getitem__)}", min(speeds.values()), 1),
        ("bf16", statistics.geometric_mean(row.bfloat_speed() for row in rounded), 1.05),
    ]
    return {
        f"{label}: {speed:.2f} times the peer's speed, at least {least}": speed >= least
        for label, speed, least in figures
    }


def run(settings: Settings, only: re.Pattern[str]) -> Report:
    if not (names := list(filter(only.search, _CASES))):
        raise SetupError("--only matches no case")
    rows = {name: _measure(name, settings) for name in names}
    titles = [
        "Case",
        "nncc ms",
        "Arena MB",
        *_PEERS,
        "bf16 ms",
        OPENVINO_DEFAULT,
        "Error",
        "Its error",
    ]
    print_table(titles, ([name, *row.cells()] for name, row in rows.items()))
    verdicts = _verdicts(rows) if len(rows) == len(_CASES) else {}
    return Report({name: asdict(row) for name, row in rows.items()}, verdicts)


def _measure(name: str, settings: Settings) -> _Row:
    print(f"Measuring {name}", file=sys.stderr)
    example = _CASES[name]()
    comparison = ROUNDED if name == _QUANTIZED else IN_FLOAT32
    task = Task(settings, example.inputs_file, example.expected(), comparison)
    with temporary_plan() as plan, temporary_plan() as rounding:
        options = [*example.compiler_options(), *settings.nncc_options]
        plan.compile(example.model, options)
        rounding.compile(example.model, [*options, "--precision=bf16"])
        ours = {"f32": task.timer(plan), "bf16": replace(task, comparison=ROUNDED).timer(rounding)}
        timings = interleave(ours, onnx_peers(task, example.model), settings.rounds)
        return _Row(timings.pop("f32"), timings.pop("bf16"), timings, plan.inspect()["arena_bytes"])
