"""Exports an MXNet model with MXNet's own ONNX exporter, working around its gaps."""

import json
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
import onnx
from mxnet.onnx.mx2onnx._export_onnx import MXNetGraph
from mxnet.onnx.mx2onnx._op_translations._op_translations_opset12 import create_basic_op_node

from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph, to_mxnet
from frameworks.workers.protocol import Job, load_arrays, serve

# The exporter writes opset 13, but labels and checks its output as onnx's newest.
_OPSET = 13
onnx.checker.DEFAULT_CONTEXT.opset_imports = {"": _OPSET}


@MXNetGraph.register("erf")
def _convert_erf(node: Any, **context: Any) -> Any:
    return create_basic_op_node("Erf", node, context)


def export(job: Job, folder: Path) -> None:
    graph = _respelled(mx.sym.load(job["symbol"]))
    inputs, weights = load_arrays(job["inputs"]), mxnet_params.load(job["params"])
    for node in graph.nodes:  # The exporter ignores fix_gamma.
        fix_gamma = node.attributes.get("fix_gamma", "1").lower() in ("1", "true")
        if node.op == "BatchNorm" and fix_gamma:
            weights[graph.nodes[node.inputs[1][0]].name].fill(1)
    variables = graph.symbol.list_inputs()
    path = str(folder / "model.onnx")
    mx.onnx.export_model(
        graph.symbol,
        {name: to_mxnet(weights[name]) for name in variables if name not in inputs},
        in_shapes=[inputs[name].shape for name in variables if name in inputs],
        in_types=np.float32,
        onnx_file_path=path,
    )
    # The exporter lists the weights as inputs. ONNX Runtime would then neither fold batch norm
    # nor pack them, and be an unfairly slow peer.
    model = onnx.load(path)
    for value in [value for value in model.graph.input if value.name not in inputs]:
        model.graph.input.remove(value)
    model.opset_import[0].version = _OPSET
    onnx.save(model, path)


def _respelled(symbol: Any) -> Graph:
    """The same computation with no loss heads, and with the defaults that the exporter misreads."""
    document = json.loads(symbol.tojson())
    for node in document["nodes"]:
        if node["op"] in ("SoftmaxOutput", "SoftmaxActivation"):
            node.update(op="softmax", attrs={"axis": "1"}, inputs=node["inputs"][:1])
        elif node["op"] == "LinearRegressionOutput":
            node.update(op="_copy", attrs={}, inputs=node["inputs"][:1])
        elif node["op"] == "FullyConnected":
            node["attrs"].setdefault("flatten", "True")
        elif node.get("attrs", {}).get("layout") == "None":
            del node["attrs"]["layout"]
    return Graph(mx.sym.load_json(json.dumps(document)))


if __name__ == "__main__":
    serve(export)
