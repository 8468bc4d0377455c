"""Writes a quantized model, with what the simulation and MXNet make of it."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import mxnet as mx

from frameworks.simulation import network
from frameworks.simulation.values import Mode, Node, Quantized
from frameworks.workers.mxnet import cuts as mxnet_cuts
from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, Arrays, save_arrays

_SIMULATIONS = {
    EXPECTED_FILE: Mode(),
    "unrounded.npz": Mode(rounds=False),
    "unclipped.npz": Mode(rounds=False, clips=False),
}
# MXNet writes graphs that give these operators the other type too, but cannot run them on a CPU.
_CPU_INPUT_TYPES = {"_contrib_quantized_conv": "uint8", "_contrib_quantized_act": "int8"}


def compared_part(graph: Graph, inputs: Arrays) -> Graph:
    if mxnet_cuts.is_detector(graph):
        return graph.cut(mxnet_cuts.before_decisions(graph, inputs))
    return graph


def nodes_of(graph: Graph) -> list[Node]:
    return json.loads(graph.symbol.tojson())["nodes"]


def evaluate(mode: Mode, node: Node, inputs: list[Any]) -> list[Any]:
    """Simulates a quantized node, and leaves a float one to MXNet."""
    if network.is_simulated(node):
        return network.simulate(node, inputs, mode)
    values = {f"input{index}": value for index, value in enumerate(inputs)}
    nodes: list[Node] = [{"op": "null", "name": name, "inputs": []} for name in values]
    nodes.append(node | {"inputs": [[index, 0, 0] for index in range(len(inputs))]})
    document = {
        "nodes": nodes,
        "arg_nodes": list(range(len(inputs))),
        "heads": [[len(inputs), output, 0] for output in range(network.output_count(node))],
        "attrs": {"mxnet_version": ["int", 10901]},
    }
    return list(Graph(mx.sym.load_json(json.dumps(document))).run(values).values())


def record(graph: Graph, weights: Arrays, inputs: Arrays, folder: Path) -> None:
    mxnet_params.save(folder / "model.params", graph, weights)
    save_arrays(folder / "weights.npz", weights)
    save_arrays(folder / INPUTS_FILE, inputs)
    part = compared_part(graph, inputs)
    nodes, names, variables = nodes_of(part), part.symbol.list_outputs(), weights | inputs
    for file, mode in _SIMULATIONS.items():
        results = network.walk(nodes, variables, partial(evaluate, mode))
        outputs = [results[index][output] for index, output in part.heads]
        save_arrays(folder / file, dict(zip(names, outputs, strict=True)))

    watched = network.observable(nodes, results)
    errors = []
    if _runs_on_cpu(nodes, results):
        save_arrays(folder / "mxnet.npz", part.run(variables))
        observed = _observe(part, watched, results, variables)
        errors = network.replay(nodes, variables, observed, Mode(defects=True))
    summary = {
        "nodes": nodes,
        "cut_at": [] if part is graph else names,
        "observable": [nodes[index]["name"] for index in watched],
        "mxnet_errors": [asdict(error) for error in errors],
    }
    (folder / "summary.json").write_text(json.dumps(summary))


def _runs_on_cpu(nodes: list[Node], results: list[Any]) -> bool:
    return all(
        results[node["inputs"][0][0]][0].dtype == _CPU_INPUT_TYPES[node["op"]]
        for node in nodes
        if node["op"] in _CPU_INPUT_TYPES
    )


def _observe(graph: Graph, watched: list[int], results: list[Any], variables: Arrays) -> Arrays:
    """The real values of some nodes in MXNet. `results` tells which of them come with a range."""
    widths = {index: 3 if isinstance(results[index][0], Quantized) else 1 for index in watched}
    edges = [(index, output) for index in watched for output in range(widths[index])]
    outputs = iter(graph.cut(edges).bind(variables).forward(is_train=False))
    observed = {}
    for index in watched:
        value, *ends = (next(outputs).asnumpy() for _ in range(widths[index]))
        if ends:
            value = Quantized(value, value.dtype.name, (ends[0].item(), ends[1].item())).real()
        observed[graph.nodes[index].name] = value
    return observed
