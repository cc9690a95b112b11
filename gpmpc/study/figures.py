"""The figures that compare controllers."""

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
