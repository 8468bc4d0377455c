"""Compiles neural networks ahead of time, and runs them in one fixed arena."""

from nncc._compiler import compile
from nncc._description import Entry, Tensor, Variable
from nncc._errors import CompileError, CompileWarning, DataError, Error, PlanError
from nncc._instance import Instance, Variables
from nncc._plan import DEFAULT_STREAM, Plan, load

__all__ = [
    "DEFAULT_STREAM",
    "CompileError",
    "CompileWarning",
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
