"""What a benchmark with targets finds."""

from dataclasses import dataclass

from bench.timers import Figures


@dataclass(frozen=True)
class Report:
    rows: dict[str, Figures]
    # Whether each target, stated with its figure, was met.
    verdicts: dict[str, bool]


def print_verdicts(verdicts: dict[str, bool]) -> None:
    print()
    for target, is_met in verdicts.items():
        print(f"{'met   ' if is_met else 'MISSED'}  {target}")
