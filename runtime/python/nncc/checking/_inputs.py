"""Makes up the inputs that the user has not given."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from nncc._description import Entry, Tensor
from nncc._errors import DataError
from nncc._plan import Plan

if TYPE_CHECKING:
    from nncc.checking._reference import Reference

Arrays = dict[str, np.ndarray]

# Image networks often want a multiple of 32.
_MODEST_BATCH, _MODEST_SIZE = 2, 64


def complete(entry: Entry, given: Arrays, generator: np.random.Generator) -> Iterator[Arrays]:
    """Ever safer ones: integers may index a table of two, and the largest sizes always agree."""
    known = {
        axis.formula: size
        for tensor in entry.inputs
        if tensor.name in given
        for axis, size in zip(tensor.axes, given[tensor.name].shape, strict=False)
    }
    for is_modest, integers in ((True, 256), (True, 2), (False, 2)):
        inputs, sizes = dict(given), dict(known)
        for tensor in entry.inputs:
            shape = []
            for position, axis in enumerate(tensor.axes):
                wish = (_MODEST_SIZE if position else _MODEST_BATCH) if is_modest else axis.most
                wish = max(min(wish, axis.most), axis.least)
                shape.append(sizes.setdefault(axis.formula, wish) if axis.formula else axis.most)
            if tensor.name not in given:
                inputs[tensor.name] = _random(tensor, shape, integers, generator)
        yield inputs


def _random(
    tensor: Tensor, shape: list[int], integers: int, generator: np.random.Generator
) -> np.ndarray:
    if "mask" in tensor.name.lower():
        return np.ones(shape, tensor.dtype)
    if tensor.dtype.kind == "f":
        return generator.standard_normal(shape).astype(tensor.dtype)
    return generator.integers(0, 2 if tensor.dtype == bool else integers, shape).astype(
        tensor.dtype
    )


def for_reference(plan: Plan, reference: "Reference", inputs: Mapping[str, np.ndarray]) -> Arrays:
    """The model may have more inputs than the plan: its state, and what follows from that."""
    feed = {reference.aliases.get(name, name): value for name, value in inputs.items()}
    for variable in plan.variables:
        if variable.role == "state" and variable.name in reference.required:
            shape = list(variable.shape)
            if plan.state_capacity in shape[1:]:
                shape[shape.index(plan.state_capacity, 1)] = 0
            feed[variable.name] = np.zeros(shape)
    if plan.state_capacity and "input_ids" in feed:
        tokens = feed["input_ids"].shape[1]
        feed.setdefault("attention_mask", np.ones((1, tokens)))
        feed.setdefault("position_ids", np.arange(tokens)[None])
    if missing := [name for name in reference.required if name not in feed]:
        raise DataError(
            f"the model has the inputs {missing}, which the plan does not; give the values that it "
            "was compiled with"
        )
    return feed
