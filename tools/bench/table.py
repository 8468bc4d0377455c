"""Prints results as a table, a row at a time."""

from collections.abc import Callable, Sequence

from tools.bench.measure import Result
from tools.bench.timers import Settings

_NAME_WIDTH = 26
_PEER_TITLES = {"onnxruntime": "ORT", "mxnet": "MXNet", "openvino": "OpenVINO"}

# A heading of two lines, and the figure under it.
Column = tuple[str, str, Callable[[Result], float | None]]


class Table:
    def __init__(self, settings: Settings) -> None:
        shown = {"onnxruntime": True, "mxnet": settings.mxnet, "openvino": settings.openvino}
        runtimes = {"nncc": "nncc"} | {n: title for n, title in _PEER_TITLES.items() if shown[n]}
        self._columns: list[Column] = [
            *((title, "ms", _timed(name, "median_ms", 1)) for name, title in runtimes.items()),
            ("nncc", "/ ORT", lambda result: result.ratio_to_onnxruntime),
            ("arena", "MB", lambda result: result.arena_bytes / 1e6),
            *((t, "peak MB", _timed(name, "peak_rss_bytes", 1e6)) for name, t in runtimes.items()),
            ("compile", "s", lambda result: result.compile_seconds),
            ("compile", "peak MB", lambda result: result.compiler_peak_rss_bytes / 1e6),
            ("weights", "MB", lambda result: result.weight_bytes / 1e6),
            ("in ref.", "%", lambda result: result.reference_share * 100),
        ]

    def print_heading(self) -> None:
        print_line("", [top for top, _, _ in self._columns])
        print_line("network", [bottom for _, bottom, _ in self._columns])

    def print_row(self, result: Result) -> None:
        print_line(result.name, [figure(result) for _, _, figure in self._columns])
        if result.note:
            print(f"  ({result.note})", flush=True)


def _timed(runtime: str, field: str, unit: float) -> Callable[[Result], float | None]:
    def figure(result: Result) -> float | None:
        timing = result.timings.get(runtime)
        return getattr(timing, field) / unit if timing else None

    return figure


def _format(figure: str | float | None) -> str:
    if isinstance(figure, str):
        return figure
    if figure is None:
        return "-"
    return f"{figure:.0f}" if figure >= 100 else f"{figure:.3g}"


def print_line(name: str, cells: Sequence[str | float | None]) -> None:
    print(f"{name:<{_NAME_WIDTH}}" + "".join(f"{_format(cell):>9}" for cell in cells), flush=True)
