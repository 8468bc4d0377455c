"""Runs an ONNX model in ONNX Runtime, and writes its outputs in order."""

from pathlib import Path

import onnxruntime

from frameworks.workers.protocol import EXPECTED_FILE, Job, load_arrays, save_arrays, serve


def forward(job: Job, folder: Path) -> None:
    session = onnxruntime.InferenceSession(job["model"], providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    outputs = session.run(names, load_arrays(job["inputs"]))
    save_arrays(folder / EXPECTED_FILE, dict(zip(names, outputs, strict=True)))


if __name__ == "__main__":
    serve(forward)
