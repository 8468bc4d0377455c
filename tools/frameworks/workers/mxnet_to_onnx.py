"""Exports an MXNet model with MXNet's own ONNX exporter."""

import json
from pathlib import Path

import mxnet as mx
import numpy as np

from tools.frameworks.workers import mxnet_params
from tools.frameworks.workers.mxnet_graph import Graph, to_mxnet
from tools.frameworks.workers.protocol import Job, load_arrays, serve


def export(job: Job, folder: Path) -> None:
    graph = _without_labels(Graph(mx.sym.load(job["symbol"])))
    inputs, weights = load_arrays(job["inputs"]), mxnet_params.load(job["params"])
    for node in graph.nodes:  # The exporter ignores fix_gamma.
        if node.op == "BatchNorm" and node.attributes.get("fix_gamma", "1") in (
            "1",
            "True",
            "true",
        ):
            weights[graph.nodes[node.inputs[1][0]].name].fill(1)
    variables = graph.symbol.list_inputs()
    mx.onnx.export_model(
        graph.symbol,
        {name: to_mxnet(weights[name]) for name in variables if name not in inputs},
        in_shapes=[inputs[name].shape for name in variables if name in inputs],
        in_types=np.float32,
        onnx_file_path=str(folder / "model.onnx"),
    )


def _without_labels(graph: Graph) -> Graph:
    """Replaces loss heads, which the exporter no longer knows, by what they compute."""
    symbol = json.loads(graph.symbol.tojson())
    for node in symbol["nodes"]:
        if node["op"] in ("SoftmaxOutput", "SoftmaxActivation"):
            node.update(op="softmax", attrs={"axis": "1"}, inputs=node["inputs"][:1])
        elif node["op"] == "LinearRegressionOutput":
            node.update(op="_copy", attrs={}, inputs=node["inputs"][:1])
    return Graph(mx.sym.load_json(json.dumps(symbol)))


if __name__ == "__main__":
    serve(export)
