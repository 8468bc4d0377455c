"""Writes a module as ONNX, under the names that its own tensors have."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from onnxscript import ir

from nncc._errors import CompileError
from nncc.torch import _refusals
from nncc.torch._arguments import Arguments, named_leaves
from nncc.torch._rewrites import rewrite_for_training

Tensors = Mapping[str, torch.Tensor]
_PREFIX = "module."


class _Traceable(torch.nn.Module):
    """Takes and gives flat tensors, whatever the module does."""

    def __init__(
        self, module: torch.nn.Module, run: Callable[..., tuple[torch.Tensor, ...]]
    ) -> None:
        super().__init__()
        self.module, self.run = module, run

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.run(*tensors)


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # The exporter's advice against training mode is not meant for this use.
            warnings.simplefilter("ignore")
            yield
    except CompileError:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        summary = str(cause).strip().partition("\n")[0] or repr(cause)
        raise CompileError(f"PyTorch cannot export the module: {summary}") from error


def _translate(program: torch.export.ExportedProgram, inputs: Tensors, outputs: list[str]) -> Any:
    # Its optimizer would fold weights into each other, and merge those that are equal.
    translated = torch.onnx.export(
        program, input_names=list(inputs), output_names=outputs, optimize=False, verbose=False
    )
    # PyTorch's GRU is of this kind, and onnxscript 0.6 does not say so.
    for node in translated.model.graph:
        if node.op_type == "GRU":
            node.attributes.add(ir.AttrInt64("linear_before_reset", 1))
    return translated


def _save(translated: Any, module: torch.nn.Module, path: Path) -> set[str]:
    """Returns the names of the module's tensors that the graph reads. A tied one has its first."""
    first_names = {tensor: name for name, tensor in _tensors_of(module, remove_duplicate=True)}
    names = {_PREFIX + name: first_names[tensor] for name, tensor in _tensors_of(module, False)}
    initializers = translated.model.graph.initializers
    for name, value in list(initializers.items()):
        del initializers[name]
        if value.uses():
            value.name = names.get(name, name)
            value.replace_all_uses_with(initializers.setdefault(value.name, value))
    translated.save(path, external_data=True)
    return set(initializers)


def _tensors_of(module: torch.nn.Module, remove_duplicate: bool) -> list[tuple[str, torch.Tensor]]:
    return [
        *module.named_parameters(remove_duplicate=remove_duplicate),
        *module.named_buffers(remove_duplicate=remove_duplicate),
    ]


def export_for_inference(
    module: torch.nn.Module, example: Any, shapes: Mapping[str, Sequence[Sequence[Any]]], path: Path
) -> None:
    """An axis stays open if any of an input's `shapes` differs there from the example."""
    arguments = Arguments.of(module, example)

    outputs: list[str] = []

    def run(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = module(**arguments.with_tensors(tensors))
        leaves = named_leaves(results if isinstance(results, Mapping) else {"output": results})
        outputs[:] = [name for name, leaf in leaves.items() if torch.is_tensor(leaf)]
        return tuple(leaves[name] for name in outputs)

    def open_axes(name: str, tensor: torch.Tensor) -> dict[int, Any]:
        return {
            axis: torch.export.Dim.DYNAMIC
            for shape in shapes.get(name, [])
            for axis, (wanted, size) in enumerate(zip(shape, tensor.shape, strict=False))
            if wanted != size
        }

    with _explaining_failure(), torch.no_grad():
        program = torch.export.export(
            _Traceable(module, run),
            _distinct(arguments.tensors),
            dynamic_shapes=(tuple(open_axes(*each) for each in arguments.tensors.items()),),
        )
        _save(_translate(program, arguments.tensors, outputs), module, path)


def _distinct(tensors: Tensors) -> tuple[torch.Tensor, ...]:
    """A trace would take one tensor that is passed twice, as labels often are, for one input."""
    return tuple(tensor.clone() for tensor in tensors.values())


@dataclass(frozen=True)
class TrainingGraph:
    # Of the module's tensors that it reads.
    names: set[str]
    # The buffers that forward changes, other than a batch norm's. Each is an input `NAME` and an
    # output `next:NAME`.
    carried: list[str]
    # What each step adds to the batch norms' `num_batches_tracked`.
    counted: Counter[str]


def _loss_in(results: Any) -> torch.Tensor:
    if isinstance(results, Mapping):
        results = results.get("loss")
    elif isinstance(results, tuple | list) and not hasattr(results, "loss"):
        results = results[0]
    loss = getattr(results, "loss", results)
    if not torch.is_tensor(loss) or loss.numel() != 1:
        raise CompileError(
            "forward must return the loss as one number, or something with it as .loss; does the "
            "example have the labels?"
        )
    if not loss.requires_grad:
        raise CompileError("the loss depends on no parameter that requires a gradient")
    return loss


def _take_out_counting(program: torch.export.ExportedProgram) -> Counter[str]:
    counted: Counter[str] = Counter()
    buffers = program.graph_signature.inputs_to_buffers
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.add_.Tensor):
        name = buffers.get(node.args[0].name, "").removeprefix(_PREFIX)
        if name.endswith("num_batches_tracked"):
            counted[name] += 1
            node.replace_all_uses_with(node.args[0])
            program.graph.erase_node(node)
    return counted


def export_for_training(
    module: torch.nn.Module, arguments: Arguments, path: Path, carried: Sequence[str] = ()
) -> TrainingGraph:
    _refusals.check_module(module)
    given = len(arguments.tensors)

    def run(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        buffers = {name: each.clone() for name, each in zip(carried, tensors[given:], strict=True)}
        keywords = arguments.with_tensors(tensors[:given])
        with _refusals.watching_forward():
            loss = _loss_in(torch.func.functional_call(module, buffers, (), keywords))
        _refusals.check_backward_graph(loss)
        return loss, *buffers.values()

    inputs = arguments.tensors | {name: module.get_buffer(name) for name in carried}
    with _explaining_failure(), torch.enable_grad():
        program = torch.export.export(_Traceable(module, run), _distinct(inputs))
        counted = _take_out_counting(program)
        rewrite_for_training(program.graph_module)
        translated = _translate(program, inputs, ["loss", *(f"next:{name}" for name in carried)])

    signature = translated.exported_program.graph_signature
    for name in signature.parameters_to_mutate.values():
        _refusals.refuse(f"forward's change to the parameter '{name.removeprefix(_PREFIX)}'")
    changed = {name.removeprefix(_PREFIX) for name in signature.buffers_to_mutate.values()}
    if more := sorted(changed - set(carried)):
        return export_for_training(module, arguments, path, [*carried, *more])
    # It tells the compiler that nothing was lost.
    translated.model.opset_imports["nncc"] = 1
    return TrainingGraph(_save(translated, module, path), list(carried), counted)
