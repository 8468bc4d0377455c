"""Runs a package from PyPI on its usual work, with ONNX Runtime's session class or with nncc's."""

import json
import sys
import sysconfig
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from frameworks.workers.protocol import Arrays, Job, import_nncc, save_arrays
from frameworks.workers.timing.loop import durations_ms, status_bytes

# Each function below imports a package. Its result opens the models, and gives the work.
Work = Callable[[], Arrays]

_PAGES = [
    (640, 480),
    (1240, 1754),
    (800, 800),
    (1700, 900),
    (595, 842),
    (1000, 300),
    (1400, 1980),
    (330, 510),
]


def rapidocr(job: Job) -> Callable[[], Work]:
    from PIL import Image, ImageDraw
    from rapidocr_onnxruntime import RapidOCR

    def draw(width: int, height: int) -> np.ndarray:
        page, words = Image.new("RGB", (width, height), "white"), job["text"].split()
        for line, top in enumerate(range(20, height - 50, max(height // 10, 60))):
            count = 1 + (line * 5 + 2) % (width // 110)
            ImageDraw.Draw(page).text(
                (20, top), " ".join(words[line:][:count]), "black", font_size=28
            )
        return np.asarray(page)

    pages = [draw(*size) for size in _PAGES]

    def work(engine: Any) -> Arrays:
        lines = [line for page in pages for line in engine(page)[0]]
        return dict(
            zip(("boxes", "texts", "scores"), map(np.array, zip(*lines, strict=True)), strict=True)
        )

    return lambda: partial(work, RapidOCR())


def magika(job: Job) -> Callable[[], Work]:
    from magika import Magika

    library = Path(sysconfig.get_path("stdlib"))
    files = sorted(library.glob("json/*.py")) + sorted(library.glob("idlelib/*.*"))[:60]
    files += sorted(library.glob("idlelib/Icons/*")) + sorted(library.glob("lib-dynload/*"))[:10]

    def work(engine: Any) -> Arrays:
        results = [*engine.identify_paths(files), *map(engine.identify_path, files[:10])]
        return {
            "labels": np.array([str(result.output.label) for result in results]),
            "scores": np.array([result.score for result in results]),
        }

    return lambda: partial(work, Magika())


def silero(job: Job) -> Callable[[], Work]:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    speech = torch.from_numpy(np.load(Path(job["speech"], "speech.npy")))

    def work(model: Any) -> Arrays:
        stretches = get_speech_timestamps(speech, model)
        return {
            "stretches": np.array([[each["start"], each["end"]] for each in stretches]),
            "probabilities": model.audio_forward(speech, 16000).numpy(),
        }

    return lambda: partial(work, load_silero_vad(onnx=True))


def piper(job: Job) -> Callable[[], Work]:
    from piper import PiperVoice, SynthesisConfig

    # With noise, no two runs agree.
    settings = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def work(voice: Any) -> Arrays:
        chunks = voice.synthesize(job["text"], settings)
        return {"sound": np.concatenate([chunk.audio_float_array for chunk in chunks])}

    return lambda: partial(work, PiperVoice.load(Path(job["speech"], "voice.onnx")))


def main() -> None:
    job, sessions = json.load(sys.stdin), []
    if "cache" in job:
        nncc = import_nncc(job)

        def counted(*arguments: Any, **keywords: Any) -> Any:
            sessions.append(nncc.InferenceSession(*arguments, **keywords, cache=job["cache"]))
            return sessions[-1]

        onnxruntime.InferenceSession = counted
    load = {each.__name__: each for each in (rapidocr, magika, silero, piper)}[job["name"]](job)
    idle_bytes, start = status_bytes("VmRSS"), time.perf_counter()
    work = load()
    results = {name: y.astype("f") if y.dtype == float else y for name, y in work().items()}
    save_arrays(Path(job["outputs"]), results)
    figures = {
        "first_ms": 1e3 * (time.perf_counter() - start),
        "ms": float(np.median(durations_ms(work, job["seconds"], 1))) if job["seconds"] else 0,
        "added_bytes": status_bytes("VmHWM") - idle_bytes,
        "compilations": [session.compilations for session in sessions],
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
