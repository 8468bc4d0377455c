"""Exports a model that generates tokens, and lets `transformers` choose the likeliest each time."""

import json
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from optimum.exporters.onnx import main_export

from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, Job, save_arrays, serve

_PROSE = "\n\n".join(topics.values())
_PROMPT_TOKENS, _NEW_TOKENS, _PROSE_TOKENS = 160, 64, 20_480
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "The weather is very nice today."
_PHONEMES = "ðə wˈɛðɚɹ ɪz vˈɛɹi nˈaɪs tədˈeɪ."  # noqa: RUF001


def _speech() -> np.ndarray:
    """Piper's, at 22,050 samples a second."""
    model, settings = (
        hf_hub_download("rhasspy/piper-voices", _VOICE + end) for end in ("", ".json")
    )
    numbers = json.loads(Path(settings).read_bytes())["phoneme_id_map"]
    phonemes = [numbers[each][0] for each in "^_" + "_".join(_PHONEMES) + "_$"]
    inputs = {
        "input": [phonemes],
        "input_lengths": [len(phonemes)],
        "scales": np.array([0, 1, 0], np.float32),
    }
    return onnxruntime.InferenceSession(model).run(None, inputs)[0].ravel()


def _open(job: Job, folder: Path) -> tuple[Any, dict[str, Any], list[int]]:
    """The model, its encoder's inputs, and the decoder's first tokens."""
    repository = job["repository"]
    if "speech" in job["task"]:
        processor = transformers.AutoProcessor.from_pretrained(repository)
        np.save(folder / "speech.npy", speech := _speech())
        slower = np.interp(
            np.arange(0, len(speech), 22_050 / 16_000), np.arange(len(speech)), speech
        )
        marks = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
        return (
            transformers.AutoModelForSpeechSeq2Seq.from_pretrained(repository),
            dict(processor(slower, sampling_rate=16_000, return_tensors="pt")),
            processor.tokenizer.convert_tokens_to_ids(marks),
        )
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    if job["encoded"]:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(repository)
        source = tokenizer(
            "summarize: " + _PROSE[:2000],
            truncation=True,
            max_length=_PROMPT_TOKENS,
            return_tensors="pt",
        )
        return model, dict(source), [model.config.decoder_start_token_id]
    tokens = tokenizer(_PROSE, verbose=False).input_ids[:_PROSE_TOKENS]
    np.save(folder / "prose.npy", tokens)
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    return model, {}, tokens[:_PROMPT_TOKENS]


@torch.no_grad()
def prepare(job: Job, folder: Path) -> None:
    main_export(job["repository"], folder, task=job["task"], do_validation=False, dtype="fp32")
    (folder / "decoder_with_past_model.onnx").unlink(missing_ok=True)
    model, source, prompt = _open(job, folder)
    save_arrays(folder / INPUTS_FILE, {**source, "prompt": [prompt], "count": _NEW_TOKENS})

    if source:
        source["encoder_outputs"] = model.get_encoder()(**source)
    name, past = "decoder_input_ids" if source else "input_ids", None
    tokens: list[int] = []
    for _ in range(_NEW_TOKENS):
        step = model(
            **source,
            **{name: torch.tensor([tokens[-1:] or prompt])},
            past_key_values=past,
            use_cache=True,
        )
        past = step.past_key_values
        tokens.append(int(step.logits[0, -1].argmax()))
    save_arrays(folder / EXPECTED_FILE, {"tokens": tokens})


if __name__ == "__main__":
    serve(prepare)
