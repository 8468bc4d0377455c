"""Finds the memory of NumPy arrays and DLPack tensors."""

import ctypes
import math
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np

from nncc._errors import DataError

_DLPACK_HOSTS = (1, 3)  # Plain and pinned memory.
_DLPACK_READ_ONLY, _DLPACK_COPIED = 1, 2
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("kind", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("offset", c_uint64),
    )


class _DLVersioned(ctypes.Structure):
    _fields_ = (
        ("version", c_int32 * 2),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
    )


_open_capsule = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Buffer:
    address: int
    size: int
    # Keeps the memory alive.
    owner: object
    is_on_device: bool = False


def is_on_device(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] not in _DLPACK_HOSTS


def as_array(value: Any) -> np.ndarray:
    """With no copy, if it has memory on the host already."""
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    return np.from_dlpack(value) if is_foreign else np.asarray(value)


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(value.shape) if hasattr(value, "shape") else as_array(value).shape


def convert(name: str, value: Any, dtype: np.dtype) -> np.ndarray:
    """A dense array of this type. It is a copy only if the value is not such an array."""
    array = as_array(value)
    if array.dtype != dtype:
        is_number = array.dtype.kind in "biuf"
        if not is_number or (dtype.kind != "f" and not np.array_equal(array.astype(dtype), array)):
            raise DataError(f"'{name}' takes {dtype}, which cannot hold these {array.dtype} values")
    return np.require(array, dtype, ["C", "A"])


def for_reading(name: str, value: Any, dtype: np.dtype, stream: int | None) -> Buffer:
    if is_on_device(value):
        return _on_device(name, value, dtype, stream)
    array = convert(name, value, dtype)
    return Buffer(array.ctypes.data, array.nbytes, array)


def _is_writable(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.flags.writeable
    if not hasattr(value, "__dlpack__"):
        return False
    # NumPy's view of it cannot tell: older releases mark every one as read-only.
    try:
        capsule = value.__dlpack__(max_version=(1, 0))
        flags = _DLVersioned.from_address(_open_capsule(capsule, b"dltensor_versioned")).flags
    except (TypeError, ValueError):
        # Before DLPack 1.0 there were no flags, and a read-only tensor was not exported at all.
        return True
    return not flags & (_DLPACK_READ_ONLY | _DLPACK_COPIED)


def for_writing(name: str, value: Any, dtype: np.dtype, stream: int | None) -> Buffer:
    refusal = f"the buffer for '{name}' must be writable, contiguous and {dtype}"
    if not _is_writable(value):
        raise DataError(refusal)
    if is_on_device(value):
        return _on_device(name, value, dtype, stream)
    array = as_array(value)
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise DataError(refusal)
    return Buffer(array.ctypes.data, array.nbytes, array)


def _on_device(name: str, value: Any, dtype: np.dtype, stream: int | None) -> Buffer:
    capsule = value.__dlpack__(stream=stream)
    tensor = _DLTensor.from_address(_open_capsule(capsule, b"dltensor"))
    shape = tensor.shape[: tensor.rank]
    given = f"{_DLPACK_KINDS[tensor.kind]}{tensor.bits}" if tensor.kind in _DLPACK_KINDS else "bool"
    is_dense = not tensor.strides or all(
        size == 1 or tensor.strides[axis] == math.prod(shape[axis + 1 :])
        for axis, size in enumerate(shape)
    )
    if given != dtype.name or not is_dense:
        raise DataError(
            f"a tensor for '{name}' on a GPU must be contiguous and {dtype}, not {given}"
        )
    address = (tensor.data or 0) + tensor.offset
    return Buffer(address, math.prod(shape) * dtype.itemsize, capsule, is_on_device=True)
