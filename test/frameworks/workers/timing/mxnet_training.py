"""Times forward and backward passes in MXNet's symbolic executor, the only one that mirrors."""

import os
from collections.abc import Callable

import mxnet as mx

from frameworks.workers.mxnet import networks as mxnet_networks
from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.protocol import Arrays, Job
from frameworks.workers.timing.loop import Run, serve_step_timing


def load(job: Job, inputs: Arrays) -> tuple[Callable[[], object], Run]:
    os.environ["MXNET_BACKWARD_DO_MIRROR"] = str(int(job["recompute"]))
    # With oneDNN the backward pass of a 3-D batch norm fails, and without it a step takes minutes.
    options = {"flat_norms": True} if inputs["data"].ndim == 5 else {}
    symbol = mxnet_networks.build(job["network"], **options)
    requests = dict.fromkeys(symbol.list_arguments(), "write")
    if not job["input_gradient"]:
        requests["data"] = "null"
    executor = symbol.simple_bind(mx.cpu(), requests, data=inputs["data"].shape)
    arrays = executor.arg_dict | executor.aux_dict
    for name, value in (mxnet_params.load(job["params"]) | {"data": inputs.pop("data")}).items():
        arrays[name][:] = value
    head_gradient = mx.nd.array(inputs.pop("gradient"))
    mx.nd.waitall()

    def step() -> None:
        executor.forward(is_train=True)
        executor.backward(head_gradient)
        mx.nd.waitall()

    gradients = [array for name, array in executor.grad_dict.items() if name != "data"]
    return step, lambda: [array.asnumpy() for array in (*executor.outputs, *gradients)]


if __name__ == "__main__":
    serve_step_timing(load)
