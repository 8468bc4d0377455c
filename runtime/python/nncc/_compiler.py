"""Runs the compiler, which is a program of its own so that its memory is gone afterwards."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nncc import _buffers
from nncc._errors import CompileError, CompileWarning, DataError
from nncc._home import program
from nncc._plan import Plan

if TYPE_CHECKING:
    from torch.nn import Module

File = str | os.PathLike[str]
# A number, or as text or a `range` all that a run may choose, such as "32..960".
Size = int | str | range
Shape = Sequence[Size]

_PROGRESS = "progress: "


def compile(
    model: "File | Module",
    output: File | None = None,
    *,
    example: Any = None,
    params: File | Mapping[str, Any] | None = None,
    shapes: Mapping[str, Shape | Sequence[Shape]] | None = None,
    dims: Mapping[str, Size | tuple[int, int]] | None = None,
    bound: int | Mapping[str, int] | None = None,
    constants: Mapping[str, Any] | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    state: Mapping[str, str] | None = None,
    context: int | None = None,
    state_type: Literal["f32", "f16"] | None = None,
    target: Literal["cpu", "cuda", "reference"] = "cpu",
    precision: Literal["f32", "tf32", "bf16"] | None = None,
    weights: Literal["f32", "f16", "bf16", "int8", "int4"] | None = None,
    threads: int | None = None,
    memory_budget: int | str | None = None,
    prefer: Literal["speed", "memory"] | None = None,
    calibrate: File | Iterable[Any] | None = None,
    train: bool = False,
    loss: Literal["cross-entropy", "mse", "output"] | None = None,
    optimizer: Literal["sgd", "adam", "adamw"] | None = None,
    train_only: Sequence[str] = (),
    progress: bool | None = None,
    options: Sequence[str] = (),
) -> Plan:
    """Compiles a model, saves the plan as `output` if that is given, and loads it.

    The model is an ONNX or MXNet file, or a PyTorch module with an `example` of its arguments.
    The keywords are `nncc`'s options, and `options` takes any others. Several shapes for one
    input give several entry points. In `dims`, a pair is the least and the most of a size.
    `state` maps outputs to the inputs that they feed, as in `{"present*": "past*"}`.
    `calibrate` asks for int8: it is a data file, a folder of images, or an iterable of batches,
    each an array or a dictionary of them by input. Those are spooled to disk. `progress` prints
    a line every few seconds, by default if standard error is a terminal.
    """
    with tempfile.TemporaryDirectory(prefix="nncc-") as name:
        folder = Path(name)
        path = output or folder / "model.plan"
        if not isinstance(model, str | os.PathLike):
            if train:
                raise CompileError("to train a module, use nncc.torch.Trainer")
            model = _export(model, example, shapes or {}, folder / "model.onnx")
        if isinstance(params, Mapping):
            arrays: dict[str, Any] = {
                key: _buffers.as_array(value) for key, value in params.items()
            }
            np.savez(params := folder / "params.npz", **arrays)
        if calibrate is not None and not isinstance(calibrate, str | os.PathLike):
            calibrate = _spool(calibrate, folder / "calibration")
        settings = {
            "params": params,
            "context": context,
            "state-type": state_type,
            "target": target,
            "precision": precision,
            "weights": weights,
            "threads": threads,
            "memory-budget": memory_budget,
            "prefer": prefer,
            "calibrate": calibrate,
            "loss": loss,
            "optimizer": optimizer,
        }
        if progress is None:
            progress = bool(sys.stderr and sys.stderr.isatty())
        flags = {"--int8": calibrate is not None, "--train": train, "--progress": progress}
        summary = run_compiler(
            [
                *(f"--{key}={value}" for key, value in settings.items() if value is not None),
                *(flag for flag, is_set in flags.items() if is_set),
                *_shape_options(shapes or {}),
                *(f"--dim={name}={_spell(size)}" for name, size in (dims or {}).items()),
                *_bound_options(bound),
                *_constant_options(constants or {}, folder),
                *(f"--input={node}" for node in inputs),
                *(f"--output={node}" for node in outputs),
                *(f"--state={given}={fed}" for given, fed in (state or {}).items()),
                *(f"--train-only={pattern}" for pattern in train_only),
                *options,
                *("-o", os.fspath(path), "--", os.fspath(model)),
            ]
        )
        # The mapping outlives a temporary file's name.
        plan = Plan(path)
    plan.summary = summary
    return plan


def _export(module: "Module", example: Any, shapes: Mapping[str, Any], path: Path) -> Path:
    if example is None:
        raise CompileError("the model must be a path, or a PyTorch module with example=")
    from nncc.torch._export import export_for_inference

    export_for_inference(module, example, {k: _alternatives(v) for k, v in shapes.items()}, path)
    return path


def run_compiler(arguments: list[str]) -> str:
    """Gives what it prints. Its notices become warnings, and its failure an exception."""
    diagnostics = "\n"
    with tempfile.TemporaryFile("w+", errors="replace") as printed:
        with subprocess.Popen(
            [program("nncc"), *arguments], stdout=printed, stderr=subprocess.PIPE, errors="replace"
        ) as compiler:
            try:
                for line in compiler.stderr or ():
                    if line.startswith(_PROGRESS):
                        print(f"nncc: {line.removeprefix(_PROGRESS)}", end="", file=sys.stderr)
                    else:
                        diagnostics += line
            except BaseException:
                compiler.kill()
                raise
        printed.seek(0)
        summary = printed.read()
    notices, _, error = diagnostics.partition("\nerror: ")
    for notice in re.split(r"\n(?:warning|note): ", notices)[1:]:
        warnings.warn(notice.strip(), CompileWarning, stacklevel=3)
    if status := compiler.returncode:
        raise CompileError(error.strip() or f"the compiler ended with status {status}")
    return summary


def _shape_options(shapes: Mapping[str, Any]) -> list[str]:
    return [
        f"--shape={name}={'x'.join(map(_spell, shape)) or 'scalar'}"
        for name, given in shapes.items()
        for shape in _alternatives(given)
    ]


def _alternatives(given: Any) -> Sequence[Shape]:
    return given if len(given) and all(_is_shape(item) for item in given) else [given]


def _is_shape(item: Any) -> bool:
    return isinstance(item, Iterable) and not isinstance(item, str | range)


def _spell(size: Any) -> str:
    if isinstance(size, range):
        return f"{size.start}..{size.stop - 1}"
    return "..".join(map(str, size)) if _is_shape(size) else str(size)


def _bound_options(bound: int | Mapping[str, int] | None) -> list[str]:
    if isinstance(bound, Mapping):
        return [f"--bound={name}={most}" for name, most in bound.items()]
    return [] if bound is None else [f"--bound={bound}"]


def _constant_options(constants: Mapping[str, Any], folder: Path) -> list[str]:
    options: list[str] = []
    for name, value in constants.items():
        path = folder / f"constant-{len(options)}.npy"
        np.save(path, _buffers.as_array(value))
        options.append(f"--constant={name}={path}")
    return options


def _spool(batches: Iterable[Any], folder: Path) -> Path:
    """Joins the batches along their first axis into a .npz file, holding only one at a time."""
    folder.mkdir()
    with ExitStack() as stack:
        files: dict[str, Any] = {}
        forms: dict[str, tuple[np.dtype, tuple[int, ...]]] = {}
        counts: dict[str, int] = {}
        for number, batch in enumerate(batches):
            named = batch if isinstance(batch, Mapping) else {"data": batch}
            if isinstance(batch, tuple | list) or (number and named.keys() != files.keys()):
                raise DataError(
                    f"batch {number} must be one array, or a dictionary with every input"
                )
            for name, value in named.items():
                array = np.atleast_1d(_buffers.as_array(value))
                if name not in files:
                    files[name] = stack.enter_context((folder / str(len(files))).open("w+b"))
                    forms[name], counts[name] = (array.dtype, array.shape[1:]), 0
                if (array.dtype, array.shape[1:]) != forms[name] or array.dtype.hasobject:
                    raise DataError(
                        f"batch {number} of '{name}' is {array.dtype} {array.shape}, unlike batch 0"
                    )
                array.tofile(files[name])
                counts[name] += len(array)

        if not files:
            raise DataError("there are no batches to calibrate on")
        with zipfile.ZipFile(folder / "arrays.npz", "w") as archive:
            for name, file in files.items():
                dtype, rest = forms[name]
                shape = (counts[name], *rest)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(member, header)
                    file.seek(0)
                    shutil.copyfileobj(file, member)
    return folder / "arrays.npz"
