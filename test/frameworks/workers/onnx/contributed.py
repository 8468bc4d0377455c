"""Builds a graph of ONNX Runtime's own operators from ONNX's text syntax, and runs it there."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, Job, save_arrays, serve


def _make(described: dict[str, Any], random: np.random.Generator) -> np.ndarray:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, described["type"]))
    if "values" in described:
        return np.array(described["values"]).astype(dtype)
    if "range" in described:
        low, end = described["range"]
        return random.integers(low, end, described["shape"]).astype(dtype)
    return (random.standard_normal(described["shape"]) * described["scale"]).astype(dtype)


def answer(job: Job, folder: Path) -> None:
    random = np.random.default_rng(0)
    inputs = {name: _make(each, random) for name, each in job["inputs"].items()}
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} graph () => () {{ {job['nodes']} }}")
    for name, value in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, value.shape))
    for name, each in job["weights"].items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(_make(each, random), name))
    names = [name for name in model.graph.node[-1].output if name]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    onnx.save(model, folder / "model.onnx")
    results = onnxruntime.InferenceSession(folder / "model.onnx").run(names, inputs)
    save_arrays(folder / INPUTS_FILE, inputs)
    save_arrays(folder / EXPECTED_FILE, dict(zip(names, results, strict=True)))


if __name__ == "__main__":
    serve(answer)
