"""MXNet's quantized tensors, and the ways in which a simulation can compute with them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

Node = dict[str, Any]  # As in symbol JSON.
Range = tuple[float, float]

INT32_MAX = 2**31 - 1
# The integer that stands for the end of a range: in most of MXNet's oneDNN kernels, and in the
# few that were left as they had been until 1.5.
LEVELS = {"int8": 127.5, "uint8": 255.5, "int32": INT32_MAX}
WHOLE_LEVELS = {"int8": 127, "uint8": 255}


@dataclass(frozen=True)
class Quantized:
    values: np.ndarray
    dtype: str
    range: Range

    @property
    def scale(self) -> float:
        return scale_for(self.dtype, self.range)

    def real(self) -> np.ndarray:
        return (self.values / self.scale).astype(np.float32)


@dataclass(frozen=True)
class Mode:
    # Leaving these out of the activations shows how much they matter to a network's outputs.
    rounds: bool = True
    clips: bool = True
    # Also copies the places where MXNet 1.9.1's CPU kernels do not compute what a graph means.
    defects: bool = False

    def narrow(self, values: np.ndarray, dtype: str, bounds: Range) -> Quantized:
        if self.rounds:
            values = np.rint(values)
        if self.clips:
            values = saturate(values, dtype)
        elif dtype == "uint8":  # This end is no accident of calibration: it stands for a ReLU.
            values = np.maximum(values, 0)
        return Quantized(values.astype(np.float64 if dtype == "int32" else "f4"), dtype, bounds)


def saturate(values: np.ndarray, dtype: str) -> np.ndarray:
    return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max)


def reach(bounds: Range) -> float:
    return float(np.float32(max(map(abs, bounds))))


def symmetric(end: float) -> Range:
    return -end, end


def scale_for(dtype: str, bounds: Range) -> float:
    """Integers per unit, rounded to float32 as in MXNet: the end of a range is a tie."""
    if not reach(bounds):
        return INT32_MAX
    return float(np.float32(LEVELS[dtype]) / np.float32(reach(bounds)))


def calibrated_range(node: Node) -> Range | None:
    attributes = node.get("attrs", {})
    low, high = (attributes.get(f"{end}_calib_range", "None") for end in ("min", "max"))
    return None if "None" in (low, high) else (float(low), float(high))


def operands(inputs: list[Any], count: int) -> list[Quantized]:
    """Pairs the first `count` inputs with the minimum and maximum that follow for each."""
    ends = [end.item() for end in inputs[count : 3 * count]]
    return [
        x if isinstance(x, Quantized) else Quantized(x.astype(np.float64), x.dtype.name, bounds)
        for x, bounds in zip(inputs, zip(ends[::2], ends[1::2], strict=True), strict=False)
    ]
