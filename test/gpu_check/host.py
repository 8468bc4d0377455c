"""Checks all that can be checked with no GPU, through the stand-in of test/cuda."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from frameworks.environments import PROJECT_ROOT
from gpu_check.cases import PRECISIONS, Case, describe, load_cases, profile, summarize
from gpu_check.kernel_code import ARCHITECTURES, build_kernels
from gpu_check.report import table

PARTS = ("engines", "results", "random")
_RANDOM_GRAPHS = 200


def check_engines(cases: list[Case], plan: Path) -> bool:
    """Loads each plan as each GPU would, and prints what it would launch on an H100."""
    os.environ["NNCC_STAND_IN"] = "idle"
    rows, passed = [], True
    for case in cases:
        for precision in PRECISIONS:
            arena, found = describe(case.compile(plan, precision))["arena_bytes"], {}
            # Tensor cores take bfloat16 from sm_80 on.
            for gpu in (gpu for gpu in ARCHITECTURES if gpu >= 80 or precision != "bf16"):
                os.environ["NNCC_STAND_IN_GPU"] = str(gpu)
                found[gpu] = summarize(profile(plan, seconds=0))
                for reason in found[gpu]["fallbacks"]:
                    print(f"FAILED: {case.name} in {precision} on sm_{gpu}: {reason}")
                    passed = False
            fitting = [
                "{first_choices} of {convolutions}".format(**found[gpu]) if gpu in found else ""
                for gpu in ARCHITECTURES
            ]
            traffic = [found[90]["launches"], f"{found[90]['moved_mb']:,.0f}"]
            rows.append([case.name, precision, f"{arena / 1e6:,.1f}", *traffic, *fitting])
    del os.environ["NNCC_STAND_IN_GPU"]
    head = ["Case", "Precision", "Arena MB", "Launches", "MB moved"]
    print(table([*head, *(f"First choices, sm_{gpu}" for gpu in ARCHITECTURES)], rows), flush=True)
    return passed


def check_results(cases: list[Case]) -> bool:
    os.environ["NNCC_STAND_IN"] = "optimized"
    passed = True
    with ThreadPoolExecutor(2) as pool:
        for case, result in zip(cases, pool.map(Case.compare, cases), strict=True):
            print(case.name, result, flush=True)
            passed &= result["passed"]
    return passed


def check_random_graphs() -> bool:
    tests = (
        f"{PROJECT_ROOT}/test/e2e/test_random_graphs.py::test_agrees_with_the_unoptimized_reference"
    )
    half = _RANDOM_GRAPHS // 2
    halves = [
        subprocess.Popen(
            [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", tests],
            env=os.environ
            | {
                "NNCC_STAND_IN": "",
                "NNCC_TEST_TARGET": "cuda",
                "NNCC_TEST_SEEDS": f"{first}:{first + half}",
            },
        )
        for first in (0, half)
    ]
    statuses = [process.wait() for process in halves]
    return not any(statuses)


def check_code(stand_in: Path, sources: list[Path]) -> bool:
    spilling = [key for key, cubin in build_kernels(stand_in, sources).items() if cubin.local_bytes]
    for source, architecture in spilling:
        print(f"FAILED: local memory on sm_{architecture} in\n{source.read_text()}")
    print(f"{len(sources)} kernels build for {ARCHITECTURES}; {len(spilling)} use local memory")
    return not spilling


def check_on_host(build: Path, models: Path, parts: list[str]) -> bool:
    stand_in, cases = build / "lib/libnncc_cuda_stand_in.so", load_cases(models)
    with tempfile.TemporaryDirectory() as name:
        sources = Path(name, "sources")
        os.environ.update(NNCC_CUDA_LIBRARY=str(stand_in), NNCC_STAND_IN_SOURCES=str(sources))
        checks = {
            "engines": lambda: check_engines(cases, Path(name, "model.plan")),
            "results": lambda: check_results(cases),
            "random": check_random_graphs,
        }
        passed = [checks[part]() for part in parts or PARTS]
        return check_code(stand_in, sorted(sources.iterdir())) and all(passed)
