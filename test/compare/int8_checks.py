"""The checks that every model which arrives quantized gets, on each instruction set."""

from collections.abc import Callable, Sequence

from compare.cases import Options
from compare.model_checks import TARGET_OPTIONS, WITHOUT_VNNI
from frameworks.accuracy import Mismatch, distance
from frameworks.example import Example
from frameworks.nncc import temporary_plan
from frameworks.workers.protocol import Arrays

# Dequantizing in float32 blurs a step a little.
ONE_STEP = 1.01

# Returns a figure for a run's outputs, or raises.
Judge = Callable[[Arrays], float]


def worst_everywhere(
    example: Example, compiler_options: Sequence[str], judge: Judge, options: Options
) -> float:
    """Judges a plan for this machine, the same plan without VNNI, and one compiled for that."""
    common = [*example.compiler_options(), *TARGET_OPTIONS["cpu"], *compiler_options]
    inputs, figures = example.inputs(), []
    for target, machines in (([], ({}, WITHOUT_VNNI)), (["--isa", "avx2"], (WITHOUT_VNNI,))):
        with temporary_plan(keep_in=options.keep) as plan:
            plan.compile(example.model, common + target)
            for variables in machines:
                try:
                    figures.append(judge(plan.run(inputs, variables=variables)))
                except Mismatch as mismatch:
                    how = " ".join([*compiler_options, *target]) or "the defaults"
                    where = "under AVX2" if variables else "on this machine"
                    raise Mismatch(
                        f"with {how}, {where}: {mismatch}\nmodel: {example.model}"
                    ) from None
    return max(figures)


def near(references: dict[str, Arrays], limit: float) -> Judge:
    """Holds outputs within `limit` of each reference. The figure is the distance to the first."""

    def judge(outputs: Arrays) -> float:
        distances = {name: distance(outputs, wanted) for name, wanted in references.items()}
        for name, found in distances.items():
            if found > limit:
                raise Mismatch(f"the distance to {name} is {found:.2%}, above {limit:.2%}")
        return next(iter(distances.values()))

    return judge
