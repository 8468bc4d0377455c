"""One part of check.py, in a process of its own."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nncc
import numpy as np

MODELS = Path(__file__).resolve().parent / "models"
Case = dict[str, Any]

# Distances to the reference. A ReLU at rounding's edge moves a gradient by far more than an output.
_LIMITS = {"inference": 1e-4, "in bands": 1e-4, "int8": 2e-2, "training": 5e-3}
_RUNS = 10


def small_results(model: Path, shape: list[int], kind: str, target: Any) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    data = random.standard_normal(shape, np.float32)
    plan = nncc.compile(
        model,
        shapes={"data": shape},
        target=target,
        prefer="memory" if kind in ("in bands", "training") else None,
        calibrate=[data] if kind == "int8" else None,
        train=kind == "training",
        options=["--random-weights"],
    )
    instance = plan.instance()
    if kind != "training":
        return instance.run(data, record=True)
    outputs = instance.forward(data)
    instance.backward(
        {f"grad:{n}": random.standard_normal(y.shape, "f") for n, y in outputs.items()}
    )
    gradients = [instance.variables[n].ravel() for n in instance.variables if n.startswith("grad:")]
    return outputs | {"gradients": np.concatenate(gradients)}


def check_small() -> bool:
    agrees = True
    for model, shape in json.loads((MODELS / "small.json").read_text()).items():
        for kind, limit in _LIMITS.items():
            actual, expected = (
                small_results(MODELS / model, shape, kind, t) for t in ("cuda", "reference")
            )
            distance = max(
                np.linalg.norm(actual[n] - y) / np.linalg.norm(y) for n, y in expected.items()
            )
            print(f"{model} {kind}: {distance:.1e}, at most {limit:g}")
            agrees &= bool(distance <= limit)
    return agrees


def compile_large(case: Case) -> nncc.Plan:
    flags = {"--input-gradient=data": case["input_gradient"], "--tf32": case["precision"] == "tf32"}
    plan = nncc.compile(
        MODELS / case["model"],
        shapes={"data": case["shape"]},
        target="cuda",
        memory_budget=f"{case['budget_mb']}MB",
        train=case["trains"],
        options=["--random-weights", *(flag for flag, is_set in flags.items() if is_set)],
    )
    print(
        f"arena {plan.arena_bytes / 1e6:.1f} MB of {case['budget_mb']},",
        f"weights {plan.weight_bytes / 1e6:.1f} MB",
    )
    return plan


def load_nncc(case: Case, torch: Any) -> Callable[[], object]:
    plan, stream = compile_large(case), torch.cuda.Stream()
    instance = plan.instance(stream=stream.cuda_stream)

    def tensors(entry: str, kind: str) -> dict[str, Any]:
        described = getattr(next(each for each in plan.entries if each.name == entry), kind)
        return {tensor.name: torch.randn(tensor.shape, device="cuda") for tensor in described}

    inputs, outputs = tensors("forward", "inputs"), tensors("forward", "outputs")
    if case["trains"]:
        gradients = {f"grad:{name}": torch.randn_like(y) for name, y in outputs.items()}
        wanted = tensors("backward", "outputs")
    else:
        instance.run(inputs, out=outputs, record=True)

    def step() -> None:
        if case["trains"]:
            instance.forward(inputs, out=outputs)
            instance.backward(gradients, out=wanted)
        else:
            instance.run(inputs, out=outputs)
        instance.wait()

    return step


def load_pytorch(case: Case, torch: Any) -> Callable[[], object]:
    # The trace fixes this for the forward convolutions alone.
    allows_tf32 = case["precision"] == "tf32"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allows_tf32
    torch.set_grad_enabled(case["trains"])
    model = torch.jit.load(MODELS / f"{case['name']}-{case['precision']}.pt", map_location="cuda")
    for weight in model.parameters():
        weight.detach().normal_(0 if weight.dim() > 1 else 0.5, weight[0].numel() ** -0.5 / 2)
    data = torch.randn(case["shape"], device="cuda", requires_grad=case["input_gradient"])

    def step() -> None:
        output = model(data)
        if case["trains"]:
            output.backward(torch.randn_like(output))

    return step


def measure(load: Callable[[Case, Any], Callable[[], object]], case: Case) -> None:
    import torch  # The other parts do without it.

    def used_mb() -> float:
        torch.cuda.synchronize()
        free, total = torch.cuda.mem_get_info()
        return (total - free) / 1e6

    readings = {"before": used_mb()}
    step = load(case, torch)
    readings["loaded"] = used_mb()
    times = []
    for run in range(_RUNS):
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        readings["after one run" if run == 0 else "after all"] = used_mb()
    memory = ", ".join(f"{when} {size:,.0f}" for when, size in readings.items())
    print(f"median {1e3 * statistics.median(times):.2f} ms; device MB: {memory}")


if __name__ == "__main__":
    if sys.argv[1] == "small":
        sys.exit(not check_small())
    elif sys.argv[1] == "arena":
        compile_large(json.loads(sys.argv[2]))
    else:
        measure(load_nncc if sys.argv[1] == "nncc" else load_pytorch, json.loads(sys.argv[2]))
