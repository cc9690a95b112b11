"""A simulated plant: its equations, its sensors and its scenarios."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.control.actuators import Bounds, checked_bounds
from gpmpc.data.signals import signal_values
from gpmpc.dynamics.estimator import Estimator
from gpmpc.dynamics.lagged import LaggedModel
from gpmpc.dynamics.physics import Named, Physics, PhysicsModel
from gpmpc.errors import SettingsError, require_known
from gpmpc.simulation.scenarios import Course, Drift, Replay, Scenario


@dataclass(frozen=True, eq=False)
class Plant:
    """A run starts from the nominal state and inputs of `physics`.

    Attributes:
        noise: The outputs that have a sensor, each with its standard deviation.
        bounds: The range of each input. The plant saturates there.
        measured: The disturbances that a controller is told.
        scenarios: By name. The first is the default.
        units: Labels for figures, by signal or score.
        scores: The plant's own metrics, each a function of a run's frame.
    """

    name: str
    physics: Physics
    noise: Mapping[str, float]
    bounds: Bounds
    measured: tuple[str, ...] = ()
    scenarios: Mapping[str, Scenario] = field(default_factory=lambda: {"nominal": Scenario()})
    units: Mapping[str, str] = field(default_factory=dict)
    scores: Mapping[str, Callable[[pd.DataFrame], float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_known(self.noise, self.physics.outputs, "output")
        require_known(self.bounds, self.physics.inputs, "input")
        for name in self.physics.inputs:
            checked_bounds(name, self.bounds.get(name))
        require_known(self.measured, self.physics.disturbances, "disturbance")
        if not self.scenarios:
            raise SettingsError(f"The plant {self.name!r} has no scenario. Give at least one.")

    @property
    def state_readings(self) -> tuple[str, ...]:
        """The names under which `simulate(..., reveal=True)` tells the true states."""
        return tuple(f"state:{name}" for name in self.physics.states)

    def oracle_model(self, outputs: Sequence[str]) -> PhysicsModel:
        """The true equations with perfect sensors on all states: the best that any model could be."""
        require_known(outputs, self.noise, "output")
        noise = {name: self.noise[name] for name in outputs} | dict.fromkeys(self.state_readings, 0.0)
        return PhysicsModel(self.physics.with_outputs_for_states(self.state_readings), noise)

    def scenario(self, choice: str | Scenario | None) -> Scenario:
        """The scenario of this name, the one given, or the default."""
        if not isinstance(choice, Scenario):
            name = next(iter(self.scenarios)) if choice is None else choice
            require_known([name], self.scenarios, "scenario")
            choice = self.scenarios[name]
        require_known(choice.disturbances, self.physics.disturbances, "disturbance")
        return choice


def plant_from_model(model: LaggedModel, past: pd.DataFrame, future: pd.DataFrame) -> Plant:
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
        bounds=dict.fromkeys(model.inputs.names, (-np.inf, np.inf)),
        measured=model.disturbances.names,
        scenarios={"logged": Scenario(courses)},
    )


def _step_function(model: LaggedModel) -> ca.Function:
    sizes = model.state_size, len(model.inputs), len(model.disturbances), len(model.outputs)
    state, inputs, disturbances, errors = (ca.MX.sym("argument", size) for size in sizes)
    held = model.disturbances.scale_columns(ca.horzcat(disturbances, disturbances))
    results = model.stages(state, model.inputs.scale_columns(inputs), held, errors).results
    return ca.Function("step", [state, inputs, disturbances, errors], [results[: model.state_size]])
