"""Quantizes an ONNX model for OpenVINO with NNCF's defaults."""

from pathlib import Path

from frameworks.workers.onnx import batches
from frameworks.workers.onnx.openvino_import import import_openvino
from frameworks.workers.protocol import Job, load_arrays, serve


def quantize(job: Job, folder: Path) -> None:
    openvino = import_openvino()
    import nncf

    samples = batches.split(load_arrays(job["calibration"]), 1)
    model = openvino.Core().read_model(job["model"])
    quantized = nncf.quantize(model, nncf.Dataset(samples), subset_size=len(samples))
    openvino.save_model(quantized, folder / "model.xml", compress_to_fp16=False)


if __name__ == "__main__":
    serve(quantize)
