"""`nncc.check`, and its report."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nncc._buffers import as_array
from nncc._description import Entry
from nncc._errors import DataError, PlanError
from nncc._home import program
from nncc._plan import Plan
from nncc.checking import _inputs
from nncc.checking._distance import Measure

_FLOAT_TOLERANCE, _NARROW_TOLERANCE = 1e-3, 0.1
_NARROW_TYPES = {"int8", "uint8", "float16", "bfloat16"}


@dataclass(frozen=True)
class Report:
    # By output: the difference's size over the output's, or the share of indices that differ.
    errors: dict[str, float]
    tolerance: float
    # The first step that departs, as the model's nodes that it computes, joined by " + ".
    layer: str | None = None
    # The model's tensor that is its result, and the error there.
    tensor: str | None = None
    layer_error: float | None = None

    @property
    def passed(self) -> bool:
        return all(error <= self.tolerance for error in self.errors.values())

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [f"output   {name}: error {error:.2g}" for name, error in self.errors.items()]
        if self.layer:
            lines.append(
                f"layer    '{self.layer}' is the first to depart, with an error of "
                f"{self.layer_error:.2g} in '{self.tensor}'"
            )
        verdict = "passed  " if self.passed else "failed  "
        return "\n".join([*lines, f"{verdict} with a tolerance of {self.tolerance:g}"])


def check(
    plan: Plan | str | os.PathLike[str],
    model: str | os.PathLike[str],
    inputs: Mapping[str, Any] | Any = None,
    *,
    tolerance: float | None = None,
    seed: int = 0,
) -> Report:
    """Runs a plan and, in ONNX Runtime, the model that it was compiled from.

    Inputs that are not given are random; with none, each entry point is checked. By default the
    largest difference may be 0.001 of an output's largest size. If the plan has int8, narrow
    weights or a lower precision, both are root mean squares instead, and the share is 0.1.
    """
    plan = plan if isinstance(plan, Plan) else Plan(plan)
    entries = [each for each in plan.entries if not plan.is_training or each.name == "evaluate"]
    if inputs is not None and not isinstance(inputs, Mapping):
        if len(entries[0].inputs) != 1:
            raise DataError("the plan has several inputs; give a dictionary of them")
        inputs = {entries[0].inputs[0].name: inputs}
    given = {name: as_array(value) for name, value in (inputs or {}).items()}
    is_narrow = _is_narrow(plan)
    if tolerance is None:
        tolerance = _NARROW_TOLERANCE if is_narrow else _FLOAT_TOLERANCE
    measure = Measure(tolerance, is_rough=is_narrow)
    if given.keys() >= {tensor.name for tensor in entries[0].inputs}:
        entries = entries[:1]
    generator = np.random.default_rng(seed)
    reports = [_check(plan, each, Path(model), given, generator, measure) for each in entries]
    return max(reports, key=lambda report: max(report.errors.values()))


def _check(
    plan: Plan,
    entry: Entry,
    model: Path,
    given: _inputs.Arrays,
    generator: np.random.Generator,
    measure: Measure,
) -> Report:
    # Only those who check need ONNX Runtime.
    from nncc.checking._departure import find_departure
    from nncc.checking._reference import Reference

    reference = Reference(model, entry)
    taken = [tensor.name for tensor in entry.inputs]
    if unknown := given.keys() - taken - reference.inputs.keys():
        raise DataError(f"there is no input '{min(unknown)}' among {taken}")

    for inputs in _inputs.complete(entry, given, generator):
        own = {name: inputs[name] for name in taken}
        try:
            actual = plan.instance().run(own, keep=0 if plan.state_capacity else 1)
            break
        except DataError as error:
            if given.keys() >= own.keys():
                raise
            problem = error
    else:
        raise DataError(f"the plan refuses random inputs, so give real ones: {problem}")
    feed = _inputs.for_reference(plan, reference, inputs)
    expected = reference.run(feed, actual)
    errors = {name: measure.error(actual[name], np.asarray(expected[name])) for name in actual}
    failed = [name for name, error in errors.items() if error > measure.tolerance]
    can_trace = failed and plan.target != "cuda"
    if can_trace and (found := find_departure(plan, own, reference, feed, failed, measure)):
        return Report(errors, measure.tolerance, found.layer, found.tensor, found.error)
    return Report(errors, measure.tolerance)


def _is_narrow(plan: Plan) -> bool:
    command = [str(program("nncc-inspect")), "--json", plan._file.path]
    result = subprocess.run(command, capture_output=True, errors="replace")
    if result.returncode:
        raise PlanError(result.stderr.removeprefix("error: ").strip())
    described = json.loads(result.stdout)
    steps = [step for entry in described["entries"] for step in entry["steps"]]
    return described["precision"] != "f32" or any(
        step["kernel"].startswith("coded_")
        or (step["products"] > 0 and not _NARROW_TYPES.isdisjoint(step["input_dtypes"]))
        or step["dtype"] == "float16"
        for step in steps
    )
