"""The networks to measure, each with the form of it that the ONNX runtimes get."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.timers import IN_FLOAT32, Comparison
from frameworks import mxnet_zoo, pytorch_zoo
from frameworks.accuracy import Mismatch, check_detections, check_outputs
from frameworks.environments import MXNET, ONNX_RUNTIME
from frameworks.example import Example
from frameworks.jobs import Worker, WorkerError
from frameworks.workers.protocol import EXPECTED_FILE, load_arrays

# A detector is measured up to non-maximum suppression if the whole of it is more work than this.
_FLOP_LIMIT = 2e11


@dataclass(frozen=True)
class Subject:
    example: Example
    onnx_model: Path | None
    runs_in_mxnet: bool
    note: str = ""
    comparison: Comparison = IN_FLOAT32


def find_subjects(folder: Path) -> Iterator[tuple[str, Callable[[], Subject]]]:
    """Each network's name, and a function that makes its files unless they are cached."""
    for model in mxnet_zoo.find_models(folder):
        if not model.obstacle:
            yield model.name, partial(_from_mxnet, model)
    for network in pytorch_zoo.ARCHITECTURES:
        yield network.name, partial(_from_pytorch, network)


def _from_pytorch(network: pytorch_zoo.Network) -> Subject:
    example = pytorch_zoo.exported(network)
    return Subject(example, example.model, runs_in_mxnet=False)


def _from_mxnet(model: mxnet_zoo.Model) -> Subject:
    (prepared,) = mxnet_zoo.prepare([model])
    views = prepared.views()
    whole = next(view for view in views if view.is_whole)
    if whole.name == "detections":
        view = whole if whole.flops <= _FLOP_LIMIT else views[0]
        note = "not exported: a detector" if view is whole else "only up to non-maximum suppression"
        comparison = check_detections if view is whole else IN_FLOAT32
        return Subject(prepared.examples([view])[0], None, view is whole, note, comparison)
    (example,) = prepared.examples([whole])
    try:
        return Subject(example, _verified_export(model.name, example), runs_in_mxnet=True)
    except (WorkerError, Mismatch) as error:
        cause = str(error).strip().splitlines()[0 if isinstance(error, Mismatch) else -1]
        return Subject(
            example, None, runs_in_mxnet=True, note=f"no faithful ONNX export: {cause[:120]}"
        )


def _verified_export(name: str, example: Example) -> Path:
    """MXNet's exporter has faults, so its result counts only if it computes what MXNet does."""
    job = {"symbol": example.model, "params": example.params, "inputs": example.inputs_file}
    onnx_model = Worker("mxnet.to_onnx", MXNET).produce_one(name, job).folder / "model.onnx"
    product = Worker("onnx.forward", ONNX_RUNTIME).produce_one(
        name, {"model": onnx_model, "inputs": example.inputs_file}
    )
    outputs, expected = load_arrays(product.folder / EXPECTED_FILE), example.expected()
    check_outputs(dict(zip(expected, outputs.values(), strict=False)), expected)
    return onnx_model
