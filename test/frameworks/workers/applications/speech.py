"""Fetches Piper's voice, and has it speak for a voice detector to hear."""

import shutil
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from frameworks.workers.protocol import Job, serve


def speak(job: Job, folder: Path) -> None:
    for suffix in ("", ".json"):
        source = hf_hub_download("rhasspy/piper-voices", job["voice"] + suffix)
        shutil.copyfile(source, folder / f"voice.onnx{suffix}")
    voice = PiperVoice.load(folder / "voice.onnx")
    rate = voice.config.sample_rate
    chunks = voice.synthesize(job["text"], SynthesisConfig(noise_scale=0, noise_w_scale=0))
    sound = np.concatenate([np.pad(chunk.audio_float_array, (rate, 0)) for chunk in chunks])
    resampled = np.interp(np.arange(0, sound.size, rate / 16000), np.arange(sound.size), sound)
    np.save(folder / "speech.npy", resampled.astype(np.float32))


if __name__ == "__main__":
    serve(speak)
