"""Compiles neural networks ahead of time, and runs them in one fixed arena."""

from nncc._compiler import compile
from nncc._description import Entry, Tensor, Variable
from nncc._errors import CompileError, CompileWarning, DataError, Error, PlanError
from nncc._instance import Instance, Variables
from nncc._plan import Plan, load

__all__ = [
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
