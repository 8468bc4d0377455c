"""Draws each runtime's latency and memory as a multiple of nncc's."""

import json
import sys

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# By case and then by runtime.
Ratios = dict[str, dict[str, float]]


def draw(axes: Axes, title: str, ratios: Ratios, peers: list[str]) -> None:
    height = 0.8 / len(peers)
    for number, peer in enumerate(peers):
        rows = {row: by[peer] for row, by in enumerate(ratios.values()) if peer in by}
        places = [row + (number + 0.5) * height - 0.4 for row in rows]
        widths = [ratio - 1 for ratio in rows.values()]
        axes.barh(places, widths, height, left=1, label=peer, color=f"C{number}")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set_title(title, fontsize="medium")
    axes.grid(axis="x", alpha=0.3)


def main() -> None:
    job = json.load(sys.stdin)
    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "nncc"})
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    panels = figure.subplots(1, len(job["panels"]), sharey=True)
    for axes, (title, ratios) in zip(panels, job["panels"].items(), strict=True):
        draw(axes, title, ratios, job["peers"])
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.suptitle("As a multiple of nncc's")
    figure.savefig(job["file"], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
