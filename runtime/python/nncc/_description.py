"""What a plan says of its entry points and tensors."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    # Whether its first axis shrinks with a smaller batch.
    has_samples: bool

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
