"""How far one array is from another."""

import math

import numpy as np

# A mask's huge numbers would hide all else.
_HUGE = 1e30
# For a tensor that should be all zeros.
_LEAST_SCALE = 1e-4


def scale_of(expected: np.ndarray) -> float:
    sizes = abs(expected.astype(np.float32))
    return float(np.max(sizes, initial=_LEAST_SCALE, where=sizes < _HUGE))


def distance(actual: np.ndarray, expected: np.ndarray, scale: float | None = None) -> float:
    """The largest difference over the largest expected size; for indices, the share that differ."""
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
    largest = float(abs(actual[is_ordinary] - expected[is_ordinary]).max(initial=0))
    return largest / (scale or scale_of(expected)) if math.isfinite(largest) else math.inf
