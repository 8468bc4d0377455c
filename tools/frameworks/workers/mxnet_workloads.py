"""Writes the float models of the int8 benchmarks, with seeded weights."""

from pathlib import Path

import mxnet as mx
import numpy as np

from tools.frameworks.workers import mxnet_params
from tools.frameworks.workers.mxnet_graph import Graph
from tools.frameworks.workers.mxnet_seeding import seeded_weights
from tools.frameworks.workers.protocol import Job, serve


def write(job: Job, folder: Path) -> None:
    data = mx.sym.var("data")
    if job["network"] == "convolution":
        symbol = mx.sym.Convolution(data, kernel=(3, 3), num_filter=4, no_bias=True, name="conv")
    else:
        symbol = mx.gluon.model_zoo.vision.get_model(job["network"], prefix="")(data)
    symbol.save(str(folder / "model.json"))
    graph = Graph(symbol)
    shapes = graph.variable_shapes({"data": tuple(job["shape"])})
    del shapes["data"]
    weights = seeded_weights(graph, shapes, np.random.default_rng(0))
    mxnet_params.save(folder / "model.params", graph, weights)


if __name__ == "__main__":
    serve(write)
