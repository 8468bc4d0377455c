"""Opens and describes a plan."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from ctypes import byref, c_void_p, string_at
from typing import Any, ClassVar

import numpy as np

from nncc import _library
from nncc._description import Axis, Entry, Tensor, Variable
from nncc._instance import Arrays, Inputs, Instance
from nncc._library import Handle, call, function

# CUDA's own name for it, cudaStreamLegacy, which DLPack uses too.
DEFAULT_STREAM = 1


def _handle_of(stream: Any) -> int | None:
    if hasattr(stream, "__cuda_stream__"):
        return stream.__cuda_stream__()[1] or DEFAULT_STREAM
    if hasattr(stream, "cuda_stream"):
        return stream.cuda_stream or DEFAULT_STREAM
    return stream or None


def _fields_of(info: _library.TensorInfo) -> tuple[str, np.dtype, tuple[int, ...], bool]:
    name = info.name.decode(errors="surrogateescape")
    return (
        name,
        np.dtype(_library.DTYPES[info.dtype]),
        tuple(info.shape[: info.rank]),
        info.sample_bytes > 0,
    )


def _axis_of(info: _library.SizeInfo) -> Axis:
    formula = info.formula and info.formula.decode(errors="surrogateescape")
    return Axis(info.least, info.most, formula, bool(info.depends_on_data))


class _HeldFile:
    """Lets the programs that check a plan find its file, which may have lost its name."""

    # Descriptors are scarce, so only the latest files keep theirs.
    _MOST = 32
    _closers: ClassVar[deque[Callable[[], object]]] = deque()

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._name, self._descriptor = os.path.abspath(path), os.open(path, os.O_RDONLY)
        self._close = weakref.finalize(self, os.close, self._descriptor)
        self._closers.append(self._close)
        if len(self._closers) > self._MOST:
            self._closers.popleft()()

    @property
    def path(self) -> str:
        return f"/proc/{os.getpid()}/fd/{self._descriptor}" if self._close.alive else self._name


class Plan:
    """A compiled network. Any number of threads may use one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        address = c_void_p()
        call("plan_open", os.fsencode(path), byref(address))
        self._handle = Handle(address, "plan_close")
        self._file = _HeldFile(path)
        self.target: str = function("plan_target")(address).decode()
        self.entries = tuple(
            map(self._describe_entry, range(function("plan_entry_count")(address)))
        )
        self.variables = tuple(
            map(self._describe_variable, range(function("plan_variable_count")(address)))
        )
        needs = _library.Requirements()
        call("plan_requirements", address, 0, byref(needs))
        self.arena_bytes: int = needs.arena_bytes
        self.weight_bytes: int = needs.weight_bytes
        # The length to which the state can grow, or 0.
        self.state_capacity: int = function("plan_state_capacity")(address)
        # What the compiler printed, if this process compiled it.
        self.summary = ""
        self._local = threading.local()

    @property
    def is_training(self) -> bool:
        return any(entry.name == "backward" for entry in self.entries)

    @property
    def metadata(self) -> dict[str, str]:
        """The source model's own keys, and its standard fields, such as "nncc:producer_name"."""
        count = function("plan_metadata_count")(self._handle)
        items = (function("plan_metadata")(self._handle, index).contents for index in range(count))
        return {
            item.key.decode(errors="replace"): string_at(item.value, item.value_bytes).decode(
                errors="replace"
            )
            for item in items
        }

    def verify(self) -> None:
        """Reads all the weights, which loading does not, and raises if they are damaged."""
        call("plan_verify", self._handle)

    def tune(self) -> None:
        """Times cuDNN's and cuBLASLt's engines, and keeps the fastest. Call it before any run."""
        call("plan_tune", self._handle)

    def instance(self, *, threads: int = 0, stream: Any = None) -> Instance:
        """An arena of its own. Runs on a `stream` need `wait`.

        That is a CUDA stream of PyTorch's or CuPy's, `DEFAULT_STREAM`, or a handle. The handle 0
        means none.
        """
        return Instance(self, threads, _handle_of(stream))

    def run(self, inputs: Inputs, *, out: Mapping[str, Any] | None = None) -> Arrays:
        """As `Instance.run`, in an instance that the calling thread keeps."""
        if not hasattr(self._local, "instance"):
            self._local.instance = self.instance()
        return self._local.instance.run(inputs, out=out)

    def _describe_entry(self, entry: int) -> Entry:
        def tensor(kind: str, index: int) -> Tensor:
            info = function(f"plan_{kind}")(self._handle, entry, index).contents
            sizes = function(f"plan_{kind}_sizes")(self._handle, entry, index)
            return Tensor(
                *_fields_of(info), axes=tuple(_axis_of(sizes[i]) for i in range(info.rank))
            )

        def tensors(kind: str) -> tuple[Tensor, ...]:
            count = function(f"plan_{kind}_count")(self._handle, entry)
            return tuple(tensor(kind, index) for index in range(count))

        name = function("plan_entry_name")(self._handle, entry).decode()
        return Entry(
            name, tensors("input"), tensors("output"), function("plan_batch")(self._handle, entry)
        )

    def _describe_variable(self, index: int) -> Variable:
        info = function("plan_variable")(self._handle, index).contents
        return Variable(*_fields_of(info.tensor), _library.ROLES[info.role], bool(info.is_mutable))


def load(path: str | os.PathLike[str]) -> Plan:
    return Plan(path)
