"""Finds the first of a plan's steps whose result is not the model's.

A step may compute several nodes, a part of one, or only some rows or samples. So each traced
result is matched against the tensors of the nodes that it names.
"""

import math
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nncc._errors import Error
from nncc._home import program
from nncc._plan import Plan
from nncc.checking._distance import Measure
from nncc.checking._reference import Reference, name_of, reads_of

_BYTES = (np.int8, np.uint8)


@dataclass(frozen=True)
class Departure:
    # The source model's nodes that the step computes, joined by " + ".
    layer: str
    # The model's tensor that its result should be, and how far it is from that.
    tensor: str
    error: float


def find_departure(
    plan: Plan,
    inputs: Mapping[str, np.ndarray],
    reference: Reference,
    reference_inputs: Mapping[str, np.ndarray],
    failed_outputs: Iterable[str],
    measure: Measure,
) -> Departure | None:
    with (
        tempfile.TemporaryDirectory(prefix="nncc-") as folder,
        _trace(plan, inputs, Path(folder)) as trace,
    ):
        tensors = {name_of(node): node.output[0] for node in reference.producers.values()}
        pieces: dict[str, list[str]] = defaultdict(list)
        for key in trace.files:
            for node in _layer_of(key).split(" + "):
                if tensors.get(node):
                    pieces[tensors[node]].append(key)
        expected = reference.run(reference_inputs, pieces) if pieces else {}

        # Only a difference that lasts until an output counts: a rewrite may move a factor or a
        # slice from one step to the next.
        suspects: dict[str, float] = {}
        visited, pending = set(), list(failed_outputs)
        while pending:
            if (name := pending.pop()) in visited or name not in reference.producers:
                continue
            visited.add(name)
            error = _judge(trace, pieces.get(name, []), expected.get(name), measure)
            if error is not None and error > measure.tolerance:
                suspects[name] = error
            # Bytes may agree only because their scale was fitted.
            elif error is not None and trace[pieces[name][-1]].dtype not in _BYTES:
                continue
            pending += reads_of(reference.producers[name])

    # What is computed within a step never exists, so only each step's last tensor can be judged.
    within = {
        read
        for name in visited & pieces.keys()
        for read in reads_of(reference.producers[name])
        if read in pieces and set(pieces[read]) <= set(pieces[name])
    }
    errors = {
        name: suspects[name] for name in reference.producers if name in suspects.keys() - within
    }
    if not errors:
        return None
    name = _first_to_jump(errors) if measure.is_rough else next(iter(errors))
    return Departure(_layer_of(pieces[name][-1]), name, errors[name])


def _first_to_jump(errors: Mapping[str, float]) -> str:
    """Rounding may creep over the tolerance well before the layer that is really wrong."""
    worst, jumps = 0.0, {}
    for name, error in errors.items():
        # Beyond 1, a result is as wrong as it can be.
        jumps[name] = min(error, 1) - worst
        worst = max(worst, min(error, 1))
    return next(name for name, jump in jumps.items() if jump >= max(jumps.values()) / 2)


def _layer_of(key: str) -> str:
    return key.partition(":")[2]


def _trace(plan: Plan, inputs: Mapping[str, Any], folder: Path) -> Any:
    np.savez(folder / "inputs.npz", **inputs)
    command = [str(program("nncc-run")), "--input=inputs.npz", "--trace=trace.npz", plan._file.path]
    result = subprocess.run(
        command + ["--evaluate"] * plan.is_training,
        cwd=folder,
        capture_output=True,
        errors="replace",
    )
    if result.returncode:
        raise Error(f"cannot trace the plan: {result.stderr.strip()}")
    return np.load(folder / "trace.npz")


def _judge(trace: Any, keys: list[str], expected: Any, measure: Measure) -> float | None:
    """The error of a tensor in the results that may hold it. None if none has a fitting shape."""
    if not isinstance(expected, np.ndarray) or expected.size == 0:
        return None
    target = _Target(expected, measure)
    results = [(piece.size, target.distance_of(piece)) for piece in map(trace.__getitem__, keys)]
    fitting = sorted((error, size) for size, error in results if error is not None)
    # The best of them that add up to the whole. Others are the node's earlier steps.
    missing = expected.size
    for error, size in fitting:
        if (missing := missing - size) <= 0:
            return error
    return fitting[-1][0] if fitting else None


class _Target:
    def __init__(self, expected: np.ndarray, measure: Measure) -> None:
        self._expected, self._measure, self._scale = expected, measure, measure.scale_of(expected)
        self._sketches: dict[tuple[int, ...], np.ndarray] = {}

    def distance_of(self, piece: np.ndarray) -> float | None:
        expected = self._expected
        if piece.squeeze().shape == expected.squeeze().shape:
            return self._compare(piece.reshape(expected.shape), expected)
        if piece.size == expected.size:
            # Its axes may be in another order.
            return min(
                self._compare(piece.ravel(), expected.ravel()),
                self._compare(np.sort(piece, None), np.sort(expected, None)),
            )
        piece = piece.reshape((1,) * (expected.ndim - piece.ndim) + piece.shape)
        if (
            piece.ndim != expected.ndim
            or not piece.size
            or np.any(np.greater(piece.shape, expected.shape))
        ):
            return None
        return self._compare(piece, self._likest_part(piece))

    def _compare(self, piece: np.ndarray, expected: np.ndarray) -> float:
        """Bytes stand for floats by a scale and a zero point: those that fit best are assumed."""
        if piece.dtype in _BYTES and expected.dtype not in (piece.dtype, bool):
            codes, expected = _finite(piece) - piece.mean(), _finite(expected)
            step = (codes * expected).sum() / max((codes * codes).sum(), 1e-30)
            piece = codes * step + expected.mean()
        return self._measure.error(piece, expected, self._scale)

    def _likest_part(self, piece: np.ndarray) -> np.ndarray:
        """A plan does not say which rows or samples a piece has, so they are searched for."""
        expected = self._expected
        axes = tuple(axis for axis in range(piece.ndim) if piece.shape[axis] < expected.shape[axis])
        if axes not in self._sketches:
            self._sketches[axes] = _sketch(expected, axes)
        own = _sketch(piece, axes)
        windows = sliding_window_view(self._sketches[axes], own.shape)
        flat = windows.reshape(-1, own.size)
        if piece.dtype in _BYTES:
            likeness = flat @ own.ravel() / (np.linalg.norm(flat, axis=1) + 1e-30)
        else:
            likeness = -np.linalg.norm(flat - own.ravel(), axis=1)
        starts = dict(
            zip(axes, np.unravel_index(likeness.argmax(), windows.shape[: len(axes)]), strict=True)
        )
        return expected[
            tuple(
                slice(starts.get(axis, 0), starts.get(axis, 0) + size)
                for axis, size in enumerate(piece.shape)
            )
        ]


def _finite(array: np.ndarray) -> np.ndarray:
    return np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)


def _sketch(array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """A few numbers for each position along `axes`, which no added constant changes."""
    kept = [array.shape[axis] for axis in axes]
    rows = np.moveaxis(_finite(array), axes, range(len(axes))).reshape(math.prod(kept), -1)
    mixture = np.random.default_rng(0).standard_normal((rows.shape[1], 8))
    if rows.shape[1] > 1:
        mixture -= mixture.mean(0)
    return (rows @ mixture).reshape(*kept, -1)
