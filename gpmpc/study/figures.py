"""The figures that compare controllers."""

import textwrap
from collections.abc import Mapping
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from gpmpc.style import BLUE, PALETTE, RED, label, panels, shared_legend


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
