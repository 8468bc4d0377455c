"""Times an ONNX model in ONNX Runtime."""

import onnxruntime

from frameworks.workers.protocol import Arrays, Job
from frameworks.workers.timing.loop import Run, serve_timing


def load(job: Job, inputs: Arrays) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job["threads"]
    session = onnxruntime.InferenceSession(job["model"], options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


if __name__ == "__main__":
    serve_timing(load)
