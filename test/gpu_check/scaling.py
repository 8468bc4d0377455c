"""Times nncc and ONNX Runtime on 1 to 16 of this machine's cores. It needs NumPy, and no GPU."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

BUNDLE = Path(__file__).resolve().parents[1]
_THREADS = (1, 2, 4, 8, 16)
_ROUNDS, _SECONDS = 3, 0.4
_TOLERANCE = 1e-4


def make_up_weights(path: Path, layout: list[tuple[int, list[int]]]) -> None:
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for offset, shape in layout:
            file.seek(offset)
            deviation = math.prod(shape[1:]) ** -0.5 if shape[1:] else 0.1
            file.write(random.normal(0, deviation, shape).astype(np.float32).tobytes())


def call(program: str, *arguments: str | Path) -> str:
    variables = os.environ | {"LD_LIBRARY_PATH": str(BUNDLE / "lib")}
    return subprocess.check_output([BUNDLE / "bin" / program, *arguments], env=variables, text=True)


def time_peer(model: Path, data: np.ndarray, threads: int) -> tuple[float, np.ndarray]:
    import onnxruntime  # It is in the bundle, which `main` puts on the path.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads spin until the session ends, which it does before nncc's turn.
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    times: list[float] = []
    while sum(times) < _SECONDS:
        start = time.perf_counter()
        (output,) = session.run(None, {"data": data})
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times), output


def compare(model: Path, data: np.ndarray, threads: int) -> dict[str, Any]:
    plan, inputs, outputs = (model.with_name(name) for name in ("plan", "in.npz", "out.npz"))
    np.savez(inputs, data=data)
    call("nncc", model, "-o", plan, f"--threads={threads}")
    bench: list[str | Path] = [
        "--input",
        inputs,
        "-o",
        outputs,
        "--bench",
        f"--seconds={_SECONDS}",
        "--json",
    ]
    ours, theirs = [], []
    for _ in range(_ROUNDS):
        report = json.loads(call("nncc-run", plan, *bench))
        milliseconds, expected = time_peer(model, data, threads)
        ours.append(report["median_ms"])
        theirs.append(milliseconds)
        error = np.abs(np.load(outputs)["output"] - expected).max() / np.abs(expected).max()
        if not error <= _TOLERANCE:
            sys.exit(f"error: {model.stem} on {threads} threads is off by {error:.1e}")
    return {
        "threads": report["threads"],
        "arena MB": report["arena_bytes"] / 1e6,
        "nncc ms": statistics.median(ours),
        "ONNX Runtime ms": statistics.median(theirs),
    }


def main() -> None:
    sys.path.insert(0, str(BUNDLE / "peers"))
    cores = len(os.sched_getaffinity(0))
    data = np.random.default_rng(1).standard_normal((1, 3, 224, 224), np.float32)
    for name, layout in json.loads((BUNDLE / "models/scaling.json").read_text()).items():
        with tempfile.TemporaryDirectory() as folder:
            model = Path(shutil.copy(BUNDLE / f"models/{name}.onnx", folder))
            make_up_weights(model.with_name("weights"), layout)
            for threads in (count for count in _THREADS if count <= cores):
                figures = compare(model, data, threads).items()
                print(name, *(f"{title} {value:.3g}" for title, value in figures), sep=", ")


if __name__ == "__main__":
    main()
