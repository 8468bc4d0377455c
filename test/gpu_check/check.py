"""Checks nncc's CUDA target on this machine's GPU. It needs nvcc, CMake, cuDNN 9 and PyTorch."""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent


def find_cudnn() -> list[str]:
    """CMake's option for the cuDNN of PyTorch's wheel, which it loads into the same process."""
    vendor = importlib.util.find_spec("nvidia")
    folders = vendor.submodule_search_locations if vendor else None
    roots = [Path(folder) / "cudnn" for folder in folders or []]
    return [f"-DCUDNN_ROOT={root}" for root in roots if (root / "include/cudnn.h").exists()]


def build_library() -> Path:
    build, nvcc = BUNDLE / "build", shutil.which("nvcc")
    options = [
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DFMT_INCLUDE_DIR={BUNDLE / 'include'}",
        *find_cudnn(),
        *([f"-DCMAKE_CUDA_COMPILER={nvcc}"] if nvcc else []),
    ]
    subprocess.run(
        ["cmake", "-S", BUNDLE / "runtime/backends/cuda/driver", "-B", build, *options], check=True
    )
    subprocess.run(["cmake", "--build", build, "--parallel"], check=True)
    return build / "libnncc_cuda.so"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, help="use this CUDA library, and build none")
    parser.add_argument("--no-timing", action="store_true", help="only compile the large networks")
    parser.add_argument(
        "--precision", choices=["float32", "tf32"], default="float32", help="of the timed networks"
    )
    arguments = parser.parse_args()
    variables = os.environ | {
        "NNCC_CUDA_LIBRARY": str((arguments.library or build_library()).resolve()),
        "NNCC_HOME": str(BUNDLE),
        "NNCC_TEST_CUDA": "1",
        "PYTHONPATH": str(BUNDLE / "runtime/python"),
        "LD_LIBRARY_PATH": os.pathsep.join(
            filter(None, [str(BUNDLE / "lib"), os.getenv("LD_LIBRARY_PATH")])
        ),
    }
    measure = [sys.executable, str(BUNDLE / "measure.py")]
    commands = {
        "operators": [
            str(BUNDLE / "bin/nncc-unit-tests"),
            "--gtest_brief=1",
            "--gtest_filter=Kernels.*",
        ],
        "small models": [*measure, "small"],
    }
    if not arguments.no_timing:
        commands["CPU scaling"] = [sys.executable, str(BUNDLE / "scaling.py")]
    # Each has a process of its own, so that the device's memory is its alone.
    for case in json.loads((BUNDLE / "models/large.json").read_text()):
        for runtime in ["arena"] if arguments.no_timing else ["nncc", "pytorch"]:
            commands[f"{case['name']}, {runtime}"] = [
                *measure,
                runtime,
                json.dumps(case | {"precision": arguments.precision}),
            ]
    failed = []
    for title, command in commands.items():
        print(f"== {title}", flush=True)
        if subprocess.run(command, env=variables, check=False).returncode:
            failed.append(title)
    print(f"FAILED: {'; '.join(failed)}" if failed else "All passed.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
