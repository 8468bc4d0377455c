"""A symbol as MXNet loaded it: old files upgraded, aliases resolved, and ready to run."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import mxnet as mx

from frameworks.workers.protocol import Arrays

Edge = tuple[int, int]  # A node's index, and one of its outputs.
Shapes = dict[str, tuple[int, ...]]

LINEAR_LAYERS = {"Convolution", "Deconvolution", "FullyConnected"}


@dataclass(frozen=True)
class Node:
    op: str
    name: str
    inputs: list[Edge]
    attributes: dict[str, str]


class Graph:
    def __init__(self, symbol: Any) -> None:
        self.symbol = symbol
        self._json = json.loads(symbol.tojson(remove_amp_cast=False))
        self.nodes = [
            Node(node["op"], node["name"], _edges(node["inputs"]), node.get("attrs", {}))
            for node in self._json["nodes"]
        ]
        self.heads = _edges(self._json["heads"])

    def cut(self, edges: Iterable[Edge]) -> "Graph":
        """The part of the graph that computes `edges`."""
        heads = [[*edge, 0] for edge in edges]
        return Graph(mx.sym.load_json(json.dumps(self._json | {"heads": heads})))

    def readers(self, variable: str) -> list[tuple[Node, int]]:
        """The operators that read a variable, each with the position at which it does."""
        return [
            (node, position)
            for node in self.nodes
            for position, (source, _) in enumerate(node.inputs)
            if self.nodes[source].name == variable and self.nodes[source].op == "null"
        ]

    def is_label(self, variable: str) -> bool:
        return all(node.op.endswith("Output") and at == 1 for node, at in self.readers(variable))

    def variable_shapes(self, known: Shapes) -> Shapes:
        names = self.symbol.list_arguments() + self.symbol.list_auxiliary_states()
        arguments, _, states = self.symbol.infer_shape(**{n: known[n] for n in names if n in known})
        if arguments is None:
            raise ValueError(f"the input shapes {known} do not determine every variable's")
        return dict(zip(names, arguments + states, strict=True))

    def count_flops(self, shapes: Shapes) -> int:
        """Counts the linear layers, which is close enough to tell quick models from slow."""
        total = 0
        for index, node in enumerate(self.nodes):
            if node.op in LINEAR_LAYERS:
                # A deconvolution applies its weight once for each input position.
                pixels = node.inputs[0] if node.op == "Deconvolution" else (index, 0)
                part = self.cut([pixels, node.inputs[1]]).symbol
                tensor, weight = part.infer_shape(**{n: shapes[n] for n in part.list_inputs()})[1]
                total += 2 * math.prod(tensor) * math.prod(weight[1:])
        return total

    def bind(self, values: Arrays) -> Any:
        """An inference executor. Variables that `values` lacks, the labels, are zeros."""
        shapes = self.variable_shapes({name: value.shape for name, value in values.items()})

        def arrays(names: list[str]) -> list[Any]:
            return [to_mxnet(values[n]) if n in values else mx.nd.zeros(shapes[n]) for n in names]

        return self.symbol.bind(
            mx.cpu(),
            arrays(self.symbol.list_arguments()),
            aux_states=arrays(self.symbol.list_auxiliary_states()),
            grad_req="null",
        )

    def run(self, values: Arrays) -> Arrays:
        outputs = [output.asnumpy() for output in self.bind(values).forward(is_train=False)]
        return dict(zip(self.symbol.list_outputs(), outputs, strict=True))


def to_mxnet(value: Any) -> Any:
    return mx.nd.array(value, dtype=value.dtype)


def _edges(entries: list[list[int]]) -> list[Edge]:
    return [(entry[0], entry[1]) for entry in entries]
