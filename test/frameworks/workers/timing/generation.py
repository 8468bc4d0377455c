"""Times the choice of the likeliest tokens after a prompt, in nncc or in ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from frameworks.workers.protocol import Arrays, Job, import_nncc
from frameworks.workers.timing.loop import Run, serve_timing
from frameworks.workers.timing.onnxruntime import open_session

# Takes the next tokens, and gives the logits of the last.
Step = Callable[[np.ndarray], np.ndarray]
# Takes the encoder's inputs, if there is one, and starts a sequence.
Start = Callable[[Arrays], Step]


def _mask_of(source: Arrays) -> Arrays:
    return (
        {"encoder_attention_mask": source["attention_mask"]} if "attention_mask" in source else {}
    )


def _in_nncc(job: Job) -> Start:
    *encoders, decoder = (import_nncc(job).load(path).instance() for path in job["plans"].values())

    def start(source: Arrays) -> Step:
        decoder.reset_state()
        given = _mask_of(source)
        if encoders:
            encoded = encoders[0].run(source)["last_hidden_state"]
            memory = encoders[1].run({"encoder_hidden_states": encoded, **given})
            given |= {name.replace("present", "past_key_values"): x for name, x in memory.items()}
        return lambda tokens: decoder.run({"input_ids": tokens, **given})["logits"][0, -1]

    return start


def _in_onnx_runtime(job: Job) -> Start:
    *encoders, decoder = (
        open_session(job | {"model": Path(job["folder"], f"{file}.onnx")}) for file in job["files"]
    )
    taken = {each.name: each.shape for each in decoder.get_inputs()}
    caches = [each.name.replace("present", "past_key_values") for each in decoder.get_outputs()[1:]]

    def start(source: Arrays) -> Step:
        given = _mask_of(source) | {
            name: np.zeros((1, taken[name][1], 0, taken[name][3]), np.float32) for name in caches
        }
        if encoders:
            given["encoder_hidden_states"] = encoders[0].run(None, source)[0]

        def step(tokens: np.ndarray) -> np.ndarray:
            past = given[caches[0]].shape[2]
            positions = np.arange(past, past + tokens.size)
            offered = given | {
                "input_ids": tokens,
                "attention_mask": np.ones((1, past + tokens.size), np.int64),
                "position_ids": positions[None],
                "cache_position": positions,
                "use_cache_branch": np.array([past > 0]),
            }
            logits, *present = decoder.run(None, {name: offered[name] for name in taken})
            given.update(
                (name, x)
                for name, x in zip(caches, present, strict=True)
                if not (past and ".encoder." in name)
            )
            return logits[0, -1]

        return step

    return start


def load(job: Job, inputs: Arrays) -> Run:
    start = _in_nncc(job) if "plans" in job else _in_onnx_runtime(job)
    prompt, count = inputs.pop("prompt"), int(inputs.pop("count"))

    def generate() -> list[list[int]]:
        step = start(inputs)
        tokens = [int(step(prompt).argmax())]
        while len(tokens) < count:
            tokens.append(int(step(np.array([tokens[-1:]])).argmax()))
        return [tokens]

    return generate


if __name__ == "__main__":
    serve_timing(load)
