"""Runs a plan in an arena."""

import ctypes
import difflib
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from ctypes import byref, c_int64, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np

from nncc import _buffers, _library
from nncc._description import Entry, Tensor
from nncc._errors import DataError, Error
from nncc._library import Handle, call, function

if TYPE_CHECKING:
    from nncc._plan import Plan

# By name, or alone for an only input. Each is a DLPack tensor, or anything that NumPy converts.
Inputs = Mapping[str, Any] | Any
Arrays = dict[str, Any]
Shape = tuple[int, ...]


class Variables(Mapping[str, np.ndarray]):
    """A training plan's weights, gradients (`grad:NAME`) and so on, or an inference plan's state.

    On the host, a mutable one is a view of the arena, and so can be changed in place. On a GPU,
    or if it is constant, it is a read-only copy. Assigning works on any target.
    """

    def __init__(self, plan: "Plan", instance: Handle) -> None:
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

    def __init__(self, plan: "Plan", threads: int, stream: int | None) -> None:
        address, options = c_void_p(), _library.Options(threads=threads, stream=stream)
        call("instance_create_with", plan._handle, byref(options), byref(address))
        self._handle = Handle(address, "instance_destroy", plan._handle)
        # Not the plan itself, which may keep this instance.
        self._plan, self._entries, self._is_training = plan._handle, plan.entries, plan.is_training
        self._target, self._stream, self._lock = plan.target, stream, threading.RLock()
        self._in_flight: list[list[_buffers.Buffer]] = []
        self._forward_inputs: Mapping[str, Any] = {}
        self._last_addresses: dict[int, list[int | None]] = {}
        self._has_context, self._kept_tokens = plan.state_capacity > 0, 1
        self.variables = Variables(plan, self._handle)
        self._statistics = [
            v.name for v in plan.variables if v.role == "statistic" and v.is_mutable
        ]
        self._updates_in_backward = any(
            v.name == "learning_rate" and v.role == "optimizer" for v in plan.variables
        )
        if self._is_training:
            self._run(self._find("init"), {})

    def run(
        self,
        inputs: Inputs,
        *,
        out: Mapping[str, Any] | None = None,
        record: bool = False,
        keep: int = 1,
    ) -> Arrays:
        """The outputs by name. The shapes choose the entry point; a training plan evaluates.

        Dense arrays of the right type are used where they lie. `out` gives buffers for outputs.
        Where sizes vary, each result has its true shape; a buffer may be larger than that, and the
        result is then a view of its start. On a GPU, `record` makes this run a graph, which later
        runs on the same buffers replay. With a `context`, outputs are computed for only the last
        `keep` tokens, or with 0 for all.
        """
        entry = self._find("evaluate") if self._is_training else 0
        named = self._name(inputs, entry)
        if len(self._entries) > 1 and not self._is_training:
            entry = self._select(named)
        with self._lock:
            if keep < 0:
                raise DataError(f"cannot keep the outputs of {keep} tokens")
            if keep != self._kept_tokens:
                call("instance_keep_outputs", self._handle, keep)
                self._kept_tokens = keep
            return self._run(entry, self._without_derived(named), out, record)

    @property
    def state_length(self) -> int:
        """How many tokens the state holds."""
        with self._lock:
            return int(function("instance_state_length")(self._handle))

    def reset_state(self) -> None:
        """Makes the state as it is in a new instance."""
        with self._lock:
            call("instance_reset_state", self._handle)

    def rewind_state(self, length: int) -> None:
        """Forgets all but the first `length` tokens."""
        if length < 0:
            raise DataError(f"cannot rewind to {length}")
        with self._lock:
            call("instance_rewind_state", self._handle, length)

    def save_state(self) -> bytearray:
        """The filled part of the state, for `restore_state` in any plan of the same model."""
        with self._lock:
            size = c_size_t()
            call("instance_saved_state_bytes", self._handle, byref(size))
            saved = bytearray(size.value)
            call(
                "instance_save_state",
                self._handle,
                np.frombuffer(saved, np.uint8).ctypes.data,
                len(saved),
            )
        return saved

    def restore_state(self, saved: bytes | bytearray | memoryview) -> None:
        view = np.frombuffer(saved, np.uint8)
        with self._lock:
            call("instance_restore_state", self._handle, view.ctypes.data, view.size)

    def forward(self, inputs: Inputs, *, out: Mapping[str, Any] | None = None) -> Arrays:
        """Takes the model's inputs and any labels, which must not change before `backward`."""
        with self._lock:
            self._forward_inputs = self._name(inputs, self._find("forward"))
            return self._run(self._find("forward"), self._forward_inputs, out)

    def backward(
        self, gradients: Mapping[str, Any] | None = None, *, out: Mapping[str, Any] | None = None
    ) -> Arrays:
        """Adds to the weights' gradients. With no loss, it needs `grad:OUTPUT` for each output."""
        with self._lock:
            if not self._forward_inputs and self._entries[self._find("forward")].inputs:
                raise Error("run 'forward' before each 'backward'")
            return self._run(
                self._find("backward"), {**self._forward_inputs, **(gradients or {})}, out
            )

    def update(self, learning_rate: float, gradient_scale: float = 1) -> None:
        """Applies the gradients and zeroes them."""
        if self._updates_in_backward:
            raise Error("this plan updates in 'backward', at the variable 'learning_rate'")
        self._run(
            self._find("update"), {"learning_rate": learning_rate, "gradient_scale": gradient_scale}
        )

    def zero_grad(self) -> None:
        self._run(self._find("zero_grad"), {})

    def step(self, inputs: Inputs, learning_rate: float) -> Arrays:
        """`forward`, `backward` and `update`. Gives the outputs, and the `loss` among them.

        A loss that is not finite raises `DataError`, and leaves the weights, the statistics, the
        gradients and the optimizer as they were.
        """
        with self._lock:
            outputs = self._forward_to_finite_loss(inputs)
            if self._updates_in_backward:
                self.variables["learning_rate"] = learning_rate
            outputs |= self.backward()
            if not self._updates_in_backward:
                self.update(learning_rate)
            return outputs

    def _forward_to_finite_loss(
        self, inputs: Inputs, holds_everywhere: Callable[[bool], bool] = bool
    ) -> Arrays:
        statistics = {name: self.variables[name].copy() for name in self._statistics}
        outputs = self.forward(inputs)
        self.wait()
        is_finite = bool(np.isfinite(loss := outputs.get("loss", 0)).all())
        if not holds_everywhere(is_finite):
            for name, value in statistics.items():
                self.variables[name] = value
            cause = "another rank's loss is not finite" if is_finite else f"the loss is {loss}"
            raise DataError(
                f"{cause}, so the step was not taken; check the inputs, or try a lower learning "
                "rate"
            )
        return outputs

    def wait(self) -> None:
        """Waits for the runs that were enqueued on the instance's stream."""
        with self._lock:
            call("instance_wait", self._handle)
            self._in_flight.clear()

    def cancel(self) -> None:
        """Makes a run in another thread raise `Cancelled`. With none under way, it does nothing."""
        function("instance_cancel")(self._handle)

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

    def _without_derived(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        """A tokenizer gives a mask too. It may be passed on, if it says what the plan assumes."""
        if not self._has_context:
            return inputs
        taken = {tensor.name for tensor in self._entries[0].inputs}
        derived = inputs.keys() & {"attention_mask", "position_ids"} - taken
        for name in derived:
            given = _buffers.as_array(inputs[name]).ravel()
            assumed = 1 if name == "attention_mask" else self.state_length + np.arange(given.size)
            if (given != assumed).any():
                raise DataError(
                    f"the plan derives '{name}' from its state, and gets other values than these"
                )
        return {name: value for name, value in inputs.items() if name not in derived}

    def _select(self, inputs: Mapping[str, Any]) -> int:
        entry = c_size_t()
        call("plan_select_entry", self._plan, _shapes_of(inputs), len(inputs), byref(entry))
        return entry.value

    def _run(
        self,
        index: int,
        inputs: Mapping[str, Any],
        out: Mapping[str, Any] | None = None,
        record: bool = False,
    ) -> Arrays:
        entry, out = self._entries[index], out or {}
        _require_complete(entry, inputs)
        _require_known(out, entry.outputs, "output")
        with self._lock:
            shapes = self._set_shapes(index, inputs, out)
            outputs = {
                tensor.name: out[tensor.name]
                if tensor.name in out
                else np.empty(shape, tensor.dtype)
                for tensor, shape in zip(entry.outputs, shapes, strict=True)
            }
            buffers = self._bind(index, "input", entry.inputs, inputs)
            buffers += self._bind(index, "output", entry.outputs, outputs)
            if record or self._repeats_training(index, buffers):
                call("instance_record", self._handle, index)
            call("instance_run", self._handle, index)
            if self._stream and self._target == "cuda":
                self._in_flight.append(buffers)
            if entry.varies:
                for name, shape in zip(outputs, self._output_shapes(index), strict=True):
                    outputs[name] = _trimmed(outputs[name], shape, is_callers=name in out)
        return outputs

    def _set_shapes(
        self, index: int, inputs: Mapping[str, Any], out: Mapping[str, Any]
    ) -> list[Shape]:
        """Returns the shapes that the outputs need room for."""
        entry = self._entries[index]
        if entry.varies:
            call("instance_set_shapes", self._handle, index, _shapes_of(inputs), len(inputs))
            return self._output_shapes(index)
        samples = _count_samples(entry, inputs)
        for kind, tensors, values in (
            ("input", entry.inputs, inputs),
            ("output", entry.outputs, out),
        ):
            for tensor in tensors:
                wanted = tensor.shape_for(samples, entry.batch)
                if (
                    tensor.name in values
                    and (shape := _buffers.shape_of(values[tensor.name])) != wanted
                ):
                    raise DataError(
                        f"the {kind} '{tensor.name}' has shape {shape}, but must have {wanted}"
                        + (
                            "; compile with that --shape or a wider --dim"
                            if kind == "input"
                            else ""
                        )
                    )
        return [tensor.shape_for(samples, entry.batch) for tensor in entry.outputs]

    def _output_shapes(self, index: int) -> list[Shape]:
        shapes = []
        for position, tensor in enumerate(self._entries[index].outputs):
            sizes = (c_int64 * len(tensor.shape))()
            call("instance_output_shape", self._handle, index, position, sizes)
            shapes.append(tuple(sizes))
        return shapes

    def _repeats_training(self, index: int, buffers: list[_buffers.Buffer]) -> bool:
        """Whether a graph will pay: recording costs more than a run, and new tensors undo it."""
        if not self._is_training or self._target != "cuda":
            return False
        addresses = [buffer.address if buffer.is_on_device else None for buffer in buffers]
        previous, self._last_addresses[index] = self._last_addresses.get(index), addresses
        return previous == addresses

    def _bind(
        self,
        index: int,
        kind: str,
        tensors: tuple[Tensor, ...],
        values: Mapping[str, Any],
    ) -> list[_buffers.Buffer]:
        buffers = []
        find = _buffers.for_reading if kind == "input" else _buffers.for_writing
        for position, tensor in enumerate(tensors):
            value = values[tensor.name]
            if _buffers.is_on_device(value) and self._target != "cuda":
                raise DataError(f"'{tensor.name}' is on a GPU, but the plan is for {self._target}")
            buffers.append(find(tensor.name, value, tensor.dtype, self._stream))
            call(
                f"instance_bind_{kind}",
                self._handle,
                index,
                position,
                buffers[-1].address,
                buffers[-1].size,
            )
        return buffers


def _require_known(values: Mapping[str, Any], tensors: tuple[Tensor, ...], kind: str) -> None:
    names = [tensor.name for tensor in tensors]
    for name in values:
        if name not in names:
            nearest = "".join(
                f"; did you mean '{near}'?" for near in difflib.get_close_matches(name, names, 1)
            )
            raise DataError(f"there is no {kind} '{name}' among {names}{nearest}")


def _shapes_of(inputs: Mapping[str, Any]) -> Any:
    shapes = (_library.Shape * len(inputs))()
    for index, (name, value) in enumerate(inputs.items()):
        shape = _buffers.shape_of(value)
        sizes = (c_int64 * len(shape))(*shape)
        shapes[index] = _library.Shape(name.encode(errors="surrogateescape"), len(shape), sizes)
    return shapes


def _trimmed(buffer: Any, shape: Shape, is_callers: bool) -> Any:
    if _buffers.shape_of(buffer) == shape:
        return buffer
    start = buffer.reshape(-1)[: math.prod(shape)].reshape(shape)
    # A view would keep all the room that the bound asked for.
    return start if is_callers else start.copy()


def _require_complete(entry: Entry, inputs: Mapping[str, Any]) -> None:
    _require_known(inputs, entry.inputs, "input")
    if missing := [tensor.name for tensor in entry.inputs if tensor.name not in inputs]:
        raise DataError(f"'{entry.name}' also needs {missing}")


def _count_samples(entry: Entry, inputs: Mapping[str, Any]) -> int:
    for tensor in entry.inputs:
        if tensor.has_samples and (shape := _buffers.shape_of(inputs[tensor.name])):
            return shape[0] if 1 <= shape[0] <= entry.batch else entry.batch
    return entry.batch
