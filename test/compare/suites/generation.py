"""Decoders with their cache in the arena, against the tokens that `transformers` chooses."""

import os
import re
import subprocess
import tempfile
import wave
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from compare.cases import NEEDS_SLOW, Case, Options, Outcome, Status, attempt_all
from frameworks.accuracy import Mismatch
from frameworks.decoders import DECODERS, WHISPER, Decoder, python_package
from frameworks.environments import AUDIO, ONNX_RUNTIME, PROJECT_ROOT, PYTORCH
from frameworks.jobs import Worker, WorkerError
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, load_arrays


def run(options: Options) -> Iterator[Outcome]:
    cases = [Case(decoder.name, partial(_check_tokens, decoder)) for decoder in DECODERS]
    cases += [Case("chat-example", _check_chat), Case("whisper-example", _check_transcript)]
    cases.append(Case("lora-example", _check_adapter))
    for case in cases:
        if options.selects(case.name) and not options.slow:
            yield Outcome(case.name, Status.SKIPPED, NEEDS_SLOW)
    yield from attempt_all(
        (case for case in cases if options.selects(case.name) and options.slow), options
    )


def _check_tokens(decoder: Decoder) -> str:
    with decoder.compiled([]) as plans, tempfile.TemporaryDirectory() as folder:
        files = {"inputs": decoder.folder() / INPUTS_FILE, "outputs": Path(folder, "tokens.npz")}
        process = Worker("timing.generation", ONNX_RUNTIME).run({**plans, **files, "seconds": 0})
        if process.returncode:
            raise WorkerError(process.stderr)
        actual = load_arrays(files["outputs"])["0"]
    expected = load_arrays(decoder.folder() / EXPECTED_FILE)["tokens"]
    if not np.array_equal(actual, expected):
        raise Mismatch(f"token {np.argmax(actual != expected)} is the first to differ")
    return f"{len(expected)} tokens"


def _expect_of_example(script: str, arguments: list[str], typed: str, wanted: str) -> str:
    if wanted not in (printed := _run_example(script, arguments, typed)):
        raise Mismatch(f"expected '{wanted}' in: {printed}")
    return f"says '{wanted}'"


def _run_example(script: str, arguments: list[str], typed: str = "") -> str:
    place = python_package()
    libraries = next(AUDIO.python().parents[1].glob("lib/*/site-packages"))
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.run(
            [PYTORCH.python(), PROJECT_ROOT / "docs/examples" / script, *arguments],
            cwd=folder,
            env={
                **os.environ,
                "NNCC_HOME": place["home"],
                "PYTHONPATH": f"{place['package']}:{libraries}",
            },
            input=typed,
            capture_output=True,
            text=True,
        )
    if process.returncode:
        raise WorkerError(process.stderr)
    return process.stdout


def _check_adapter() -> str:
    printed = _run_example("lora/finetune.py", ["--steps=20"])
    before, after = map(float, re.findall(r"Held-out loss \w+: (.*)", printed))
    if not after < before - 0.03:
        raise Mismatch(f"the loss went from {before} to {after}")
    return f"from {before} to {after}"


def _check_chat() -> str:
    questions = "What is the capital of France?\nAnd that of Italy?\n"
    return _expect_of_example("chat/chat.py", [], questions, "Rome")


def _check_transcript() -> str:
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        with wave.open(file.name, "wb") as sound:
            sound.setparams((1, 2, 22_050, 0, "NONE", ""))
            sound.writeframes(
                (np.load(WHISPER.folder() / "speech.npy") * 32_767).astype("<i2").tobytes()
            )
        return _expect_of_example(
            "whisper/transcribe.py", [file.name], "", "weather is very nice today"
        )
