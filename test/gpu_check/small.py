"""Holds small networks on the GPU against the CPU, in each way of running them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import nncc
import numpy as np

from gpu_check.cases import are_close, distances


@dataclass(frozen=True)
class Way:
    precision: Literal["f32", "tf32", "bf16"] = "f32"
    trains: bool = False
    is_int8: bool = False
    saves_memory: bool = False
    is_tuned: bool = False
    # PyTorch's, which also holds the inputs and the outputs.
    stream: Literal["own", "default"] | None = None


WAYS = {
    "inference": Way(),
    "in bands": Way(saves_memory=True),
    "tuned": Way(is_tuned=True),
    "int8": Way(is_int8=True),
    "tf32": Way("tf32"),
    "bf16": Way("bf16"),
    "training": Way(trains=True, saves_memory=True),
    "training in tf32": Way("tf32", trains=True),
    "training in bf16": Way("bf16", trains=True),
    "a caller's stream": Way(stream="own"),
    "the default stream": Way(stream="default"),
}


def _infer_on_stream(plan: nncc.Plan, data: np.ndarray, kind: str) -> dict[str, np.ndarray]:
    import torch  # The other ways do without it.

    stream = torch.cuda.Stream() if kind == "own" else torch.cuda.default_stream()
    instance = plan.instance(stream=stream)
    with torch.cuda.stream(stream):
        outputs = {y.name: torch.empty(y.shape, device="cuda") for y in plan.entries[0].outputs}
        # One element in, so that it is not aligned.
        given = torch.zeros(data.size + 1, device="cuda")[1:].view(data.shape)
        instance.run(given, out=outputs, record=True)
        # Only the stream's order makes the replay see this, and the copies see the replay.
        given.copy_(torch.from_numpy(data))
        instance.run(given, out=outputs)
        results = {name: y.cpu().numpy() for name, y in outputs.items()}
    instance.wait()
    return results


def _train(plan: nncc.Plan, data: np.ndarray) -> dict[str, np.ndarray]:
    instance = plan.instance()
    # The second step is recorded, and the third replays.
    for _ in range(3):
        random = np.random.default_rng(1)
        instance.zero_grad()
        outputs = instance.forward(data)
        instance.backward(
            {f"grad:{n}": random.standard_normal(y.shape, "f") for n, y in outputs.items()}
        )
    return outputs | {n: instance.variables[n] for n in instance.variables if n.startswith("grad:")}


def _results(model: Path, shape: list[int], way: Way, target: Any) -> dict[str, np.ndarray]:
    data = np.random.default_rng(0).standard_normal(shape, np.float32)
    is_tested = target == "cuda"
    plan = nncc.compile(
        model,
        shapes={"data": shape},
        target=target,
        precision=way.precision if is_tested else None,
        prefer="memory" if way.saves_memory else None,
        calibrate=[data] if way.is_int8 else None,
        train=way.trains,
        # Without VNNI, int8 would round the weights to fewer bits than on a GPU.
        options=["--random-weights", *([] if is_tested else ["--isa=avx2_vnni"])],
    )
    if way.is_tuned:
        plan.tune()
    if way.trains:
        return _train(plan, data)
    if way.stream and is_tested:
        return _infer_on_stream(plan, data, way.stream)
    return plan.instance().run(data, record=True)


def check_small(models: Path, ways: dict[str, Way] = WAYS) -> dict[str, Any]:
    result: dict[str, Any] = {"passed": True}
    for model, shape in json.loads((models / "small.json").read_text()).items():
        for name, way in ways.items():
            found = distances(*(_results(models / model, shape, way, t) for t in ("cuda", "cpu")))
            result[f"{model}, {name}"] = found
            # A byte that rounds the other way spreads about as far as bfloat16's rounding does.
            result["passed"] &= are_close(found, "bf16" if way.is_int8 else way.precision)
    return result
