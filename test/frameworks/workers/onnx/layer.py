"""Builds a small model from ONNX's text form, with random inputs, and runs it in ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, Job, save_arrays, serve


def _random_like(value: onnx.ValueInfoProto, random: np.random.Generator) -> np.ndarray:
    tensor = value.type.tensor_type
    shape = [axis.dim_value for axis in tensor.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if dtype.kind == "f":
        return random.uniform(-1, 1, shape).astype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    return random.integers(1, 60, shape).astype(dtype)


def build_and_run(job: Job, folder: Path) -> None:
    """An input whose name starts with `w` becomes a weight. The result is `y`."""
    header = '<ir_version: 10, opset_import: ["": 21]>'
    model = onnx.parser.parse_model(f"{header} layer ({job['inputs']}) => () {{ {job['nodes']} }}")
    random = np.random.default_rng(0)
    inputs = {}
    for value in list(model.graph.input):
        array = _random_like(value, random)
        if value.name.startswith("w"):
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
            model.graph.input.remove(value)
        else:
            inputs[value.name] = array
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
    model.graph.output.extend(value for value in inferred if value.name == "y")
    onnx.save(model, folder / "model.onnx")
    (result,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)
    save_arrays(folder / INPUTS_FILE, inputs)
    save_arrays(folder / EXPECTED_FILE, {"y": result})


if __name__ == "__main__":
    serve(build_and_run)
