"""Models as their makers publish them, each with options for one plan and requests to run in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from frameworks.accuracy import FRAMEWORK_TOLERANCE, Mismatch, check_detections, check_outputs
from frameworks.environments import PUBLISHED_MODELS, PYTORCH
from frameworks.example import Example
from frameworks.jobs import Worker
from frameworks.workers.protocol import Arrays

# See workers/onnx/requests.py.
Request = dict[str, Any]

OCR_FILE = "rapidocr_onnxruntime/models/ch_PP-OCRv4_{}_infer.onnx"
PIPER_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@dataclass(frozen=True)
class Published:
    name: str
    options: Sequence[str]
    requests: Sequence[Request]
    # In the repository, or else in a Python package.
    file: str = ""
    repository: str | None = None
    # In place of a file: a job for workers/pytorch/whole_models.py.
    export: dict[str, str] = field(default_factory=dict)
    cut_at: tuple[str, ...] = ()
    tolerance: float = FRAMEWORK_TOLERANCE
    is_quick: bool = True

    @property
    def is_detector(self) -> bool:
        return "detector" in self.export

    def check(self, actual: Arrays, expected: Arrays) -> float:
        """Returns the error, or for a detector the share of the rows that it has missed."""
        if not self.is_detector:
            return check_outputs(actual, expected, self.tolerance)
        if not all(map(len, expected.values())):
            raise Mismatch("ONNX Runtime finds no boxes, so there is nothing to compare")
        batches = ({name: rows[None] for name, rows in each.items()} for each in (actual, expected))
        return 1 - check_detections(next(batches), next(batches))

    def examples(self) -> list[Example]:
        file = self.file
        if self.export:
            exporter = Worker("pytorch.whole_models", PYTORCH)
            file = str(
                exporter.produce_one(self.export.get("detector", self.name), self.export).folder
                / "model.onnx"
            )
        job = {
            "file": file,
            "repository": self.repository,
            "outputs": self.cut_at,
            "requests": self.requests,
        }
        folder = Worker("onnx.requests", PUBLISHED_MODELS).produce_one(self.name, job).folder
        return [
            Example(
                folder / "model.onnx",
                folder / f"inputs{n}.npz",
                folder / f"expected{n}.npz",
                cut_at=self.cut_at,
                needs_shapes=False,
            )
            for n in range(len(self.requests))
        ]


def sentences(count: int, tokens: int) -> Request:
    return {
        "batch_size": count,
        "sequence_length": tokens,
        "attention_mask": 1,
        "token_type_ids": 0,
    }


def page(count: int, height: int, width: int) -> Request:
    sizes = {
        f"p2o.DynamicDimension.{axis}": size for axis, size in enumerate((count, height, width))
    }
    return {"x": "page", **sizes}


def _line(count: int, width: int) -> Request:
    return {"x": "page", "p2o.DynamicDimension.0": count, "?": 48, "p2o.DynamicDimension.1": width}


def _sound(count: int, rate: int) -> Request:
    return {"input[0]": count, "input[1]": rate * 36 // 1000, "state[1]": count, "sr": rate}


def _phonemes(count: int) -> Request:
    return {"batch_size": 1, "phonemes": count, "input_lengths": count, "scales": [0, 1, 0]}


def _detector(name: str, network: str, *options: str, is_quick: bool = False) -> Published:
    sizes = [(300, 400), (480, 360), (211, 333)]
    return Published(
        name,
        ["--dim=height=200..480", "--dim=width=200..640", *options],
        [{"image": "photo", "height": height, "width": width} for height, width in sizes],
        export={"detector": network},
        is_quick=is_quick,
    )


def _text(past: int, new: int) -> Request:
    return {
        "batch_size": 1,
        "sequence_length": new,
        "past_sequence_length": past,
        "past_sequence_length + sequence_length": past + new,
        "attention_mask": 1,
        "position_ids": list(range(past, past + new)),
    }


def _speech(past: int, new: int) -> Request:
    return {
        "batch_size": 1,
        "decoder_sequence_length": new,
        "past_decoder_sequence_length": past,
        "encoder_sequence_length": 1500,
        "use_cache_branch": past > 0,
    }


MODELS = [
    Published(
        "minilm",
        ["--dim=batch_size=1..32", "--dim=sequence_length=1..512"],
        [sentences(1, 1), sentences(3, 77), sentences(32, 8), sentences(2, 512)],
        "onnx/model.onnx",
        "Xenova/all-MiniLM-L6-v2",
    ),
    Published(
        "ocr-detection",
        ["--shape=x=1x3x32..2560x32..2560", "--memory-budget=120MB"],
        [page(1, 32, 64), page(1, 736, 736), page(1, 1280, 960), page(1, 2560, 2560)],
        OCR_FILE.format("det"),
        # On the largest page, ONNX Runtime's own settings move the result by 1.5e-3.
        tolerance=5e-3,
    ),
    Published(
        "ocr-recognition",
        ["--shape=x=1..6x3x48x16..2048"],
        [_line(1, 16), _line(6, 320), _line(2, 1011)],
        OCR_FILE.format("rec"),
    ),
    Published(
        "silero",
        ["--shape=input=1..8x288..576", "--dim=state[1]=input[0]"],
        [_sound(1, 16000), _sound(8, 16000), _sound(3, 8000)],
        "silero_vad/data/silero_vad.onnx",
    ),
    Published(
        "piper",
        ["--dim=batch_size=1", "--dim=phonemes=1..400", "--bound=2000"],
        [_phonemes(3), _phonemes(40), _phonemes(150)],
        PIPER_FILE,
        "rhasspy/piper-voices",
        # Its vocoder magnifies rounding: ONNX Runtime's own settings move the result by 4e-4.
        tolerance=5e-3,
    ),
    Published(
        "kokoro",
        ["--dim=sequence_length=3..128", "--bound=1000"],
        [{"sequence_length": count, "speed": 1} for count in (5, 20, 60)],
        "onnx/model.onnx",
        "onnx-community/Kokoro-82M-v1.0-ONNX",
        # Beyond the phase of its source, even ONNX Runtime's own settings give unlike results.
        cut_at=(
            "/encoder/F0_proj/Conv_output_0",
            "/encoder/N_proj/Conv_output_0",
            "/decoder/decoder/generator/LeakyRelu_output_0",
            "/decoder/decoder/generator/m_source/l_sin_gen/Resize_1_output_0",
        ),
        tolerance=1e-3,
        is_quick=False,
    ),
    _detector("ssdlite", "ssdlite320_mobilenet_v3_large", is_quick=True),
    _detector("faster-rcnn", "fasterrcnn_mobilenet_v3_large_320_fpn"),
    _detector("mask-rcnn", "maskrcnn_resnet50_fpn"),
    Published(
        "distilgpt2",
        ["--dim=batch_size=1", "--dim=sequence_length=1..256", "--dim=past_sequence_length=0..768"],
        [_text(0, 9), _text(9, 1), _text(700, 5)],
        export={
            "repository": "distilbert/distilgpt2",
            "task": "text-generation-with-past",
            "file": "model.onnx",
        },
        is_quick=False,
    ),
    Published(
        "whisper-decoder",
        [
            "--dim=batch_size=1",
            "--dim=decoder_sequence_length=1..8",
            "--dim=past_decoder_sequence_length=0..440",
            "--dim=encoder_sequence_length=1500",
        ],
        [_speech(0, 4), _speech(4, 1), _speech(300, 1)],
        export={
            "repository": "openai/whisper-tiny",
            "task": "automatic-speech-recognition-with-past",
            "file": "decoder_model_merged.onnx",
        },
        is_quick=False,
    ),
]
