"""Compiles neural networks ahead of time, and runs them in one fixed arena."""

from nncc._compiler import compile
from nncc._description import Axis, Entry, Tensor, Variable
from nncc._errors import (
    Cancelled,
    CompileError,
    CompileWarning,
    ContextFull,
    DataError,
    Error,
    PlanError,
)
from nncc._instance import Instance, Variables
from nncc._plan import DEFAULT_STREAM, Plan, load

__all__ = [
    "DEFAULT_STREAM",
    "Axis",
    "Cancelled",
    "CompileError",
    "CompileWarning",
    "ContextFull",
    "DataError",
    "Entry",
    "Error",
    "Instance",
    "Plan",
    "PlanError",
    "Tensor",
    "Variable",
    "Variables",
    "compile",
    "load",
]
