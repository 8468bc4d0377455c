"""Gives a quantized graph seeded weights under which each layer fills its stored range."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from frameworks.simulation import network
from frameworks.simulation.layers import FusedConvolution
from frameworks.simulation.values import Mode, Node, calibrated_range, reach
from frameworks.simulation.windows import convolve
from frameworks.workers.int8.mxnet_record import compared_part, evaluate, nodes_of, record
from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph
from frameworks.workers.mxnet.seeding import seeded_inputs, seeded_weights
from frameworks.workers.protocol import Job, serve

# Shares of a layer's range. A residual branch leaves room for what it is added to.
_PRODUCT_PEAK = 0.9
_RESIDUAL_PEAK = 0.3
_BIAS_DEVIATION = 0.02


def prepare(job: Job, folder: Path) -> None:
    shutil.copyfile(job["symbol"], folder / "model.json")
    graph = Graph(mx.sym.load(job["symbol"]))
    random = np.random.default_rng(0)
    input_shapes = {name: tuple(shape) for name, shape in job["shapes"].items()}
    inputs = seeded_inputs(graph, input_shapes, random)
    if job["params"]:
        weights = mxnet_params.load(job["params"])
    else:
        shapes = graph.variable_shapes(input_shapes)
        weights = seeded_weights(graph, {n: shapes[n] for n in shapes if n not in inputs}, random)
        nodes = nodes_of(compared_part(graph, inputs))
        network.walk(nodes, weights | inputs, partial(_fit_and_evaluate, random))
    record(graph, weights, inputs, folder)


def _fit_and_evaluate(random: np.random.Generator, node: Node, inputs: list[Any]) -> list[Any]:
    if node["op"] == "_sg_mkldnn_conv" and (bounds := calibrated_range(node)):
        _fit(FusedConvolution.of(node, inputs), reach(bounds), random)
    return evaluate(Mode(), node, inputs)


def _fit(layer: FusedConvolution, end: float, random: np.random.Generator) -> None:
    """Changes the layer's weights in place."""
    channels = len(layer.weight)
    if layer.norm:
        layer.norm[0][:] = random.uniform(0.7, 1.2, channels)
        layer.norm[3][:] = random.uniform(0.6, 1.6, channels)
    for offset in (layer.bias, *layer.norm[1:3]):
        if offset is not None:
            offset[:] = random.normal(0, _BIAS_DEVIATION * end, channels)
    products = convolve(layer.data.real(), layer.folded()[0], layer.chain[0]["attrs"])
    peak = _RESIDUAL_PEAK if layer.addend else _PRODUCT_PEAK
    layer.weight[:] *= peak * end / np.abs(products).max()


if __name__ == "__main__":
    serve(prepare)
