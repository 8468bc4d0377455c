"""Models that generate tokens, as Optimum exports them, and what `transformers` generates."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from frameworks.environments import PROJECT_ROOT, PYTORCH
from frameworks.jobs import Worker
from frameworks.nncc import temporary_plan
from frameworks.workers.protocol import Job


@dataclass(frozen=True)
class Decoder:
    name: str
    repository: str
    task: str
    # The length of the encoder's result, if it has one.
    encoded: str = ""

    def folder(self) -> Path:
        """The ONNX files, the inputs, and the expected tokens."""
        return Worker("pytorch.decoders", PYTORCH).produce_one(self.name, asdict(self)).folder

    def options_by_file(self) -> dict[str, list[str]]:
        if not self.encoded:
            return {"model": ["--context=1024"]}
        sizes = ["--dim=batch_size=1", f"--dim=encoder_sequence_length={self.encoded}"]
        return {
            "encoder_model": sizes[:1] if self is WHISPER else sizes,
            "decoder_model": [*sizes, "--constant=input_ids=0", "--output=present.*.encoder.*"],
            "decoder_model_merged": [*sizes, "--context=448"],
        }

    @contextmanager
    def compiled(self, options: Sequence[str]) -> Iterator[Job]:
        """What workers/timing/generation.py needs to run it in nncc."""
        with ExitStack() as stack:
            plans = {}
            for file, own in self.options_by_file().items():
                plan = stack.enter_context(temporary_plan())
                plan.compile(self.folder() / f"{file}.onnx", [*own, *options])
                plans[file] = plan.path
            yield {"plans": plans, **python_package()}


def python_package() -> Job:
    """Where a worker finds nncc."""
    return {
        "home": Path(shutil.which("nncc") or "").parents[1],
        "package": PROJECT_ROOT / "runtime/python",
    }


SMOLLM2 = Decoder("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past")
WHISPER = Decoder(
    "whisper-tiny", "openai/whisper-tiny", "automatic-speech-recognition-with-past", "1500"
)
DECODERS = [
    SMOLLM2,
    Decoder("distilgpt2", "distilbert/distilgpt2", "text-generation-with-past"),
    Decoder("t5-small", "google-t5/t5-small", "text2text-generation-with-past", "1..512"),
    WHISPER,
]
