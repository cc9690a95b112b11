"""A plant in motion: its state, its disturbances and its sensors."""

import math
from collections.abc import Mapping

import numpy as np

from gpmpc.control.protocol import Late
from gpmpc.errors import GpmpcError, require_known
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.scenarios import Course, Scenario, Steps, random_stream
from gpmpc.symbolic import Array, Workspace


class Process:
    """One run of a plant. All that is random is drawn at the start.

    Attributes:
        disturbances: A row per step, and one for the end.
        outputs: The true outputs at each step read so far.
        sensed: Likewise, what each sensor gave.
        trip: The name of the trip that the latest outputs have set off.
    """

    def __init__(self, plant: Plant, scenario: Scenario, steps: int, seed: int, reveal: bool) -> None:
        physics, times = plant.physics, plant.physics.dt * np.arange(steps + 1)

        def drawn(courses: Mapping[str, Course], otherwise: Mapping[str, float], purpose: str) -> Array:
            table = np.empty((steps + 1, len(otherwise)))
            for column, (name, value) in enumerate(otherwise.items()):
                table[:, column] = courses.get(name, Steps(value, {}))(times, random_stream(seed, f"{purpose} {name}"))
            return table

        self.disturbances = drawn(scenario.disturbances, physics.disturbances, "disturbance")
        self._gains = drawn(scenario.input_gains, dict.fromkeys(physics.inputs, 1.0), "gain")
        self._noise = np.empty((steps, len(plant.noise)))
        for column, (name, std) in enumerate(plant.noise.items()):
            self._noise[:, column] = scenario.noise(std, steps, random_stream(seed, f"noise {name}"))
        self._assays = {} if reveal else {name: each.in_steps(physics.dt) for name, each in scenario.assays.items()}
        self.sensed: list[dict[str, float]] = []
        self.trip: str | None = None
        self.outputs: list[list[float]] = []

        self._plant, self._reflex_stream = plant, random_stream(seed, "reflex")
        self._sensors = [(name, physics.outputs.index(name), name in plant.relative_noise) for name in plant.noise]
        self._told = [(name, at) for at, name in enumerate(physics.disturbances) if reveal or name in plant.measured]
        self._revealed = plant.state_readings if reveal else ()
        self._space = space = Workspace()
        space.add("state", list(physics.states.values()))
        space.add("inputs", list(physics.inputs.values()))
        space.add("disturbances", self.disturbances[0])
        arguments = [space.symbol(name) for name in ("state", "inputs", "disturbances")]
        self._observe = space.routine(outputs=physics.observe(*arguments))
        self._advance = space.routine(next_state=physics.advance(*arguments))

    def read(self) -> dict[str, float]:
        """What the controller is told at this step."""
        step, plant = len(self.outputs), self._plant
        self._observe.run()
        outputs = self._space["outputs"].tolist()
        if not math.isfinite(sum(outputs)):
            raise GpmpcError(f"The plant {plant.name!r} diverged at step {step}. Check its equations and bounds.")
        self.outputs.append(outputs)
        readings = {
            name: outputs[at] + error * (outputs[at] if relative else 1)
            for (name, at, relative), error in zip(self._sensors, self._noise[step].tolist(), strict=True)
        }
        self.sensed.append(dict(readings))
        self._react()
        for name, (period, delay) in self._assays.items():
            arrived = step >= delay and (step - delay) % period == 0
            readings[name] = Late(self.sensed[step - delay][name], delay) if arrived else math.nan
        disturbances = self._space["disturbances"].tolist()
        readings.update((name, disturbances[at]) for name, at in self._told)
        readings.update(zip(self._revealed, self._space["state"].tolist(), strict=False))
        return readings

    def sampled(self) -> dict[str, np.ndarray]:
        """For each assay, the steps so far at which a sample was taken."""
        return {name: np.arange(len(self.outputs)) % period == 0 for name, (period, _) in self._assays.items()}

    def advance(self, inputs: list[float]) -> None:
        """Apply the inputs until the next step."""
        space = self._space
        space["inputs"][:] = self._gains[len(self.outputs) - 1] * inputs
        self._advance.run()
        space["state"][:], space["disturbances"][:] = (space["next_state"], self.disturbances[len(self.outputs)])

    def _react(self) -> None:
        """What the plant does by itself, once it has been read."""
        plant, step = self._plant, len(self.outputs) - 1
        if plant.trips:
            outputs = dict(zip(plant.physics.outputs, self.outputs[step], strict=True))
            self.trip = next((name for name, holds in plant.trips.items() if holds(outputs)), None)
        if plant.reflex:
            names, values = list(plant.physics.disturbances), plant.reflex(self.sensed[step], self._reflex_stream)
            require_known(values, names, "disturbance")
            for name, value in values.items():
                self._space["disturbances"][names.index(name)] = self.disturbances[step, names.index(name)] = value
