"""Finds inner tensors at which two runtimes can be compared more sharply than at the outputs."""

from collections import Counter
from collections.abc import Collection

from frameworks.workers.mxnet.graph import Edge, Graph

_SQUASHING = {"SoftmaxOutput", "SoftmaxActivation", "softmax", "sigmoid"}
_RESHAPING = {"_copy", "slice_axis", "Flatten", "Reshape"}
# A rounding error in the input of one of these can change its output by any amount.
_DECIDING = {"_contrib_box_nms", "_greater_scalar", "_lesser_scalar", "argsort", "topk"}
_READING_ONLY_A_SHAPE = {"zeros_like", "ones_like", "shape_array"}


def is_detector(graph: Graph) -> bool:
    return any(node.op == "_contrib_box_nms" for node in graph.nodes)


def logits(graph: Graph) -> list[Edge]:
    """The input of each softmax or sigmoid that ends the graph."""
    found = []
    for index, _ in graph.heads:
        node = graph.nodes[index]
        while node.op in _RESHAPING:
            node = graph.nodes[node.inputs[0][0]]
        if node.op in _SQUASHING:
            found.append(node.inputs[0])
    return _nameable(graph, found)


def before_decisions(graph: Graph, inputs: Collection[str]) -> list[Edge]:
    """The last tensors that depend on the inputs' values and on no threshold or ranking.

    Logits on the way come too: beside coordinates in one tensor, scores are too small to count.
    """
    varying: set[int] = set()
    decided: set[int] = set()
    found = []
    for index, node in enumerate(graph.nodes):
        sources = {source for source, _ in node.inputs}
        if node.op in _READING_ONLY_A_SHAPE:
            continue
        if node.op in _DECIDING or sources & decided:
            decided.add(index)
            found += [edge for edge in node.inputs if edge[0] in varying]
        elif sources & varying or (node.op == "null" and node.name in inputs):
            varying.add(index)
            if node.op in _SQUASHING:
                found.append(node.inputs[0])
    return _nameable(graph, found)


def _nameable(graph: Graph, edges: list[Edge]) -> list[Edge]:
    """Drops repeats, and what `--output` cannot single out because nodes share a name."""
    uses = Counter(node.name for node in graph.nodes if node.op != "null")
    return [edge for edge in dict.fromkeys(edges) if uses[graph.nodes[edge[0]].name] == 1]
