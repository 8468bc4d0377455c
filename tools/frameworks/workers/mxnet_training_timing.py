"""Times forward and backward passes in MXNet's symbolic executor, the only one that mirrors."""

import os
from collections.abc import Callable

import mxnet as mx

from tools.frameworks.workers import mxnet_networks
from tools.frameworks.workers.protocol import Job
from tools.frameworks.workers.timing import serve_step_timing


def load(job: Job) -> Callable[[], object]:
    os.environ["MXNET_BACKWARD_DO_MIRROR"] = str(int(job["recompute"]))
    # With oneDNN the backward pass of a 3-D batch norm fails, and without it a step takes minutes.
    options = {"flat_norms": True} if len(job["shape"]) == 5 else {}
    symbol = mxnet_networks.build(job["network"], **options)
    requests = dict.fromkeys(symbol.list_arguments(), "write")
    if not job["input_gradient"]:
        requests["data"] = "null"
    executor = symbol.simple_bind(mx.cpu(), requests, data=tuple(job["shape"]))
    for array in executor.arg_arrays:
        mx.nd.random.normal(0, 0.1, out=array)
    gradients = [mx.nd.random.normal(shape=output.shape) for output in executor.outputs]
    mx.nd.waitall()

    def step() -> None:
        executor.forward(is_train=True)
        executor.backward(gradients)
        mx.nd.waitall()

    return step


if __name__ == "__main__":
    serve_step_timing(load)
