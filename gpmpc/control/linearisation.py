"""What the controller derives once from the model's linearisation: terminal cost, reaction time, gains."""

from typing import NamedTuple

import casadi as ca
import numpy as np
from scipy.linalg import null_space, solve_discrete_are

from gpmpc.control.quantities import Quantities
from gpmpc.dynamics.estimator import drift_for_gain
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.stages import constants
from gpmpc.errors import SettingsError
from gpmpc.symbolic import Array, columns

RICCATI_STEPS = 2000
DISCOUNT = 0.999
"""No input moves a bias, so without a discount its cost would be infinite."""


class Linearisation(NamedTuple):
    """x[k+1] = a x[k] + b u[k] + g e[k] and y[k+1] = c x[k] + d u[k] + h e[k], with the variances of e.

    y holds the outputs, and then the formulas.
    """

    a: Array
    b: Array
    c: Array
    d: Array
    g: Array
    h: Array
    variances: Array

    @classmethod
    def at_center(cls, model: Model, quantities: Quantities) -> "Linearisation":
        """The model about its signals' typical values, in internal units."""
        state = model.initial_state(np.zeros((1, len(model.signals)))).mean
        at = state, 0 * model.inputs.center, columns(0 * model.disturbances.center, 2), 0 * model.bias_drift
        state, inputs, disturbances, biases = (ca.MX(ca.DM(value)) for value in at)
        stages = model.stepper.stages(constants(model), state, inputs, disturbances, biases)
        _, (gradient,), (gain,), variances, *_ = quantities.stages(stages, inputs, disturbances)
        jacobian, gains, variances = (ca.evalf(value).full().T for value in (gradient, gain, variances))
        if not np.isfinite(jacobian).all():
            raise SettingsError("The model or a formula has no derivative at the typical values. Smooth it there.")
        size = [model.state_size]
        (a, b), (c, d) = (np.hsplit(rows, size) for rows in np.vsplit(jacobian, size))
        g, h = np.vsplit(gains, size)
        return cls(a, b, c, d, g, h, variances[0])

    def drift_for_gain(self, gain: float, biases: int) -> Array:
        """The random walk of each bias that makes the estimator follow it at about this rate.

        The rate depends on all the noise through which a bias is seen. So every error is expressed as the
        bias that would move the readings as much, on the time scale of that rate.
        """
        if not gain:
            return np.zeros(biases)
        # The transfer functions are compared at a distance `gain` from z = 1, clear of any unstable real pole.
        z = 1 + gain * (1j if np.abs(np.linalg.eigvals(self.a)).max() > 1 + gain / 2 else 1)
        response = self.c @ np.linalg.lstsq(z * np.eye(len(self.a)) - self.a, self.g)[0] + self.h
        response = response[:biases]
        return drift_for_gain(gain, np.abs(np.linalg.lstsq(response[:, :biases], response)[0]) ** 2 @ self.variances)

    def dead_time(self, output: int) -> int:
        """For how many steps the inputs have no effect at all on an output. Zero if they never have one."""
        return int(self.step_responses(output, len(self.a) + 1).any(axis=1).argmax())

    def reaction_steps(self, output: int, authority: Array) -> int:
        """The first step by which the inputs can shift an output by more than its spread.

        `authority` holds how far each input can have moved, with a row for each step but the last. An inverse
        response does not count: a limit kept through it would drive the input ever further the wrong way.
        """
        responses = self.step_responses(output, len(authority) + 1)
        early, final = responses[:-1], responses[-1]
        wrong_way = np.maximum(-np.sign(final) * early, 0)
        inverse = (wrong_way > 0) & (np.abs(final) > wrong_way.max(axis=0, initial=0) / 2)
        shifts = np.sum(np.abs(early) * ~inverse * authority, axis=1)
        return int(np.argmax(np.r_[shifts > np.sqrt(self.h[output] ** 2 @ self.variances), True])) + 1

    def feedback_gain(self, weights: Array, biases: int) -> Array:
        """LQR's K, for u = K (x, biases), with these weights on the squares of (y, u)."""
        states, inputs = self.b.shape
        a = np.block([[self.a, self.g[:, :biases]], [np.zeros((biases, states)), np.eye(biases)]]) * DISCOUNT
        b = np.vstack([self.b, np.zeros((biases, inputs))]) * DISCOUNT
        costly = np.vstack([np.hstack([self.c, self.h[:, :biases], self.d]), np.eye(inputs, len(a) + inputs, len(a))])
        cost = costly.T * weights @ costly + 1e-9 * weights.max() * np.eye(len(a) + inputs)
        (q, s), (_, r) = (np.hsplit(rows, [len(a)]) for rows in np.vsplit((cost + cost.T) / 2, [len(a)]))
        try:
            value = solve_discrete_are(a, b, q, r, s=s)
        except np.linalg.LinAlgError:
            raise SettingsError("No feedback can steady this model at its typical values. Leave lqr out.") from None
        return -np.linalg.solve(r + b.T @ value @ b, b.T @ value @ a + s.T)

    def terminal_factor(self, tracking: Array, move_weights: Array) -> Array:
        """F, such that |F (x[N] − x[N−1], r[N])|² is LQR's cost from the horizon's end on.

        The residuals are r = tracking × (y, u) − targets. The last change of state and the last residuals fix
        the distance to the best steady state, so F needs no target and no bias, and is zero at rest on target.
        """
        states, inputs = self.b.shape
        to_residuals = tracking @ np.block([[self.c, self.d], [np.zeros((inputs, states)), np.eye(inputs)]])
        to_state = np.hstack([self.a, self.b])
        to_change = to_state - np.eye(states, states + inputs)
        # The distance in (x[N−1], u[N−1]): it explains the change exactly, and the residuals as far as it can.
        from_change, steady = np.linalg.pinv(to_change), null_space(to_change)
        from_residuals = steady @ np.linalg.pinv(to_residuals @ steady, rtol=1e-8)
        distance = np.hstack([from_change - from_residuals @ to_residuals @ from_change, from_residuals])

        step = np.vstack([to_state, np.eye(inputs, states + inputs, states)])
        values, axes = np.linalg.eigh(_cost_to_go(step, to_residuals, move_weights))
        kept = values > 1e-12 * values[-1]
        return (axes[:, kept] * np.sqrt(values[kept])).T @ step @ distance

    def step_responses(self, output: int, steps: int) -> Array:
        """An output's change after each step (rows) for which an input (columns) is held one higher."""
        state, responses = np.zeros_like(self.b), []
        for _ in range(steps):
            responses.append(self.c[output] @ state + self.d[output])
            state = self.a @ state + self.b
        return np.array(responses)


def _cost_to_go(step: Array, to_residuals: Array, move_weights: Array) -> Array:
    """LQR's value matrix on (x[k], u[k−1]), with the input's change as the control.

    Iterating needs no stabilising solution, of which there is none when an input or a mode has no cost.
    """
    held = slice(len(step) - len(move_weights), None)
    value = np.zeros_like(step)
    for _ in range(RICCATI_STEPS):
        ahead = to_residuals.T @ to_residuals + step.T @ value @ step
        curvature = ahead[held, held] + np.diag(move_weights + 1e-9)
        improved = ahead - ahead[:, held] @ np.linalg.solve(curvature, ahead[held])
        change, value = np.abs(improved - value).max(), (improved + improved.T) / 2
        # A mode that grows and that no input reaches has no finite cost; stop before it overflows.
        if change <= 1e-10 * np.abs(value).max() or change > 1e8:
            break
    return value
