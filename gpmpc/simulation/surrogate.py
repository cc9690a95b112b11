"""A fitted model standing in for a plant that cannot be experimented on."""

from collections.abc import Sequence

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.control.actuators import Bounds
from gpmpc.data.signals import signal_values
from gpmpc.dynamics.estimator import Estimator
from gpmpc.dynamics.lagged import LaggedModel
from gpmpc.dynamics.physics import Named, Physics
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.scenarios import Course, Drift, Replay, Scenario


def plant_from_model(model: LaggedModel, past: pd.DataFrame, future: pd.DataFrame, bounds: Bounds) -> Plant:
    """A plant that follows the model's mean with its noise, from the end of `past`.

    The measured disturbances are replayed from `future`.
    """
    estimator = Estimator(model)
    inputs, disturbances = estimator.replay(past)
    states = {f"state {index}": value for index, value in enumerate(estimator.mean[: model.state_size])}
    errors = [f"error in {name}" for name in model.outputs.names]

    def update(values: Named) -> Named:
        def column(names: Sequence[str]) -> ca.SX:
            return ca.vertcat(ca.SX(0, 1), *(values[name] for name in names))

        following = step(*map(column, [list(states), model.inputs.names, model.disturbances.names, errors]))
        return dict(zip(states, ca.vertsplit(following), strict=True))

    def outputs(values: Named) -> Named:
        # A lagged model's state begins with its latest outputs.
        latest = zip(model.outputs.names, model.outputs.center, model.outputs.spread, states, strict=False)
        return {name: center + spread * values[state] for name, center, spread, state in latest}

    step = _step_function(model)
    recorded = signal_values(future, model.disturbances.names).T
    courses: dict[str, Course] = dict(zip(model.disturbances.names, map(Replay, recorded), strict=True))
    for error, variance in zip(errors, model.process_noise, strict=True):
        courses[error] = Drift(0.0, np.sqrt(variance), time_constant=0.0, clip=np.inf)
    physics = Physics.from_equations(
        update,
        outputs,
        states=states,
        inputs=dict(zip(model.inputs.names, inputs, strict=True)),
        disturbances=dict(zip(model.disturbances.names, disturbances, strict=True)) | dict.fromkeys(errors, 0.0),
        dt=model.dt,
    )
    return Plant(
        name="a model of the log",
        physics=physics,
        noise=dict(zip(model.outputs.names, np.sqrt(model.sensor_noise) * model.outputs.spread, strict=True)),
        bounds=model.inputs.ranges(bounds),
        measured=model.disturbances.names,
        scenarios={"logged": Scenario(courses)},
    )


def _step_function(model: LaggedModel) -> ca.Function:
    sizes = model.state_size, len(model.inputs), len(model.disturbances), len(model.outputs)
    state, inputs, disturbances, errors = (ca.MX.sym("argument", size) for size in sizes)
    held = model.disturbances.scale_columns(ca.horzcat(disturbances, disturbances))
    results = model.stages(state, model.inputs.scale_columns(inputs), held, errors).results
    return ca.Function("step", [state, inputs, disturbances, errors], [results[: model.state_size]])
