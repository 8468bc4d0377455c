"""Has MXNet quantize one of the small networks, and records the result."""

import json
from pathlib import Path

import mxnet as mx
import numpy as np

from frameworks.workers.int8 import mxnet_quantize
from frameworks.workers.int8.mxnet_networks import NETWORKS
from frameworks.workers.int8.mxnet_record import record
from frameworks.workers.mxnet.graph import Graph
from frameworks.workers.mxnet.seeding import seeded_weights
from frameworks.workers.protocol import Job, serve

_SHAPE = (4, 4, 14, 14)
_CALIBRATION_SAMPLES = 32


def prepare(job: Job, folder: Path) -> None:
    with mx.name.NameManager():  # Names must not depend on earlier jobs.
        graph = Graph(NETWORKS[job["network"]](mx.sym.var("data")))
    random = np.random.default_rng(0)
    shapes = graph.variable_shapes({"data": _SHAPE})
    weights = seeded_weights(graph, {n: s for n, s in shapes.items() if n != "data"}, random)
    samples = random.standard_normal((_SHAPE[0] + _CALIBRATION_SAMPLES, *_SHAPE[1:]), np.float32)
    if job["dtype"] == "uint8":
        samples = np.abs(samples)

    graph, weights = (mxnet_quantize.fused if job["fused"] else mxnet_quantize.unfused)(
        graph,
        weights,
        samples[_SHAPE[0] :],
        calib_mode=job["calibration"],
        quantized_dtype=job["dtype"],
        quantize_granularity=job["granularity"],
    )
    if job["spelling"] == "1.3":
        graph = _with_first_quantize(graph)
    record(graph, weights, {"data": samples[: _SHAPE[0]]}, folder)
    text = graph.symbol.tojson()
    if job["spelling"] == "2.0":
        text = text.replace('"op": "_sg_mkldnn_', '"op": "_sg_onednn_')
    (folder / "model.json").write_text(text)


def _with_first_quantize(graph: Graph) -> Graph:
    """Until 1.4 a range was measured by two more nodes, and passed to `_contrib_quantize`."""
    document = json.loads(graph.symbol.tojson())
    nodes = document["nodes"]
    for node in [node for node in nodes if node["op"] == "_contrib_quantize_v2"]:
        node.update(op="_contrib_quantize", attrs={"out_type": node["attrs"]["out_type"]})
        for end in ("min", "max"):
            nodes.append({"op": end, "name": f"{node['name']}_{end}", "inputs": node["inputs"][:1]})
            node["inputs"].append([len(nodes) - 1, 0, 0])
    del document["node_row_ptr"]
    return Graph(mx.sym.load_json(json.dumps(document)))


if __name__ == "__main__":
    serve(prepare)
