"""A plant in motion: its state, its disturbances and its sensors."""

import math

import numpy as np

from gpmpc.errors import GpmpcError
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.scenarios import Scenario, Steps, random_stream
from gpmpc.symbolic import Workspace


class Process:
    """One run of a plant. All that is random is drawn at the start.

    Attributes:
        disturbances: A row per step, and one for the end.
        noise: A row per step, and a column per sensor.
        outputs: The true outputs at each step read so far.
    """

    def __init__(self, plant: Plant, scenario: Scenario, steps: int, seed: int, reveal: bool) -> None:
        physics, times = plant.physics, plant.physics.dt * np.arange(steps + 1)
        self.disturbances = np.empty((steps + 1, len(physics.disturbances)))
        for column, (name, nominal) in enumerate(physics.disturbances.items()):
            course = scenario.disturbances.get(name, Steps(nominal, {}))
            self.disturbances[:, column] = course(times, random_stream(seed, f"disturbance {name}"))
        self.noise = np.empty((steps, len(plant.noise)))
        for column, (name, std) in enumerate(plant.noise.items()):
            self.noise[:, column] = random_stream(seed, f"noise {name}").normal(0, scenario.noise_scale * std, steps)
        self.outputs: list[list[float]] = []

        self._name = plant.name
        self._sensors = [(name, physics.outputs.index(name)) for name in plant.noise]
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
        step = len(self.outputs)
        self._observe.run()
        outputs, disturbances = self._space["outputs"].tolist(), self._space["disturbances"].tolist()
        if not math.isfinite(sum(outputs)):
            raise GpmpcError(f"The plant {self._name!r} diverged at step {step}. Check its equations and bounds.")
        self.outputs.append(outputs)
        errors = self.noise[step].tolist()
        readings = {name: outputs[at] + error for (name, at), error in zip(self._sensors, errors, strict=True)}
        readings.update((name, disturbances[at]) for name, at in self._told)
        readings.update(zip(self._revealed, self._space["state"].tolist(), strict=False))
        return readings

    def advance(self, inputs: list[float]) -> None:
        """Apply the inputs until the next step."""
        space = self._space
        space["inputs"][:] = inputs
        self._advance.run()
        space["state"][:], space["disturbances"][:] = (space["next_state"], self.disturbances[len(self.outputs)])
