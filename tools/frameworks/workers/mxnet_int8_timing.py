"""Quantizes a model with `quantize_net`, and prints its latency at each of many input shapes."""

import json
import sys
from itertools import groupby

import mxnet as mx
import numpy as np

from tools.frameworks.workers import mxnet_params, mxnet_quantize
from tools.frameworks.workers.mxnet_graph import Graph
from tools.frameworks.workers.protocol import Arrays
from tools.frameworks.workers.timing import median_ms


def main() -> None:
    job = json.load(sys.stdin)
    model = Graph(mx.sym.load(job["model"])), mxnet_params.load(job["params"])
    latencies = []
    for sample_shape, shapes in groupby(job["shapes"], key=lambda shape: shape[1:]):
        sample = np.random.default_rng(0).random((1, *sample_shape), np.float32) * 2 - 1
        graph, weights = mxnet_quantize.fused(*model, sample, calib_mode="naive")
        for shape in shapes:
            values = weights | {"data": np.repeat(sample, shape[0], axis=0)}
            latencies.append(_time(graph, values, job["seconds"]))
    print(json.dumps(latencies))


def _time(graph: Graph, values: Arrays, seconds: float) -> float:
    executor = graph.bind(values)
    # Waits for the result without copying it.
    return median_ms(lambda: executor.forward(is_train=False)[0].wait_to_read(), seconds)


if __name__ == "__main__":
    main()
