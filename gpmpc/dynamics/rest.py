"""A first estimate of hidden states, from a single row."""

from typing import TYPE_CHECKING, NamedTuple

import casadi as ca
import numpy as np

from gpmpc.dynamics.stages import load_arrays
from gpmpc.symbolic import Array, Workspace, columns, dot

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model

ITERATIONS = 12


class Start(NamedTuple):
    """A first estimate of the state, with the derivative of its mean by the weights (a row for each)."""

    mean: Array
    covariance: Array
    sensitivity: Array


class Rest:
    """Finds the state that explains a row's readings while changing least.

    Rest only places the mean. The covariance relies on the readings alone, so that a plant which was moving is
    soon caught up with.

    Args:
        model: Whose state it is.
        variances: Of each state, before any reading. A state with none is known.
        step_sizes: Each state's typical change in a step.
    """

    def __init__(self, model: "Model", variances: Array, step_sizes: Array) -> None:
        self._model, self._variances = model, variances
        self._space = space = Workspace()
        load_arrays(model, space)
        for name, size in {
            "state": model.state_size,
            "inputs": len(model.inputs),
            "given": len(model.disturbances),
        }.items():
            space.add(name, np.zeros(size))
        state, inputs, given = map(space.symbol, ("state", "inputs", "given"))
        biases = ca.MX.zeros(len(model.outputs))
        stage = model.stepper.stages(*(arguments := (space.symbol, state, inputs, ca.horzcat(given, given), biases)))
        following = stage.results
        readings = model.stepper.readings(space.symbol, state, inputs, given)
        values = ca.vertcat(readings, (following[: model.state_size] - state) / ca.DM(step_sizes))
        slopes = ca.jacobian(values, state).T
        self._evaluate = space.routine(values=values, slopes=ca.vec(slopes))
        # At rest, the next readings are the present ones. So their derivative serves, less what the step adds to it.
        gains = model.stepper.weight_gains(*arguments, stage)
        of_state, of_readings = gains[:, : model.state_size], gains[:, model.state_size :]
        direct = of_readings - dot(of_state, ca.densify(slopes[:, : len(model.outputs)]))
        by_weights = ca.horzcat(direct, of_state / columns(step_sizes, len(model.weights)).T)
        self._differentiate = space.routine(by_weights=by_weights)

    def state(self, row: Array, prior: Array) -> Start:
        """The estimate from a row of (outputs, inputs, disturbances) and the prior's mean."""
        space, count = self._space, len(self._model.outputs)
        outputs, space["inputs"][:], space["given"][:] = self._model.roles.split(row)
        wanted = np.r_[outputs, np.zeros(len(prior))]
        noise = np.r_[self._model.sensor_variances, np.full(len(prior), 1e-2)]
        used = np.isfinite(wanted)

        def gain(slopes: Array, rows: np.ndarray, noise: Array) -> Array:
            spread = slopes[rows] * self._variances
            return np.linalg.solve(spread @ slopes[rows].T + np.diag(noise[rows]), spread).T

        space["state"][:] = prior
        for iteration in range(ITERATIONS):
            self._evaluate.run()
            slopes = space["slopes"].reshape(len(wanted), -1)
            errors = wanted - space["values"] + slopes @ (space["state"] - prior)
            # The noise starts large, which keeps the first steps short where the model is far from linear.
            softened = noise + 0.1**iteration
            space["state"][:] = prior + gain(slopes, used, softened) @ errors[used]
        read = used & (np.arange(len(used)) < count)
        correction = gain(slopes, read, noise)
        left = np.eye(len(prior)) - correction @ slopes[read]
        covariance = (left * self._variances) @ left.T + (correction * noise[read]) @ correction.T
        # Other weights would have placed the state elsewhere. Without this, their error would count twice.
        self._differentiate.run()
        sensitivity = -space["by_weights"][:, used] @ gain(slopes, used, noise).T
        return Start(space["state"].copy(), covariance, sensitivity)
