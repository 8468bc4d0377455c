"""The large networks: compiling, comparing and profiling them. It needs only NumPy."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

PRECISIONS = ("f32", "tf32", "bf16")
Steps = list[dict[str, Any]]

# The most that results may differ from the CPU's, in norm. A ReLU at rounding's edge moves a
# gradient by far more than an output, so those limits tell only rounding from garbage.
_OUTPUT_LIMITS = {"f32": 1e-4, "tf32": 1e-2, "bf16": 5e-2}
_GRADIENT_LIMITS = {"f32": 1e-2, "tf32": 0.1, "bf16": 0.4}
# With its convolutions' operands rounded alike, PyTorch's own gradients move by 0.18 and 0.53 here.
_OWN_GRADIENT_LIMITS = {"densenet3d": _GRADIENT_LIMITS | {"tf32": 0.22, "bf16": 0.65}}


def _output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    # The same network, for frameworks.workers.pytorch.modules.
    module: dict[str, Any]
    shape: list[int]
    budget_mb: int
    trains: bool
    input_gradient: bool

    def compile(self, plan: Path, precision: str, target: str = "cuda") -> Path:
        options = [f"--target={target}", f"--precision={precision}", "--random-weights"]
        options += [f"--shape=data={'x'.join(map(str, self.shape))}"]
        options += [f"--memory-budget={self.budget_mb}MB"] * (target == "cuda")
        options += ["--train"] * self.trains + ["--input-gradient=data"] * self.input_gradient
        _output_of("nncc", self.model, *options, "-o", plan)
        return plan

    def compare(self, precisions: tuple[str, ...] = PRECISIONS) -> dict[str, Any]:
        """The distances of the outputs, and of the gradients, from those of a plan for the CPU."""
        result: dict[str, Any] = {"passed": True}
        with tempfile.TemporaryDirectory() as name:
            plan = Path(name, "model.plan")
            expected = _run(self.compile(plan, "f32", "cpu"))
            for precision in precisions:
                found = distances(_run(self.compile(plan, precision)), expected)
                result[precision] = found
                result["passed"] &= are_close(found, precision, self.name)
        return result


def load_cases(models: Path) -> list[Case]:
    described = json.loads((models / "large.json").read_text())
    return [Case(**case | {"model": models / case["model"]}) for case in described]


def describe(plan: Path) -> dict[str, Any]:
    return json.loads(_output_of("nncc-inspect", plan, "--json"))


def _run(plan: Path) -> dict[str, np.ndarray]:
    random, inputs, outputs = np.random.default_rng(0), *map(plan.with_suffix, (".in.npz", ".npz"))
    wanted = describe(plan)["inputs"]
    np.savez(inputs, **{x["name"]: random.standard_normal(x["shape"], np.float32) for x in wanted})
    _output_of("nncc-run", plan, "--input", inputs, "-o", outputs)
    return dict(np.load(outputs))


def distances(actual: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> dict[str, float]:
    found = {}
    for kind in ("outputs", "gradients"):
        if names := [n for n in expected if n.startswith("grad:") == (kind == "gradients")]:
            a, b = (np.concatenate([xs[n].ravel() for n in names]) for xs in (actual, expected))
            found[kind] = float(
                np.linalg.norm(a.astype(float) - b) / np.linalg.norm(b.astype(float))
            )
    return found


def are_close(found: dict[str, float], precision: str, case: str = "") -> bool:
    gradients = _OWN_GRADIENT_LIMITS.get(case, _GRADIENT_LIMITS)
    limits = {"outputs": _OUTPUT_LIMITS[precision], "gradients": gradients[precision]}
    return all(distance <= limits[kind] for kind, distance in found.items())


def profile(plan: Path, seconds: float = 0.2) -> Steps:
    """The steps of one run or training step, each with the number of times that it is taken."""
    report = _output_of("nncc-run", plan, "--profile", f"--seconds={seconds}", "--json")
    steps: Steps = json.loads(report)["steps"]
    left, runs = describe(plan)["entries"][0]["batch"], {}
    for samples in sorted({step["samples"] for step in steps}, reverse=True):
        runs[samples], left = divmod(left, samples)
    return [step | {"runs": runs[step["samples"]]} for step in steps]


def summarize(steps: Steps) -> dict[str, Any]:
    """Holds the rule for workspace against the engines that cuDNN offered."""
    engines = [step["engine"] for step in steps if step["implementation"] == "cudnn"]
    return {
        "launches": sum(step["runs"] * step["launches"] for step in steps),
        "moved_mb": sum(step["runs"] * step["moved_bytes"] for step in steps) / 1e6,
        "fallbacks": sorted({step["fallback"] for step in steps if "fallback" in step}),
        "convolutions": len(engines),
        "first_choices": sum(engine["rank"] == 0 for engine in engines),
    }
