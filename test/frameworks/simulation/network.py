"""Runs a quantized symbol with NumPy: whole, or each layer on another runtime's inputs to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from frameworks.simulation import layers, operators
from frameworks.simulation.values import Mode, Node, Quantized
from frameworks.simulation.windows import flag
from frameworks.workers.protocol import Arrays

_OPERATORS: dict[str, Callable[[Node, list[Any], Mode], Any]] = {
    "_contrib_quantize": operators.quantize,
    "_contrib_quantize_v2": operators.quantize_v2,
    "_contrib_requantize": operators.requantize,
    "_contrib_dequantize": operators.dequantize,
    "_contrib_quantized_act": operators.activation,
    "_contrib_quantized_batch_norm": operators.batch_norm,
    "_contrib_quantized_concat": operators.concat,
    "_contrib_quantized_conv": layers.convolution,
    "_contrib_quantized_elemwise_add": operators.add,
    "_contrib_quantized_flatten": operators.flatten,
    "_contrib_quantized_fully_connected": layers.dense,
    "_contrib_quantized_pooling": operators.pooling,
    "_sg_mkldnn_conv": layers.fused_convolution,
    "_sg_mkldnn_fully_connected": layers.fused_dense,
    "_sg_onednn_conv": layers.fused_convolution,
    "_sg_onednn_fully_connected": layers.fused_dense,
}
# The step of a layer that writes floats, as a share of its largest result.
_FLOAT_STEP = 1e-3

# Gives a node's outputs from its inputs.
Evaluate = Callable[[Node, list[Any]], list[Any]]


@dataclass(frozen=True)
class LayerError:
    name: str
    # The largest difference.
    steps: float
    # The share of values that are nearer to another integer than to the simulation's.
    differing: float


def is_simulated(node: Node) -> bool:
    if node["op"].startswith("_sg_"):
        return flag(node.get("attrs", {}), "quantized")
    return node["op"] in _OPERATORS


def output_count(node: Node) -> int:
    """Of a float node."""
    return int(node.get("attrs", {}).get("num_outputs", 1))


def simulate(node: Node, inputs: list[Any], mode: Mode) -> list[Any]:
    return _with_range(_OPERATORS[node["op"]](node, inputs, mode))


def walk(nodes: list[Node], variables: Arrays, evaluate: Evaluate) -> list[list[Any]]:
    """Every node's outputs."""
    results: list[list[Any]] = []
    for node in nodes:
        if node["op"] == "null":
            results.append([variables[node["name"]]])
        else:
            inputs = [results[source][output] for source, output, _ in node["inputs"]]
            results.append(evaluate(node, inputs))
    return results


def observable(nodes: list[Node], results: list[list[Any]]) -> list[int]:
    """The nodes to watch: the 8-bit tensors, and the floats that enter and leave the layers."""
    found = set()
    for index, node in enumerate(nodes):
        if is_simulated(node):
            sources = [source for source, _, _ in node["inputs"]]
            found |= {s for s in sources if nodes[s]["op"] != "null" and not is_simulated(nodes[s])}
            if results[index][0].dtype != "int32" and node["op"] != "_contrib_dequantize":
                found.add(index)
    return sorted(found)


def replay(nodes: list[Node], variables: Arrays, observed: Arrays, mode: Mode) -> list[LayerError]:
    """Simulates each layer on a runtime's own inputs to it, so that differences cannot grow.

    `observed` holds the real values of the observable nodes, by name.
    """
    errors = []

    def evaluate(node: Node, inputs: list[Any]) -> list[Any]:
        seen = observed.get(node["name"])
        if not is_simulated(node):
            return [seen] * output_count(node)
        outputs = simulate(node, inputs, mode)
        if seen is None:
            return outputs
        wanted = outputs[0]
        if isinstance(wanted, Quantized):
            integers = seen.astype(np.float64).reshape(wanted.values.shape) * wanted.scale
            steps = np.abs(integers - wanted.values)
            outputs[0] = replace(wanted, values=np.rint(integers).astype(np.float32))
        else:
            steps = np.abs(seen - wanted) / (_FLOAT_STEP * np.abs(wanted).max())
            outputs[0] = seen
        worst = np.nan_to_num(steps.max(), nan=np.inf)
        errors.append(LayerError(node["name"], float(worst), float(np.mean(steps > 0.5))))
        return outputs

    walk(nodes, variables, evaluate)
    return errors


def _with_range(result: Quantized | np.ndarray) -> list[Any]:
    if isinstance(result, Quantized):
        return [result, *(np.array([end], np.float32) for end in result.range)]
    return [result]
