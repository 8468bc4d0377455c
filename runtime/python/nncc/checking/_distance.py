"""How far one array is from another."""

import math
from dataclasses import dataclass

import numpy as np

# A mask's huge numbers would hide all else.
_HUGE = 1e30
# A tensor that is all but zero, as a sigmoid of noise may be, has the rounding of larger numbers.
_LEAST_SCALE = 1e-3


@dataclass(frozen=True)
class Measure:
    tolerance: float
    # By the root mean square, since int8 clips outliers by design. Otherwise by the largest.
    is_rough: bool

    def scale_of(self, expected: np.ndarray) -> float:
        values = expected.astype(np.float32)
        return max(self._size_of(values[abs(values) < _HUGE]), _LEAST_SCALE)

    def error(self, actual: np.ndarray, expected: np.ndarray, scale: float | None = None) -> float:
        """The difference's size over the expected size; for indices, the share that differ."""
        if actual.shape != expected.shape:
            return math.inf
        if expected.size == 0:
            return 0.0
        if expected.dtype.kind != "f" and expected.dtype not in (np.int8, np.uint8):
            return float(np.mean(actual != expected))
        actual, expected = actual.astype(np.float32).ravel(), expected.astype(np.float32).ravel()
        is_ordinary = abs(expected) < _HUGE
        if not np.allclose(actual[~is_ordinary], expected[~is_ordinary], rtol=1e-2, equal_nan=True):
            return math.inf
        size = self._size_of(actual[is_ordinary] - expected[is_ordinary])
        return size / (scale or self.scale_of(expected)) if math.isfinite(size) else math.inf

    def _size_of(self, values: np.ndarray) -> float:
        if self.is_rough and values.size:
            return math.sqrt(np.square(values, dtype=np.float64).mean())
        return float(abs(values).max(initial=0))
