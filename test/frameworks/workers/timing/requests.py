"""Times a series of requests of different sizes, in a plan or in ONNX Runtime."""

from collections.abc import Callable, Iterable
from typing import Any

from frameworks.workers.protocol import Arrays, Job, import_nncc, load_arrays
from frameworks.workers.timing import onnxruntime
from frameworks.workers.timing.loop import Run, serve_timing


def _open(job: Job) -> Callable[[Arrays], Iterable[Any]]:
    if "model" in job:
        session = onnxruntime.open_session(job)
        return lambda inputs: session.run(None, inputs)
    instance = import_nncc(job).load(job["plan"]).instance()
    return lambda inputs: instance.run(inputs).values()


def load(job: Job, _: Arrays) -> Run:
    answer, requests = _open(job), [load_arrays(file) for file in job["requests"]]
    return lambda: [output for inputs in requests for output in answer(inputs)]


if __name__ == "__main__":
    serve_timing(load)
