"""Runs one small graph in MXNet, and writes its model, inputs and outputs."""

import json
from pathlib import Path

import mxnet as mx
import numpy as np

from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph
from frameworks.workers.mxnet.seeding import seeded_weights
from frameworks.workers.protocol import (
    EXPECTED_FILE,
    INPUTS_FILE,
    Arrays,
    Job,
    save_arrays,
    serve,
)


def write_case(job: Job, folder: Path) -> tuple[Graph, Arrays, Arrays]:
    """Writes the model, and returns it with its inputs and its weights."""
    text = json.dumps(job["symbol"], indent=1)
    graph = Graph(mx.sym.load_json(text))
    saved = graph.symbol.tojson(remove_amp_cast=False)
    (folder / "model.json").write_text(text if job["verbatim"] else saved)

    values = {name: np.array(*value) for name, value in job["values"].items()}
    shapes = graph.variable_shapes({name: value.shape for name, value in values.items()})
    missing = {n: s for n, s in shapes.items() if not (n in values or graph.is_label(n))}
    values |= seeded_weights(graph, missing, np.random.default_rng(0))
    inputs = {name: values.pop(name) for name in job["inputs"]}
    if values:
        mxnet_params.save(folder / "model.params", graph, values, job["params_form"])
    return graph, inputs, values


def run_case(job: Job, folder: Path) -> None:
    with mx.np_shape(job["numpy_shapes"]):
        graph, inputs, weights = write_case(job, folder)
        save_arrays(folder / INPUTS_FILE, inputs)
        if job["outputs"]:
            internals = graph.symbol.get_internals()
            graph = Graph(mx.sym.Group([internals[name] for name in job["outputs"]]))
        save_arrays(folder / EXPECTED_FILE, graph.run(inputs | weights))


if __name__ == "__main__":
    serve(run_case)
