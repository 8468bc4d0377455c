"""The one way in which the benchmarks write a table: as Markdown, a row at a time."""

from collections.abc import Iterable, Sequence
from typing import TextIO

Cell = str | float | None


def print_table(
    titles: Sequence[str], rows: Iterable[Sequence[Cell]], file: TextIO | None = None
) -> None:
    """Each row appears as soon as `rows` gives it."""

    def print_row(cells: Sequence[Cell]) -> None:
        print(f"| {' | '.join(map(_text_of, cells))} |", file=file, flush=True)

    print_row(titles)
    print("|---" * len(titles) + "|", file=file)
    for row in rows:
        print_row(row)


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _text_of(cell: Cell) -> str:
    if cell is None:
        return ""
    return cell.replace("|", r"\|") if isinstance(cell, str) else three_digits(cell)
