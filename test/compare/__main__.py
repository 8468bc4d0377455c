"""Checks nncc's results against the frameworks that the models come from."""

import argparse
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from compare.cases import Options, Outcome, Status
from compare.suites import (
    applications,
    generation,
    int8_accuracy,
    int8_mxnet,
    int8_onnx,
    mxnet_models,
    mxnet_operators,
    onnx_backend,
    onnx_contributed,
    published,
    pytorch_models,
    train_mxnet,
    train_pytorch,
)
from frameworks import mxnet_zoo
from frameworks.environments import SetupError

SUITES: dict[str, Callable[[Options], Iterator[Outcome]]] = {
    "mxnet-models": mxnet_models.run,
    "mxnet-operators": mxnet_operators.run,
    "onnx-backend": onnx_backend.run,
    "onnx-contributed": onnx_contributed.run,
    "pytorch-models": pytorch_models.run,
    "published": published.run,
    "applications": applications.run,
    "generation": generation.run,
    "int8-accuracy": int8_accuracy.run,
    "int8-mxnet": int8_mxnet.run,
    "int8-onnx": int8_onnx.run,
    "train-mxnet": train_mxnet.run,
    "train-pytorch": train_pytorch.run,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev compare", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; all by default")
    add("--models", type=Path, metavar="DIR", help="MXNet models, one a subfolder")
    add("--only", type=re.compile, metavar="PATTERN", help="a regular expression for case names")
    add("--slow", action="store_true", help="add the cases that take too long for CI")
    add("--quiet", action="store_true", help="print only failures and totals")
    add("--verbose", action="store_true", help="list ONNX refusals, grouped by message")
    add("--keep", type=Path, metavar="DIR", help="keep the plans and arrays of failed cases here")
    add("--record", action="store_true", help="add ONNX cases that now pass to their list")
    add("--prepare", action="store_true", help="fill the cache, and do not run nncc")
    parser.set_defaults(models=mxnet_zoo.DEFAULT_FOLDER)
    arguments = parser.parse_args()
    if unknown := [suite for suite in arguments.suites if suite not in SUITES]:
        parser.error(f"no suite is named {unknown[0]}; choose from {', '.join(SUITES)}")
    return arguments


def show(outcome: Outcome) -> None:
    first_line, _, rest = outcome.text.partition("\n")
    print(f"{outcome.status.value}  {outcome.name:<48} {first_line}", flush=True)
    if rest:
        print(textwrap.indent(rest.rstrip(), " " * 6), flush=True)


def main() -> int:
    arguments = parse_arguments()
    options = Options(
        models=arguments.models,
        only=arguments.only,
        slow=arguments.slow,
        verbose=arguments.verbose,
        prepare=arguments.prepare,
        record=arguments.record,
        keep=arguments.keep,
    )
    totals: Counter[Status] = Counter()
    for suite in arguments.suites or SUITES:
        print(f"== {suite}", flush=True)
        for outcome in SUITES[suite](options):
            totals[outcome.status] += 1
            if outcome.status is Status.FAILED or not arguments.quiet:
                show(outcome)
    if not totals and not options.prepare:
        raise SetupError("--only matches no case")
    print(", ".join(f"{totals[status]} {status.name.lower()}" for status in Status))
    return 1 if totals[Status.FAILED] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SetupError as error:
        sys.exit(f"error: {error}")
