"""The figures that show how good a model is."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gpmpc.dynamics.validation import COVERAGE, Validation
from gpmpc.style import BLUE, GREEN, GREY, ORANGE, PALETTE, RED, label, panels, shared_legend

SHOWN_ROWS = 240
LAGS = 20


def model_against_data(validation: Validation, units: Mapping[str, str], linear: Validation | None = None) -> Figure:
    """For each output: forecasts over the later rows, and the error by steps ahead."""
    outputs, horizon = list(validation.rmse.columns), len(validation.rmse)
    shown = validation.chained.mean, validation.readings, *validation.chained.interval(COVERAGE)
    mean, readings, low, high = (_on_axis(frame.iloc[:SHOWN_ROWS]) for frame in shown)
    with panels(len(outputs), 2, height=2.0, width_ratios=[3, 1], sharex="col") as (figure, grid):
        for (course, errors), name in zip(grid, outputs, strict=True):
            course.fill_between(
                mean.index, low[name], high[name], color=BLUE, alpha=0.2, linewidth=0, label="90 % band"
            )
            course.plot(mean[name], color=BLUE, label=f"model, restarted every {horizon} steps")
            course.plot(readings[name], ".", color=GREY, markersize=3, label="data")
            course.set_ylabel(label(name, units))
            errors.plot(validation.held_rmse[name], ".-", color=ORANGE, label="last value held")
            if linear:
                errors.plot(linear.rmse[name], ".-", color=GREEN, label="linear model")
            errors.plot(validation.rmse[name], ".-", color=BLUE)
            errors.set(ylabel="RMSE", ylim=(0, None))
        _label_time(grid[-1, 0], mean.index, units)
        _label_steps(grid[-1, 1], "steps ahead")
        shared_legend(figure)
    return figure


def coverage_by_step(validation: Validation) -> Figure:
    """The share of readings inside the band, beside the share that it promises."""
    with panels(1, height=1.8) as (figure, ((axes,),)):
        handles = [axes.axhline(100 * COVERAGE, color=RED, linestyle="--")]
        for (_, shares), colour in zip(validation.coverage.items(), cycle(PALETTE)):
            handles += axes.plot(100 * shares, ".-", color=colour)
        axes.set(ylabel="inside the band (%)", ylim=(0, 102))
        _label_steps(axes, "steps ahead")
        names = [label(str(name), {}) for name in validation.coverage.columns]
        figure.legend(handles, ["promised", *names], loc="outside right center")
    return figure


def residuals(validation: Validation) -> Figure:
    """For each output: the errors one step ahead, their histogram, and their autocorrelation."""
    errors = _on_axis(validation.residuals)
    with panels(errors.shape[1], 3, height=1.7, width_ratios=[4, 1, 2]) as (figure, grid):
        for (course, histogram, correlations), (name, own) in zip(grid, errors.items(), strict=True):
            course.plot(own, ".", color=BLUE, markersize=2)
            course.set_ylabel(label(str(name), {}))
            read = own.dropna().to_numpy()
            histogram.hist(read, bins=25, orientation="horizontal", color=BLUE)
            histogram.set(ylim=course.get_ylim(), xticks=[], yticklabels=[])
            centred, lags = read - read.sum() / max(len(read), 1), np.arange(1, min(LAGS, len(read) // 2) + 1)
            chance = 2 / np.sqrt(max(len(read), 1))
            correlations.axhspan(-chance, chance, color=GREY, alpha=0.2, linewidth=0)
            correlations.bar(lags, [centred[lag:] @ centred[:-lag] / (centred @ centred) for lag in lags], color=BLUE)
            correlations.set(ylabel="autocorrelation", ylim=(-1, 1))
            _label_time(course, errors.index, {})
            _label_steps(correlations, "readings apart")
    return figure


def responses(table: pd.DataFrame) -> Figure:
    """The table of `step_responses`, with a row of panels for each stepped signal."""
    signals = table.index.unique("signal")
    with panels(len(signals), table.shape[1], height=1.4, sharex=True) as (figure, grid):
        for row, signal in zip(grid, signals, strict=True):
            for axes, output in zip(row, table.columns, strict=True):
                starts = table[output].xs(signal, level="signal").groupby("start", sort=False)
                for (start, response), colour in zip(starts, PALETTE, strict=False):
                    axes.plot(response.to_numpy(), color=colour, label=f"from a {start} level")
            row[0].set_ylabel(label(f"per {signal}", {}, width=18))
        for top, bottom, output in zip(grid[0], grid[-1], table.columns, strict=True):
            top.set_title(label(output, {}, width=30), fontsize="medium")
            _label_steps(bottom, "steps")
        shared_legend(figure)
    return figure


def _on_axis(frame: pd.DataFrame) -> pd.DataFrame:
    """With an index that an axis can show."""
    if isinstance(frame.index, pd.TimedeltaIndex):
        return frame.set_axis(frame.index.total_seconds().rename("time (s)"))
    return frame if frame.index.dtype.kind in "iufM" else frame.reset_index(drop=True)


def _label_time(axes: Axes, index: pd.Index, units: Mapping[str, str]) -> None:
    if isinstance(index, pd.DatetimeIndex):
        axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    else:
        axes.set_xlabel(label(str(index.name or "row"), units))


def _label_steps(axes: Axes, text: str) -> None:
    axes.set_xlabel(text)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
