"""A simulated plant: its equations, its sensors and its scenarios."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import Bounds, checked_bounds
from gpmpc.control.protocol import Controller, Readings
from gpmpc.dynamics.firstprinciples import PhysicsModel
from gpmpc.dynamics.physics import Physics
from gpmpc.errors import SettingsError, require_known
from gpmpc.simulation.scenarios import Scenario


@checked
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
        planning_physics: The same equations with a cheaper integration, for the oracle to plan with.
        relative_noise: The outputs whose `noise` is a share of their value.
        reflex: What the plant does by itself under any controller, such as an interlock. From each step's readings
            and a random generator, it gives the values of some disturbances until the next step.
        trips: By name, tests of the true outputs. A run fails and stops where one holds.
        operator: Makes the controller that usually runs the plant, from a seed and any options.
        rebuild: Makes `physics` with other constants, by keyword, where those are not among its `parameters`.
    """

    name: str
    physics: Physics
    noise: Mapping[str, float]
    bounds: Bounds
    measured: tuple[str, ...] = ()
    scenarios: Mapping[str, Scenario] = field(default_factory=lambda: {"nominal": Scenario()})
    units: Mapping[str, str] = field(default_factory=dict)
    scores: Mapping[str, Callable[[pd.DataFrame], float]] = field(default_factory=dict)
    planning_physics: Physics | None = None
    relative_noise: tuple[str, ...] = ()
    reflex: Callable[[Readings, np.random.Generator], Mapping[str, float]] | None = None
    trips: Mapping[str, Callable[[Readings], bool]] = field(default_factory=dict)
    operator: Callable[..., Controller] | None = None
    rebuild: Callable[..., Physics] | None = None

    def __post_init__(self) -> None:
        require_known(self.noise, self.physics.outputs, "output")
        for name, std in self.noise.items():
            if not 0 <= std < math.inf:
                raise SettingsError(f"The noise of {name!r} is {std}. Give a standard deviation of zero or more.")
        require_known(self.relative_noise, self.noise, "output")
        require_known(self.bounds, self.physics.inputs, "input")
        for name in self.physics.inputs:
            checked_bounds(name, self.bounds.get(name))
        require_known(self.measured, self.physics.disturbances, "disturbance")
        if not self.scenarios:
            raise SettingsError(f"The plant {self.name!r} has no scenario. Give at least one.")

    def __repr__(self) -> str:
        groups = {
            "outputs": [
                f"{name} ± {std:.3g}{' of its value' * (name in self.relative_noise)}"
                for name, std in self.noise.items()
            ],
            "inputs": [f"{name} {low:g} to {high:g}" for name, (low, high) in self.bounds.items()],
            "disturbances": [name + " (measured)" * (name in self.measured) for name in self.physics.disturbances],
            "scenarios": list(self.scenarios),
        }
        head = f"Simulated plant: {self.name}, step {self.physics.dt:g} {self.units.get('time', '')}".strip()
        return "\n  ".join([head, *(f"{role}: {', '.join(names)}" for role, names in groups.items() if names)])

    @property
    def state_readings(self) -> tuple[str, ...]:
        """The names under which `simulate(..., reveal=True)` tells the true states."""
        return tuple(f"state:{name}" for name in self.physics.states)

    @checked
    def oracle_model(self, outputs: Sequence[str], scenario: str | Scenario | None = None) -> PhysicsModel:
        """A scenario's true equations with perfect sensors on all states: the best that any model could be."""
        require_known(outputs, self.noise, "output")
        parameters = self.scenario(scenario).parameters
        physics = self.physics_with(parameters) if parameters else self.planning_physics or self.physics
        nominal = dict(zip(physics.outputs, physics.readings(*physics.arguments({})).nonzeros(), strict=True))
        noise = {
            name: self.noise[name] * (abs(nominal[name]) if name in self.relative_noise else 1) for name in outputs
        }
        noise |= dict.fromkeys(self.state_readings, 0.0)
        return PhysicsModel(physics.with_outputs_for_states(self.state_readings), noise)

    @checked
    def physics_with(self, parameters: Mapping[str, Any]) -> Physics:
        """The equations under a scenario's parameters."""
        if not parameters:
            return self.physics
        return (self.rebuild or self.physics.with_parameters)(**parameters)

    @checked
    def operator_for(self, seed: int, **options: object) -> Controller:
        """The plant's operator, with this seed's whims."""
        if self.operator is None:
            raise SettingsError(f"The plant {self.name!r} has no operator. Choose another controller or excitation.")
        require_known(options, list(inspect.signature(self.operator).parameters)[1:], "option of the operator")
        return self.operator(seed, **options)

    @checked
    def scenario(self, choice: str | Scenario | None) -> Scenario:
        """The scenario of this name, the one given, or the default."""
        if not isinstance(choice, Scenario):
            name = next(iter(self.scenarios)) if choice is None else choice
            require_known([name], self.scenarios, "scenario")
            choice = self.scenarios[name]
        require_known(choice.disturbances, self.physics.disturbances, "disturbance")
        require_known(choice.assays, self.noise, "output")
        require_known(choice.input_gains, self.physics.inputs, "input")
        signals = [*self.noise, *self.measured, *self.physics.inputs]
        require_known([fault.signal for fault in choice.faults], signals, "signal with a fault")
        if choice.parameters:
            known = inspect.signature(self.rebuild).parameters if self.rebuild else self.physics.parameters
            require_known(choice.parameters, list(known), "parameter")
        return choice
