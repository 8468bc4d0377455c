"""Fetches a text encoder's ONNX file from Hugging Face, and runs it in ONNX Runtime."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, Job, save_arrays, serve

# Shorter than the input, so that the attention mask matters.
_TEXT = "A compiler that knows every shape can tell you how much memory a network will need. " * 5


def fetch_and_run(job: Job, folder: Path) -> None:
    model = folder / "model.onnx"
    shutil.copyfile(hf_hub_download(job["identifier"], "onnx/model.onnx"), model)
    tokenizer = Tokenizer.from_file(hf_hub_download(job["identifier"], "tokenizer.json"))
    batch, length = job["shape"]
    tokenizer.enable_padding(length=length)
    tokenizer.enable_truncation(length)
    tokens = tokenizer.encode(_TEXT)
    rows = {
        "input_ids": tokens.ids,
        "attention_mask": tokens.attention_mask,
        "token_type_ids": tokens.type_ids,
    }
    inputs = {name: np.array([row] * batch, np.int64) for name, row in rows.items()}
    session = onnxruntime.InferenceSession(model)
    names = [output.name for output in session.get_outputs()]
    save_arrays(folder / INPUTS_FILE, inputs)
    save_arrays(folder / EXPECTED_FILE, dict(zip(names, session.run(names, inputs), strict=True)))


if __name__ == "__main__":
    serve(fetch_and_run)
