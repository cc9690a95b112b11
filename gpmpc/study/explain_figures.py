"""The figures of Sobol indices and SHAP values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import rankdata

from gpmpc.style import BLUE, GREY, ORANGE, SKY, label, panels, shared_legend
from gpmpc.symbolic import Array

MOST_DEPENDENCES = 6


def influences(table: pd.DataFrame) -> Figure:
    """For each output, each input's total index beside its share by SHAP and the share that it is credited with."""
    outputs = table.index.unique("output")
    with panels(1, len(outputs), height=0.8 + 0.35 * len(table) / len(outputs), sharey=True) as (figure, (row,)):
        for axes, output in zip(row, outputs, strict=True):
            own = table.xs(output)
            _bars(axes, pd.DataFrame(own), 0, 0.6, SKY, "total Sobol index, with its 95 % interval")
            axes.plot(own["shap"], range(len(own)), "D", color=ORANGE, markersize=5, label="share by SHAP")
            axes.plot(own["credited"], range(len(own)), "|", color=BLUE, markersize=18, label="credited")
            axes.set_title(label(output, {}, 40))
        shared_legend(figure)
    return figure


def sobol_bars(first: pd.DataFrame, total: pd.DataFrame, second: pd.DataFrame) -> Figure:
    """The first-order and total indices, and beside them a map of the second-order ones."""
    names, size = [label(name, {}) for name in first.index], len(first)
    with panels(1, 2, height=1.9 + 0.4 * size, sharey=True) as (figure, ((bars, grid),)):
        _bars(bars, first, -0.2, 0.38, BLUE, "alone")
        _bars(bars, total, 0.2, 0.38, SKY, "with its interactions")
        shares = np.full((size, size), np.nan)
        shares.T[np.triu_indices(size, 1)] = second["value"]
        top = max(0.05, second["value"].max())
        image = grid.imshow(shares, cmap="Blues", vmin=0, vmax=top, aspect="auto")
        for row, column in np.argwhere(shares >= 0.005):
            colour = "white" if shares[row, column] > 0.6 * top else "black"
            grid.text(column, row, f"{shares[row, column]:.2f}", ha="center", va="center", color=colour)
        grid.set_xticks(range(size), names, rotation=90)
        grid.grid(visible=False)
        figure.colorbar(image, label="share of each pair's interaction")
        shared_legend(figure)
    return figure


def shap_summary(values: Array, data: Array, names: Sequence[str], output: str) -> Figure:
    """Each row's SHAP value for each factor, coloured by how high that factor is."""
    order, jitter = np.argsort(np.abs(values).mean(axis=0)), np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
    with panels(1, height=0.6 + 0.35 * len(names)) as (figure, ((axes,),)):
        for place, factor in enumerate(order):
            ranks = rankdata(np.nan_to_num(data[:, factor])) / len(data)
            marks = axes.scatter(
                values[:, factor], place + jitter, 12, ranks, cmap="viridis", vmin=0, vmax=1, linewidths=0
            )
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_yticks(range(len(names)), [label(names[factor], {}) for factor in order])
        axes.set_xlabel(f"SHAP value: change in {output}")
        figure.colorbar(marks, label="the signal's value").set_ticks([0, 1], labels=["low", "high"])
    return figure


def shap_dependence(values: Array, data: Array, names: Sequence[str]) -> Figure:
    """The strongest factors' SHAP values against their own."""
    strongest = np.argsort(-np.abs(values).mean(axis=0))[:MOST_DEPENDENCES]
    columns = min(len(strongest), 2 if len(strongest) == 4 else 3)
    with panels(-(-len(strongest) // columns), columns, height=1.9, sharey=True) as (figure, grid):
        for axes, factor in zip(grid.flat, strongest, strict=False):
            axes.plot(data[:, factor], values[:, factor], ".", color=BLUE, markersize=4)
            axes.set_xlabel(label(names[factor], {}, 35))
        for axes in grid.flat[len(strongest) :]:
            axes.set_visible(False)
        figure.supylabel("SHAP value", fontsize=9)
    return figure


def _bars(axes: Axes, table: pd.DataFrame, offset: float, width: float, colour: str, name: str) -> None:
    places, errors = np.arange(len(table)), [table["value"] - table["low"], table["high"] - table["value"]]
    axes.barh(places + offset, table["value"], width, xerr=errors, color=colour, ecolor=GREY, label=name)
    axes.set_yticks(places, [label(each, {}) for each in table.index])
    axes.set(xlabel="share of the variance", ylim=(len(table) - 0.5, -0.5), xlim=(0, 1))
