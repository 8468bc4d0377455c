"""Quantizes a model with `quantize_net`, and prints its latency and error at many input shapes."""

import json
import sys
from itertools import groupby

import mxnet as mx
import numpy as np

from frameworks.accuracy import distance
from frameworks.workers.int8 import mxnet_quantize
from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph
from frameworks.workers.protocol import Arrays
from frameworks.workers.timing.loop import latencies


def main() -> None:
    job = json.load(sys.stdin)
    original, params = Graph(mx.sym.load(job["model"])), mxnet_params.load(job["params"])
    figures = []
    for sample_shape, shapes in groupby(job["shapes"], key=lambda shape: shape[1:]):
        sample = np.random.default_rng(0).random((1, *sample_shape), np.float32) * 2 - 1
        (exact,) = original.run(params | {"data": sample}).values()
        graph, weights = mxnet_quantize.fused(original, params, sample, calib_mode="naive")
        for shape in shapes:
            values = weights | {"data": np.repeat(sample, shape[0], axis=0)}
            figures.append(_time(graph, values, exact[0], job["seconds"]))
    print(json.dumps(figures))


def _time(graph: Graph, values: Arrays, exact: np.ndarray, seconds: float) -> dict[str, float]:
    executor = graph.bind(values)
    # Waits for the result without copying it.
    figures = latencies(lambda: executor.forward(is_train=False)[0].wait_to_read(), seconds)
    last_sample = executor.outputs[0].asnumpy()[-1]
    return figures | {"error": distance({"output": last_sample}, {"output": exact})}


if __name__ == "__main__":
    main()
