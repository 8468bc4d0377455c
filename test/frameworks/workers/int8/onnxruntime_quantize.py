"""Quantizes an ONNX model with ONNX Runtime, and runs it there before and after."""

import json
from pathlib import Path

import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from frameworks.workers.onnx import batches
from frameworks.workers.protocol import (
    EXPECTED_FILE,
    Arrays,
    Job,
    load_arrays,
    save_arrays,
    serve,
)

_FORMATS = {"qdq": QuantFormat.QDQ, "qoperator": QuantFormat.QOperator}
_TYPES = {"u8": QuantType.QUInt8, "s8": QuantType.QInt8}


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: Arrays, size: int) -> None:
        self._batches = iter(batches.split(samples, size))

    def get_next(self) -> Arrays | None:
        return next(self._batches, None)


def quantize(job: Job, folder: Path) -> None:
    simplified, model = folder / "simplified.onnx", folder / "model.onnx"
    quantization.quant_pre_process(job["model"], simplified, skip_symbolic_shape=True)
    size = onnx.load(simplified).graph.input[0].type.tensor_type.shape.dim[0].dim_value
    weights = {"per_channel": job["per_channel"], "reduce_range": job["reduce_range"]}
    if job["form"] == "dynamic":
        quantization.quantize_dynamic(simplified, model, **weights)
    else:
        quantization.quantize_static(
            simplified,
            model,
            _Reader(load_arrays(job["calibration"]), size),
            _FORMATS[job["form"]],
            activation_type=_TYPES[job["activations"]],
            **weights,
        )
    simplified.unlink()
    inputs = load_arrays(job["inputs"])
    save_arrays(folder / "float.npz", _run(job["model"], inputs, size, widens=False))
    # Widening makes the weights unsigned, and no operator takes those beside signed activations.
    widens = (job["form"], job["activations"]) != ("qoperator", "s8")
    save_arrays(folder / EXPECTED_FILE, _run(model, inputs, size, widens))
    (folder / "step.json").write_text(json.dumps(_output_step(onnx.load(model).graph)))


def _run(model: Path | str, samples: Arrays, size: int, widens: bool) -> Arrays:
    options = onnxruntime.SessionOptions()
    # Without this its kernels saturate on a processor that lacks VNNI.
    options.add_session_config_entry("session.x64quantprecision", str(int(widens)))
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return batches.run_all(
        lambda batch: dict(zip(names, session.run(names, batch), strict=True)), samples, size
    )


def _output_step(graph: onnx.GraphProto) -> float | None:
    """The scale of the first output, if that is dequantized."""
    last = next(node for node in graph.node if graph.output[0].name in node.output)
    if last.op_type != "DequantizeLinear":
        return None
    scale = next(tensor for tensor in graph.initializer if tensor.name == last.input[1])
    return numpy_helper.to_array(scale).item()


if __name__ == "__main__":
    serve(quantize)
