"""Seeded weights and inputs for a graph, chosen by how the graph uses each variable."""

import math

import numpy as np

from frameworks.workers.mxnet.graph import LINEAR_LAYERS, Graph, Node, Shapes
from frameworks.workers.protocol import Arrays

_NORMALIZATIONS = {"BatchNorm", "LayerNorm", "InstanceNorm", "GroupNorm"}
# At full strength, random residual branches amplify rounding errors until no two runtimes agree.
_RESIDUAL_SCALE = 0.2
# Keeps softmax and sigmoid from saturating, and the exponential of a box size small.
_HEAD_SCALE = 0.3


def seeded_weights(graph: Graph, shapes: Shapes, random: np.random.Generator) -> Arrays:
    """A value for each variable in `shapes`, such that activations stay near unit size."""
    weights = {
        name: _weight(graph, name, shape, random).astype(np.float32)
        for name, shape in shapes.items()
    }
    damped = [(layer, _RESIDUAL_SCALE) for layer in _residual_branch_ends(graph)]
    damped += [(layer, _HEAD_SCALE) for layer in _head_layers(graph)]
    for layer, scale in damped:
        names = [graph.nodes[source].name for source, _ in layer.inputs]
        if layer.op == "BatchNorm":  # Through the variance, since fix_gamma may ignore gamma.
            factors = {names[2]: scale, names[4]: scale**-2}
        else:
            factors = dict.fromkeys(names[1:], scale)
        for name in factors.keys() & weights.keys():
            weights[name] *= factors[name]
    return weights


def seeded_inputs(graph: Graph, shapes: Shapes, random: np.random.Generator) -> Arrays:
    longest_axis = max(max(shape) for shape in shapes.values())
    inputs = {}
    for name, shape in shapes.items():
        readers = {(node.op, position): node for node, position in graph.readers(name)}
        value: np.ndarray
        if embedding := readers.get(("Embedding", 0)):
            value = random.integers(0, int(embedding.attributes["input_dim"]), shape)
        elif ("SequenceMask", 1) in readers:
            value = np.full(shape, longest_axis * 3 // 4)
        elif readers.keys() & {("_minus_scalar", 0), ("broadcast_sub", 0)}:
            value = random.uniform(0, 255, shape)  # The model normalizes raw pixels itself.
        else:
            value = random.standard_normal(shape)
        inputs[name] = value.astype(np.float32)
    return inputs


def _weight(
    graph: Graph, name: str, shape: tuple[int, ...], random: np.random.Generator
) -> np.ndarray:
    reader, position = graph.readers(name)[0]
    if reader.op in LINEAR_LAYERS and position == 1:
        return random.standard_normal(shape, np.float32) * _deviation(graph, reader, shape)
    if reader.op in _NORMALIZATIONS and position == 1:
        return random.uniform(0.7, 1.2, shape)
    if reader.op == "BatchNorm" and position == 4:
        return random.uniform(0.6, 1.6, shape)
    if reader.op == "LeakyReLU":
        return random.uniform(0.05, 0.5, shape)
    if reader.op == "broadcast_div":  # The scale of built-in pixel normalization.
        return random.uniform(55, 60, shape)
    if reader.op == "broadcast_sub":  # Its mean.
        return random.uniform(100, 130, shape)
    if reader.op == "slice_like":
        return _grid(shape) if "offset" in name else _anchor_boxes(shape, random)
    if "anchor" in name:
        return random.uniform(16, 128, shape)
    return random.standard_normal(shape, np.float32) * 0.2


def _deviation(graph: Graph, layer: Node, shape: tuple[int, ...]) -> float:
    """He's initialization, with its factor of 2 only where a rectifier is likely to come first."""
    follows_layer = graph.nodes[layer.inputs[0][0]].op in LINEAR_LAYERS
    gain = 1 if follows_layer or layer.op == "FullyConnected" else 2
    if layer.op == "Deconvolution":  # Stride 2 is usual: each output sees half the taps an axis.
        return math.sqrt(gain / (shape[0] * math.prod(max(1, size // 2) for size in shape[2:])))
    return math.sqrt(gain / math.prod(shape[1:]))


def _grid(shape: tuple[int, ...]) -> np.ndarray:
    """Each cell's column and row, for a table of 1 x 1 x rows x columns x 2."""
    return np.stack(np.meshgrid(np.arange(shape[3]), np.arange(shape[2])), axis=-1)[None, None]


def _anchor_boxes(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """A few box sizes, as centre, width and height, repeated on a grid of 16-pixel cells."""
    centres = (_grid(shape)[..., None, :] + 0.5) * 16
    sizes = random.uniform(32, 160, (shape[4] // 4, 2))
    return np.concatenate(np.broadcast_arrays(centres, sizes), axis=-1).reshape(shape)


def _residual_branch_ends(graph: Graph) -> list[Node]:
    """For each residual sum, the last layer of the longer of its two paths."""
    depths: list[int] = []
    ends = []
    for node in graph.nodes:
        sources = [source for source, _ in node.inputs]
        depths.append(1 + max((depths[source] for source in sources), default=0))
        if node.op == "elemwise_add":
            end = graph.nodes[max(sources, key=depths.__getitem__)]
            while end.op in ("Dropout", "LeakyReLU", "broadcast_mul"):
                # The shorter path of a product is the one that is not a squeeze-and-excite gate.
                end = graph.nodes[min((s for s, _ in end.inputs), key=depths.__getitem__)]
            if end.op in LINEAR_LAYERS or end.op == "BatchNorm":
                ends.append(end)
    return ends


def _head_layers(graph: Graph) -> list[Node]:
    """The layers that feed no other layer, unless through non-maximum suppression."""
    feeding: set[int] = set()
    for index, node in reversed(list(enumerate(graph.nodes))):
        if node.op in LINEAR_LAYERS or (index in feeding and node.op != "_contrib_box_nms"):
            feeding.update(source for source, _ in node.inputs)
    return [n for i, n in enumerate(graph.nodes) if n.op in LINEAR_LAYERS and i not in feeding]
