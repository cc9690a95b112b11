"""The model that a user's equations make by themselves, without any data."""

from collections.abc import Mapping

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data.signals import Signals
from gpmpc.dynamics.biases import on_physical_states, on_slow_modes
from gpmpc.dynamics.integration import Ranges
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.physics import Physics
from gpmpc.dynamics.rest import Rest, Start
from gpmpc.dynamics.stages import Causes
from gpmpc.errors import require_known
from gpmpc.symbolic import Array


@checked
class PhysicsModel(Model):
    """A first-principles model, for use wherever a learned one goes.

    Each output has a bias. A signal's spread is taken as a tenth of its nominal value, or 1 if that is zero.

    Args:
        physics: The equations. All their disturbances count as measured.
        noise: The outputs that are read, each with its sensor's standard deviation.
        process_noise: The standard deviation of each state's error over one step, as a share of its spread.
    """

    def __init__(self, physics: Physics, noise: Mapping[str, float], process_noise: float = 1e-3) -> None:
        require_known(noise, physics.outputs, "output")
        resting = dict(zip(physics.outputs, physics.readings(*physics.arguments({})).full().ravel(), strict=True))
        self.outputs = Signals.about({name: resting[name] for name in noise})
        self.inputs, self.disturbances = Signals.about(physics.inputs), Signals.about(physics.disturbances)
        self.dt = physics.dt
        self._noise_settings = dict(noise), process_noise
        self._physics, self._states = physics, Signals.about(physics.states)
        # A perfect sensor on a state that is already known would make the filter divide by zero.
        self._sensor_noise = (np.array(list(noise.values())) / self.outputs.spread) ** 2 + 1e-12
        self._process_noise = np.full(len(self._states), process_noise**2)
        # Nothing says how fast the states move, so rest is not assumed.
        self._rest = Rest(self, np.ones(self.state_size), np.full(self.state_size, np.inf))

    def __repr__(self) -> str:
        return f"PhysicsModel of {', '.join(self.outputs.names)}\n  {self._physics}"

    @property
    def state_size(self) -> int:
        return len(self._states)

    @property
    def process_variances(self) -> Array:
        return self._process_noise

    @property
    def sensor_variances(self) -> Array:
        return self._sensor_noise

    def accurate_within(self, ranges: Ranges) -> "PhysicsModel":
        """This model, or one that is integrated more finely if its equations are stiff within these ranges."""
        physics = self._physics.accurate_within(ranges)
        return self if physics is self._physics else PhysicsModel(physics, *self._noise_settings)

    def accurate_on(self, *logs: pd.DataFrame) -> "PhysicsModel":
        columns = [log.select_dtypes("number").filter(self.signals.names) for log in logs]
        ends = pd.concat([part.agg(end) for part in columns for end in ("min", "max")]).groupby(level=0)
        return self.accurate_within({str(name): (values.min(), values.max()) for name, values in ends})

    def advance(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> ca.SX:
        following = self._physics.advance(*self._physical(state, inputs, disturbances))
        return self._states.scale_columns(following) + causes.noises

    def read(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> ca.SX:
        outputs = self._physics.observe(*self._physical(state, inputs, disturbances))
        sensors = [self._physics.outputs.index(name) for name in self.outputs.names]
        return self.outputs.scale_columns(outputs[sensors]) + causes.biases

    def place_biases(self, a: Array, b: Array, c: Array) -> Array:
        """Nominal values say little about the states' scales, so each is scaled by how far the inputs move it."""
        controllability = np.hstack([np.linalg.matrix_power(a, power) @ b for power in range(len(a))])
        reach = np.linalg.norm(controllability, axis=1)
        scales = np.where(reach > 1e-9 * reach.max(), reach, 1.0)
        signals = self._physics.advance.sx_in()
        fixed_poles = ca.jacobian(self._physics.advance(*signals), signals[0]).is_constant()
        place = on_slow_modes if fixed_poles else on_physical_states
        return scales[:, None] * place(a * scales / scales[:, None], c * scales)

    def initial_state(self, rows: Array) -> Start:
        return self._rest.state(rows[-1], np.zeros(self.state_size))

    def _physical(self, *scaled: ca.SX) -> list[ca.SX]:
        groups = self._states, self.inputs, self.disturbances
        return [signals.unscale_columns(values) for signals, values in zip(groups, scaled, strict=True)]
