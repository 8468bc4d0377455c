"""Gives a model seeded inputs, and weights if it has none, and lists where to compare it."""

import json
from pathlib import Path

import mxnet as mx
import numpy as np

from frameworks.workers.mxnet import cuts as mxnet_cuts
from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph
from frameworks.workers.mxnet.seeding import seeded_inputs, seeded_weights
from frameworks.workers.protocol import INPUTS_FILE, Job, save_arrays, serve


def prepare_model(job: Job, folder: Path) -> None:
    graph = Graph(mx.sym.load(job["symbol"]))
    random = np.random.default_rng(0)
    input_shapes = {name: tuple(shape) for name, shape in job["shapes"].items()}
    save_arrays(folder / INPUTS_FILE, seeded_inputs(graph, input_shapes, random))
    shapes = graph.variable_shapes(input_shapes)
    if job["params"] is None:
        missing = {n: s for n, s in shapes.items() if not (n in input_shapes or graph.is_label(n))}
        mxnet_params.save(folder / "model.params", graph, seeded_weights(graph, missing, random))

    if mxnet_cuts.is_detector(graph):
        cuts = {
            "before-nms": mxnet_cuts.before_decisions(graph, input_shapes),
            "detections": graph.heads,
        }
    else:
        cuts = {"outputs": graph.heads, "logits": mxnet_cuts.logits(graph)}
    views = [
        {"name": name, "edges": edges, "flops": graph.cut(edges).count_flops(shapes)}
        for name, edges in cuts.items()
        if edges
    ]
    (folder / "views.json").write_text(json.dumps(views))


if __name__ == "__main__":
    serve(prepare_model)
