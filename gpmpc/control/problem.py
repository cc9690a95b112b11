"""The optimal control problem, described once for every solver.

A trajectory has one column per step k, which holds (x[k+1], y[k+1], u[k]) in internal units. Here y is all that is
predicted, formulas too. The problem is

    minimise    |residuals(trajectory)|² + prices · trajectory + the variance's cost + a penalty on each limit's excess
    subject to  the model's steps, the inputs' bounds and their rate limits.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import casadi as ca
import numpy as np

from gpmpc.control.actuators import Bounds, checked_bounds, checked_rate
from gpmpc.control.blocking import Blocks, blocking_matrix
from gpmpc.control.chance import Chance
from gpmpc.control.formulas import Quantity
from gpmpc.control.held import held_inputs, refusal
from gpmpc.control.linearisation import Linearisation
from gpmpc.control.objective import Maximize, Minimize, Move, Term, Track, Variance
from gpmpc.control.quantities import Quantities
from gpmpc.control.steering import SOFTNESS, Steering
from gpmpc.control.variance import model_variances
from gpmpc.data.signals import Signals
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.stages import Stages, load_arrays
from gpmpc.errors import DataError, SettingsError, require_known
from gpmpc.symbolic import Array, Workspace, columns, sparse

PENALTY = 1e3
"""An excess s over a limit costs PENALTY × (s + s²), where the objective's weights sum to one."""

UNASKED_MOVE = 0.01
"""The weight that guidance multiplies, less once itself, for an input that has no `Move` term."""

NEGLIGIBLE = 1e-5
"""A multiplier or an excess below this, in internal units, is a solver's rounding."""


class Outcome(NamedTuple):
    """How a solve ended."""

    ok: bool
    status: str
    iterations: int


class Solver(Protocol):
    """Improves the workspace's `trajectory` in place, and fills in its `multipliers` and `excess`."""

    def solve(self, deadline: float) -> Outcome:
        """Solve the problem as the workspace now states it, by this time of `time.perf_counter`."""

    def reset(self) -> None:
        """Forget what earlier solves taught."""


class Side(NamedTuple):
    """One limit of a chance constraint: sign × (reading − limit) is positive beyond it.

    Attributes:
        chance: The position of its `Chance` among all.
        quantity: That of what it limits, among all that is predicted.
        reaction: The first step by which the inputs can move its quantity.
    """

    chance: int
    quantity: int
    reaction: int
    sign: float
    limit: float


class Problem:
    """The problem's structure, and the workspace that holds its numbers.

    A controller writes `estimate`, `covariance`, `sensitivity` and `drift` as the estimator has them, the back-offs'
    `factors` and `most_back_offs`, and the variances `disturbance_steps`. In physical units it writes `last_inputs`,
    `disturbances`, `targets`, `limits`, `low` and `high`.

    Attributes:
        signals: What the trajectory holds after the state: all that is predicted, and the inputs.
        fences: (signal, sign) of limits that each step has a value of its own for. They come after the `sides`.
        guide_rows: Further limits, which come last. Like the fences they have no back-off.
        enforced: Which entries of the limits (rows) by steps (columns), flattened, the plan must keep.
        held: The inputs that stay where they are, since the model's log supports no effect of them on the task.
    """

    def __init__(
        self,
        model: Model,
        horizon: int,
        objective: tuple[Term, ...],
        constraints: Sequence[Chance],
        *,
        bounds: Bounds,
        rate_limits: Mapping[str, float],
        blocks: Blocks | None,
        terminal_cost: bool,
        tightened: bool,
        steering: Steering,
        fences: Sequence[tuple[str, float]],
    ) -> None:
        inputs = model.inputs
        require_known([*bounds, *rate_limits], inputs.names, "input")
        for chance in constraints:
            if chance.signal in inputs.names:
                raise SettingsError(f"{chance.signal!r} is an input, which is certain. Give it bounds, not a Chance.")
        self.model, self.horizon, self._tightened, self.fences = model, horizon, tightened, fences
        self.quantities = Quantities(model, [part.signal for part in (*constraints, *objective)])
        self.signals = Signals.join([self.quantities.predicted, inputs])
        self.blocking = blocking_matrix(steering.blocks(blocks, inputs.names), inputs.names, horizon)
        self.bounds = np.array([checked_bounds(*named) for named in inputs.ranges(bounds).items()])
        self.rates = np.array([checked_rate(name, rate_limits.get(name, np.inf)) for name in inputs.names])
        self.tracks = [term for term in objective if isinstance(term, Track)]
        self.output_rows = slice(model.state_size, model.state_size + len(self.quantities.predicted))
        self.input_rows = slice(self.output_rows.stop, self.output_rows.stop + len(inputs))
        self._weigh(objective, steering.move_factors)
        self.guide_rows, self._coordination = steering.rows(self.signals), steering.coordination(self.signals)

        if cause := refusal(model, [*constraints, *objective]):
            raise DataError(f"This model cannot be used for control. {cause}")
        self.held = held_inputs(model, [*constraints, *objective])
        self._free = np.array([name not in self.held for name in inputs.names])
        linear = Linearisation.at_center(model, self.quantities)
        self.linear = linear = linear._replace(b=linear.b * self._free, d=linear.d * self._free)
        self.sides = [
            Side(index, self.row(chance.signal), self._reaction(self.row(chance.signal)), sign, limit)
            for index, chance in enumerate(constraints)
            for sign, limit in chance.sides
        ]
        # Before the inputs can act, a limit would only slam them to their bounds for a gain below the noise.
        firsts = [side.reaction for side in self.sides] + [1] * (len(fences) + len(self.guide_rows))
        enforced = np.arange(1, horizon + 1) >= np.array(firsts)[:, None]
        self.enforced = np.flatnonzero(enforced.T).tolist()
        self._terminal: Array = np.zeros((0, model.state_size + len(self.tracks)))
        if terminal_cost and self.tracks:
            self._terminal = linear.terminal_factor(self._tracking, self._move_weights)
        self.space = self._workspace()
        self.load(model)

    def row(self, quantity: Quantity) -> int:
        """Where one of the task's quantities lies among the `signals`."""
        return self.signals.names.index(self.quantities.names[quantity])

    def load(self, model: Model) -> None:
        """Take the arrays of this model, which has the problem's structure."""
        load_arrays(model, self.space, lasting_apart=True)
        for index, root in enumerate(model.draw_roots):
            self.space.put(f"root {index}", root)

    def inputs_of(self, decided: ca.MX) -> ca.MX:
        """Every step's inputs, from the decided values."""
        return ca.reshape(ca.mtimes(sparse(self.blocking), decided), -1, self.horizon)

    def decided_in(self, trajectory: ca.MX) -> ca.MX:
        """The decided values nearest to a trajectory's inputs."""
        return ca.vec(trajectory[self.input_rows, :])[self.blocking.argmax(axis=0).tolist(), :]

    def disturbances(self) -> ca.MX:
        """In internal units, from now to the horizon."""
        return self.model.disturbances.scale_columns(self.space.symbol("disturbances"))

    def stages(self, trajectory: ca.MX) -> Stages:
        """The model's step from each state of the trajectory, beginning with the estimate, without its errors."""
        (states, biases), inputs, given = self._starts(trajectory), trajectory[self.input_rows, :], self.disturbances()
        stages = self.model.stepper.stages(self.space.symbol, states, inputs, given, biases, errors=False)
        return self.quantities.stages(stages, inputs, given)

    def steps(self, trajectory: ca.MX) -> list[tuple[ca.MX, ca.MX, ca.MX]]:
        """For each step: the state with the biases, the inputs, and the disturbances at both its ends."""
        (states, biases), inputs, given = self._starts(trajectory), trajectory[self.input_rows, :], self.disturbances()
        return [(ca.vertcat(states[:, k], biases), inputs[:, k], given[:, k : k + 2]) for k in range(self.horizon)]

    def variance_cost(self, trajectory: ca.MX) -> ca.MX:
        """The `Variance` terms."""
        if not self.variance_weights.any():
            return ca.MX(0)
        variances = model_variances(self.model, self.space.symbol, self.steps(trajectory))
        return ca.sum2(ca.mtimes(sparse(self.variance_weights[None]), variances))

    def residuals(self, trajectory: ca.MX) -> ca.MX:
        """Tracking, moves and the terminal cost. They are linear in the trajectory."""
        size, center, spread = self.model.state_size, self.signals.center, self.signals.spread
        picked = (self._tracking != 0).astype(float)
        targets = (self.space.symbol("targets") - columns(picked @ center, self.horizon)) * columns(
            self._tracking @ (1 / spread), self.horizon
        )
        errors = ca.mtimes(sparse(self._tracking), trajectory[size:, :]) - targets
        weighted_moves = np.diag(np.sqrt(self._move_weights))[self._move_weights > 0]
        moves = ca.mtimes(sparse(weighted_moves), self._changes(trajectory[self.input_rows, :]))
        before_last = trajectory[:size, -2] if self.horizon > 1 else self.space.symbol("estimate")[:size]
        ending = ca.vertcat(trajectory[:size, -1] - before_last, errors[:, -1])
        joint_moves = ca.mtimes(sparse(self._coordination), self._signal_changes(trajectory))
        return ca.veccat(errors, moves, joint_moves, ca.mtimes(sparse(self._terminal), ending))

    def linear_cost(self, trajectory: ca.MX) -> ca.MX:
        """The economic terms."""
        return ca.sum2(ca.mtimes(sparse(self.prices[None]), trajectory[self.model.state_size :, :]))

    def beyond_limits(self, trajectory: ca.MX) -> ca.MX:
        """How far the mean is beyond each limit (rows) after each step (columns)."""
        outputs, chosen = self.signals, [side.quantity for side in self.sides]
        limits = (self.space.symbol("limits") - ca.DM(outputs.center[chosen])) / ca.DM(outputs.spread[chosen])
        distance = trajectory[self.output_rows, :][chosen, :] - columns(limits, self.horizon)
        values, changes = trajectory[self.model.state_size :, :], self._signal_changes(trajectory)
        guided = [
            ca.mtimes(sparse(row.coefficients[None]), changes if row.change else values) - row.bound
            for row in self.guide_rows
        ]
        fenced = [
            SOFTNESS * (sign * values[outputs.names.index(name), :] - self.space.symbol("fences")[row, :])
            for row, (name, sign) in enumerate(self.fences)
        ]
        return ca.vertcat(columns([side.sign for side in self.sides], self.horizon) * distance, *fenced, *guided)

    def enforced_in(self, by_step: ca.MX) -> ca.MX:
        """The enforced entries of a matrix shaped like `beyond_limits`, as a column."""
        return ca.vec(by_step)[self.enforced, :]

    def by_step(self, enforced: ca.MX) -> ca.MX:
        """The inverse of `enforced_in`, with zeros for the other entries."""
        return ca.DM.eye(self.space["excess"].size)[:, self.enforced] @ enforced

    def decided_bounds(self) -> tuple[ca.MX, ca.MX]:
        """The least and the greatest of each decided value, less any `margins` that are kept for feedback."""
        inputs, firsts = self.model.inputs, self.blocking.argmax(axis=0)
        owners = firsts % len(inputs)
        low, high = (inputs.scale_columns(self._input_bound(end))[owners.tolist(), :] for end in ("low", "high"))
        if not self._tightened:
            return low, high
        # A margin must leave some value, and one that the rate limit can reach from a bound.
        moves = np.tril(owners[:, None] == owners).sum(axis=1)
        reachable = ca.fmin((high - low) / 2, ca.DM(moves * (self.rates / inputs.spread)[owners]))
        margins = ca.fmin(ca.vec(self.space.symbol("margins"))[firsts.tolist(), :], reachable)
        return low + margins, ca.fmax(high - margins, low + margins)

    def limited_changes(self, decided: ca.MX) -> tuple[ca.MX, Array]:
        """The changes of input that have a rate limit, and the greatest size of each."""
        rates = np.tile(self.rates / self.model.inputs.spread, self.horizon)
        rows = [int(row) for row in self.blocking.argmax(axis=0) if np.isfinite(rates[row])]
        return ca.vec(self._changes(self.inputs_of(decided), self._last_within_bounds()))[rows, :], rates[rows]

    def _last_within_bounds(self) -> ca.MX:
        """An input that was outside its bounds returns to them at once, and its rate counts from there."""
        symbol = self.space.symbol
        return ca.fmin(ca.fmax(symbol("last_inputs"), symbol("low")), symbol("high"))

    def _input_bound(self, end: str) -> ca.MX:
        """The inputs' `"low"` or `"high"` bounds, which meet at the last value of an input that is held."""
        bounds = self.space.symbol(end)
        return ca.if_else(ca.DM(self._free), bounds, self._last_within_bounds()) if self.held else bounds

    def _starts(self, trajectory: ca.MX) -> tuple[ca.MX, ca.MX]:
        size, estimate = self.model.state_size, self.space.symbol("estimate")
        return ca.horzcat(estimate[:size], trajectory[:size, : self.horizon - 1]), estimate[size:]

    def _reaction(self, row: int) -> int:
        outputs, inputs = len(self.model.outputs), self.model.inputs
        if (dead_time := self.linear.dead_time(row)) >= self.horizon:
            raise SettingsError(
                f"The inputs need {dead_time + 1} steps to move {self.signals.names[row]!r}, but the horizon is "
                f"{self.horizon}. Its limit cannot be kept unless the horizon is longer."
            )
        reach = np.minimum(np.ptp(self.bounds, axis=1) / 2, np.outer(np.arange(1, self.horizon), self.rates))
        authority = np.minimum(reach / inputs.spread, 10.0)
        if (own := self.linear.reaction_steps(row, authority)) < self.horizon:
            return own
        # A formula's slope may just vanish at the typical values. It is then as quick as the quickest signal in it.
        movable = [signal for signal in self.quantities.sources[row] if signal < outputs + len(inputs)]
        return min(
            (self.linear.reaction_steps(each, authority) if each < outputs else 1 for each in movable), default=1
        )

    def _signal_changes(self, trajectory: ca.MX) -> ca.MX:
        """Of the outputs and the inputs, each since the step before. Those of formulas have no meaning at the first."""
        model, symbol, values = self.model, self.space.symbol, trajectory[self.model.state_size :, :]
        state, biases = ca.vertsplit(symbol("estimate"), [0, model.state_size, model.state_size + len(model.outputs)])
        inputs = model.inputs.scale_columns(symbol("last_inputs"))
        outputs = model.stepper.readings(symbol, state, inputs, self.disturbances()[:, 0], biases)
        present = ca.vertcat(outputs, ca.MX(len(self.quantities.predicted) - len(model.outputs), 1), inputs)
        return values - ca.horzcat(present, values[:, : self.horizon - 1])

    def _changes(self, inputs: ca.MX, start: ca.MX | None = None) -> ca.MX:
        first = self.model.inputs.scale_columns(self.space.symbol("last_inputs") if start is None else start)
        return inputs - ca.horzcat(first, inputs[:, : self.horizon - 1])

    def _weigh(self, objective: tuple[Term, ...], move_factors: Mapping[str, float]) -> None:
        """Turn the terms into weights on (y, u) in internal units, which sum to one in any physical units."""
        count, rows = len(self.signals), [self.row(term.signal) for term in objective]
        weights = np.array(
            [term.relative_weight(self.signals.spread[row]) for term, row in zip(objective, rows, strict=True)]
        )
        tracking, (moves, self.prices, variances) = [], np.zeros((3, count))
        for term, signal, weight in zip(objective, np.eye(count)[rows], weights / np.abs(weights).sum(), strict=True):
            match term:
                case Track():
                    tracking.append(np.sqrt(weight) * signal)
                case Move():
                    moves += weight * signal
                case Minimize() | Maximize():
                    self.prices += term.sign * weight * signal
                case Variance():
                    variances += weight * signal
        self._tracking = np.reshape(tracking, (-1, count))
        asked, factors = (
            moves[-len(self.model.inputs) :],
            [move_factors.get(name, 1) for name in self.model.inputs.names],
        )
        self._move_weights = asked + np.subtract(factors, 1) * np.where(asked > 0, asked, UNASKED_MOVE)
        self.variance_weights = variances[: len(self.model.outputs)]

    def _workspace(self) -> Workspace:
        model, horizon, sides = self.model, self.horizon, len(self.sides)
        estimated, rows = model.state_size + len(model.bias_drift), sides + len(self.fences) + len(self.guide_rows)
        shapes = {
            "estimate": (estimated,),
            "covariance": (estimated, estimated),
            "sensitivity": (len(model.weights), estimated),
            "drift": (len(model.bias_drift),),
            "last_inputs": (len(model.inputs),),
            "low": (len(model.inputs),),
            "high": (len(model.inputs),),
            "disturbances": (len(model.disturbances), horizon + 1),
            "targets": (len(self.tracks), horizon),
            "limits": (sides,),
            "factors": (sides,),
            "most_back_offs": (sides,),
            "disturbance_steps": (len(model.disturbances),),
            "trajectory": (self.input_rows.stop, horizon),
            "stds": (len(self.quantities.predicted), horizon),
            "margins": (len(model.inputs), horizon),
            "fences": (len(self.fences), horizon),
            **dict.fromkeys(["multipliers", "back_offs", "excess"], (rows, horizon)),
        }
        space = Workspace()
        for name, shape in shapes.items():
            space.add(name, np.zeros(shape))
        return space
