"""A user's own equations, and the model that they make without any GP."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from gpmpc.data.signals import Signals, distinct_names
from gpmpc.dynamics.model import Model, Stages
from gpmpc.errors import SettingsError, require_known, unknown
from gpmpc.symbolic import Array, columns

Named = Mapping[str, ca.SX]
Equations = Callable[[Named], Named]
"""From the states, inputs and disturbances by name, to expressions by name."""


_USE_CASADI = "Use casadi.sqrt, casadi.fmax, casadi.if_else and the like, not the math module, max or if."


def smooth_positive(value: ca.SX, width: float) -> ca.SX:
    """max(value, 0) with its corner rounded over `width`, so that it can be differentiated."""
    return (value + ca.sqrt(value**2 + width**2)) / 2


def runge_kutta(rates: Equations, dt: float, substeps: int = 1) -> Equations:
    """The update that integrates `rates` over `dt` with the classical fourth-order method."""

    def update(values: Named) -> Named:
        h = dt / substeps

        def moved(slopes: Named, time: float) -> Named:
            return {**values, **{name: values[name] + time * slope for name, slope in slopes.items()}}

        for _ in range(substeps):
            k1 = rates(values)
            k2 = rates(moved(k1, h / 2))
            k3 = rates(moved(k2, h / 2))
            k4 = rates(moved(k3, h))
            values = moved({name: k1[name] + 2 * (k2[name] + k3[name]) + k4[name] for name in k1}, h / 6)
        return values

    return update


@dataclass(frozen=True, eq=False)
class Physics:
    """x[k+1] = advance(x[k], u[k], d[k]) and y[k] = observe(x[k], u[k−1], d[k]), in physical units.

    `states`, `inputs` and `disturbances` map each name to its nominal value.
    """

    states: Mapping[str, float]
    inputs: Mapping[str, float]
    disturbances: Mapping[str, float]
    outputs: tuple[str, ...]
    dt: float
    advance: ca.Function
    observe: ca.Function

    @classmethod
    def from_equations(
        cls,
        update: Equations,
        outputs: Equations,
        *,
        states: Mapping[str, float],
        inputs: Mapping[str, float],
        disturbances: Mapping[str, float] | None = None,
        dt: float,
    ) -> "Physics":
        """Compile equations written with CasADi. For an ODE, pass `runge_kutta(rates, dt)` as `update`."""
        disturbances = dict(disturbances or {})
        groups = distinct_names(states=states, inputs=inputs, disturbances=disturbances)
        symbols = {name: ca.SX.sym(name) for group in groups for name in group}
        arguments = [ca.vertcat(ca.SX(0, 1), *(symbols[name] for name in group)) for group in groups]
        try:
            following, read = update(symbols), outputs(symbols)
        except KeyError as error:
            raise SettingsError(unknown(error.args[0], symbols, "signal in the equations")) from error
        except RuntimeError as error:
            raise SettingsError(f"The equations cannot be compiled. {_USE_CASADI}") from error
        if missing := [name for name in states if name not in following]:
            raise SettingsError(f"The update gives no next value for {missing}. Return one for every state.")
        distinct_names(outputs=read, inputs=inputs, disturbances=disturbances)
        advance = ca.Function("advance", arguments, [ca.vcat([following[name] for name in states])], {"cse": True})
        observe = ca.Function("observe", arguments, [ca.vcat(list(read.values()))])
        nominal = [list(group.values()) for group in (states, inputs, disturbances)]
        if not (advance(*nominal).is_regular() and observe(*nominal).is_regular()):
            raise SettingsError(f"The equations are not finite at the nominal values. Check those. {_USE_CASADI}")
        return cls(dict(states), dict(inputs), disturbances, tuple(read), dt, advance, observe)

    def with_outputs_for_states(self, names: Sequence[str]) -> "Physics":
        """The same equations, with each state also an output under the corresponding name."""
        arguments = self.observe.sx_in()
        observe = ca.Function("observe", arguments, [ca.vertcat(self.observe(*arguments), arguments[0])])
        return replace(self, outputs=(*self.outputs, *names), observe=observe)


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
        nominal = [list(group.values()) for group in (physics.states, physics.inputs, physics.disturbances)]
        resting = dict(zip(physics.outputs, physics.observe(*nominal).full().ravel(), strict=True))
        self.outputs = _about({name: resting[name] for name in noise})
        self.inputs, self.disturbances = _about(physics.inputs), _about(physics.disturbances)
        self.dt = physics.dt
        self._states = _about(physics.states)
        # A perfect sensor on a state that is already known would make the filter divide by zero.
        self._sensor_noise = (np.array(list(noise.values())) / self.outputs.spread) ** 2 + 1e-12
        self._process_noise = np.full(len(self._states), process_noise**2)
        self._read, self._step = self._compile(physics)

    @property
    def state_size(self) -> int:
        return len(self._states)

    @property
    def bias_drift(self) -> Array:
        return np.zeros(len(self.outputs))

    def initial_state(self, outputs: Array, inputs: Array, disturbances: Array) -> tuple[Array, Array]:
        # Gauss-Newton from the nominal state, with a prior of one spread.
        read, state = np.isfinite(outputs), np.zeros(self.state_size)
        for _ in range(5):
            expected, slopes = (value.full()[read] for value in self._read(state, inputs, disturbances))
            gain = np.linalg.solve(slopes @ slopes.T + np.diag(self._sensor_noise[read]), slopes).T
            state = gain @ (outputs[read] - expected[:, 0] + slopes @ state)
        left = np.eye(self.state_size) - gain @ slopes
        return state, left @ left.T + (gain * self._sensor_noise[read]) @ gain.T

    def stages(self, states: ca.MX, inputs: ca.MX, disturbances: ca.MX, biases: ca.MX) -> Stages:
        count, size = states.shape[1], self.state_size + len(self.outputs)
        arguments = states, inputs, disturbances[:, :count], disturbances[:, 1:], columns(biases, count)
        results, gradients, gains = self._step.map(count)(*arguments)
        variances = ca.MX(columns(np.r_[self._sensor_noise, self._process_noise], count))
        return Stages(results, ca.horzsplit(gradients, size), ca.horzsplit(gains, size), variances)

    def error_loadings(self, state: ca.MX, inputs: ca.MX, disturbances: ca.MX) -> ca.MX:
        return ca.MX.zeros(1, len(self.outputs) + self.state_size)

    def _compile(self, physics: Physics) -> tuple[ca.Function, ca.Function]:
        """The readings and the step in internal units, each with its derivatives."""
        groups = self._states, self.inputs, self.disturbances, self.disturbances
        scaled = [ca.SX.sym("scaled", len(group)) for group in groups]
        x, u, d, next_d = (group.center + value * group.spread for group, value in zip(groups, scaled, strict=True))
        sensors = [physics.outputs.index(name) for name in self.outputs.names]

        def readings(*arguments: ca.SX) -> ca.SX:
            return self.outputs.scale_columns(physics.observe(*arguments)[sensors])

        now = readings(x, u, d)
        read = ca.Function("read", scaled[:3], [now, ca.jacobian(now, scaled[0])])

        sensor_error, state_error = ca.SX.sym("sensor", len(sensors)), ca.SX.sym("state", self.state_size)
        following = physics.advance(x, u, d) + state_error * self._states.spread
        result = ca.vertcat(self._states.scale_columns(following), readings(following, u, next_d) + sensor_error)
        slopes = [ca.densify(ca.jacobian(result, ca.vcat(by)).T) for by in (scaled[:2], [sensor_error, state_error])]
        expressions = ca.substitute([result, *slopes], [state_error], [ca.SX.zeros(self.state_size)])
        return read, ca.Function("step", [*scaled, sensor_error], expressions)


def _about(nominal: Mapping[str, float]) -> Signals:
    center = np.array(list(nominal.values()), dtype=float)
    unlimited = np.full(len(center), np.inf)
    return Signals(tuple(nominal), center, np.where(center == 0, 1.0, np.abs(center) / 10), -unlimited, unlimited)
