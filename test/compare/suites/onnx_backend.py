"""ONNX's own backend tests. Each must give the right result or be refused cleanly."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from compare.cases import Case, Options, Outcome, Skip, Status, attempt_all
from compare.model_checks import TARGET_OPTIONS
from frameworks.accuracy import Mismatch, check_signatures, describe_difference
from frameworks.nncc import Plan, Refusal, temporary_plan
from frameworks.workers.protocol import Arrays

_DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
_FAMILIES = ("node", "pytorch-converted", "pytorch-operator")
_PASSING = Path(__file__).with_name("onnx_backend_passing.txt")
_TIMEOUT_SECONDS = 30
_RANDOM = ("Bernoulli", "RandomUniformLike")
# nncc computes in f32, so a result stored in fewer bits was rounded where nncc's is not.
_RELATIVE_TOLERANCES = {"float16": 4e-3, "bfloat16": 2e-2}
_ONNX_RELATIVE_TOLERANCE = 1e-3
# A .npy file cannot hold these.
_UNSAVED = ("bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")
_AS_BYTES = {"int4": np.int8, "uint4": np.uint8}
_FLOATS = ("float16", "float32", "float64", *_UNSAVED)


def run(options: Options) -> Iterator[Outcome]:
    folders = {
        f"{family}/{folder.name.removeprefix('test_')}": folder
        for family in _FAMILIES
        for folder in sorted((_DATA / family).iterdir())
    }
    cases = [
        Case(name, partial(_check, folder, options))
        for name, folder in folders.items()
        if options.selects(name)
    ]
    required, outcomes = set(_PASSING.read_text().split()), []
    for outcome in attempt_all(cases, options, at_once=2):
        outcomes.append(outcome)
        if options.record and outcome.status is Status.PASSED:
            required.add(outcome.name)
        yield _held_to_list(outcome, required)
    if options.record:
        _PASSING.write_text("".join(f"{name}\n" for name in sorted(required)))
    if options.verbose:
        _print_refusals([outcome for outcome in outcomes if outcome.status is Status.SKIPPED])
    if len(outcomes) == len(folders) and (missing := required - folders.keys()):
        yield Outcome(
            _PASSING.name, Status.FAILED, f"no case is named {', '.join(sorted(missing))}"
        )


def _held_to_list(outcome: Outcome, required: set[str]) -> Outcome:
    """A count would let a new pass hide a case that is now refused."""
    if outcome.status is Status.SKIPPED and outcome.name in required:
        return Outcome(outcome.name, Status.FAILED, f"it must pass, but was {outcome.text}")
    if outcome.status is Status.PASSED and outcome.name not in required:
        return Outcome(outcome.name, Status.FAILED, "it passes now; --record lists it")
    return outcome


def _check(folder: Path, options: Options) -> str:
    model = folder / "model.onnx"
    graph = onnx.load(model).graph
    if any(node.op_type in _RANDOM for node in graph.node):
        raise Skip("it expects the numbers of one generator, which the standard leaves open")
    initialized = {tensor.name for tensor in graph.initializer}
    arguments = [value for value in graph.input if value.name not in initialized]
    inputs = _read_tensors(folder, "input", arguments)
    try:
        with temporary_plan(_TIMEOUT_SECONDS, options.keep) as plan:
            constants = _compile(plan, model, inputs, _open_shapes(arguments, inputs))
            needed = [entry["name"] for entry in plan.inspect()["inputs"]]
            outputs = plan.run({name: inputs[name] for name in needed})
            error = _compare(outputs, _read_tensors(folder, "output", list(graph.output)))
    except Refusal as refusal:
        raise Skip(f"refused: {refusal.reason}") from None
    except Mismatch as mismatch:
        raise Mismatch(f"{mismatch}\nmodel: {model}") from None
    return f"error {error:.1e}" + (f"  constant {', '.join(constants)}" if constants else "")


def _compile(plan: Plan, model: Path, inputs: Arrays, shape_options: dict[str, str]) -> Arrays:
    """Fixes each input whose value the compiler asks for, and returns those."""
    constants: Arrays = {}
    bound: list[str] = []
    while True:
        shapes = [option for name, option in shape_options.items() if name not in constants]
        try:
            plan.compile(model, TARGET_OPTIONS["cpu"] + shapes + bound, constants)
            return constants
        except Refusal as refusal:
            asked = re.findall(r"--constant (\S+)=FILE\.npy", refusal.stderr)
            more = {n: inputs[n] for n in asked if n in inputs and n not in constants}
            if not more and (bound or "--bound N" not in refusal.stderr):
                raise
            bound = bound if more else ["--bound=100"]
            constants |= more


def _open_shapes(arguments: list[onnx.ValueInfoProto], inputs: Arrays) -> dict[str, str]:
    """A `--shape` option for each input whose shape the model does not state in full."""
    options = {}
    for value in arguments:
        stated = tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim)
        if value.name in inputs and (shape := inputs[value.name].shape) not in ((), stated):
            options[value.name] = f"--shape={value.name}={'x'.join(map(str, shape))}"
    return options


def _read_tensors(folder: Path, role: str, values: list[onnx.ValueInfoProto]) -> Arrays:
    """Leaves out sequences and optionals, which nncc has to refuse."""
    arrays = {}
    for index, value in enumerate(values):
        if value.type.HasField("tensor_type"):
            tensor = onnx.load_tensor(folder / "test_data_set_0" / f"{role}_{index}.pb")
            array = numpy_helper.to_array(tensor)
            array = array.astype(_AS_BYTES.get(array.dtype.name, array.dtype))
            widen = role == "input" and array.dtype.name in _UNSAVED
            arrays[value.name] = array.astype(np.float32) if widen else array
    return arrays


def _compare(actual: Arrays, expected: Arrays) -> float:
    """Element by element, as ONNX's runner does. Returns the largest absolute error."""
    with np.errstate(over="ignore"):
        as_f32 = {
            name: array.astype(np.float32) if array.dtype.name in _FLOATS else array
            for name, array in expected.items()
        }
    check_signatures(actual, as_f32)
    largest = 0.0
    for name, wanted in as_f32.items():
        got = actual[name]
        if wanted.dtype == np.float32:
            relative = _RELATIVE_TOLERANCES.get(expected[name].dtype.name, _ONNX_RELATIVE_TOLERANCE)
            finite = np.isfinite(wanted)
            # Cancellation leaves small results with the rounding error of the large ones.
            floor = relative * 1e-3 * np.abs(wanted[finite]).max(initial=0) + 1e-7
            wrong = ~np.isclose(got, wanted, relative, floor, equal_nan=True)
            largest = max(largest, float(np.abs(got[finite] - wanted[finite]).max(initial=0)))
        else:
            wrong = got != wanted
        if wrong.any():
            raise Mismatch(describe_difference(name, got, wanted, wrong))
    return largest


def _print_refusals(refusals: list[Outcome]) -> None:
    groups = defaultdict(list)
    for refusal in refusals:
        # Node names and sizes vary among refusals that have one cause.
        message = re.sub(r"(node|input|output|value) '[^']*'", r"\1 _", refusal.text)
        groups[re.sub(r"\b\d+\b", "N", message)].append(refusal.name)
    for message, names in sorted(groups.items(), key=lambda group: -len(group[1])):
        print(f"{len(names):4} {message}\n       {' '.join(names)}")
