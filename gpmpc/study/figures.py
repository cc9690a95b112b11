"""The report's figures of the model and of the comparison."""

from collections.abc import Mapping
from itertools import cycle

import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from gpmpc.dynamics.validation import COVERAGE, Validation
from gpmpc.style import BLUE, GREY, ORANGE, PALETTE, RED, label, panels, shared_legend

SHOWN_ROWS = 240


def model_against_data(log: pd.DataFrame, validation: Validation, units: Mapping[str, str]) -> Figure:
    """For each output: forecasts over the later rows, and the error by steps ahead."""
    outputs, horizon = list(validation.rmse.columns), len(validation.rmse)
    mean = validation.chained.mean.iloc[:SHOWN_ROWS]
    low, high = (end.iloc[:SHOWN_ROWS] for end in validation.chained.interval(COVERAGE))
    with panels(len(outputs), 2, height=2.0, width_ratios=[3, 1], sharex="col") as (figure, grid):
        for (course, errors), name in zip(grid, outputs, strict=True):
            course.fill_between(
                mean.index, low[name], high[name], color=BLUE, alpha=0.2, linewidth=0, label="90 % band"
            )
            course.plot(mean[name], color=BLUE, label=f"model, restarted every {horizon} steps")
            course.plot(log.loc[mean.index, name], ".", color=GREY, markersize=3, label="data")
            course.set_ylabel(label(name, units))
            errors.plot(validation.rmse[name], ".-", color=BLUE)
            errors.plot(validation.held_rmse[name], ".-", color=ORANGE, label="last value held")
            errors.set(ylabel="RMSE", ylim=(0, None))
        course, errors = grid[-1]
        if isinstance(mean.index, pd.DatetimeIndex):
            course.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
        else:
            course.set_xlabel(label(str(mean.index.name or "row"), units))
        errors.set_xlabel("steps ahead")
        errors.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        shared_legend(figure)
    return figure


def score_against_violations(metrics: pd.DataFrame, metric: str, risk: float, units: Mapping[str, str]) -> Figure:
    """Each run as a small mark, and each controller's mean as a large one."""
    with panels(1, height=3.2) as (figure, ((axes,),)):
        handles, names = [axes.axvline(100 * risk, color=RED, linestyle="--")], ["risk asked for"]
        groups = metrics.groupby("controller", sort=False)
        for (name, runs), colour, marker in zip(groups, cycle(PALETTE), cycle("osD^v")):
            rates, scores = 100 * runs["violation_rate"], runs[metric]
            axes.plot(rates, scores, marker, color=colour, markersize=4, alpha=0.45, markeredgewidth=0)
            handles += axes.plot(
                rates.mean(), scores.mean(), marker, color=colour, markersize=9, markeredgecolor="white"
            )
            names.append(str(name))
        axes.set(xlabel="readings beyond the limit (%)", ylabel=label(metric, units))
        figure.legend(handles, names, loc="outside right center")
    return figure


def step_times(metrics: pd.DataFrame) -> Figure:
    """Each controller's median step, and its 99th percentile."""
    times = metrics.groupby("controller", sort=False)[["step_ms_median", "step_ms_p99"]].median()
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
