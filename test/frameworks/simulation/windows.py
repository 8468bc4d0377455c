"""MXNet's 2-D convolution and pooling in float64, where sums of 8-bit products are exact."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

Attributes = dict[str, str]


def flag(attributes: Attributes, name: str, default: bool = False) -> bool:
    return attributes.get(name, str(default)).lower() in ("true", "1")


def convolve(x: np.ndarray, weight: np.ndarray, attributes: Attributes) -> np.ndarray:
    window = _Window.over(x, attributes)
    groups = int(attributes.get("num_group", 1))
    filters = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    total = np.zeros((len(x), groups, filters.shape[1], window.size.prod()))
    for index, tap in enumerate(window.taps(x, 0)):
        columns = tap.reshape(len(x), groups, weight.shape[1], -1)
        total += filters[..., index].astype(np.float64) @ columns
    return total.reshape(len(x), len(weight), *window.size)


def pool(x: np.ndarray, attributes: Attributes) -> np.ndarray:
    is_max = attributes.get("pool_type", "max") == "max"
    if flag(attributes, "global_pool"):
        return (np.max if is_max else np.mean)(x.astype(np.float64), (2, 3), keepdims=True)
    window = _Window.over(x, attributes)
    if is_max:
        return np.max(list(window.taps(x, -np.inf)), axis=0)
    count = window.kernel.prod()
    if attributes.get("count_include_pad", "None").lower() in ("false", "0"):
        count = np.sum(list(window.taps(np.ones_like(x), 0)), axis=0)
    return np.sum(list(window.taps(x, 0)), axis=0) / count


@dataclass(frozen=True)
class _Window:
    kernel: np.ndarray
    stride: np.ndarray
    dilate: np.ndarray
    pad: np.ndarray
    # Of the result.
    size: np.ndarray

    @staticmethod
    def over(x: np.ndarray, attributes: Attributes) -> "_Window":
        kernel, stride, dilate, pad = (
            np.array(re.findall(r"\d+", attributes.get(name, "")) or [default] * 2, int)
            for name, default in (("kernel", 1), ("stride", 1), ("dilate", 1), ("pad", 0))
        )
        room = x.shape[2:] + 2 * pad - dilate * (kernel - 1) - 1
        if attributes.get("pooling_convention") == "full":
            room += stride - 1
        return _Window(kernel, stride, dilate, pad, room // stride + 1)

    def taps(self, x: np.ndarray, padding: float) -> Iterator[np.ndarray]:
        """For each position in the kernel, what it covers at every position in the result."""
        margins = [(0, 0), (0, 0), *zip(self.pad, self.pad + self.stride, strict=True)]
        padded = np.pad(x.astype(np.float64), margins, constant_values=padding)
        for position in np.ndindex(*self.kernel):
            top, left = self.dilate * position
            strided = padded[..., top :: self.stride[0], left :: self.stride[1]]
            yield strided[..., : self.size[0], : self.size[1]]
