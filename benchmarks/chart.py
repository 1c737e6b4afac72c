"""Draws every ratio of every figure, against its target."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
from figures import Figure

MET, MISSED = "#2166ac", "#d6604d"


def draw(figures: Sequence[Figure], path: Path) -> None:
    page, axes = plt.subplots(figsize=(10, 0.3 * len(figures) + 1.2), layout="constrained")
    for row, figure in enumerate(figures):
        ratios = list(figure.ratios.values())
        colours = [MISSED if case in figure.misses else MET for case in figure.ratios]
        axes.scatter(ratios, [row] * len(ratios), c=colours, s=22, alpha=0.6, linewidths=0)
        axes.plot([figure.least_target] * 2, [row - 0.35, row + 0.35], color="black")
    axes.set_xscale("log")
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50]
    axes.set_xticks(ticks, [f"{each:g}" for each in ticks])
    axes.set_yticks(range(len(figures)), [figure.name for figure in figures])
    axes.set_ylim(len(figures) - 0.5, -0.5)
    axes.set_xlabel("Ratio; more is better. A dot is a case, and a bar the target for each.")
    axes.grid(axis="x", color="#dddddd")
    axes.set_axisbelow(True)
    page.savefig(path, dpi=100)
