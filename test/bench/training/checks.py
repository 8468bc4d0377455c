"""Checks that the training steps which are timed compute the same thing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bench.timers import within
from frameworks.accuracy import Mismatch
from frameworks.workers.protocol import Arrays

# A ReLU at rounding's edge moves a gradient by far more than rounding does.
_SAME_STEP = within(0.02)
# No two runtimes draw the same dropout masks, so only the sizes of their results can agree.
_SAME_SIZES = within(0.15)


@dataclass
class Agreement:
    """Holds each step against the first one that started from the same weights."""

    has_dropout: bool
    _first: dict[str, tuple[str, Arrays]] = field(default_factory=dict)

    def check(self, runtime: str, weights: str, results: Sequence[np.ndarray]) -> None:
        """`results` are the output, and then the weights' gradients in any order."""
        output, *gradients = results
        summary = {
            "output": _norm([output]) if self.has_dropout else output,
            "gradients": _norm(gradients),
        }
        first, expected = self._first.setdefault(weights, (runtime, summary))
        try:
            (_SAME_SIZES if self.has_dropout else _SAME_STEP)(summary, expected)
        except Mismatch as error:
            raise Mismatch(f"{runtime} disagrees with {first}: {error}") from None


def _norm(arrays: Sequence[np.ndarray]) -> np.ndarray:
    squares = sum(np.square(array, dtype=np.float64).sum() for array in arrays)
    return np.array([np.sqrt(squares)], np.float32)
