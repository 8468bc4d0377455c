"""Runs a published model in ONNX Runtime on inputs of several sizes."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from frameworks.workers.onnx.published import lines_of_text, locate
from frameworks.workers.protocol import Job, save_arrays, serve

_TYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(bool)": np.bool_}


def _make(kind: Any, shape: list[int], random: np.random.Generator) -> np.ndarray:
    match kind:
        case "noise":
            return random.standard_normal(shape) / 4
        case "tokens":
            return random.integers(1, 100, shape)
        case "page":
            return np.repeat(lines_of_text(shape), shape[0], axis=0)
        case "photo":
            coarse = random.random((3, shape[1] // 16 + 1, shape[2] // 16 + 1))
            return coarse.repeat(16, 1).repeat(16, 2)[:, : shape[1], : shape[2]]
    return np.broadcast_to(kind, shape)


def _cut(model: Path, outputs: list[str]) -> bytes:
    whole = onnx.load(model)
    del whole.graph.output[:]
    whole.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
    return whole.SerializeToString()


def answer(job: Job, folder: Path) -> None:
    """Each request gives the model's symbols their sizes, and each input a kind or a value."""
    model = locate(job["file"], job["repository"])
    (folder / "model.onnx").symlink_to(model)
    session = onnxruntime.InferenceSession(_cut(model, job["outputs"]) if job["outputs"] else model)
    names = [output.name for output in session.get_outputs()]
    for number, request in enumerate(job["requests"]):
        random = np.random.default_rng(number)
        inputs: dict[str, np.ndarray] = {}
        for each in session.get_inputs():
            shape = [
                request.get(size or f"{each.name}[{axis}]", size)
                for axis, size in enumerate(each.shape)
            ]
            kind = request.get(each.name, "noise" if each.type == "tensor(float)" else "tokens")
            inputs[each.name] = _make(kind, shape, random).astype(_TYPES[each.type], order="C")
        save_arrays(folder / f"inputs{number}.npz", inputs)
        expected = dict(zip(names, session.run(names, inputs), strict=True))
        save_arrays(folder / f"expected{number}.npz", expected)


if __name__ == "__main__":
    serve(answer)
