"""The figures that compare controllers."""

import textwrap
from collections.abc import Mapping
from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from gpmpc.style import BLUE, PALETTE, RED, label, panels, shared_legend

MOST_MARKS = 500


def score_against_violations(metrics: pd.DataFrame, metric: str, risk: float, units: Mapping[str, str]) -> Figure:
    """Each run as a small mark, and each controller's mean as a large one."""
    with panels(1, height=3.2) as (figure, ((axes,),)):
        handles, names = [axes.axvline(100 * risk, color=RED, linestyle="--")], ["risk asked for"]
        groups = metrics.groupby("controller", sort=False)
        for (name, runs), colour, marker in zip(groups, cycle(PALETTE), cycle("osD^v")):
            rates, scores = 100 * runs["violation_rate"], runs[metric]
            axes.plot(
                rates[:MOST_MARKS],
                scores[:MOST_MARKS],
                marker,
                color=colour,
                markersize=4,
                alpha=0.45,
                markeredgewidth=0,
            )
            handles += axes.plot(
                rates.mean(), scores.mean(), marker, color=colour, markersize=9, markeredgecolor="white"
            )
            names.append(str(name))
        axes.set(xlabel="readings beyond the limit (%)", ylabel=label(metric, units))
        figure.legend(handles, names, loc="outside right center")
    return figure


def price_of_safety(prices: pd.DataFrame, units: Mapping[str, str]) -> Figure:
    """Against the risk asked for: the rates realised with their intervals, and the metric in the last column."""
    metric, asked = prices.columns[-1], 100 * prices["asked"].unique()
    with panels(1, 2, height=3.0, sharex=True) as (figure, ((rates, scores),)):
        handles, names = rates.plot(asked, asked, "--", color=RED), ["as asked"]
        for (scenario, own), colour in zip(prices.groupby("scenario", sort=False), cycle(PALETTE)):
            for (event, rows), marker in zip(own.groupby("event", sort=False), cycle("osD^v")):
                realised, low, high = (100 * rows[column] for column in ("realised", "low", "high"))
                errors = [realised - low, high - realised]
                handles.append(
                    rates.errorbar(asked, realised, errors, fmt=marker, color=colour, markersize=4, capsize=2)
                )
                names.append(textwrap.fill(f"{scenario}: {event}", 45))
            scores.plot(asked, rows[metric], "o-", color=colour, markersize=4)
        rates.set(xlabel="risk asked for (%)", ylabel="rate realised (%)", xticks=asked, ylim=(0, None))
        scores.set(xlabel="risk asked for (%)", ylabel=label(metric, units))
        figure.legend(handles, names, loc="outside upper center", ncols=3)
    return figure


def by_setting(means: pd.DataFrame, metric: str, units: Mapping[str, str]) -> Figure:
    """Each controller's mean with its interval, against the setting in the second column."""
    with panels(1, height=2.8) as (figure, ((axes,),)):
        figure.legend(*_means(axes, means), loc="outside right center")
        axes.set_ylabel(label(metric, units))
    return figure


def learning_curve(runs: pd.DataFrame, means: pd.DataFrame, metric: str, units: Mapping[str, str]) -> Figure:
    """The metric and the violations against the rows of data, with a mark for each fit."""
    with panels(1, 2 if runs["violation_rate"].count() else 1, height=2.8) as (figure, (grid,)):
        figure.legend(*_means(grid[0], means), loc="outside upper center", ncols=5)
        drawn = [(metric, 1, label(metric, units)), ("violation_rate", 100, "readings beyond the limit (%)")]
        for axes, (column, factor, title) in zip(grid, drawn, strict=False):
            for (_, own), colour in zip(runs.groupby("controller", sort=False), cycle(PALETTE)):
                axes.plot(own["rows"], factor * own[column], ".", color=colour, alpha=0.4, markeredgewidth=0)
                axes.plot(factor * own.groupby("rows")[column].mean(), color=colour)
            axes.set(xscale="log", xlabel="rows of data", ylabel=title)
            axes.set_xticks(ticks := runs["rows"].unique(), map(str, ticks))
            axes.minorticks_off()
    return figure


def _means(axes: Axes, means: pd.DataFrame) -> tuple[list, list[str]]:
    setting, handles, names = means.columns[1], [], []
    levels = means[setting].unique()
    numeric = means[setting].dtype.kind in "iuf"
    places = {level: level if numeric else at for at, level in enumerate(levels)}
    for (name, rows), colour, marker in zip(means.groupby("controller", sort=False), cycle(PALETTE), cycle("osD^v")):
        rows = rows.assign(place=rows[setting].map(places)).sort_values("place")
        errors = (rows["high"] - rows["mean"]).fillna(0)
        style = {"color": colour, "marker": marker, "markersize": 4, "capsize": 2, "linestyle": "-" if numeric else ""}
        handles.append(axes.errorbar(rows["place"], rows["mean"], errors, **style))  # type: ignore[arg-type]
        names.append(label(str(name), {}))
    if not numeric:
        axes.set_xticks(range(len(levels)), [label(str(level), {}) for level in levels])
    elif levels.min() > 0 and levels.max() >= 50 * levels.min():
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.set_xlabel(setting)
    return handles, names


def step_times(metrics: pd.DataFrame) -> Figure:
    """Each controller's median step, and its 99th percentile."""
    times = metrics.groupby("controller", sort=False)[["step_ms_median", "step_ms_p99"]].median().dropna()
    places = range(len(times))
    with panels(1, height=0.5 + 0.3 * len(times)) as (figure, ((axes,),)):
        axes.hlines(places, times["step_ms_median"], times["step_ms_p99"], color=BLUE)
        axes.plot(times["step_ms_median"], places, "o", color=BLUE, label="median")
        axes.plot(times["step_ms_p99"], places, "|", color=BLUE, markersize=9, label="99th percentile")
        axes.set(xscale="log", xlabel="time for one step (ms)", ylim=(len(times) - 0.5, -0.5))
        axes.set_yticks(places, times.index)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        shared_legend(figure)
    return figure
