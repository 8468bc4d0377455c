"""Compiles neural networks ahead of time, and runs them in one fixed arena."""

from importlib import import_module
from types import ModuleType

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
from nncc.checking._check import Report, check
from nncc.session._interface import (
    ExecutionMode,
    GraphOptimizationLevel,
    ModelMetadata,
    NodeArg,
    SessionOptions,
    get_available_providers,
)
from nncc.session._session import InferenceSession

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
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Instance",
    "ModelMetadata",
    "NodeArg",
    "Plan",
    "PlanError",
    "Report",
    "SessionOptions",
    "Tensor",
    "Variable",
    "Variables",
    "check",
    "compile",
    "get_available_providers",
    "load",
]


def __getattr__(name: str) -> ModuleType:
    # Only those who use it need PyTorch.
    if name == "torch":
        return import_module("nncc.torch")
    raise AttributeError(f"module 'nncc' has no attribute '{name}'")
