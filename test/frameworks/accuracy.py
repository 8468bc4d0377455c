"""Measures how far one set of outputs is from another."""

import numpy as np

from frameworks.workers.protocol import Arrays

# Of each output's largest magnitude.
FRAMEWORK_TOLERANCE = 1e-4


class Mismatch(Exception):
    """A result is not what it should be."""


def check_outputs(
    actual: Arrays, expected: Arrays, tolerance: float = FRAMEWORK_TOLERANCE
) -> float:
    """Returns the largest error relative to its output's largest magnitude. Integers are exact."""
    check_signatures(actual, expected)
    return max(_error(name, actual[name], expected[name], tolerance) for name in expected)


def check_signatures(actual: Arrays, expected: Arrays) -> None:
    if actual.keys() != expected.keys():
        raise Mismatch(f"the outputs are {list(actual)}, expected {list(expected)}")
    for name, wanted in expected.items():
        got = actual[name]
        dtype = np.dtype(np.float32) if wanted.dtype.kind == "f" else wanted.dtype
        if (got.dtype, got.shape) != (dtype, wanted.shape):
            raise Mismatch(f"'{name}' is {got.dtype} {got.shape}, expected {dtype} {wanted.shape}")


def check_detections(actual: Arrays, expected: Arrays, least_share: float = 0.9) -> float:
    """Returns the smallest share of an output's rows that `actual` has too, in any order.

    Near-ties reorder detections and swap a few for others. Outputs are batch x rows x the rest.
    """
    check_signatures(actual, expected)
    shares = {}
    for name, wanted in expected.items():
        count = int(np.prod(wanted.shape[:2]))
        candidates = actual[name].reshape(count, -1)
        limit = 10 * FRAMEWORK_TOLERANCE * np.abs(wanted).max()
        found = [
            np.abs(candidates - row).max(1).min() <= limit for row in wanted.reshape(count, -1)
        ]
        shares[name] = float(np.mean(found))
        if shares[name] < least_share:
            raise Mismatch(f"'{name}' has only {shares[name]:.0%} of the expected rows")
    return min(shares.values())


def distance(actual: Arrays, expected: Arrays) -> float:
    """The largest root-mean-square error of an output, relative to that output's own."""
    check_signatures(actual, expected)
    errors = [
        np.linalg.norm(actual[name].astype(np.float64) - wanted) / (np.linalg.norm(wanted) or 1)
        for name, wanted in expected.items()
    ]
    return float(np.nan_to_num(errors, nan=np.inf).max())


def describe_difference(name: str, got: np.ndarray, wanted: np.ndarray, wrong: np.ndarray) -> str:
    lines = [f"'{name}' {wanted.shape}: {np.count_nonzero(wrong)} of {wanted.size} values differ"]
    for index in map(tuple, np.argwhere(wrong)[:5].tolist()):
        lines.append(f"  at {index}: {got[index]}, expected {wanted[index]}")
    return "\n".join(lines)


def _error(name: str, got: np.ndarray, wanted: np.ndarray, tolerance: float) -> float:
    same = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    if wanted.dtype.kind == "f":
        scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0)) or 1
        with np.errstate(invalid="ignore"):
            relative = np.abs(got.astype(np.float64) - wanted) / scale
        errors = np.where(same, 0, np.where(np.isnan(relative), np.inf, relative))
    else:
        errors = np.where(same, 0, np.inf)
    error = float(errors.max(initial=0))
    if error > tolerance:
        difference = describe_difference(name, got, wanted, errors > tolerance)
        raise Mismatch(f"error {error:.1e} is above {tolerance:.0e}\n{difference}")
    return error
