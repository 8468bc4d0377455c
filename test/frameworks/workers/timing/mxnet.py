"""Times a model in MXNet, with its oneDNN kernels and fusions as they are by default."""

import mxnet as mx

from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph
from frameworks.workers.protocol import Arrays, Job
from frameworks.workers.timing.loop import Run, serve_timing


def load(job: Job, inputs: Arrays) -> Run:
    executor = Graph(mx.sym.load(job["model"])).bind(mxnet_params.load(job["params"]) | inputs)
    # MXNet runs in the background until a result is read.
    return lambda: [output.asnumpy() for output in executor.forward(is_train=False)]


if __name__ == "__main__":
    serve_timing(load)
