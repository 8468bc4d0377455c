"""Writes a model of mxnet_networks, with seeded weights."""

from pathlib import Path

import numpy as np

from frameworks.workers.mxnet import networks as mxnet_networks
from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph
from frameworks.workers.mxnet.seeding import seeded_weights
from frameworks.workers.protocol import Job, serve


def write(job: Job, folder: Path) -> None:
    symbol = mxnet_networks.build(job["network"], **job["sizes"])
    symbol.save(str(folder / "model.json"))
    graph = Graph(symbol)
    shapes = graph.variable_shapes({"data": tuple(job["shape"])})
    shapes = {n: shape for n, shape in shapes.items() if n != "data" and not graph.is_label(n)}
    weights = seeded_weights(graph, shapes, np.random.default_rng(0))
    mxnet_params.save(folder / "model.params", graph, weights)


if __name__ == "__main__":
    serve(write)
