"""The optimal control problem, described once for every solver.

A trajectory has one column per step k, which holds (x[k+1], y[k+1], u[k]) in internal units. The problem is

    minimise    |residuals(trajectory)|² + prices · trajectory + a penalty on each limit's excess
    subject to  the model's steps, the inputs' bounds and their rate limits.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import casadi as ca
import numpy as np

from gpmpc.control.actuators import Bounds, checked_bounds, checked_rate
from gpmpc.control.blocking import Blocks, blocking_matrix
from gpmpc.control.chance import Chance
from gpmpc.control.linearisation import Linearisation
from gpmpc.control.objective import Maximize, Minimize, Move, Term, Track, signal_spreads
from gpmpc.control.spread import reading_variances
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.stages import Stages, load_arrays
from gpmpc.errors import require_known
from gpmpc.symbolic import Array, Workspace, columns, sparse

PENALTY = 1e3
"""An excess s over a limit costs PENALTY × (s + s²), where the objective's weights sum to one."""

NEGLIGIBLE = 1e-5
"""A multiplier or an excess below this, in internal units, is a solver's rounding."""


class Outcome(NamedTuple):
    """How a solve ended."""

    ok: bool
    status: str
    iterations: int


class Solver(Protocol):
    """Improves the workspace's `trajectory` in place, and fills in its `stds`, `back_offs`, `multipliers`, `excess`."""

    def solve(self) -> Outcome:
        """Solve the problem as the workspace now states it."""

    def reset(self) -> None:
        """Forget what earlier solves taught."""


class Side(NamedTuple):
    """One limit of a chance constraint: sign × (reading − limit) is positive beyond it."""

    constraint: int
    output: int
    sign: float
    limit: float


class Problem:
    """The problem's structure, and the workspace that holds its numbers.

    A controller writes `estimate`, `covariance` and `drift` as the estimator has them, the `quantiles` of
    the limits, and in physical units `last_inputs`, `disturbances`, `targets`, `limits`, `low` and `high`.

    Attributes:
        enforced: Which entries of the limits (rows) by steps (columns), flattened, the plan must keep.
    """

    def __init__(
        self,
        model: Model,
        horizon: int,
        objective: tuple[Term, ...],
        constraints: tuple[Chance, ...],
        *,
        bounds: Bounds,
        rate_limits: Mapping[str, float],
        blocks: Blocks | None,
        terminal_cost: bool,
        feedback_delay: int | None,
    ) -> None:
        inputs = model.inputs
        require_known([*bounds, *rate_limits], inputs.names, "input")
        require_known([chance.signal for chance in constraints], model.outputs.names, "output")
        self.model, self.horizon = model, horizon
        self.blocking = blocking_matrix(blocks, inputs.names, horizon)
        self.bounds = np.array([checked_bounds(*named) for named in inputs.ranges(bounds).items()])
        self.rates = np.array([checked_rate(name, rate_limits.get(name, np.inf)) for name in inputs.names])
        self.tracks = [term for term in objective if isinstance(term, Track)]
        self.sides = [
            Side(index, model.outputs.names.index(chance.signal), sign, limit)
            for index, chance in enumerate(constraints)
            for sign, limit in chance.sides
        ]
        self.output_rows = slice(model.state_size, model.state_size + len(model.outputs))
        self.input_rows = slice(self.output_rows.stop, self.output_rows.stop + len(inputs))
        self._weigh(objective)

        self.linear = linear = Linearisation.at_center(model)
        reach = np.minimum(np.ptp(self.bounds, axis=1) / 2, np.outer(np.arange(1, horizon), self.rates))
        authority = np.minimum(reach / inputs.spread, 10.0)
        reactions = [linear.reaction_steps(side.output, authority) for side in self.sides]
        self.feedback_delay = feedback_delay or max(reactions, default=1)
        # Before the inputs can act, a limit would only slam them to their bounds for a gain below the noise.
        enforced = np.arange(1, horizon + 1) >= np.array(reactions)[:, None]
        self.enforced = np.flatnonzero(enforced.T).tolist()
        self._terminal: Array = np.zeros((0, model.state_size + len(self.tracks)))
        if terminal_cost and self.tracks:
            self._terminal = linear.terminal_factor(self._tracking, self._move_weights)
        self.space = self._workspace()

    def inputs_of(self, decided: ca.MX) -> ca.MX:
        """Every step's inputs, from the decided values."""
        return ca.reshape(ca.mtimes(sparse(self.blocking), decided), -1, self.horizon)

    def decided_in(self, trajectory: ca.MX) -> ca.MX:
        """The decided values nearest to a trajectory's inputs."""
        return ca.vec(trajectory[self.input_rows, :])[self.blocking.argmax(axis=0).tolist(), :]

    def stages(self, trajectory: ca.MX) -> Stages:
        """The model's step from each state of the trajectory, beginning with the estimate."""
        size, estimate = self.model.state_size, self.space.symbol("estimate")
        return self.model.stepper.stages(
            self.space.symbol,
            ca.horzcat(estimate[:size], trajectory[:size, : self.horizon - 1]),
            trajectory[self.input_rows, :],
            self.model.disturbances.scale_columns(self.space.symbol("disturbances")),
            estimate[size:],
        )

    def stds(self, stages: Stages) -> ca.MX:
        """The standard deviation of each output's reading after each step."""
        symbol = self.space.symbol
        return ca.sqrt(reading_variances(stages, symbol("covariance"), symbol("drift"), self.feedback_delay))

    def residuals(self, trajectory: ca.MX) -> ca.MX:
        """Tracking, moves and the terminal cost. They are linear in the trajectory."""
        model, size = self.model, self.model.state_size
        center = np.r_[model.outputs.center, model.inputs.center]
        spread = np.r_[model.outputs.spread, model.inputs.spread]
        picked = (self._tracking != 0).astype(float)
        targets = (self.space.symbol("targets") - columns(picked @ center, self.horizon)) * columns(
            self._tracking @ (1 / spread), self.horizon
        )
        errors = ca.mtimes(sparse(self._tracking), trajectory[size:, :]) - targets
        weighted_moves = np.diag(np.sqrt(self._move_weights))[self._move_weights > 0]
        moves = ca.mtimes(sparse(weighted_moves), self._changes(trajectory[self.input_rows, :]))
        before_last = trajectory[:size, -2] if self.horizon > 1 else self.space.symbol("estimate")[:size]
        ending = ca.vertcat(trajectory[:size, -1] - before_last, errors[:, -1])
        return ca.vertcat(ca.vec(errors), ca.vec(moves), ca.mtimes(sparse(self._terminal), ending))

    def linear_cost(self, trajectory: ca.MX) -> ca.MX:
        """The economic terms."""
        return ca.sum2(ca.mtimes(sparse(self.prices[None]), trajectory[self.model.state_size :, :]))

    def beyond_limits(self, trajectory: ca.MX) -> ca.MX:
        """How far the mean is beyond each limit (rows) after each step (columns)."""
        outputs, chosen = self.model.outputs, [side.output for side in self.sides]
        limits = (self.space.symbol("limits") - ca.DM(outputs.center[chosen])) / ca.DM(outputs.spread[chosen])
        distance = trajectory[self.output_rows, :][chosen, :] - columns(limits, self.horizon)
        return columns([side.sign for side in self.sides], self.horizon) * distance

    def back_offs(self, stds: ca.MX) -> ca.MX:
        """How far the mean must stay inside each limit, shaped like `beyond_limits`."""
        return columns(self.space.symbol("quantiles"), self.horizon) * stds[[side.output for side in self.sides], :]

    def enforced_in(self, by_step: ca.MX) -> ca.MX:
        """The enforced entries of a matrix shaped like `beyond_limits`, as a column."""
        return ca.vec(by_step)[self.enforced, :]

    def by_step(self, enforced: ca.MX) -> ca.MX:
        """The inverse of `enforced_in`, with zeros for the other entries."""
        return sparse(np.eye(len(self.sides) * self.horizon)[:, self.enforced]) @ enforced

    def decided_bounds(self) -> tuple[ca.MX, ca.MX]:
        """The least and the greatest of each decided value."""
        owners = (self.blocking.argmax(axis=0) % len(self.model.inputs)).tolist()
        low, high = (self.model.inputs.scale_columns(self.space.symbol(end))[owners, :] for end in ("low", "high"))
        return low, high

    def limited_changes(self, decided: ca.MX) -> tuple[ca.MX, Array]:
        """The changes of input that have a rate limit, and the greatest size of each."""
        inputs, symbol = self.model.inputs, self.space.symbol
        # An input that was outside its bounds returns to them at once, and its rate counts from there.
        start = ca.fmin(ca.fmax(symbol("last_inputs"), symbol("low")), symbol("high"))
        rates = np.tile(self.rates / inputs.spread, self.horizon)
        rows = [int(row) for row in self.blocking.argmax(axis=0) if np.isfinite(rates[row])]
        return ca.vec(self._changes(self.inputs_of(decided), start))[rows, :], rates[rows]

    def _changes(self, inputs: ca.MX, start: ca.MX | None = None) -> ca.MX:
        first = self.model.inputs.scale_columns(self.space.symbol("last_inputs") if start is None else start)
        return inputs - ca.horzcat(first, inputs[:, : self.horizon - 1])

    def _weigh(self, objective: tuple[Term, ...]) -> None:
        """Turn the terms into weights on (y, u) in internal units, which sum to one in any physical units."""
        spreads = signal_spreads(self.model)
        weights = np.array([term.relative_weight(spreads[term.signal]) for term in objective])
        tracking, moves, self.prices = [], np.zeros(len(spreads)), np.zeros(len(spreads))
        for term, weight in zip(objective, weights / weights.sum(), strict=True):
            signal = np.array([name == term.signal for name in spreads], dtype=float)
            match term:
                case Track():
                    tracking.append(np.sqrt(weight) * signal)
                case Move():
                    moves += weight * signal
                case Minimize() | Maximize():
                    self.prices += term.sign * weight * signal
        self._tracking = np.reshape(tracking, (-1, len(spreads)))
        self._move_weights = moves[len(self.model.outputs) :]

    def _workspace(self) -> Workspace:
        model, horizon, sides = self.model, self.horizon, len(self.sides)
        estimated = model.state_size + len(model.bias_drift)
        shapes = {
            "estimate": (estimated,),
            "covariance": (estimated, estimated),
            "drift": (len(model.bias_drift),),
            "last_inputs": (len(model.inputs),),
            "low": (len(model.inputs),),
            "high": (len(model.inputs),),
            "disturbances": (len(model.disturbances), horizon + 1),
            "targets": (len(self.tracks), horizon),
            "limits": (sides,),
            "quantiles": (sides,),
            "trajectory": (self.input_rows.stop, horizon),
            "stds": (len(model.outputs), horizon),
            "multipliers": (sides, horizon),
            "back_offs": (sides, horizon),
            "excess": (sides, horizon),
        }
        space = Workspace()
        load_arrays(model, space)
        for name, shape in shapes.items():
            space.add(name, np.zeros(shape))
        return space
