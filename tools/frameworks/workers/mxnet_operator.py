"""Runs one small graph in MXNet, and writes its model, inputs and outputs."""

import json
from pathlib import Path

import mxnet as mx
import numpy as np

from tools.frameworks.workers import mxnet_params
from tools.frameworks.workers.mxnet_graph import Graph
from tools.frameworks.workers.mxnet_seeding import seeded_weights
from tools.frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, Job, save_arrays, serve


def run_case(job: Job, folder: Path) -> None:
    with mx.np_shape(job["numpy_shapes"]):
        text = json.dumps(job["symbol"], indent=1)
        graph = Graph(mx.sym.load_json(text))
        saved = graph.symbol.tojson(remove_amp_cast=False)
        (folder / "model.json").write_text(text if job["verbatim"] else saved)

        values = {name: np.array(*value) for name, value in job["values"].items()}
        shapes = graph.variable_shapes({name: value.shape for name, value in values.items()})
        missing = {n: s for n, s in shapes.items() if not (n in values or graph.is_label(n))}
        values |= seeded_weights(graph, missing, np.random.default_rng(0))
        save_arrays(folder / INPUTS_FILE, {name: values[name] for name in job["inputs"]})
        if weights := {n: value for n, value in values.items() if n not in job["inputs"]}:
            mxnet_params.save(folder / "model.params", graph, weights, job["params_form"])

        if job["outputs"]:
            internals = graph.symbol.get_internals()
            graph = Graph(mx.sym.Group([internals[name] for name in job["outputs"]]))
        save_arrays(folder / EXPECTED_FILE, graph.run(values))


if __name__ == "__main__":
    serve(run_case)
