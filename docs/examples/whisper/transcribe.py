"""Writes down a sound file's English speech. The first start downloads and compiles Whisper."""

import sys
from pathlib import Path
from typing import Any

import nncc
import numpy as np
import soundfile
import soxr
from transformers import AutoProcessor

MODEL, FOLDER = "openai/whisper-tiny", Path("whisper")
CONTEXT, RATE, WINDOW_SECONDS = 448, 16_000, 30
MARKS = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def load(name: str, **options: Any) -> nncc.Instance:
    model, plan = FOLDER / f"{name}.onnx", FOLDER / f"{name}.plan"
    if not model.exists():
        from optimum.exporters.onnx import main_export

        main_export(
            MODEL, FOLDER, task="automatic-speech-recognition-with-past", do_validation=False
        )
    return (nncc.load(plan) if plan.exists() else nncc.compile(model, plan, **options)).instance()


def main(path: str) -> None:
    sizes = {"batch_size": 1, "encoder_sequence_length": 1500}
    encoder = load("encoder_model", dims={"batch_size": 1})
    # The sound's keys and values are the same for every token, so they have a plan of their own.
    listener = load(
        "decoder_model", dims=sizes, constants={"input_ids": [[0]]}, outputs=["present.*.encoder.*"]
    )
    decoder = load("decoder_model_merged", dims=sizes, context=CONTEXT)
    processor = AutoProcessor.from_pretrained(MODEL)

    channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    sound = soxr.resample(channels.mean(axis=1), rate, RATE)
    for start in range(0, len(sound), WINDOW_SECONDS * RATE):
        window = processor(
            sound[start : start + WINDOW_SECONDS * RATE], sampling_rate=RATE, return_tensors="np"
        )
        memory = listener.run(encoder.run(window.input_features)["last_hidden_state"])
        inputs = {name.replace("present", "past_key_values"): x for name, x in memory.items()}

        decoder.reset_state()
        tokens = processor.tokenizer.convert_tokens_to_ids(MARKS)
        while tokens[-1] != processor.tokenizer.eos_token_id and len(tokens) < CONTEXT:
            inputs["input_ids"] = np.array([tokens[decoder.state_length :]])
            tokens.append(int(np.argmax(decoder.run(inputs)["logits"])))
        print(processor.decode(tokens, skip_special_tokens=True).strip())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: transcribe.py SOUND_FILE")
    main(sys.argv[1])
