"""The small classes and functions around ONNX Runtime's session, under its names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from nncc._description import Tensor

PROVIDER = "CPUExecutionProvider"
# ONNX's names, where NumPy has others.
_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_STANDARD = "nncc:"


@dataclass
class NodeArg:
    name: str
    # Such as "tensor(float)".
    type: str
    # An open size is its symbol, or None.
    shape: list[int | str | None]

    @classmethod
    def declared(cls, value: Mapping[str, Any]) -> "NodeArg":
        return cls(value["name"], f"tensor({value['type']})", value["shape"] or [])

    @classmethod
    def planned(cls, tensor: Tensor) -> "NodeArg":
        kind = "float" if tensor.dtype == np.float32 else tensor.dtype.name
        return cls(tensor.name, f"tensor({kind})", [a.formula or a.most for a in tensor.axes])

    @property
    def dtype(self) -> np.dtype | None:
        """None if NumPy has no such type."""
        kind = self.type.removeprefix("tensor(").removesuffix(")")
        name = _NUMPY_NAMES.get(kind, kind)
        return np.dtype(name) if name in np.sctypeDict else None


@dataclass
class ModelMetadata:
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
    description: str = ""
    domain: str = ""
    graph_description: str = ""
    graph_name: str = ""
    producer_name: str = ""
    # What ONNX Runtime gives for a model that states none.
    version: int = 2**63 - 1

    @classmethod
    def of(cls, metadata: Mapping[str, str]) -> "ModelMetadata":
        result = cls(custom := dict(metadata))
        for name in ("description", "domain", "graph_description", "graph_name", "producer_name"):
            setattr(result, name, custom.pop(_STANDARD + name, ""))
        result.version = int(custom.pop(_STANDARD + "version", result.version))
        return result


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """For programs that no longer have ONNX Runtime. Any other attribute may be set, in vain."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.log_severity_level = -1

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Those tune ONNX Runtime's own workings, so they mean nothing here."""


def get_available_providers() -> list[str]:
    return [PROVIDER]
