"""What a plan says of its entry points and tensors."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Axis:
    least: int
    most: int
    # Such as "sequence_length", or None if the size is fixed.
    formula: str | None
    depends_on_data: bool


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype
    # At its largest.
    shape: tuple[int, ...]
    # Whether its first axis shrinks with a smaller batch.
    has_samples: bool
    axes: tuple[Axis, ...] = field(default=(), kw_only=True, compare=False, repr=False)

    def shape_for(self, samples: int, batch: int) -> tuple[int, ...]:
        return (
            (self.shape[0] // batch * samples, *self.shape[1:]) if self.has_samples else self.shape
        )


@dataclass(frozen=True)
class Variable(Tensor):
    role: str
    is_mutable: bool


@dataclass(frozen=True)
class Entry:
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    # The most samples in a run, if they are independent, and otherwise 1.
    batch: int

    @cached_property
    def varies(self) -> bool:
        """Whether more than the batch is chosen at run time."""
        tensors = self.inputs + self.outputs
        return any(axis.formula for tensor in tensors for axis in tensor.axes[tensor.has_samples :])
