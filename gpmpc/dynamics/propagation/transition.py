"""What a method of propagation works with: one step of a model, and the moments that it carries through it."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import casadi as ca
import numpy as np
from scipy.linalg import block_diag

from gpmpc.dynamics.propagation.first_order import linearised
from gpmpc.dynamics.stages import load_arrays
from gpmpc.symbolic import Array, Workspace

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model


class Moments(NamedTuple):
    """Values that are `mean + lasting @ ξ` plus an error of covariance `fresh`, in internal units.

    ξ is the error of the model's weights. It is standard normal, and the same at every step.
    """

    mean: Array
    fresh: Array
    lasting: Array

    @property
    def covariance(self) -> Array:
        """Of both errors together."""
        return self.fresh + self.lasting @ self.lasting.T


class Tangent(NamedTuple):
    """A step's results, their derivatives with a row per result, and the covariance of the noise that it adds."""

    value: Array
    by_state: Array
    by_weights: Array
    noise: Array
    by_gps: Array


class Transition:
    """One step from a state, which holds the biases too, to the next state, the readings and the inputs applied.

    Attributes:
        root: S, such that the weights' error is Sᵀξ. It is that of `draw`, which leaves out the large changes
            that cancel only to first order.
    """

    def __init__(self, model: "Model") -> None:
        self._space = space = Workspace()
        self.use(model)
        size = model.state_size + len(model.outputs)
        space.add("disturbances", np.zeros((len(model.disturbances), 2)))
        self._gain = space.add("gain", np.zeros((len(model.inputs), size)))
        for name, length in {"state": size, "inputs": len(model.inputs), "drift": len(model.outputs)}.items():
            space.add(name, np.zeros(length))
        step = linearised(model, space.symbol, *map(space.symbol, ("state", "inputs", "disturbances", "gain")))
        self._evaluate = space.routine(
            value=step.mean,
            by_state=step.from_estimate.T,
            by_weights=step.from_weights.T,
            noise=step.noise,
            by_gps=ca.densify(step.from_errors)[step.gps, :].T,
        )

    def use(self, model: "Model", weights: Array | None = None) -> None:
        """Go on with another model of the same structure, or with other weights."""
        if model is not getattr(self, "model", None):
            self.model, self.root = model, block_diag(np.zeros((0, 0)), *model.draw_roots)
            load_arrays(model, self._space, lasting_apart=True)
        self.weights = model.weights if weights is None else weights

    def plan(self, state: Array, inputs: Array, disturbances: Array, gain: Array, drift: Array) -> None:
        """The step applies `inputs + gain @ (its own state − state)`. `disturbances` has a row for each of its ends."""
        self._planned_state, self._planned_inputs = state, inputs
        self._space["disturbances"].T[:], self._gain[:], self._space["drift"][:] = disturbances, gain, drift

    def signals(self, state: Array) -> tuple[Array, Array]:
        """The (x, u, d) that the GPs look at in this state, and their derivative by it."""
        states, disturbances = self.model.state_size, self._space["disturbances"][:, 0]
        slopes = np.vstack([np.eye(states, len(state)), self._gain, np.zeros((len(disturbances), len(state)))])
        return np.r_[state[:states], self._inputs(state), disturbances], slopes

    def __call__(self, state: Array, errors: Array | None = None) -> Tangent:
        """The step from one state, with the weights moved by these `errors`, a value of ξ."""
        space = self._space
        space["state"][:], space["inputs"][:] = state, self._inputs(state)
        space["weights"][:] = self.weights if errors is None else self.weights + errors @ self.root
        self._evaluate.run()
        value = space["value"].copy()
        by_state, by_weights, noise, by_gps = (space[name].reshape(len(value), -1) for name in Tangent._fields[1:])
        return Tangent(value, by_state.copy(), by_weights @ self.root.T, noise.copy(), by_gps.copy())

    def _inputs(self, state: Array) -> Array:
        return self._planned_inputs + self._gain @ (state - self._planned_state)


Propagation = Callable[[Transition, Moments], Moments]
"""From the moments of a state, to those of the results of one step from it."""


class Axes:
    """A state's uncertainty as `mean + root @ t`, with ξ = `errors @ t` + e. Here t is white, and independent of e."""

    def __init__(self, moments: Moments) -> None:
        variances, axes = np.linalg.eigh(moments.covariance)
        uncertain = variances > 1e-12 * variances[-1] + 1e-300
        stds, axes = np.sqrt(variances[uncertain]), axes[:, uncertain]
        self.root, self.errors = axes * stds, moments.lasting.T @ axes / stds

    @cached_property
    def count(self) -> int:
        """The length of t."""
        return self.root.shape[1]

    def left_over(self, by_weights: Array) -> Array:
        """The covariance of `by_weights @ e` with ξ."""
        return by_weights - by_weights @ self.errors @ self.errors.T

    def moments(self, mean: Array, by_axes: Array, by_weights: Array, rest: Array) -> Moments:
        """Those of `mean + by_axes @ t + by_weights @ e`, plus an uncorrelated error of covariance `rest`."""
        left_over = self.left_over(by_weights)
        lasting = by_axes @ self.errors.T + left_over
        return Moments(mean, by_axes @ by_axes.T + left_over @ by_weights.T + rest - lasting @ lasting.T, lasting)
