"""Calls nncc/runtime.h through ctypes."""

import ctypes
import functools
import shutil
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

OK, INVALID_ARGUMENT, INVALID_PLAN, INVALID_DATA = range(4)
OUT_OF_ORDER = 6


class TensorInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
        ("sample_bytes", c_size_t),
    )


class Requirements(ctypes.Structure):
    _fields_ = (
        ("arena_bytes", c_size_t),
        ("extra_bytes", c_size_t),
        ("weight_bytes", c_size_t),
        ("threads", c_int),
        ("staging_bytes", c_size_t),
    )


# Each function's result and parameters. Those that give a status also take an error.
SIGNATURES = {
    "plan_open": (c_int, c_char_p, c_void_p),
    "plan_open_memory": (c_int, c_void_p, c_size_t, c_void_p),
    "plan_tune": (c_int, c_void_p),
    "plan_close": (None, c_void_p),
    "plan_entry_count": (c_size_t, c_void_p),
    "plan_entry_name": (c_char_p, c_void_p, c_size_t),
    "plan_batch": (c_size_t, c_void_p, c_size_t),
    "plan_input_count": (c_size_t, c_void_p, c_size_t),
    "plan_output_count": (c_size_t, c_void_p, c_size_t),
    "plan_input": (POINTER(TensorInfo), c_void_p, c_size_t, c_size_t),
    "plan_output": (POINTER(TensorInfo), c_void_p, c_size_t, c_size_t),
    "plan_requirements": (c_int, c_void_p, c_int, c_void_p),
    "instance_create": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
    "instance_create_with": (c_int, c_void_p, c_void_p, c_void_p),
    "instance_destroy": (None, c_void_p),
    "instance_bind_input": (c_int, c_void_p, c_size_t, c_size_t, c_void_p, c_size_t),
    "instance_bind_output": (c_int, c_void_p, c_size_t, c_size_t, c_void_p, c_size_t),
    "instance_record": (c_int, c_void_p, c_size_t),
    "instance_wait": (c_int, c_void_p),
    "instance_run": (c_int, c_void_p, c_size_t),
}


@functools.cache
def function(name):
    library = ctypes.CDLL(Path(shutil.which("nncc")).parents[1] / "lib/libnncc_runtime.so")
    result, *parameters = SIGNATURES[name]
    parameters += [c_void_p] if result is c_int else []
    return ctypes.CFUNCTYPE(result, *parameters)((f"nncc_{name}", library))


def call(name, *arguments, status=OK, saying=""):
    error = ctypes.create_string_buffer(512)
    assert function(name)(*arguments, error) == status, error.value
    assert saying in error.value.decode()
    assert bool(error.value) == (status != OK)


def reject(name, *arguments, saying):
    call(name, *arguments, status=INVALID_ARGUMENT, saying=saying)


def aligned(size, shift=0):
    room = np.zeros(size + 128, np.uint8)
    return room[-room.ctypes.data % 64 + shift :][:size]


def span(array):
    return array.ctypes.data, array.nbytes


def requirements(plan, threads=0):
    needs = Requirements()
    call("plan_requirements", plan, threads, byref(needs))
    return needs
