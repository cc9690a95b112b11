"""A fitted model standing in for a plant that cannot be experimented on."""

from collections.abc import Sequence

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.control.actuators import Bounds
from gpmpc.dynamics.estimator import Estimator
from gpmpc.dynamics.logs import records_for
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.physics import Named, Physics
from gpmpc.dynamics.stages import Causes
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.scenarios import Course, Drift, Replay, Scenario

HISTORY_ROWS = 100
"""How much of a log a controller sees before it takes over the log's model."""


def plant_from_model(model: Model, past: pd.DataFrame, future: pd.DataFrame, bounds: Bounds) -> Plant:
    """A plant that follows the model's mean with its noise, from the end of `past`.

    The measured disturbances are replayed from `future`.
    """
    estimator = Estimator(model)
    inputs, disturbances = estimator.replay(past)
    states = {f"state {index}": value for index, value in enumerate(estimator.mean[: model.state_size])}
    noises = {f"noise {index}": variance for index, variance in enumerate(model.process_variances)}

    def arguments(values: Named) -> tuple[ca.SX, ca.SX, ca.SX, Causes]:
        def column(names: Sequence[str]) -> ca.SX:
            return ca.vertcat(ca.SX(0, 1), *(values[name] for name in names))

        state = column(list(states))
        inputs, disturbances = (
            given.scale_columns(column(given.names)) for given in (model.inputs, model.disturbances)
        )
        signals = ca.vertcat(state, inputs, disturbances)
        gps = [
            ca.DM(model.weights[term.weights]) @ term.kernel(term.basis, term.points(signals)) for term in model.terms
        ]
        causes = Causes(ca.SX(model.weights), ca.SX.zeros(len(model.outputs)), gps, column(list(noises)))
        return state, inputs, disturbances, causes

    def update(values: Named) -> Named:
        return dict(zip(states, ca.vertsplit(model.advance(*arguments(values))), strict=True))

    def outputs(values: Named) -> Named:
        readings = model.outputs.unscale_columns(model.read(*arguments(values)))
        return dict(zip(model.outputs.names, ca.vertsplit(readings), strict=True))

    _, _, recorded = model.roles.split(np.vstack([record.values for record in records_for(model, future)[0]]))
    courses: dict[str, Course] = dict(zip(model.disturbances.names, map(Replay, recorded.T), strict=True))
    for noise, variance in noises.items():
        courses[noise] = Drift(0.0, np.sqrt(variance), time_constant=0.0, clip=np.inf)
    physics = Physics.from_equations(
        update,
        outputs,
        states=states,
        inputs=dict(zip(model.inputs.names, inputs, strict=True)),
        disturbances=dict(zip(model.disturbances.names, disturbances, strict=True)) | dict.fromkeys(noises, 0.0),
        dt=model.dt,
    )
    return Plant(
        name="a model of the log",
        physics=physics,
        noise=dict(zip(model.outputs.names, np.sqrt(model.sensor_variances) * model.outputs.spread, strict=True)),
        bounds=model.inputs.ranges(bounds),
        measured=model.disturbances.names,
        scenarios={"logged": Scenario(courses)},
    )
