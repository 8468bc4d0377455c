"""What a benchmark with targets finds, and how that is written."""

from collections.abc import Iterable
from dataclasses import dataclass

from tools.bench.timers import Figures


@dataclass(frozen=True)
class Report:
    rows: dict[str, Figures]
    # Whether each target, stated with its figure, was met.
    verdicts: dict[str, bool]


def print_verdicts(verdicts: dict[str, bool]) -> None:
    print()
    for target, is_met in verdicts.items():
        print(f"{'met   ' if is_met else 'MISSED'}  {target}")


def markdown_table(titles: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (titles, *rows)]
    return "\n".join([lines[0], "|---" * len(titles) + "|", *lines[1:], ""])


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
