"""Compares a plan with the ONNX model that it was compiled from, in ONNX Runtime."""

import argparse
import json
import math
import sys
from dataclasses import asdict
from typing import Any

import numpy as np

from nncc._errors import DataError, Error
from nncc._plan import Plan
from nncc.checking._check import check


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "nncc-check", description=__doc__, epilog="It exits with 1 if the plan departs."
    )
    add = parser.add_argument
    add("plan", metavar="PLAN")
    add("model", metavar="MODEL")
    add(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE.npy",
        help="an input's value, or a .npz with several by name; the others are random",
    )
    add("--tolerance", type=float, help="by default 0.001, or 0.1 for int8 and narrow floats")
    add("--seed", type=int, default=0, help="of the random inputs")
    add("--json", action="store_true", help="print JSON")
    return parser.parse_args()


def _read_inputs(plan: Plan, arguments: list[str]) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    for argument in arguments:
        name, path = argument.split("=", 1) if "=" in argument else ("", argument)
        try:
            loaded = np.load(path)
        except (ValueError, EOFError):
            raise DataError(f"'{path}' is not a .npy or .npz file of numbers") from None
        if not isinstance(loaded, np.ndarray):
            inputs |= loaded
        elif name or len(plan.entries[0].inputs) == 1:
            inputs[name or plan.entries[0].inputs[0].name] = loaded
        else:
            raise DataError(f"the plan has several inputs; write --input NAME={path}")
    return inputs


def _for_json(value: Any) -> Any:
    """It has no infinity."""
    if isinstance(value, dict):
        return {key: _for_json(each) for key, each in value.items()}
    return None if value == math.inf else value


def main() -> int:
    arguments = _parse()
    try:
        plan = Plan(arguments.plan)
        inputs = _read_inputs(plan, arguments.input)
        report = check(
            plan, arguments.model, inputs, tolerance=arguments.tolerance, seed=arguments.seed
        )
    except (Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    described = _for_json({"passed": report.passed, **asdict(report)})
    print(json.dumps(described, indent=2) if arguments.json else report)
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
