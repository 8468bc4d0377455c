"""Plans, and the instances that run them."""

import ctypes
import difflib
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from ctypes import byref, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np

from nncc import _buffers, _library
from nncc._errors import DataError, Error
from nncc._library import call, function

# By name, or alone for an only input. Each is a NumPy array, a DLPack tensor, or what NumPy converts.
Inputs = Mapping[str, Any] | Any
Arrays = dict[str, Any]


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    # Whether its first axis shrinks with a smaller batch.
    has_samples: bool

    def shape_for(self, samples: int, batch: int) -> tuple[int, ...]:
        return (self.shape[0] // batch * samples, *self.shape[1:]) if self.has_samples else self.shape


@dataclass(frozen=True)
class Variable(Tensor):
    role: str
    is_mutable: bool


@dataclass(frozen=True)
class Entry:
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    # The most samples in a run, if they are independent, and otherwise 1.
    batch: int


def _fields_of(info: _library.TensorInfo) -> tuple[str, np.dtype, tuple[int, ...], bool]:
    name = info.name.decode(errors="surrogateescape")
    return name, np.dtype(_library.DTYPES[info.dtype]), tuple(info.shape[: info.rank]), info.sample_bytes > 0


class _Handle:
    """Ends a C object when nothing needs it, and before the one that it needs itself."""

    def __init__(self, address: c_void_p, end: str, needs: object = None) -> None:
        self._as_parameter_ = address
        destroy = function(end)
        # At exit, another thread may still be running it.
        weakref.finalize(self, lambda _: destroy(address), needs).atexit = False


class Plan:
    """A compiled network. Any number of threads may use one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        address = c_void_p()
        call("plan_open", os.fsencode(path), byref(address))
        self._handle = _Handle(address, "plan_close")
        self.target: str = function("plan_target")(address).decode()
        self.entries = tuple(map(self._describe_entry, range(function("plan_entry_count")(address))))
        self.variables = tuple(map(self._describe_variable, range(function("plan_variable_count")(address))))
        needs = _library.Requirements()
        call("plan_requirements", address, 0, byref(needs))
        self.arena_bytes: int = needs.arena_bytes
        self.weight_bytes: int = needs.weight_bytes
        # What the compiler printed, if this process compiled it.
        self.summary = ""
        self._local = threading.local()

    @property
    def is_training(self) -> bool:
        return any(entry.name == "backward" for entry in self.entries)

    def instance(self, *, threads: int = 0, stream: int | None = None) -> "Instance":
        """An arena of its own. `stream` is a CUDA stream's handle; runs on it need `wait`."""
        return Instance(self, threads, stream)

    def run(self, inputs: Inputs, *, out: Mapping[str, Any] | None = None) -> Arrays:
        """As `Instance.run`, in an instance that the calling thread keeps."""
        if not hasattr(self._local, "instance"):
            self._local.instance = self.instance()
        return self._local.instance.run(inputs, out=out)

    def _describe_entry(self, entry: int) -> Entry:
        def tensors(kind: str) -> tuple[Tensor, ...]:
            count = function(f"plan_{kind}_count")(self._handle, entry)
            infos = (function(f"plan_{kind}")(self._handle, entry, i).contents for i in range(count))
            return tuple(Tensor(*_fields_of(info)) for info in infos)

        name = function("plan_entry_name")(self._handle, entry).decode()
        return Entry(name, tensors("input"), tensors("output"), function("plan_batch")(self._handle, entry))

    def _describe_variable(self, index: int) -> Variable:
        info = function("plan_variable")(self._handle, index).contents
        return Variable(*_fields_of(info.tensor), _library.ROLES[info.role], bool(info.is_mutable))


def load(path: str | os.PathLike[str]) -> Plan:
    return Plan(path)


class Variables(Mapping[str, np.ndarray]):
    """A training plan's weights, gradients (`grad:NAME`) and other state.

    On the host, a mutable one is a view of the arena, and so can be changed in place. On a GPU, or if
    it is constant, it is a read-only copy. Assigning works on any target.
    """

    def __init__(self, plan: Plan, instance: _Handle) -> None:
        self._instance, self._is_on_host = instance, plan.target != "cuda"
        self._known = {variable.name: (i, variable) for i, variable in enumerate(plan.variables)}

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)

    def __getitem__(self, name: str) -> np.ndarray:
        index, variable = self._known[name]
        copy = np.empty(variable.shape, variable.dtype)
        if self._is_on_host and variable.is_mutable and copy.size:
            address = c_void_p()
            call("instance_mutable_variable", self._instance, index, byref(address))
            memory: Any = (ctypes.c_char * copy.nbytes).from_address(address.value or 0)
            memory.owner = self._instance
            return np.frombuffer(memory, variable.dtype).reshape(variable.shape)
        call("instance_read_variable", self._instance, index, copy.ctypes.data, copy.nbytes)
        copy.flags.writeable = False
        return copy

    def __setitem__(self, name: str, value: Any) -> None:
        index, variable = self._known[name]
        array = _buffers.convert(name, value, variable.dtype)
        if array.shape != variable.shape:
            raise DataError(f"'{name}' has shape {variable.shape}, not {array.shape}")
        call("instance_write_variable", self._instance, index, array.ctypes.data, array.nbytes)


class Instance:
    """A plan with memory to run in. Threads that share one take turns."""

    def __init__(self, plan: Plan, threads: int, stream: int | None) -> None:
        address, options = c_void_p(), _library.Options(threads=threads, stream=stream)
        call("instance_create_with", plan._handle, byref(options), byref(address))
        self._handle = _Handle(address, "instance_destroy", plan._handle)
        # Not the plan itself, which may keep this instance.
        self._plan, self._entries, self._is_training = plan._handle, plan.entries, plan.is_training
        self._target, self._stream, self._lock = plan.target, stream, threading.RLock()
        self._in_flight: list[list[_buffers.Buffer]] = []
        self._forward_inputs: Mapping[str, Any] = {}
        self.variables = Variables(plan, self._handle)
        if self._is_training:
            self._run(self._find("init"), {})

    def run(self, inputs: Inputs, *, out: Mapping[str, Any] | None = None, record: bool = False) -> Arrays:
        """The outputs by name. The shapes choose the entry point; a training plan evaluates.

        Dense arrays of the right type are used where they lie. `out` gives buffers for outputs. On a
        GPU, `record` makes this run a graph, which later runs on the same buffers replay.
        """
        entry = self._find("evaluate") if self._is_training else 0
        named = self._name(inputs, entry)
        if len(self._entries) > 1 and not self._is_training:
            entry = self._select(named)
        return self._run(entry, named, out, record)

    def forward(self, inputs: Inputs, *, out: Mapping[str, Any] | None = None) -> Arrays:
        """Takes the model's inputs and any labels, which must not change until `backward` has run."""
        with self._lock:
            self._forward_inputs = self._name(inputs, self._find("forward"))
            return self._run(self._find("forward"), self._forward_inputs, out)

    def backward(self, gradients: Mapping[str, Any] | None = None, *, out: Mapping[str, Any] | None = None) -> Arrays:
        """Adds to the weights' gradients. With no loss, it needs `grad:OUTPUT` for each output."""
        with self._lock:
            if not self._forward_inputs and self._entries[self._find("forward")].inputs:
                raise Error("run 'forward' before each 'backward'")
            return self._run(self._find("backward"), {**self._forward_inputs, **(gradients or {})}, out)

    def update(self, learning_rate: float, gradient_scale: float = 1) -> None:
        """Applies the gradients and zeroes them."""
        self._run(self._find("update"), {"learning_rate": learning_rate, "gradient_scale": gradient_scale})

    def zero_grad(self) -> None:
        self._run(self._find("zero_grad"), {})

    def step(self, inputs: Inputs, learning_rate: float) -> Arrays:
        """`forward`, `backward` and `update`. Gives the outputs, and the `loss` among them."""
        with self._lock:
            outputs = self.forward(inputs) | self.backward()
            self.update(learning_rate)
            return outputs

    def wait(self) -> None:
        """Waits for the runs that were enqueued on the instance's stream."""
        with self._lock:
            call("instance_wait", self._handle)
            self._in_flight.clear()

    def _find(self, name: str) -> int:
        for index, entry in enumerate(self._entries):
            if entry.name == name:
                return index
        option = "an optimizer" if self._is_training else "train=True"
        raise Error(f"the plan has no entry point '{name}'; compile it with {option}")

    def _name(self, inputs: Inputs, entry: int) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            return inputs
        names = [tensor.name for tensor in self._entries[entry].inputs]
        if len(names) != 1:
            raise DataError(f"the plan has {len(names)} inputs; give a dictionary with {names}")
        return {names[0]: inputs}

    def _select(self, inputs: Mapping[str, Any]) -> int:
        shapes, entry = (_library.Shape * len(inputs))(), c_size_t()
        for index, (name, value) in enumerate(inputs.items()):
            shape = _buffers.shape_of(value)
            sizes = (c_int64 * len(shape))(*shape)
            shapes[index] = _library.Shape(name.encode(errors="surrogateescape"), len(shape), sizes)
        call("plan_select_entry", self._plan, shapes, len(inputs), byref(entry))
        return entry.value

    def _run(self, index: int, inputs: Mapping[str, Any], out: Mapping[str, Any] | None = None, record: bool = False) -> Arrays:
        entry = self._entries[index]
        samples = _count_samples(entry, inputs)
        _require_known(out or {}, entry.outputs, "output")
        outputs = {
            tensor.name: out[tensor.name] if out and tensor.name in out else np.empty(tensor.shape_for(samples, entry.batch), tensor.dtype)
            for tensor in entry.outputs
        }
        with self._lock:
            buffers = self._bind(index, "input", entry.inputs, inputs, samples)
            buffers += self._bind(index, "output", entry.outputs, outputs, samples)
            if record:
                call("instance_record", self._handle, index)
            call("instance_run", self._handle, index)
            if self._stream and self._target == "cuda":
                self._in_flight.append(buffers)
        return outputs

    def _bind(self, index: int, kind: str, tensors: tuple[Tensor, ...], values: Mapping[str, Any], samples: int) -> list[_buffers.Buffer]:
        buffers, batch = [], self._entries[index].batch
        find = _buffers.for_reading if kind == "input" else _buffers.for_writing
        for position, tensor in enumerate(tensors):
            value, wanted = values[tensor.name], tensor.shape_for(samples, batch)
            if (shape := _buffers.shape_of(value)) != wanted:
                raise DataError(f"the {kind} '{tensor.name}' has shape {shape}, but must have {wanted}")
            if _buffers.is_on_device(value) and self._target != "cuda":
                raise DataError(f"'{tensor.name}' is on a GPU, but the plan is for {self._target}")
            buffers.append(find(tensor.name, value, tensor.dtype, self._stream))
            call(f"instance_bind_{kind}", self._handle, index, position, buffers[-1].address, buffers[-1].size)
        return buffers


def _require_known(values: Mapping[str, Any], tensors: tuple[Tensor, ...], kind: str) -> None:
    names = [tensor.name for tensor in tensors]
    for name in values:
        if name not in names:
            nearest = "".join(f"; did you mean '{near}'?" for near in difflib.get_close_matches(name, names, 1))
            raise DataError(f"there is no {kind} '{name}' among {names}{nearest}")


def _count_samples(entry: Entry, inputs: Mapping[str, Any]) -> int:
    _require_known(inputs, entry.inputs, "input")
    if missing := [tensor.name for tensor in entry.inputs if tensor.name not in inputs]:
        raise DataError(f"'{entry.name}' also needs {missing}")
    for tensor in entry.inputs:
        if tensor.has_samples and (shape := _buffers.shape_of(inputs[tensor.name])):
            return shape[0] if 1 <= shape[0] <= entry.batch else entry.batch
    return entry.batch
