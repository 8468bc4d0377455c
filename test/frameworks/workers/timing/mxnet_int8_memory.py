"""Quantizes a model with `quantize_net` and runs it, in one process as a user's script would."""

import mxnet as mx

from frameworks.workers.int8 import mxnet_quantize
from frameworks.workers.mxnet.graph import to_mxnet
from frameworks.workers.protocol import Arrays, Job
from frameworks.workers.timing.loop import Run, serve_timing


def load(job: Job, inputs: Arrays) -> Run:
    block = mx.gluon.SymbolBlock.imports(job["model"], "data", job["params"])
    quantized = mxnet_quantize.quantize_block(block, inputs["data"], calib_mode="naive")
    quantized.hybridize(static_alloc=True, static_shape=True)
    data = to_mxnet(inputs["data"])
    return lambda: [quantized(data).asnumpy()]


if __name__ == "__main__":
    serve_timing(load)
