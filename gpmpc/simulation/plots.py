"""The figure of one run."""

from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpmpc.control.chance import limits_in
from gpmpc.control.objective import Track
from gpmpc.simulation.run import faulty_name, predicted_names, sampled_name, true_name
from gpmpc.style import BLUE, GREEN, GREY, ORANGE, PINK, RED, label, panels, shared_legend

if TYPE_CHECKING:
    from gpmpc.simulation.run import Run


def plot_run(run: "Run") -> Figure:
    """A panel for each output that the run is judged on, each input, and each measured disturbance."""
    plant, frame, units = run.plant, run.frame, dict(run.plant.units)
    if units.get("time") == "s" and frame.index[-1] > 3 * 3600:
        frame, units["time"] = frame.set_axis(frame.index / 3600), "h"
    formulas = {name: run.values(quantity) for quantity, name in run.names.items() if quantity not in frame}
    frame = frame.assign(**formulas)
    outputs = [*(name for name in plant.noise if name in run.names), *formulas] or list(plant.noise)
    signals = [*outputs, *plant.physics.inputs, *plant.measured]
    with panels(len(signals), height=1.35, sharex=True) as (figure, grid):
        for axes, name in zip(grid[:, 0], signals, strict=True):
            if name in outputs:
                _draw_output(axes, frame, name, run)
            else:
                colour, role = (ORANGE, "input") if name in plant.physics.inputs else (GREY, "disturbance")
                # An input at its bound moves by a solver's rounding, which the axis would magnify.
                axes.plot(
                    frame[name].map("{:.7g}".format).astype(float), color=colour, drawstyle="steps-post", label=role
                )
            for column in faulty_name(name), true_name(name) if name in plant.physics.inputs else None:
                if column in frame:
                    axes.plot(frame[column], color=PINK, drawstyle="steps-post", label="with the fault")
            for term in run.objective:
                if isinstance(term, Track) and run.names[term.signal] == name:
                    axes.plot(frame.index, run.targets(term), ":", color=GREEN, drawstyle="steps-post", label="target")
            axes.set_ylabel(label(name, units, width=18))
        grid[-1, 0].set_xlabel(label("time", units))
        figure.align_ylabels()
        shared_legend(figure)
    return figure


def _draw_output(axes: Axes, frame: pd.DataFrame, name: str, run: "Run") -> None:
    mean, std = predicted_names(name)
    if mean in frame:
        low, high = frame[mean] - 1.96 * frame[std], frame[mean] + 1.96 * frame[std]
        axes.fill_between(
            frame.index, low, high, color=BLUE, alpha=0.25, linewidth=0, label="95 % band, one step ahead"
        )
    sampled = frame.get(sampled_name(name), pd.Series(True, frame.index))
    if not sampled.all():
        axes.plot(frame[name][~sampled], ".", color=GREY, alpha=0.4, markersize=1.5, label="not sampled")
    axes.plot(frame[name][sampled], ".", color=BLUE, markersize=2.5, label="reading")
    for chance in limits_in(run.constraints):
        if run.names[chance.signal] == name:
            for _, limit in chance.sides:
                axes.axhline(limit, color=RED, linestyle="--", label="limit")
