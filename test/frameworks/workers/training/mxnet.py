"""Trains a small graph or a model file in MXNet, and records the results."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from frameworks.recipe import Recipe
from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph, Shapes, to_mxnet
from frameworks.workers.mxnet.operator import write_case
from frameworks.workers.mxnet.seeding import seeded_inputs
from frameworks.workers.protocol import Arrays, Job, save_arrays, serve
from frameworks.workers.training import oracle as training_oracle

_ONLY_FLOAT32 = {
    "InstanceNorm",
    "LRN",
    "Crop",
    "SoftmaxActivation",
    "_contrib_interleaved_matmul_selfatt_qk",
}


def record(job: Job, folder: Path) -> None:
    recipe, random = Recipe(**job["recipe"]), np.random.default_rng(1)
    precise_type: type | None = None
    if "case" in job:
        graph, inputs, weights = write_case(job["case"], folder)
    else:
        graph, weights = _without_dropout(job["symbol"]), mxnet_params.load(job["params"])
        graph.symbol.save(str(folder / "model.json"))
        inputs = seeded_inputs(graph, {n: tuple(s) for n, s in job["shapes"].items()}, random)
        precise_type = np.float32 if _ONLY_FLOAT32 & {n.op for n in graph.nodes} else np.float64
    shapes = graph.variable_shapes({n: v.shape for n, v in (weights | inputs).items()})
    weights = {name: weights[name] for name in shapes if name in weights}
    labels = shapes.keys() - weights.keys() - inputs.keys()
    inputs |= {name: _label(graph, name, shapes, random) for name in sorted(labels)}
    if recipe.optimizer:
        save_arrays(folder / training_oracle.STATE_FILE, weights)
    else:
        outputs = zip(
            graph.symbol.list_outputs(), graph.symbol.infer_shape(**shapes)[1], strict=True
        )
        inputs |= {f"grad:{name}": random.standard_normal(shape, "f") for name, shape in outputs}
    train = partial(_optimize if recipe.optimizer else _step, graph, weights, recipe)
    training_oracle.record(folder, train, inputs, precise_type)


def _without_dropout(path: str) -> Graph:
    """No two frameworks draw the same masks. Also frees the variables' types, for float64."""
    symbol = json.loads(mx.sym.load(path).tojson())
    for node in symbol["nodes"]:
        node.get("attrs", {}).pop("__dtype__", None)
        if node["op"] == "Dropout":
            node.setdefault("attrs", {})["p"] = "0"
    return Graph(mx.sym.load_json(json.dumps(symbol)))


def _label(graph: Graph, name: str, shapes: Shapes, random: np.random.Generator) -> np.ndarray:
    head = graph.readers(name)[0][0]
    if "Regression" in head.op:
        return random.random(shapes[name], np.float32)
    scores = graph.cut(head.inputs[:1]).symbol
    (shape,) = scores.infer_shape(**{n: shapes[n] for n in scores.list_inputs()})[1]
    label = random.integers(0, math.prod(shape) // math.prod(shapes[name]), shapes[name])
    if head.attributes.get("use_ignore") == "True":
        label.flat[::3] = float(head.attributes.get("ignore_label", -1))
    return label.astype(np.float32)


def _bind(graph: Graph, values: Arrays, trained: list[str]) -> Any:
    symbol = graph.symbol
    return symbol.bind(
        mx.cpu(),
        {name: to_mxnet(values[name]) for name in symbol.list_arguments()},
        {name: to_mxnet(np.zeros_like(values[name])) for name in trained},
        dict.fromkeys(trained, "write"),
        {name: to_mxnet(values[name]) for name in symbol.list_auxiliary_states()},
    )


def _trained(graph: Graph, values: Arrays, recipe: Recipe) -> list[str]:
    return [n for n in graph.symbol.list_arguments() if n in values and not recipe.freezes(n)]


def _statistics(executor: Any) -> Arrays:
    return {f"statistic:{name}": array.asnumpy() for name, array in executor.aux_dict.items()}


def _step(graph: Graph, weights: Arrays, recipe: Recipe, inputs: Arrays, dtype: type) -> Arrays:
    values = training_oracle.converted(weights | inputs, dtype)
    continuous = {
        name: value
        for name, value in inputs.items()
        if training_oracle.is_continuous(value) and not graph.is_label(name)
    }
    trained = _trained(graph, weights | continuous, recipe)
    executor = _bind(graph, values, trained)
    names = graph.symbol.list_outputs()
    outputs = [output.asnumpy() for output in executor.forward(is_train=True)]
    executor.backward([to_mxnet(values[f"grad:{name}"]) for name in names])
    gradients = {f"grad:{name}": executor.grad_dict[name].asnumpy() for name in trained}
    return dict(zip(names, outputs, strict=True)) | gradients | _statistics(executor)


def _optimize(graph: Graph, weights: Arrays, recipe: Recipe, inputs: Arrays, dtype: type) -> Arrays:
    """MXNet's SGD, which at a constant learning rate is also PyTorch's."""
    batches = training_oracle.split(inputs, recipe.batches)
    trained = _trained(graph, weights, recipe)
    executor = _bind(graph, training_oracle.converted(weights | batches[0], dtype), trained)
    optimizer = mx.optimizer.create(
        recipe.optimizer,
        sym=graph.symbol,
        learning_rate=recipe.learning_rate,
        momentum=recipe.momentum,
        wd=recipe.weight_decay,
    )
    update = mx.optimizer.get_updater(optimizer)
    for batch in batches:
        executor.forward(is_train=True, **batch)
        executor.backward()
        for name in trained:
            update(name, executor.grad_dict[name], executor.arg_dict[name])
    changes = {
        f"change:{name}": array.asnumpy() - weights[name]
        for name, array in executor.arg_dict.items()
        if name in weights
    }
    return changes | _statistics(executor)


if __name__ == "__main__":
    serve(record)
