"""nncc/runtime.h. ctypes releases the GIL during each call."""

import ctypes
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

from nncc._errors import Cancelled, ContextFull, DataError, Error, PlanError
from nncc._home import home

DTYPES = {
    **dict(
        enumerate(
            ["float32", "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
        )
    ),
    10: "float16",
}
ROLES = ["weight", "statistic", "gradient", "optimizer", "seed", "state"]


class TensorInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
        ("sample_bytes", c_size_t),
    )


class SizeInfo(ctypes.Structure):
    _fields_ = (
        ("least", c_int64),
        ("most", c_int64),
        ("formula", c_char_p),
        ("depends_on_data", c_int),
    )


class VariableInfo(ctypes.Structure):
    _fields_ = (("tensor", TensorInfo), ("role", c_int), ("is_mutable", c_int))


class Property(ctypes.Structure):
    _fields_ = (("key", c_char_p), ("value", c_void_p), ("value_bytes", c_size_t))


class Shape(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("rank", c_size_t), ("sizes", POINTER(c_int64)))


class Requirements(ctypes.Structure):
    _fields_ = (
        ("arena_bytes", c_size_t),
        ("extra_bytes", c_size_t),
        ("weight_bytes", c_size_t),
        ("threads", c_int),
        ("staging_bytes", c_size_t),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("arena", c_void_p),
        ("arena_bytes", c_size_t),
        ("extra", c_void_p),
        ("extra_bytes", c_size_t),
        ("threads", c_int),
        ("stream", c_void_p),
    )


_STATUS = c_int
# Each function's result and parameters. Those that give a status also take an error.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "plan_open": (_STATUS, c_char_p, c_void_p),
    "plan_verify": (_STATUS, c_void_p),
    "plan_tune": (_STATUS, c_void_p),
    "plan_close": (None, c_void_p),
    "plan_target": (c_char_p, c_void_p),
    "plan_entry_count": (c_size_t, c_void_p),
    "plan_entry_name": (c_char_p, c_void_p, c_size_t),
    "plan_batch": (c_size_t, c_void_p, c_size_t),
    "plan_input_count": (c_size_t, c_void_p, c_size_t),
    "plan_output_count": (c_size_t, c_void_p, c_size_t),
    "plan_input": (POINTER(TensorInfo), c_void_p, c_size_t, c_size_t),
    "plan_output": (POINTER(TensorInfo), c_void_p, c_size_t, c_size_t),
    "plan_input_sizes": (POINTER(SizeInfo), c_void_p, c_size_t, c_size_t),
    "plan_output_sizes": (POINTER(SizeInfo), c_void_p, c_size_t, c_size_t),
    "plan_variable_count": (c_size_t, c_void_p),
    "plan_variable": (POINTER(VariableInfo), c_void_p, c_size_t),
    "plan_metadata_count": (c_size_t, c_void_p),
    "plan_metadata": (POINTER(Property), c_void_p, c_size_t),
    "plan_state_capacity": (c_size_t, c_void_p),
    "plan_select_entry": (_STATUS, c_void_p, c_void_p, c_size_t, c_void_p),
    "plan_requirements": (_STATUS, c_void_p, c_int, c_void_p),
    "instance_create_with": (_STATUS, c_void_p, c_void_p, c_void_p),
    "instance_destroy": (None, c_void_p),
    "instance_set_shapes": (_STATUS, c_void_p, c_size_t, c_void_p, c_size_t),
    "instance_output_shape": (_STATUS, c_void_p, c_size_t, c_size_t, c_void_p),
    "instance_cancel": (None, c_void_p),
    "instance_bind_input": (_STATUS, c_void_p, c_size_t, c_size_t, c_void_p, c_size_t),
    "instance_bind_output": (_STATUS, c_void_p, c_size_t, c_size_t, c_void_p, c_size_t),
    "instance_mutable_variable": (_STATUS, c_void_p, c_size_t, c_void_p),
    "instance_read_variable": (_STATUS, c_void_p, c_size_t, c_void_p, c_size_t),
    "instance_write_variable": (_STATUS, c_void_p, c_size_t, c_void_p, c_size_t),
    "instance_keep_outputs": (_STATUS, c_void_p, c_size_t),
    "instance_state_length": (c_size_t, c_void_p),
    "instance_reset_state": (_STATUS, c_void_p),
    "instance_rewind_state": (_STATUS, c_void_p, c_size_t),
    "instance_saved_state_bytes": (_STATUS, c_void_p, c_void_p),
    "instance_save_state": (_STATUS, c_void_p, c_void_p, c_size_t),
    "instance_restore_state": (_STATUS, c_void_p, c_void_p, c_size_t),
    "instance_run": (_STATUS, c_void_p, c_size_t),
    "instance_record": (_STATUS, c_void_p, c_size_t),
    "instance_wait": (_STATUS, c_void_p),
}
_EXCEPTIONS: dict[int, type[Exception]] = {
    1: DataError,
    2: PlanError,
    3: DataError,
    4: MemoryError,
    7: Cancelled,
    8: ContextFull,
}
_MESSAGE_BYTES = 512


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(home() / "lib" / "libnncc_runtime.so.1"))


@cache
def function(name: str) -> Callable[..., Any]:
    result, *parameters = _SIGNATURES[name]
    errors = [c_char_p] if result is _STATUS else []
    return ctypes.CFUNCTYPE(result, *parameters, *errors)((f"nncc_{name}", _library()))


def call(name: str, *arguments: Any) -> None:
    """Calls a function that gives a status, and raises unless that is success."""
    message = ctypes.create_string_buffer(_MESSAGE_BYTES)
    if status := function(name)(*arguments, message):
        raise _EXCEPTIONS.get(status, Error)(message.value.decode(errors="replace"))


class Handle:
    """Ends a C object when nothing needs it, and before the one that it needs itself."""

    def __init__(self, address: c_void_p, end: str, needs: object = None) -> None:
        self._as_parameter_ = address
        destroy = function(end)
        # At exit, another thread may still be running it.
        weakref.finalize(self, lambda _: destroy(address), needs).atexit = False  # type: ignore[misc]
