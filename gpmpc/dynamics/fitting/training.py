"""Fitting weights on multi-step error, with a Gaussian prior as the penalty.

A model runs through each record, nudged by an observer. A strong observer makes the problem nearly linear, and a
weak one leaves the error of a free simulation. So a fit starts with the first and ends with the second.

Under feedback the inputs are correlated with past errors, which biases such a fit towards the controller's inverse.
There the errors get an autoregressive noise model, fitted along with the weights. This is the direct
prediction-error method: minimise Σ (D(q) e[k])² over the weights and the monic polynomial D.
"""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import LinAlgError, cho_solve, toeplitz
from scipy.sparse import diags_array

from gpmpc.data.correlation import correlation_time
from gpmpc.dynamics.fitting.recursions import kalman_filter, sensitivities
from gpmpc.dynamics.fitting.series import Series
from gpmpc.gp.belief import Belief
from gpmpc.symbolic import Array

FIRST_STATE_VARIANCE = 4.0
AMPLITUDES = (0.01, 5.0)
LEAST_NOISE = 1e-8
NOISE_ORDER = 8


class Rollout(NamedTuple):
    """A run through the series, with its derivatives at each step.

    The weights begin with those of `features`, state by state. Those of `pushes` follow, and those of `direct`
    are the last.

    Attributes:
        transitions: ∂x[k+1]/∂x[k].
        sensors: ∂y[k]/∂x[k].
        features: What each state's update is linear in.
        pushes: ∂x[k+1]/∂(further weights).
        direct: ∂y[k]/∂(the last weights).
    """

    predictions: Array
    states: Array
    transitions: Array
    sensors: Array
    features: Array
    pushes: Array
    direct: Array


@dataclass(frozen=True, eq=False)
class Prior:
    """A Gaussian on the weights. Each named group is one GP, whose amplitude is learned."""

    mean: Array
    unit_precision: Array
    groups: dict[str, np.ndarray] = field(default_factory=dict)

    def precision(self, amplitudes: dict[str, float]) -> Array:
        """The inverse covariance, with these amplitudes."""
        scales = np.ones(len(self.mean))
        for name, members in self.groups.items():
            scales[members] = amplitudes[name]
        return self.unit_precision / np.outer(scales, scales)


class Normal(NamedTuple):
    """Gauss-Newton's equations for the weights, with each record's first state eliminated.

    The step of those states is `state_steps[:, :, -1] − state_steps[:, :, :-1] @ (the weights' step)`.
    """

    information: Array
    gradient: Array
    state_steps: Array


class Training(ABC):
    """A model's weights on their way to fitting a series.

    `observed` and `without` return copies. The other methods change this one, and some return it for chaining.

    Attributes:
        first_states: A row per record.
        amplitudes: Of the prior's groups.
        strength: The observer's: its process noise over its sensor noise. At zero there is no observer.
        hidden: The rows whose readings do not count.
        noise: Each output's error variance, times the number of steps over which an error lasts.
    """

    def __init__(
        self, series: Series, weights: Array, first_states: Array, prior: Prior, amplitudes: dict[str, float]
    ) -> None:
        self.series, self.weights, self.first_states = series, weights, first_states
        self.prior, self.amplitudes = prior, amplitudes
        self.noise = np.ones(series.readings.shape[1])
        self.strength = 0.0
        self.gains = np.zeros((len(series), first_states.shape[1], len(self.noise)))
        self.hidden = np.zeros(len(series), dtype=bool)
        self._damping, self._scored = 10.0, series.readings

    @abstractmethod
    def roll_out(self, weights: Array, first_states: Array) -> Rollout:
        """Run through the series, with the observer's present gains."""

    def wall(self, weights: Array) -> tuple[float, Array | None]:
        """A further residual that keeps the weights out of a region, and its gradient there."""
        return 0.0, None

    def run(self) -> Rollout:
        """The rollout of the present weights."""
        return self.roll_out(self.weights, self.first_states)

    def errors(self, rollout: Rollout | None = None) -> Array:
        """Readings less predictions, NaN where they do not count."""
        return self._scored - (rollout or self.run()).predictions

    def observed(self, strength: float, series: Series | None = None) -> Self:
        """A copy whose observer has this strength. `series` may lack some of the readings."""
        twin = copy.copy(self)
        twin.strength, twin.series, twin.gains = strength, series or self.series, np.zeros_like(self.gains)
        if strength:
            transitions, sensors = self._observer_model()
            process = np.full(self.first_states.shape[1], strength)
            noise, no_corrections = np.ones(len(self.noise)), np.zeros(sensors.shape[::2])
            arguments = twin.series.readings, no_corrections, process, noise, np.sqrt(process), self.series.edges
            kalman_filter(transitions, sensors, *arguments, twin.gains)
        return twin

    def train(self, rounds: int, iterations: int) -> Self:
        """Alternate between the weights, and the noise and the amplitudes."""
        for _ in range(rounds):
            information = self.descend(iterations, fresh_noise=True)
            self._adjust_amplitudes(information)
        return self

    def descend(self, iterations: int, *, fresh_noise: bool = False) -> Array:
        """Levenberg-Marquardt, damped in the prior's metric. Returns the data's information about the weights."""
        precision, rollout, stalls = self.prior.precision(self.amplitudes), self.run(), 0
        if fresh_noise:
            self.measure_noise(rollout)
        cost = self._cost(self.weights, self.first_states, rollout, precision)
        for _ in range(iterations):
            normal = self.normal_equations(rollout)
            curvature = normal.information + precision
            gradient = normal.gradient - precision @ (self.weights - self.prior.mean)
            excess, slope = self.wall(self.weights)
            if slope is not None:
                curvature, gradient = curvature + np.outer(slope, slope), gradient - excess * slope
            for attempt in range(10):
                step = _solve(curvature + self._damping * precision, gradient)
                state_step = normal.state_steps @ np.append(-step, 0.5 ** max(attempt - 2, 0))
                trial = self.weights + step, self.first_states + state_step
                trial_rollout = self.roll_out(*trial)
                if (trial_cost := self._cost(*trial, trial_rollout, precision)) < cost:
                    break
                self._damping = max(5 * self._damping, 0.05)
            else:
                self._damping = 10.0
                break
            stalls = stalls + 1 if cost - trial_cost < 2e-3 * min(cost, 100) else 0
            (self.weights, self.first_states), rollout, cost = trial, trial_rollout, trial_cost
            self._damping = min(self._damping / 3, 1e4)
            if stalls == 2:
                break
        return normal.information

    def measure_noise(self, rollout: Rollout | None = None) -> Self:
        """Errors that last for many steps carry less information than as many independent ones."""
        errors = [column[np.isfinite(column)] for column in self._innovations(rollout).T]
        self.noise = np.array(
            [max(np.mean(own**2), LEAST_NOISE) * min(correlation_time(own), 1 + len(own) / 10) for own in errors]
        )
        return self

    def jacobian(self, rollout: Rollout) -> Array:
        """By row and output: the prediction's derivative by the weights, and then by the first state."""
        jacobian = np.empty((*rollout.predictions.shape, len(self.weights) + self.first_states.shape[1]))
        parts = rollout.features, rollout.pushes, rollout.direct
        sensitivities(rollout.transitions, rollout.sensors, self.gains, *parts, self.series.edges, jacobian)
        return jacobian

    def normal_equations(self, rollout: Rollout) -> Normal:
        """The equations about this rollout."""
        size, order = len(self.weights), self.first_states.shape[1]
        jacobian, errors = self.jacobian(rollout), self.errors(rollout)
        missing = np.isnan(errors)
        if self.series.closed_loop:
            errors[~missing], jacobian[~missing] = _whitened(errors[~missing], jacobian[~missing])
        errors[missing], jacobian[missing] = 0, 0
        # With one output the noise is a common factor, which spares a pass over the Jacobian.
        if len(self.noise) > 1:
            scales = np.sqrt(self.noise[0] / self.noise)
            jacobian *= scales[:, None]
            errors *= scales
        information, gradient = np.zeros((size, size)), np.zeros(size)
        state_steps = np.empty((len(self.first_states), order, size + 1))
        for record, (start, stop) in enumerate(pairwise(self.series.edges)):
            slopes = jacobian[start:stop].reshape(-1, size + order)
            products, pull = slopes.T @ slopes / self.noise[0], errors[start:stop].ravel() @ slopes / self.noise[0]
            own = products[size:, size:] + np.eye(order) / FIRST_STATE_VARIANCE
            own_pull = pull[size:] - self.first_states[record] / FIRST_STATE_VARIANCE
            state_steps[record] = np.linalg.solve(own, np.column_stack([products[size:, :size], own_pull]))
            explained = products[:size, size:] @ state_steps[record]
            information += products[:size, :size] - explained[:, :-1]
            gradient += pull[:size] - explained[:, -1]
        if not np.isfinite(information.sum()):
            raise LinAlgError("the sensitivities overflowed")
        return Normal(information, gradient, state_steps)

    def belief(self) -> Belief:
        """The joint covariance of all weights, by Laplace's approximation."""
        return Belief.from_information(
            self.prior.precision(self.amplitudes), self.normal_equations(self.run()).information
        )

    def evidence(self) -> tuple[float, float]:
        """−2 log evidence, as the misfit and the charge for complexity.

        The misfit is that of the errors less what their own past predicts, since a noise model would take that.
        """
        rollout, misfit = self.run(), 0.0
        self.measure_noise(rollout)
        for errors in self._innovations(rollout).T:
            windows = sliding_window_view(errors[np.isfinite(errors)], 5)
            fresh = windows[:, -1] - windows[:, :-1] @ np.linalg.lstsq(windows[:, :-1], windows[:, -1])[0]
            misfit += len(fresh) * np.log(max(np.mean(fresh**2), 1e-10))
        precision, surprise = self.prior.precision(self.amplitudes), self.weights - self.prior.mean
        information = self.normal_equations(rollout).information
        narrowing = np.linalg.slogdet(precision + information)[1] - np.linalg.slogdet(precision)[1]
        return misfit, surprise @ precision @ surprise + narrowing

    def without(self, hidden: np.ndarray) -> Self:
        """A copy that is fitted again, blind to the readings in the marked rows."""
        twin = copy.copy(self)
        # The observer still sees them: it only keeps the rollout on track, and they leave the cost.
        twin.hidden, twin._scored = hidden, self.series.without(hidden).readings
        # Few weights are cheap to follow far, and have no prior that would stop them early.
        twin.descend(15 if len(self.weights) < 50 else 4)
        return twin

    def _observer_model(self) -> tuple[Array, Array]:
        rollout = self.run()
        return rollout.transitions, rollout.sensors

    def _innovations(self, rollout: Rollout | None) -> Array:
        """The errors, less what the noise model predicts of them in a closed loop."""
        errors = self.errors(rollout)
        if self.series.closed_loop:
            read = ~np.isnan(errors)
            past, coefficients = _noise_model(errors[read])
            errors[read] -= past @ coefficients
        return errors

    def _cost(self, weights: Array, first_states: Array, rollout: Rollout, precision: Array) -> float:
        if not np.isfinite(rollout.predictions.sum() + weights.sum()):
            return np.inf
        surprise = weights - self.prior.mean
        penalty = surprise @ precision @ surprise + np.sum(first_states**2) / FIRST_STATE_VARIANCE
        return float(np.nansum(self._innovations(rollout) ** 2 / self.noise) + penalty + self.wall(weights)[0] ** 2)

    def _adjust_amplitudes(self, information: Array) -> None:
        """MacKay's rule: a GP's variance is its weights' size, shared among those that the data determine."""
        if not self.prior.groups:
            return
        determined = np.linalg.solve(information + self.prior.precision(self.amplitudes), information).diagonal()
        self.amplitudes = dict(self.amplitudes)
        for name, members in self.prior.groups.items():
            weights, before = self.weights[members], self.amplitudes[name]
            size = weights @ self.prior.unit_precision[np.ix_(members, members)] @ weights
            amplitude = np.sqrt(abs(size) / max(determined[members].sum(), 1e-6))
            self.amplitudes[name] = float(np.clip(np.clip(amplitude, before / 3, 3 * before), *AMPLITUDES))


def _noise_model(errors: Array) -> tuple[Array, Array]:
    """The past errors, with a column for each lag, and the coefficients that best predict the errors from them."""
    order = min(NOISE_ORDER, 1 + len(errors) // 30)
    past = toeplitz(np.r_[0, errors[:-1]], np.zeros(order))
    return past, _regress(past, errors)


def _whitened(errors: Array, slopes: Array) -> tuple[Array, Array]:
    """D(q) e for the best D, and its slopes as D follows the weights (variable projection)."""
    past, coefficients = _noise_model(errors)
    offsets = -np.arange(len(coefficients) + 1)
    filtered = diags_array(np.r_[1, -coefficients], offsets=offsets, shape=(len(errors),) * 2) @ slopes
    return errors - past @ coefficients, filtered - past @ _regress(past, filtered)


def _regress(regressors: Array, values: Array) -> Array:
    gram = regressors.T @ regressors
    return np.linalg.solve(gram + (1e-10 * gram[0, 0] + 1e-300) * np.eye(len(gram)), regressors.T @ values)


def _solve(matrix: Array, vector: Array) -> Array:
    """A step of zero where rounding has left the matrix indefinite, so that the damping rises."""
    try:
        return cho_solve((np.linalg.cholesky(matrix).T, False), vector, check_finite=False)
    except LinAlgError:
        return np.zeros(len(vector))
