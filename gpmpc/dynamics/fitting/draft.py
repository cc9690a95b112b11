"""One output's response while it is being fitted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from gpmpc.dynamics.fitting.recursions import roll_out
from gpmpc.dynamics.fitting.series import Series
from gpmpc.dynamics.fitting.training import Prior, Rollout, Training
from gpmpc.dynamics.response import CORNER, CURVE, CURVE_RATE, NO_LIMIT, Response
from gpmpc.gp.conditioning import choose_basis
from gpmpc.symbolic import Array

KNOTS = 16
LINEAR_SPREAD = 0.7
"""The prior's standard deviation of a linear weight about its start, in typical steps of its state."""

FIRST_AMPLITUDE = 0.5


@dataclass(frozen=True)
class Design:
    """Which GPs a response gets.

    Attributes:
        state: What the GP on the state's update looks at: `"x"`, `"xu"`, or `""` for no such GP.
        most_weights: Of that GP, over all states.
    """

    state: str = ""
    inputs: bool = False
    output: bool = False
    lengthscale: float = 2.0
    limits: tuple[float, float] = (-NO_LIMIT, NO_LIMIT)
    most_weights: int = 130


class Draft(Training):
    """A `Response` with its weights, on a series whose given signals are already delayed."""

    def __init__(
        self,
        series: Series,
        response: Response,
        weights: Array,
        first_states: Array,
        design: Design,
        amplitudes: dict[str, float],
        spread: float = LINEAR_SPREAD,
    ) -> None:
        self.response, self.design, self.parts = response, design, response.parts
        prior = _prior(response, weights, spread)
        amplitudes = {name: amplitudes.get(name, FIRST_AMPLITUDE) for name in prior.groups}
        super().__init__(series, weights, first_states, prior, amplitudes)

    @classmethod
    def linear(cls, series: Series, delays: tuple[int, ...], update: Array, readout: Array) -> "Draft":
        """From (A, B, c) and (C, e), with the first states that fit best."""
        response, first_states = (
            Response.linear(delays, np.ones(len(update))),
            np.zeros((len(series.edges) - 1, len(update))),
        )
        draft = cls(series, response, np.r_[update.ravel(), readout], first_states, Design(), {})
        draft.noise[:] = 1e-4
        draft.first_states = draft.normal_equations(draft.run()).state_steps[:, :, -1].copy()
        return draft

    @cached_property
    def _input_features(self) -> Array:
        """By row, given signal and knot."""
        pairs = zip(self.response.input_knots, self.series.given.T, strict=True)
        return np.stack([CURVE(knots[:, None], values[None]).T for knots, values in pairs], axis=1)

    def roll_out(self, weights: Array, first_states: Array) -> Rollout:
        response, series, parts = self.response, self.series, self.parts
        order, rows, linear = response.order, len(series), parts.linear.shape[1]
        update = weights[: order * (linear + len(response.basis))].reshape(order, -1)
        readout = weights[parts.readout[0] :]
        features, direct = np.empty((rows, update.shape[1])), np.empty((rows, len(readout)))
        features[:, order : linear - 1], features[:, linear - 1] = series.given, 1.0
        pushes = np.empty((rows, order, 0))
        if parts.input_gps.size:
            features[:, order : linear - 1] += np.einsum("kaj,aj->ka", self._input_features, weights[parts.input_gps])
            pushes = (update[:, order : linear - 1, None] * self._input_features[:, None]).reshape(rows, order, -1)
        transitions, sensors, predictions = np.empty((rows, order, order)), np.empty((rows, order)), np.empty(rows)
        roll_out(
            update,
            readout,
            response.basis.T.copy(),
            1 / response.lengthscale,
            response.output_knots,
            CURVE_RATE,
            np.array(response.limits),
            CORNER,
            series.given,
            series.readings[:, 0],
            self.gains[:, :, 0],
            series.edges,
            first_states,
            features,
            direct,
            transitions,
            sensors,
            predictions,
        )
        states = features[:, :order]
        return Rollout(predictions[:, None], states, transitions, sensors[:, None], features, pushes, direct[:, None])

    def wall(self, weights: Array) -> tuple[float, Array | None]:
        """The linear part is all that is left far from the data, so it must not grow."""
        positions, steepness = self.parts.linear[:, : self.response.order], 3.0 * len(self.series)
        poles, modes = np.linalg.eig(weights[positions])
        fastest = np.abs(poles).argmax()
        excess = abs(poles[fastest]) - (1 - 0.2 / len(self.series))
        if excess <= 0:
            return 0.0, None
        slope = np.zeros(len(weights))
        slope[positions] = np.real(
            np.outer(np.linalg.pinv(modes)[fastest], modes[:, fastest]) / np.sign(poles[fastest])
        )
        return steepness * excess, steepness * slope

    def redesigned(self, design: Design, spread: float = LINEAR_SPREAD) -> "Draft":
        """The same response as nearly as `design` allows, with white states and its GPs laid along their path."""
        old, parts, order, given = self.response, self.parts, self.response.order, self.series.given
        states = self.run().states
        center = states.mean(axis=0)
        to_white, step_sizes = _whitening(states, self.series.steps(states))
        from_white = np.linalg.inv(to_white)
        a, b, c = np.hsplit(self.weights[parts.linear], [order, -1])
        readout, offset = self.weights[parts.readout[:-1]], self.weights[parts.readout[-1]]

        response = replace(
            Response.linear(old.delays, step_sizes), lengthscale=design.lengthscale, limits=design.limits
        )
        state_weights = np.zeros((order, 0))
        if design.state:
            rows = slice(None, None, max(1, len(states) // 1000))
            before = np.hstack([states, given])[rows]
            points = np.hstack([(states[rows] - center) @ to_white.T, given[rows]])
            points = points if design.state == "xu" else points[:, :order]
            kernel = replace(response, basis=points[:0]).kernel
            basis = choose_basis(kernel, 1e-4, points, min(design.most_weights // order, design.most_weights * 2 // 5))
            response, features = replace(response, basis=basis), kernel(basis, points.T)
            learned = to_white @ self.weights[parts.state_gp] @ old.kernel(old.basis, before[:, : old.basis.shape[1]].T)
            normal = features @ features.T + 1e-3 * kernel(basis, basis.T)
            state_weights = np.linalg.solve(normal, features @ learned.T).T

        input_weights, output_weights = self.weights[parts.input_gps], self.weights[parts.output_gp]
        input_knots, output_knots = old.input_knots, old.output_knots
        if design.inputs and not input_knots.size:
            input_knots = np.linspace(
                given.min(axis=0), given.max(axis=0), np.clip(2 * KNOTS // len(old.delays), 5, KNOTS)
            ).T
            input_weights = np.zeros(input_knots.shape)
        if design.output and not output_knots.size:
            levels = states @ readout + offset
            output_knots, output_weights = np.linspace(levels.min() - 0.3, levels.max() + 0.3, KNOTS), np.zeros(KNOTS)

        linear = to_white @ np.column_stack([a @ from_white, b, c[:, 0] + a @ center - center])
        weights = np.r_[
            np.hstack([linear, state_weights]).ravel(),
            input_weights.ravel(),
            readout @ from_white,
            offset + readout @ center,
            output_weights,
        ]
        response = replace(response, input_knots=input_knots, output_knots=output_knots)
        first_states = (self.first_states - center) @ to_white.T
        return Draft(self.series, response, weights, first_states, design, self.amplitudes, spread)

    def on(self, series: Series, first_states: Array | None = None) -> "Draft":
        """The same weights and prior on another series, without an observer."""
        if first_states is None:
            first_states = np.zeros((len(series.edges) - 1, self.response.order))
        draft = Draft(series, self.response, self.weights, first_states, self.design, self.amplitudes)
        draft.prior, draft.noise = self.prior, self.noise
        return draft

    def _observer_model(self) -> tuple[Array, Array]:
        """The linear part, which still holds where the GPs are wrong."""
        order, rows = self.response.order, len(self.series)
        parts = self.parts.linear[:, :order], self.parts.readout[None, :order]
        transitions, sensors = (np.tile(self.weights[part], (rows, 1, 1)) for part in parts)
        return transitions, sensors


def _whitening(states: Array, steps: Array) -> tuple[Array, Array]:
    """A map to states of unit covariance whose steps are uncorrelated too, and the sizes of those steps."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(states.T)))
    to_white = (axes / np.sqrt(np.maximum(variances, 1e-10 * variances[-1] + 1e-14))).T
    steps = steps @ to_white.T
    variances, axes = np.linalg.eigh(steps.T @ steps / len(steps))
    return axes.T @ to_white, np.sqrt(np.maximum(variances, 1e-5))


def _prior(response: Response, weights: Array, spread: float) -> Prior:
    """The GPs' own priors, and for the linear part a weak one about `weights`."""
    parts, basis = response.parts, response.basis

    def gram(kernel: Array) -> Array:
        return kernel + 1e-8 * np.eye(len(kernel))

    update = block_diag(np.eye(parts.linear.shape[1]) / spread**2, gram(response.kernel(basis, basis.T)))
    precision = block_diag(
        np.kron(np.diag(response.step_sizes**-2), update),
        *(gram(CURVE(knots[:, None], knots[None])) for knots in response.input_knots),
        np.eye(len(parts.readout)) / spread**2,
        gram(CURVE(response.output_knots[:, None], response.output_knots[None])),
    )
    named = {
        "state": parts.state_gp,
        "output": parts.output_gp,
        **{f"input {i}": own for i, own in enumerate(parts.input_gps)},
    }
    groups = {name: members.ravel() for name, members in named.items() if members.size}
    mean = weights.copy()
    for members in groups.values():
        mean[members] = 0
    return Prior(mean, precision, groups)
