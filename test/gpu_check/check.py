"""Checks nncc's CUDA target on this machine's GPU. It needs nvcc, CMake, cuDNN 9 and PyTorch.

Each result is saved as it comes, and a second run goes on where the first one stopped.
"""

import argparse
import importlib.util
import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from gpu_check.cases import PRECISIONS, load_cases
from gpu_check.report import write_report

BUNDLE = Path(__file__).resolve().parents[1]


def find_nvidia_folders() -> list[Path]:
    """Those of PyTorch's wheels, whose libraries it loads into the same process."""
    vendor = importlib.util.find_spec("nvidia")
    roots = vendor.submodule_search_locations if vendor else None
    return [folder for root in roots or [] for folder in Path(root).iterdir()]


def build_library() -> Path:
    build, nvcc = BUNDLE / "build", shutil.which("nvcc")
    options = [
        "-DCMAKE_BUILD_TYPE=Release",
        "-DCMAKE_CUDA_ARCHITECTURES=native",
        f"-DFMT_INCLUDE_DIR={BUNDLE / 'include'}",
        *(f"-DCUDNN_ROOT={f}" for f in find_nvidia_folders() if (f / "include/cudnn.h").exists()),
        *([f"-DCMAKE_CUDA_COMPILER={nvcc}"] if nvcc else []),
    ]
    subprocess.run(
        ["cmake", "-S", BUNDLE / "runtime/backends/cuda/driver", "-B", build, *options], check=True
    )
    subprocess.run(["cmake", "--build", build, "--parallel"], check=True)
    return build / "libnncc_cuda.so"


def list_jobs() -> list[str]:
    """The arguments of measure.py, with what matters most first."""
    cases = [case.name for case in load_cases(BUNDLE / "models")]

    def each(*runtimes: str) -> list[str]:
        return [f"{r} {case} {p}" for p in PRECISIONS for case in cases for r in runtimes]

    return [
        "device",
        "small",
        *each("nncc", "channels-first", "channels-last"),
        *(f"compare {case}" for case in cases),
        "operators",
        *each("tuned"),
        *each("compiled"),
        "scaling",
    ]


def run_job(job: str, variables: dict[str, str], seconds: float) -> dict[str, Any]:
    """In a process of its own, so that the device's memory is its alone."""
    command = [sys.executable, "-m", "gpu_check.measure", *job.split()]
    ended = subprocess.run(
        command,
        env=variables,
        capture_output=True,
        text=True,
        timeout=seconds if math.isfinite(seconds) else None,
        check=False,
    )
    if ended.returncode:
        return {"passed": False, "output": (ended.stdout + ended.stderr)[-4000:]}
    return json.loads(ended.stdout.splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, help="use this CUDA library, and build none")
    parser.add_argument("--out", type=Path, default=BUNDLE / "results", help="where to save")
    parser.add_argument("--only", default="", metavar="TEXT", help="redo the jobs that hold this")
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop after so long")
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    libraries = [BUNDLE / "lib", *(folder / "lib" for folder in find_nvidia_folders())]
    variables = os.environ | {
        "NNCC_CUDA_LIBRARY": str((options.library or build_library()).resolve()),
        "NNCC_HOME": str(BUNDLE),
        "PATH": os.pathsep.join([str(BUNDLE / "bin"), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(BUNDLE), str(BUNDLE / "runtime/python")]),
        "LD_LIBRARY_PATH": os.pathsep.join(
            filter(None, [*map(str, libraries), os.getenv("LD_LIBRARY_PATH")])
        ),
    }

    options.out.mkdir(parents=True, exist_ok=True)
    saved = options.out / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}
    for job in list_jobs():
        is_wanted = options.only in job if options.only else job not in results
        if not is_wanted:
            continue
        print(f"== {job}", flush=True)
        try:
            results[job] = run_job(job, variables, deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            print("Out of time. Run it again to go on.")
            break
        print({key: value for key, value in results[job].items() if key != "steps"}, flush=True)
        saved.with_suffix(".part").write_text(json.dumps(results))
        saved.with_suffix(".part").replace(saved)
        write_report(results, options.out / "report.md")

    failed = [job for job, result in results.items() if not result.get("passed", True)]
    print(f"FAILED: {'; '.join(failed)}" if failed else "Nothing failed.", f"See {options.out}.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
