"""Measures nncc's time and memory beside other runtimes, in one run."""

import argparse
import json
import re
import shlex
import sys
from dataclasses import asdict
from pathlib import Path

from bench import zoo
from bench.int8 import fusion, memory
from bench.peers import applications, busy, contest, generation, layers, published, sizes
from bench.report import print_verdicts
from bench.timers import Settings
from bench.training import contest as training
from bench.training import finetuning
from frameworks import mxnet_zoo
from frameworks.accuracy import Mismatch
from frameworks.environments import SetupError
from frameworks.jobs import WorkerError
from frameworks.nncc import ProgramError

INT8_BENCHMARKS = {"memory": memory.run, "fusion": fusion.run}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    add = parser.add_argument
    add("--models", type=Path, metavar="DIR", help="with --zoo: MXNet models, one a subfolder")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--zoo", action="store_true", help="measure many more networks, at batch 1, instead")
    instead("--published", action="store_true", help="measure models as published instead")
    instead("--sizes", action="store_true", help="measure plans for many sizes instead")
    instead("--applications", action="store_true", help="measure nncc.InferenceSession instead")
    instead("--generation", action="store_true", help="measure decoders with their state instead")
    instead("--layers", action="store_true", help="measure single layers of unusual kinds instead")
    instead("--busy", action="store_true", help="measure beside busy processes instead")
    instead("--int8", choices=INT8_BENCHMARKS, help="run one of the int8 benchmarks instead")
    instead("--train", action="store_true", help="measure training under memory budgets instead")
    instead("--finetune", action="store_true", help="measure nncc.torch.Trainer instead")
    instead("--follow", action="store_true", help="measure its distance from PyTorch instead")
    instead("--prepare", action="store_true", help="fill the cache for --zoo, and measure nothing")
    instead("--write", type=Path, metavar="PAGE", help="put the tables and the plot in this page")
    add("--only", type=re.compile, metavar="PATTERN", help="a regular expression for row names")
    add("--threads", type=positive, default=2, help="for every runtime (default: %(default)s)")
    add("--rounds", type=positive, help="turns for each runtime (default: 3; 1 for --train)")
    add(
        "--seconds",
        type=float,
        help="length of a turn (default: 0.4; --int8 fusion 0.03; --busy 2; --train 8)",
    )
    add("--batch", type=positive, help="with --train, another batch size, for a quick trial")
    add("--openvino", action="store_true", help="with --zoo, also measure OpenVINO")
    add("--no-mxnet", action="store_true", help="leave out MXNet, which is slow to start")
    add("--no-pytorch", action="store_true", help="leave out PyTorch")
    add("--nncc", type=shlex.split, metavar="OPTIONS", help="as in --nncc='--prefer memory'")
    add("--json", type=Path, metavar="FILE", help="also write every figure to this file")
    parser.set_defaults(models=mxnet_zoo.DEFAULT_FOLDER, only=re.compile(""), nncc=[])
    arguments = parser.parse_args()
    if arguments.seconds is None:
        unusual = [(arguments.train, 8), (arguments.busy, 2), (arguments.int8 == "fusion", 0.03)]
        arguments.seconds = next((seconds for applies, seconds in unusual if applies), 0.4)
    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.train else 3
    if arguments.batch and not arguments.train:
        parser.error("--batch needs --train")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(
        threads=arguments.threads,
        rounds=arguments.rounds,
        seconds=arguments.seconds,
        mxnet=not arguments.no_mxnet,
        pytorch=not arguments.no_pytorch,
        openvino=arguments.openvino,
        compiler_options=tuple(arguments.nncc),
    )
    if arguments.zoo or arguments.prepare:
        figures = zoo.run(settings, arguments.models, arguments.only, arguments.prepare)
        status = int(bool(figures["failed"]))
    else:
        if arguments.int8:
            report = INT8_BENCHMARKS[arguments.int8](settings, arguments.only)
        elif arguments.published:
            report = published.run(settings, arguments.only)
        elif arguments.sizes:
            report = sizes.run(settings, arguments.only)
        elif arguments.applications:
            report = applications.run(settings, arguments.only)
        elif arguments.generation:
            report = generation.run(settings, arguments.only)
        elif arguments.layers:
            report = layers.run(settings, arguments.only)
        elif arguments.busy:
            report = busy.run(settings, arguments.only)
        elif arguments.finetune:
            report = finetuning.run(settings, arguments.only)
        elif arguments.follow:
            report = finetuning.follow(arguments.only)
        elif arguments.train:
            report = training.run(settings, arguments.only, arguments.batch)
        else:
            report = contest.run(settings, arguments.only, arguments.write)
        print_verdicts(report.verdicts)
        figures, status = asdict(report), int(not all(report.verdicts.values()))
    if arguments.json:
        document = {"settings": asdict(settings), **figures}
        arguments.json.write_text(json.dumps(document, indent=2) + "\n")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (SetupError, ProgramError, WorkerError, Mismatch) as error:
        sys.exit(f"error: {error}")
