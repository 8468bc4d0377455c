"""One job of check.py. The last line that it prints is its result, as JSON."""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nncc

from gpu_check.cases import Case, load_cases, profile, summarize
from gpu_check.small import check_small

MODELS = Path(__file__).resolve().parents[1] / "models"
Step = Callable[[], object]
_WARM_UP_RUNS, _RUNS = 4, 15


def describe_device() -> dict[str, Any]:
    """cuDNN's own description of the GPU, with which it ranks engines where there is none."""
    import torch

    # These numbers are from cudnn_graph.h.
    kind, device_id, as_json, int32, char = 38, 2700, 2702, 23, 24
    cudnn, descriptor = ctypes.CDLL("libcudnn.so.9"), ctypes.c_void_p()
    text, length = ctypes.create_string_buffer(1 << 16), ctypes.c_int64()
    ordinal, room = ctypes.c_int32(torch.cuda.current_device()), ctypes.c_int64(len(text))
    statuses = [
        cudnn.cudnnBackendCreateDescriptor(kind, ctypes.byref(descriptor)),
        cudnn.cudnnBackendSetAttribute(
            descriptor, device_id, int32, ctypes.c_int64(1), ctypes.byref(ordinal)
        ),
        cudnn.cudnnBackendFinalize(descriptor),
        cudnn.cudnnBackendGetAttribute(descriptor, as_json, char, room, ctypes.byref(length), text),
    ]
    return {
        "passed": not any(statuses),
        "properties": text.value.decode(),
        "versions": [torch.__version__, torch.version.cuda, torch.backends.cudnn.version()],
    }


def load_nncc(path: Path, case: Case, is_tuned: bool) -> Step:
    import torch

    plan = nncc.load(path)
    if is_tuned:
        plan.tune()
    instance = plan.instance(stream=torch.cuda.Stream())

    def tensors(entry: str, kind: str) -> dict[str, Any]:
        described = getattr(next(each for each in plan.entries if each.name == entry), kind)
        return {tensor.name: torch.randn(tensor.shape, device="cuda") for tensor in described}

    inputs, outputs = tensors("forward", "inputs"), tensors("forward", "outputs")
    if case.trains:
        gradients = {f"grad:{name}": torch.randn_like(y) for name, y in outputs.items()}
        wanted = tensors("backward", "outputs")

    def step() -> None:
        if case.trains:
            instance.forward(inputs, out=outputs)
            instance.backward(gradients, out=wanted)
        else:
            instance.run(inputs, out=outputs, record=True)
        instance.wait()

    return step


def load_pytorch(case: Case, precision: str, way: str) -> Step:
    import torch

    from frameworks.workers.pytorch import modules

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "f32"
    torch.set_grad_enabled(case.trains)
    model = modules.build(case.module).train(case.trains).cuda()
    data = torch.randn(case.shape, device="cuda")
    if way == "channels-last" or (way == "compiled" and precision != "f32"):
        order = torch.channels_last if data.dim() == 4 else torch.channels_last_3d
        model, data = model.to(memory_format=order), data.contiguous(memory_format=order)
    # Training keeps float32 weights, as nncc does.
    casts = precision == "bf16" and case.trains
    if precision == "bf16" and not case.trains:
        model, data = model.bfloat16(), data.bfloat16()
    data.requires_grad_(case.input_gradient)
    network = torch.compile(model) if way == "compiled" else model
    gradient: list[torch.Tensor] = []

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16, enabled=casts):
            output = network(data)
        if case.trains:
            gradient[:] = gradient or [torch.randn_like(output)]
            output.backward(gradient[0])
            model.zero_grad()
            data.grad = None

    return step


def measure(load: Callable[[], Step]) -> dict[str, Any]:
    """Memory is beyond that of an empty context."""
    import torch

    def used_mb() -> float:
        torch.cuda.synchronize()
        free, total = torch.cuda.mem_get_info()
        return (total - free) / 1e6

    empty, start = used_mb(), time.perf_counter()
    step = load()
    for _ in range(_WARM_UP_RUNS):
        step()
    # Trying cuDNN's algorithms takes memory that PyTorch has no further use for.
    torch.cuda.empty_cache()
    warm, warm_up_seconds, times = used_mb(), time.perf_counter() - start, []
    for _ in range(_RUNS):
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return {
        "ms": 1e3 * statistics.median(times),
        "device_mb": used_mb() - empty,
        "growth_mb": used_mb() - warm,
        "warm_up_seconds": warm_up_seconds,
    }


def measure_nncc(case: Case, precision: str, is_tuned: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        plan = case.compile(Path(folder, "model.plan"), precision)
        result = measure(lambda: load_nncc(plan, case, is_tuned))
        if is_tuned:
            return result
        steps = profile(plan)
    summary = summarize(steps)
    return result | summary | {"steps": steps, "passed": not summary["fallbacks"]}


def run_program(*command: str) -> dict[str, Any]:
    ended = subprocess.run(
        command,
        env=os.environ | {"NNCC_TEST_CUDA": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    return {"passed": ended.returncode == 0, "output": (ended.stdout + ended.stderr)[-4000:]}


def run_job(kind: str, name: str = "", precision: str = "") -> dict[str, Any]:
    cases = {case.name: case for case in load_cases(MODELS)}
    match kind:
        case "device":
            return describe_device()
        case "small":
            return check_small(MODELS)
        case "operators":
            return run_program("nncc-unit-tests", "--gtest_brief=1", "--gtest_filter=Kernels.*")
        case "scaling":
            return run_program(sys.executable, "-m", "gpu_check.scaling")
        case "compare":
            return cases[name].compare()
        case "nncc" | "tuned":
            return measure_nncc(cases[name], precision, kind == "tuned")
        case _:
            return measure(lambda: load_pytorch(cases[name], precision, kind))


if __name__ == "__main__":
    print(json.dumps(run_job(*sys.argv[1:])))
