"""Fetches an ONNX file as its makers publish it, with an input of the kind that it is made for."""

import shutil
import sysconfig
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw

from frameworks.workers.protocol import (
    EXPECTED_FILE,
    INPUTS_FILE,
    Arrays,
    Job,
    load_arrays,
    save_arrays,
    serve,
)

_LINE = "A compiler that knows every shape can count the bytes. "


def lines_of_text(shape: list[int]) -> np.ndarray:
    page = Image.new("RGB", (shape[3], shape[2]), "white")
    ImageDraw.Draw(page).text((8, 8), f"{_LINE}\n\n" * 20, "black", font_size=26)
    return np.asarray(page, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1


_INPUTS: dict[str, Callable[[list[int]], np.ndarray]] = {
    "bytes": lambda shape: np.resize(list(_LINE.encode()), shape).astype(np.int32),
    "noise": lambda shape: np.random.default_rng(0).standard_normal(shape, np.float32),
    "page": lines_of_text,
}


def _keep_from(node_name: str, model: Path, shape: list[int]) -> None:
    """Makes that node's first operand the only input."""
    whole = onnx.load(model)
    start = next(node.input[0] for node in whole.graph.node if node.name == node_name)
    whole.graph.value_info.append(
        onnx.helper.make_tensor_value_info(start, onnx.TensorProto.FLOAT, shape)
    )
    outputs = [output.name for output in whole.graph.output]
    onnx.save(onnx.utils.Extractor(whole).extract_model([start], outputs), model)


def locate(file: str, repository: str | None) -> Path:
    """In a Hugging Face repository, or else among the installed packages."""
    if repository:
        return Path(hf_hub_download(repository, file))
    return Path(sysconfig.get_path("purelib"), file)


def fetch_and_run(job: Job, folder: Path) -> None:
    model = folder / "model.onnx"
    shutil.copyfile(locate(job["file"], job["repository"]), model)
    if job["first_node"]:
        _keep_from(job["first_node"], model, job["shape"])
    session = onnxruntime.InferenceSession(model)
    inputs: Arrays = (
        {session.get_inputs()[0].name: _INPUTS[job["inputs"]](job["shape"])}
        if job["inputs"] in _INPUTS
        else load_arrays(job["inputs"])
    )
    names = [output.name for output in session.get_outputs()]
    save_arrays(folder / INPUTS_FILE, inputs)
    save_arrays(folder / EXPECTED_FILE, dict(zip(names, session.run(names, inputs), strict=True)))


if __name__ == "__main__":
    serve(fetch_and_run)
