"""Times an ONNX model in ONNX Runtime."""

import onnxruntime

from frameworks.workers.protocol import Arrays, Job
from frameworks.workers.timing.loop import Run, serve_timing


def open_session(job: Job) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job["threads"]
    return onnxruntime.InferenceSession(job["model"], options, ["CPUExecutionProvider"])


def load(job: Job, inputs: Arrays) -> Run:
    session = open_session(job)
    return lambda: session.run(None, inputs)


if __name__ == "__main__":
    serve_timing(load)
