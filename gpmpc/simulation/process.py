"""A plant in motion: its state, its disturbances, its sensors and its actuators."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from gpmpc.control.protocol import Late
from gpmpc.errors import GpmpcError, require_known
from gpmpc.simulation.faults import Faulty
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.run import faulty_name, sampled_name, target_name, true_name
from gpmpc.simulation.scenarios import Course, Scenario, Steps, random_stream
from gpmpc.symbolic import Array, Workspace


class Process:
    """One run of a plant. What is random depends on the seed alone.

    Attributes:
        targets: The scenario's set points at the step last read.
        trip: The name of the trip that the latest outputs have set off.
    """

    def __init__(self, plant: Plant, scenario: Scenario, steps: int, seed: int, reveal: bool) -> None:
        physics, times = plant.physics_with(scenario.parameters), plant.physics.dt * np.arange(steps + 1)

        def drawn(courses: Mapping[str, Course], otherwise: Mapping[str, float], purpose: str) -> Array:
            table = np.empty((steps + 1, len(otherwise)))
            for column, (name, value) in enumerate(otherwise.items()):
                table[:, column] = courses.get(name, Steps(value, {}))(times, random_stream(seed, f"{purpose} {name}"))
            return table

        self._disturbances = drawn(scenario.disturbances, physics.disturbances, "disturbance")
        self._gains = drawn(scenario.input_gains, dict.fromkeys(physics.inputs, 1.0), "gain")
        self.targets = dict.fromkeys(scenario.targets, 0.0)
        self._targets = drawn(scenario.targets, self.targets, "target")
        self._noise = np.empty((steps, len(plant.noise)))
        for column, (name, std) in enumerate(plant.noise.items()):
            self._noise[:, column] = scenario.noise(std, steps, random_stream(seed, f"noise {name}"))
        self._assays = {} if reveal else {name: each.in_steps(physics.dt) for name, each in scenario.assays.items()}
        in_sensors = [fault for fault in scenario.faults if fault.signal not in physics.inputs and not reveal]
        self._sensors = Faulty(in_sensors, {}, dead=math.nan)
        in_actuators = [fault for fault in scenario.faults if fault.signal in physics.inputs]
        self._actuators = Faulty(in_actuators, dict(physics.inputs), dead=0.0)

        self._outputs: list[list[float]] = []
        self._healthy: list[dict[str, float]] = []
        self._shown: list[dict[str, float]] = []
        self._delivered: list[dict[str, float]] = []
        self.trip: str | None = None
        self._plant, self._reflex_stream = plant, random_stream(seed, "reflex")
        self._sensed = [(name, physics.outputs.index(name), name in plant.relative_noise) for name in plant.noise]
        self._told = [(name, at) for at, name in enumerate(physics.disturbances) if reveal or name in plant.measured]
        self._revealed = plant.state_readings if reveal else ()
        self._space = space = Workspace()
        space.add("state", list(physics.states.values()))
        space.add("inputs", list(physics.inputs.values()))
        space.add("disturbances", self._disturbances[0])
        arguments = [space.symbol(name) for name in ("state", "inputs", "disturbances")]
        physics = physics.accurate_within(self._ranges())
        self._observe = space.routine(outputs=physics.observe(*arguments))
        self._advance = space.routine(next_state=physics.advance(*arguments))

    def read(self) -> dict[str, float]:
        """What the controller is told at this step."""
        step, plant = len(self._outputs), self._plant
        self._observe.run()
        outputs = self._space["outputs"].tolist()
        if not math.isfinite(sum(outputs)) or math.isnan(sum(self._space["state"].tolist())):
            raise GpmpcError(
                f"The plant {plant.name!r} diverged at step {step}, or an integrator or a rootfinder in its equations "
                "failed there. Check its equations and bounds."
            )
        self._outputs.append(outputs)
        healthy = {
            name: outputs[at] + error * (outputs[at] if relative else 1)
            for (name, at, relative), error in zip(self._sensed, self._noise[step].tolist(), strict=True)
        }
        self._healthy.append(healthy)
        self._react(step)
        disturbances = self._space["disturbances"].tolist()
        shown = healthy | {name: disturbances[at] for name, at in self._told}
        self._shown.append(self._sensors(shown, step * plant.physics.dt) if self._sensors.faults else shown)

        readings = dict(self._shown[step])
        for name, (period, delay) in self._assays.items():
            arrived = step >= delay and (step - delay) % period == 0
            readings[name] = Late(self._shown[step - delay][name], delay) if arrived else math.nan
        if self._revealed:
            readings.update(zip(self._revealed, self._space["state"].tolist(), strict=True))
        if self.targets:
            self.targets = dict(zip(self.targets, self._targets[step].tolist(), strict=True))
            readings.update((target_name(name), value) for name, value in self.targets.items())
        return readings

    def advance(self, inputs: list[float]) -> None:
        """Apply the inputs until the next step."""
        space, step, physics = self._space, len(self._outputs) - 1, self._plant.physics
        if self._actuators.faults:
            self._delivered.append(self._actuators(dict(zip(physics.inputs, inputs, strict=True)), step * physics.dt))
            inputs = list(self._delivered[step].values())
        space["inputs"][:] = self._gains[step] * inputs
        self._advance.run()
        space["state"][:], space["disturbances"][:] = space["next_state"], self._disturbances[step + 1]

    def record(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row for each step so far: the readings of healthy sensors, and all else that the plant knows."""
        physics, steps = self._plant.physics, len(self._outputs)
        columns: dict = dict(zip(physics.disturbances, self._disturbances[:steps].T, strict=True))
        parts = [
            columns,
            dict(zip(map(true_name, physics.outputs), np.array(self._outputs).T, strict=True)),
            {true_name(each.signal): [row[each.signal] for row in self._delivered] for each in self._actuators.faults},
            {faulty_name(each.signal): [row[each.signal] for row in self._shown] for each in self._sensors.faults},
            {sampled_name(name): np.arange(steps) % period == 0 for name, (period, _) in self._assays.items()},
            dict(zip(map(target_name, self.targets), self._targets[:steps].T, strict=True)),
        ]
        return pd.DataFrame(self._healthy), pd.concat([pd.DataFrame(part) for part in parts if part], axis=1)

    def _ranges(self) -> dict[str, tuple[float, float]]:
        """Of the inputs and the disturbances in this run."""
        courses = zip(self._plant.physics.disturbances, self._disturbances.T, strict=True)
        return dict(self._plant.bounds) | {name: (course.min(), course.max()) for name, course in courses}

    def _react(self, step: int) -> None:
        """What the plant does by itself, once it has been read."""
        plant = self._plant
        if plant.trips:
            outputs = dict(zip(plant.physics.outputs, self._outputs[step], strict=True))
            self.trip = next((name for name, holds in plant.trips.items() if holds(outputs)), None)
        if plant.reflex:
            names, values = list(plant.physics.disturbances), plant.reflex(self._healthy[step], self._reflex_stream)
            require_known(values, names, "disturbance")
            for name, value in values.items():
                self._space["disturbances"][names.index(name)] = self._disturbances[step, names.index(name)] = value
