"""Networks quantized by nncc, beside the same networks quantized by ONNX Runtime and by NNCF."""

import re
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from tools.bench.measure import Figures, Settings, Timing, interleave, ratio, time_peer
from tools.bench.report import Report
from tools.bench.table import print_line
from tools.frameworks import int8, pytorch_zoo
from tools.frameworks.environments import ONNX_RUNTIME, OPENVINO, OPENVINO_QUANTIZER, SetupError
from tools.frameworks.jobs import Worker
from tools.frameworks.nncc import temporary_plan
from tools.frameworks.pytorch_zoo import Network

_NETWORKS = (int8.RESNET50, pytorch_zoo.named("mobilenet-v2"))
_TARGET_RATIO = 1.1


def run(settings: Settings, only: re.Pattern[str]) -> Report:
    networks = [network for network in _NETWORKS if only.search(network.name)]
    if not networks:
        raise SetupError("--only matches no network")
    print_line("", ["nncc", "ORT", "OV NNCF", "OV QDQ", "nncc"])
    print_line("network", ["ms", "ms", "ms", "ms", "/ best"])
    report = Report({}, {})
    for network in networks:
        timings, layers = _measure(network, settings)
        ours, *peers = timings.values()
        relative = ratio(ours, min(peers, key=lambda timing: timing.median_ms))
        print_line(network.name, [*(timing.median_ms for timing in timings.values()), relative])
        report.rows[network.name] = {name: asdict(timing) for name, timing in timings.items()}
        target = f"{network.name} within {_TARGET_RATIO} times the fastest peer: {relative:.2f}"
        report.verdicts[f"{target}; {layers}"] = relative <= _TARGET_RATIO
    return report


def _measure(network: Network, settings: Settings) -> tuple[dict[str, Timing], str]:
    example = network.example(pytorch_zoo.export([network])[network])
    samples = int8.photographs("calibration")
    scheme = int8.OnnxScheme(reduce_range=not int8.has_vnni())
    onnx = int8.ONNX_QUANTIZER.produce_one(
        f"{network.name} timing", scheme.job(example.model, samples, example.inputs_file)
    )
    nncf = Worker("openvino_quantize", OPENVINO_QUANTIZER).produce_one(
        network.name, {"model": example.model, "calibration": samples}
    )
    job = partial(settings.peer_job, inputs=example.inputs_file)
    qdq_job = job(model=onnx.folder / "model.onnx")
    with temporary_plan() as plan:
        plan.compile(example.model, [*int8.calibrated_on(samples), *settings.nncc_options])
        runtimes: dict[str, Callable[[], Figures]] = {
            "nncc": settings.timer(plan, example.inputs()),
            "onnxruntime": partial(time_peer, ONNX_RUNTIME, qdq_job),
            "openvino-nncf": partial(time_peer, OPENVINO, job(model=nncf.folder / "model.xml")),
            "openvino-qdq": partial(time_peer, OPENVINO, qdq_job),
        }
        return interleave(runtimes, settings.rounds), int8.describe_layers(plan)
