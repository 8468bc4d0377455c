"""The memory that int8 ResNet-50 v1 takes to make and to run, beside MXNet's process."""

import re

import numpy as np

from bench.report import Report
from bench.table import print_table
from bench.timers import ROUNDED, Peer, Settings, Task
from frameworks import int8, mxnet_zoo
from frameworks.environments import MXNET
from frameworks.nncc import temporary_plan
from frameworks.workers.protocol import save_arrays

_SHAPE = (1, 3, 224, 224)
_TARGETS_MB = {"plan file": 27, "arena": 2, "nncc-run peak": 36, "nncc --int8 peak": 450}


def run(settings: Settings, only: re.Pattern[str]) -> Report:
    inputs = {"data": np.random.default_rng(0).standard_normal(_SHAPE, np.float32)}
    with temporary_plan() as plan:
        samples = plan.folder / "calibration.npz"
        save_arrays(samples, inputs)
        example = mxnet_zoo.workload_example("resnet50_v1", samples)
        task = Task(settings, samples, example.expected(), ROUNDED)
        options = [*example.compiler_options(), *int8.calibrated_on(samples)]
        _, compiler_peak = plan.compile_measured(example.model, options + settings.nncc_options)
        summary = plan.inspect()
        sizes = {
            "plan file": plan.path.stat().st_size,
            "arena": summary["arena_bytes"],
            "nncc-run peak": task.timer(plan)()["peak_rss_bytes"],
            "nncc --int8 peak": compiler_peak,
        }
        if settings.mxnet:
            peer = Peer("timing.mxnet_int8_memory", MXNET)
            timer = task.peer_timer(peer, model=example.model, params=example.params)
            sizes["MXNet 1.9.1 peak"] = timer()["peak_rss_bytes"]
        quantized = [step for step in int8.layers(plan) if step["input_dtypes"][0] != "float32"]
        description = int8.describe_layers(plan)

    rows = ((name, size / 1e6, _TARGETS_MB.get(name)) for name, size in sizes.items())
    print_table(["ResNet-50 v1", "MB", "Target"], rows)
    verdicts = {
        f"{name} within {limit} MB": sizes[name] <= limit * 1e6
        for name, limit in _TARGETS_MB.items()
    }
    in_float = sum(not int8.is_int8(step) for step in quantized)
    target = f"no quantized layer has a float weight: {in_float} do; {description}"
    verdicts[target] = bool(quantized) and not in_float
    entries = [entry["name"] for entry in summary["entries"]]
    verdicts["no entry point but forward, so no gradients"] = entries == ["forward"]
    return Report({name: {"bytes": size} for name, size in sizes.items()}, verdicts)
