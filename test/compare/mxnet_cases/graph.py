"""A notation for small MXNet graphs: `op.Activation(data(2, 3), act_type="relu")`.

It writes symbol JSON itself, so a case can use any alias or attribute spelling, and the table
can be read without MXNet.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from frameworks.recipe import Recipe
from frameworks.workers.protocol import Job

Draw = Callable[[np.random.Generator], np.ndarray]


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    inputs: tuple["Tensor", ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    name: str | None = None
    # For variables. One with no way to draw it is a label, or a weight that MXNet sizes.
    draw: Draw | None = None
    is_input: bool = False


@dataclass(frozen=True)
class Tensor:
    node: Node
    output: int = 0

    def outputs(self, count: int) -> list["Tensor"]:
        return [Tensor(self.node, index) for index in range(count)]


class _Operators:
    def __getattr__(self, operator: str) -> Callable[..., Tensor]:
        def apply(*inputs: Tensor, name: str | None = None, **attributes: Any) -> Tensor:
            return Tensor(Node(operator, inputs, attributes, name))

        return apply


op = _Operators()


def call(operator: str, *inputs: Tensor, **attributes: Any) -> Tensor:
    return getattr(op, operator)(*inputs, **attributes)


def drawn(draw: Draw, dtype: str = "float32", *, is_input: bool = True) -> Tensor:
    return Tensor(Node("null", draw=lambda random: draw(random).astype(dtype), is_input=is_input))


def data(*shape: int) -> Tensor:
    return drawn(lambda random: random.standard_normal(shape))


def between(low: float, high: float, *shape: int) -> Tensor:
    return drawn(lambda random: random.uniform(low, high, shape))


def whole(
    low: int, high: int, *shape: int, dtype: str = "float32", is_input: bool = True
) -> Tensor:
    """Whole numbers from `low` to `high` inclusive. MXNet keeps even indices in floats."""
    return drawn(lambda random: random.integers(low, high + 1, shape), dtype, is_input=is_input)


def given(values: Any) -> Tensor:
    return drawn(lambda _: np.array(values))


def weight(*shape: int, dtype: str = "float32") -> Tensor:
    return drawn(lambda random: random.uniform(-1, 1, shape), dtype, is_input=False)


def variable(name: str | None = None, **attributes: Any) -> Tensor:
    """A label, or a seeded weight of the shape that its operator wants."""
    return Tensor(Node("null", attributes=attributes, name=name))


def layer(operator: str, x: Tensor, weights: int, **attributes: Any) -> Tensor:
    return call(operator, x, *(variable() for _ in range(weights)), **attributes)


def conv(x: Tensor, filters: int, kernel: Any, **attributes: Any) -> Tensor:
    weights = 1 if attributes.get("no_bias") else 2
    return layer("Convolution", x, weights, num_filter=filters, kernel=kernel, **attributes)


def deconv(x: Tensor, filters: int, kernel: Any, **attributes: Any) -> Tensor:
    weights = 1 if attributes.get("no_bias", True) else 2
    return layer("Deconvolution", x, weights, num_filter=filters, kernel=kernel, **attributes)


def dense(x: Tensor, units: int, **attributes: Any) -> Tensor:
    weights = 1 if attributes.get("no_bias") else 2
    return layer("FullyConnected", x, weights, num_hidden=units, **attributes)


def batch_norm(x: Tensor, **attributes: Any) -> Tensor:
    return layer("BatchNorm", x, 4, **attributes)


def relu(x: Tensor) -> Tensor:
    return op.Activation(x, act_type="relu")


@dataclass(frozen=True)
class Model:
    """A case that needs more said about it than its outputs."""

    outputs: Tensor | list[Tensor]
    # Gives nncc the JSON as written here, instead of what MXNet saves after loading it.
    verbatim: bool = False
    # None writes the form from before 0.9, which had no version.
    version: int | None = 10901
    attribute_key: str = "attrs"
    params_form: str = "v2"
    numpy_shapes: bool = False
    needs_onednn: bool = False
    # For `--output`: what to pass, and the `list_outputs` name that it stands for.
    cut_at: dict[str, str] = field(default_factory=dict)
    # nncc has to refuse the model with a message that holds this text.
    refusal: str | None = None
    recipe: Recipe = field(default_factory=Recipe)

    def job(self) -> Job:
        heads = self.outputs if isinstance(self.outputs, list) else [self.outputs]
        indices: dict[Node, int] = {}
        for head in heads:
            _number(head.node, indices)
        names = {node: node.name or _default_name(node, index) for node, index in indices.items()}
        random = np.random.default_rng(0)
        values = {node: node.draw(random) for node in indices if node.draw}
        return {
            "symbol": self._symbol(heads, indices, names, values),
            "values": {names[node]: (v.tolist(), v.dtype.name) for node, v in values.items()},
            "inputs": [names[node] for node in indices if node.is_input],
            "outputs": list(self.cut_at.values()),
            "verbatim": self.verbatim,
            "params_form": self.params_form,
            "numpy_shapes": self.numpy_shapes,
        }

    def _symbol(
        self,
        heads: list[Tensor],
        indices: dict[Node, int],
        names: dict[Node, str],
        values: dict[Node, np.ndarray],
    ) -> dict[str, Any]:
        def edges(tensors: list[Tensor] | tuple[Tensor, ...]) -> list[list[int]]:
            return [[indices[t.node], t.output] + ([0] if self.version else []) for t in tensors]

        nodes = []
        for node in indices:
            entry: dict[str, Any] = {"op": node.op, "name": names[node]}
            attributes = {key: str(value) for key, value in node.attributes.items()}
            if node in values and values[node].dtype != np.float32:
                attributes["__dtype__"] = str(_TYPE_FLAGS.index(values[node].dtype.name))
            if attributes:
                entry[self.attribute_key] = attributes
            if not self.version:
                entry["backward_source_id"] = -1
            nodes.append(entry | {"inputs": edges(node.inputs)})
        variables = [index for node, index in indices.items() if node.op == "null"]
        symbol: dict[str, Any] = {"nodes": nodes, "arg_nodes": variables, "heads": edges(heads)}
        if self.version:
            symbol["attrs"] = {"mxnet_version": ["int", self.version]}
        if self.numpy_shapes:
            symbol["attrs"]["is_np_shape"] = ["int", 1]
        return symbol


Entry = Tensor | list[Tensor] | Model
Group = dict[str, Entry]


def models_of(*tables: ModuleType) -> dict[str, Model]:
    """The entries of each table's `GROUPS`, named `group/entry`."""
    return {
        f"{group}/{name}": entry if isinstance(entry, Model) else Model(entry)
        for table in tables
        for group, entries in table.GROUPS.items()
        for name, entry in entries.items()
    }


_TYPE_FLAGS = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]


def _number(node: Node, indices: dict[Node, int]) -> None:
    if node not in indices:
        for source in node.inputs:
            _number(source.node, indices)
        indices[node] = len(indices)


def _default_name(node: Node, index: int) -> str:
    if node.op == "null":
        return f"{'data' if node.is_input else 'weight'}{index}"
    return f"{node.op.strip('_').lower()}{index}"
