"""Bundles what a machine with no network needs to check a GPU and many cores; see check.py."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from bench.training.workloads import WORKLOADS
from frameworks import mxnet_zoo, pytorch_zoo
from frameworks.environments import ONNX_RUNTIME, PROJECT_ROOT
from frameworks.pytorch_layers import Layer, nn
from gpu_check.host import PARTS, check_on_host

_LARGEST_BUNDLE = 60e6
_WORKSPACE_MB = 256
_FEATURES = {
    "resnet34": nn.resnet34(),
    "mnasnet": nn.mnasnet1_0(),
    "mobilenet-v2": nn.mobilenet_v2(),
}
_FEATURES_SHAPE, _FEATURES_BUDGET_MB = (10, 3, 512, 512), 128
_SCALING = {"resnet50": nn.resnet50(), "mobilenet-v2": nn.mobilenet_v2()}
_SCALING_SHAPE = (1, 3, 224, 224)
_PROGRAMS = (
    "bin/nncc",
    "bin/nncc-inspect",
    "bin/nncc-run",
    "bin/nncc-unit-tests",
    "lib/libnncc_runtime.so.1",
)
_SKIPPED = shutil.ignore_patterns("__pycache__")


def copy_programs(build: Path, bundle: Path) -> None:
    """With the libraries that they load, other than the system's."""
    files = {name: build / name for name in _PROGRAMS}
    listing = subprocess.check_output(["ldd", *files.values()], text=True)
    files |= {
        f"lib/{Path(path).name}": Path(path)
        for path in re.findall(r"=> (\S+)", listing)
        if path.startswith((sys.prefix, str(build)))
    }
    for name, source in files.items():
        (bundle / name).parent.mkdir(exist_ok=True)
        subprocess.run(["x86_64-conda-linux-gnu-strip", source, "-o", bundle / name], check=True)


def add_hollow_graph(path: Path, module: Layer, shape: tuple[int, ...]) -> list[list[Any]]:
    """Returns the offset and shape of each weight in the file `weights`, which is left out."""
    graph = onnx.load(
        pytorch_zoo.export_module(path.stem, module, shape, "torchscript", batch=1)[0]
    )
    onnx.save(graph, path, save_as_external_data=True, location="weights")
    path.with_name("weights").unlink()
    return [
        [ExternalDataInfo(weight).offset, list(weight.dims)]
        for weight in graph.graph.initializer
        if uses_external_data(weight)
    ]


def add_scaling_run(bundle: Path, python_version: str) -> None:
    models = bundle / "models"
    weights = {
        f"scaling-{name}": add_hollow_graph(models / f"scaling-{name}.onnx", module, _SCALING_SHAPE)
        for name, module in _SCALING.items()
    }
    (models / "scaling.json").write_text(json.dumps(weights))
    wheel = ["--no-deps", "--python-version", python_version, "--platform=manylinux_2_28_x86_64"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *wheel]
    subprocess.run([*pip, "--target", bundle / "peers", ONNX_RUNTIME.packages[0]], check=True)
    # The Python module holds a second copy of this library.
    for library in bundle.glob("peers/onnxruntime/capi/libonnxruntime.so*"):
        library.unlink()


def add_large_models(folder: Path) -> None:
    """Graphs with no weights, for which both runtimes make up their own."""
    cases: list[dict[str, Any]] = []
    for workload in (workload for workload in WORKLOADS if workload.from_mxnet):
        model = f"{workload.name}.json"
        shutil.copy(mxnet_zoo.workload(workload.in_mxnet, workload.shape)[0], folder / model)
        cases.append(
            {
                "name": workload.name,
                "model": model,
                "module": workload.in_pytorch,
                "shape": workload.shape,
                "budget_mb": workload.budget_mb + _WORKSPACE_MB,
                "trains": True,
                "input_gradient": workload.input_gradient,
            }
        )
    for name, module in _FEATURES.items():
        add_hollow_graph(folder / f"{name}.onnx", module, _FEATURES_SHAPE)
        cases.append(
            {
                "name": name,
                "model": f"{name}.onnx",
                "module": module,
                "shape": _FEATURES_SHAPE,
                "budget_mb": _FEATURES_BUDGET_MB,
                "trains": False,
                "input_gradient": False,
            }
        )
    (folder / "large.json").write_text(json.dumps(cases))


def add_small_models(folder: Path) -> None:
    small: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
        # Large enough for the last batch norms, which over a few values magnify any rounding.
        "resnet": ("resnet18_v2", (4, 3, 128, 128), {"classes": 10}),
        "densenet": (
            "densenet3d",
            (2, 3, 8, 24, 24),
            {"stem": (8, 16), "blocks": (4, 2), "growth": 8},
        ),
        "unet": ("unet", (2, 3, 64, 64), {"filters": (8, 16, 32, 32, 32)}),
    }
    for name, (network, shape, sizes) in small.items():
        shutil.copy(mxnet_zoo.workload(network, shape, **sizes)[0], folder / f"small-{name}.json")
    shapes = {f"small-{name}.json": shape for name, (_, shape, _) in small.items()}
    (folder / "small.json").write_text(json.dumps(shapes))


def write_bundle(build: Path, bundle: Path, python_version: str) -> None:
    copy_programs(build, bundle)
    shutil.copytree(PROJECT_ROOT / "runtime", bundle / "runtime", ignore=_SKIPPED)
    shutil.copytree(Path(sys.prefix, "include/fmt"), bundle / "include/fmt")
    for package in ("gpu_check", "frameworks/workers/pytorch"):
        shutil.copytree(PROJECT_ROOT / "test" / package, bundle / package, ignore=_SKIPPED)
    add_small_models(bundle / "models")
    add_scaling_run(bundle, python_version)
    archive = Path(
        shutil.make_archive(str(build / "gpu-check"), "gztar", bundle.parent, bundle.name)
    )
    print(f"{archive}: {archive.stat().st_size / 1e6:.1f} MB")
    if archive.stat().st_size > _LARGEST_BUNDLE:
        sys.exit(f"error: the bundle should be under {_LARGEST_BUNDLE / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev gpu-check", description=__doc__)
    parser.add_argument("python", nargs="?", default="3.12", help="that machine's version")
    parser.add_argument(
        "--host",
        nargs="*",
        choices=PARTS,
        help="instead, check here all or some of what needs no GPU",
    )
    options, build = parser.parse_args(), PROJECT_ROOT / "build"
    with tempfile.TemporaryDirectory() as name:
        bundle = Path(name) / "gpu-check"
        (models := bundle / "models").mkdir(parents=True)
        add_large_models(models)
        if options.host is None:
            write_bundle(build, bundle, options.python)
        elif not check_on_host(build, models, options.host):
            sys.exit("error: a check failed")


if __name__ == "__main__":
    main()
