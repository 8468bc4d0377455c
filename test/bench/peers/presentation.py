"""The tables and the plot of the headline cases."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from io import StringIO
from pathlib import Path

from bench.peers.cases import OPENVINO_DEFAULT
from bench.table import print_table, three_digits
from bench.timers import Figures, Timing, ratio
from frameworks.environments import MATPLOTLIB, SetupError
from frameworks.jobs import Worker, WorkerError

_PEERS = ["ONNX Runtime", "OpenVINO", OPENVINO_DEFAULT, "PyTorch", "MXNet"]
_START, _END = "<!-- tools/dev bench -->\n", "<!-- end -->\n"
_PLOT = "peers.svg"


@dataclass(frozen=True)
class Row:
    ours: Timing
    peers: dict[str, Timing]
    # The float multiply-adds that the direct method takes.
    products: float | None
    arena_bytes: int
    least_arena_bytes: int

    def figures(self) -> Figures:
        return asdict(self)

    def ratios(self, measure: Callable[[Timing, Timing], float]) -> dict[str, float]:
        return {name: measure(theirs, self.ours) for name, theirs in self.peers.items()}

    def speedup(self) -> float:
        return min(gain for name, gain in self.ratios(ratio).items() if name != OPENVINO_DEFAULT)

    def start_up_speedup(self) -> float:
        return min(self.ratios(_start_up_ratio).values())


def _start_up_ratio(theirs: Timing, ours: Timing) -> float:
    return theirs.start_up_ms / ours.start_up_ms


def _memory_ratio(theirs: Timing, ours: Timing) -> float:
    return theirs.added_bytes / ours.added_bytes


_MEASURES = {"Latency": ratio, "Load and first run": _start_up_ratio, "Peak memory": _memory_ratio}


def tables(rows: dict[str, Row], peak_products: float) -> str:
    def speed(name: str, row: Row) -> list[str]:
        share = (
            f"{row.products / row.ours.median_ms * 1e3 / peak_products:.0%}" if row.products else ""
        )
        ratios = row.ratios(ratio)
        return [
            name,
            f"{three_digits(row.ours.median_ms)} ±{row.ours.spread():.0%}",
            share,
            *(
                f"{ratios[p]:.2f} ±{row.peers[p].spread():.0%}" if p in ratios else ""
                for p in _PEERS
            ),
        ]

    def footprint(name: str, row: Row) -> list[str]:
        return [
            name,
            *(three_digits(size / 1e6) for size in (row.arena_bytes, row.least_arena_bytes)),
            three_digits(row.ours.added_bytes / 1e6),
            f"{min(row.ratios(_memory_ratio).values()):.1f}",
            three_digits(row.ours.start_up_ms),
            f"{row.start_up_speedup():.1f}",
        ]

    titles = ["Arena MB", "With `--prefer memory`", "Process MB", "Leanest peer"]
    titles += ["Load and first run, ms", "Quickest peer"]
    page = StringIO()
    speeds = map(speed, rows, rows.values())
    print_table(["Case", "nncc ms", "Of the FMA peak", *_PEERS], speeds, page)
    print(f"\nThe measured FMA peak is {2 * peak_products / 1e9:.0f} GFLOP/s.\n", file=page)
    print_table(["Case", *titles], map(footprint, rows, rows.values()), page)
    return page.getvalue()


def write(rows: dict[str, Row], peak_products: float, document: Path) -> None:
    """Replaces the marked part of a Markdown file, and draws the plot beside it."""
    before, start, rest = document.read_text().partition(_START)
    _, end, after = rest.partition(_END)
    if not (start and end):
        raise SetupError(f"{document} lacks the lines {_START.strip()} and {_END.strip()}")
    panels = {
        title: {name: row.ratios(measure) for name, row in rows.items()}
        for title, measure in _MEASURES.items()
    }
    job = {"panels": panels, "peers": _PEERS, "file": document.with_name(_PLOT)}
    if (process := Worker("timing.plot", MATPLOTLIB).run(job)).returncode:
        raise WorkerError(f"the plot failed:\n{process.stderr}")
    plot = f"![The peers' latency, start-up time and memory, as multiples of nncc's]({_PLOT})\n\n"
    document.write_text(before + start + plot + tables(rows, peak_products) + end + after)
