"""The checks that every whole network gets, whichever framework it came from."""

from compare.cases import Options
from frameworks.accuracy import Mismatch, check_detections, check_outputs
from frameworks.example import Example
from frameworks.nncc import Plan, temporary_plan
from frameworks.workers.protocol import Arrays

TARGET_OPTIONS = {
    "cpu": ["--target", "cpu", "--threads", "2"],
    "reference": ["--target", "reference"],
}
WITHOUT_VNNI = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
_SAME_PLAN_TOLERANCE = 1e-5


def check_model(
    example: Example,
    target: str,
    options: Options,
    *,
    portability: bool = False,
    detections: bool = False,
) -> str:
    inputs = example.inputs()
    with temporary_plan(keep_in=options.keep) as plan:
        plan.compile(example.model, example.compiler_options() + TARGET_OPTIONS[target])
        outputs = plan.run(inputs)
        if detections:
            figures = [f"{check_detections(outputs, example.expected()):.0%} of rows found"]
        else:
            figures = [f"error {check_outputs(outputs, example.expected()):.1e}"]
        figures.append(_check_arena(plan))
        if portability:
            figures.append(f"elsewhere {_check_portability(plan, inputs, outputs):.1e}")
    return "  ".join(figures)


def _check_arena(plan: Plan) -> str:
    summary = plan.inspect()
    arena, bound = summary["arena_bytes"], summary["live_bound_bytes"]
    figures = f"arena {arena:,}  live bound {bound:,}"
    if not 0 <= arena - bound <= max(bound // 100, 4096):
        raise Mismatch(f"the arena is not within 1% or 4 kB of the live bound: {figures}")
    return figures


def _check_portability(plan: Plan, inputs: Arrays, outputs: Arrays) -> float:
    """The same plan must give the same results on an older machine and on fewer threads."""
    reruns = {
        "under AVX2": plan.run(inputs, variables=WITHOUT_VNNI),
        "on one thread": plan.run(inputs, ["--threads", "1"]),
    }
    errors = []
    for how, rerun in reruns.items():
        try:
            errors.append(check_outputs(rerun, outputs, _SAME_PLAN_TOLERANCE))
        except Mismatch as mismatch:
            raise Mismatch(f"the plan disagrees with itself {how}: {mismatch}") from None
    return max(errors)
