"""The flotation cell with air recovery as its goal, and with the froth depth set by someone else.

Air recovery peaks in the air rate. In this cell the frother changes the peak's height, and the depth also its place.
"""

from dataclasses import replace

import casadi as ca
import pandas as pd

from gpmpc import Drift, Physics, Plant, Scenario, load_plant
from gpmpc.dynamics.physics import Named, smooth_positive


def peak_gap(frame: pd.DataFrame) -> float:
    """How far air recovery lay below the best that the depth and the frother allowed, in points."""
    # The least of the cell's bursting law over the air rate, as a share of that rate.
    bursting = (0.05 + 2 * (2.4e-3 * 37.5) ** 0.5 * (frame["depth"] / 10) ** 0.25) / frame["frother"]
    peak = 0.02 + smooth_positive(ca.DM(0.98 - bursting.to_numpy()), 0.02).full()[:, 0]
    # A row's depth and frother show in the next row's reading.
    return 100 * peak[:-1].mean() - frame["true_air_recovery"].iloc[1:].mean()


def plant() -> Plant:
    """The air rate `jg` is the only input. The depth's set point is measured, and the frother is not."""
    cell = load_plant("flotation")
    scenario = cell.scenario("drifting-feed").disturbances
    moving_depth = Scenario({**scenario, "depth": Drift(10.0, 1.6, time_constant=2 * 3600)})
    tested_depth = Scenario({**scenario, "depth": Drift(10.0, 2.0, time_constant=10 * 60, clip=2.0)})
    return replace(
        cell,
        name="flotation cell, for its air recovery",
        physics=_with_depth_given(cell.physics),
        planning_physics=cell.planning_physics and _with_depth_given(cell.planning_physics),
        rebuild=None,
        bounds={"jg": cell.bounds["jg"]},
        measured=("depth", "feed"),
        scenarios={"frother-and-depth": moving_depth, "frother": Scenario(scenario), "depth-test": tested_depth},
        units={**cell.units, "peak_gap": "points"},
        scores={"peak_gap": peak_gap},
    )


def _with_depth_given(physics: Physics) -> Physics:
    def through(function: ca.Function, names: tuple[str, ...], values: Named) -> Named:
        return dict(zip(names, ca.vertsplit(function(*physics.arguments(values))), strict=True))

    return Physics.from_equations(
        lambda values: through(physics.update, tuple(physics.states), values),
        lambda values: through(physics.readings, physics.outputs, values),
        states=physics.states,
        inputs={"jg": physics.inputs["jg"]},
        disturbances={"depth": physics.inputs["depth"], **physics.disturbances},
        dt=physics.dt,
    )
