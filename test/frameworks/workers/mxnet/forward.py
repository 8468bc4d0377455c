"""Runs a model in MXNet as far as the given edges."""

from pathlib import Path

import mxnet as mx

from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph
from frameworks.workers.protocol import EXPECTED_FILE, Job, load_arrays, save_arrays, serve


def forward(job: Job, folder: Path) -> None:
    graph = Graph(mx.sym.load(job["symbol"]))
    values = mxnet_params.load(job["params"]) | load_arrays(job["inputs"])
    save_arrays(folder / EXPECTED_FILE, graph.cut(job["edges"] or graph.heads).run(values))


if __name__ == "__main__":
    serve(forward)
