"""Nonlinear model predictive control with chance constraints."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import Bounds, within_limits
from gpmpc.control.backoff import BackOffRule, RuleMaker, rule_maker
from gpmpc.control.blocking import Blocks
from gpmpc.control.chance import Constraint, limits_in
from gpmpc.control.feedback import planned_feedback
from gpmpc.control.guidance import Guidance
from gpmpc.control.ipopt import Ipopt
from gpmpc.control.ledger import Ledger
from gpmpc.control.objective import Term, weighted_terms
from gpmpc.control.observer import Observer
from gpmpc.control.overrides import write_overrides
from gpmpc.control.problem import NEGLIGIBLE, Outcome, Problem, Solver
from gpmpc.control.protocol import Decision, Handles, Limits, Outlook, Readings, Schedules
from gpmpc.control.readings import ages_of, by_name, merged_inputs, read_values, require_readings
from gpmpc.control.spread import Spread
from gpmpc.control.sqp import SQP
from gpmpc.control.steering import Steering
from gpmpc.data.sensors import Sensors, phrases
from gpmpc.dynamics.firstprinciples import PhysicsModel
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.propagation.transition import Propagation
from gpmpc.dynamics.pruning import pruned
from gpmpc.errors import SettingsError, require_count, require_finite, require_known
from gpmpc.limits import HORIZON

SOLVERS: dict[str, Callable[[Problem, Spread], Solver]] = {
    "sqp": partial(SQP, max_iterations=50),
    "rti": partial(SQP, max_iterations=1),
    "ipopt": Ipopt,
}


@checked
class NMPC:
    """At each step: estimate the state, plan over the horizon, and apply the plan's first inputs.

    If a solve fails, the step follows the last good plan, and holds the inputs once that has run out.
    Bounds and rate limits hold exactly in every case.

    Args:
        model: From `fit_dynamics` or `load`, or a `PhysicsModel`.
        horizon: The number of steps planned.
        objective: `Track`, `Move`, `Maximize`, `Minimize` and `Variance` terms.
        constraints: `Chance` and `Joint` limits. They give way, and say so, where they cannot be kept.
        bounds: (lower, upper) by input. An input without any stays in the range that the model was fitted on.
        rate_limits: The largest change per step, by input.
        blocks: How many steps each planned value is held, such as `[1, 2, 5, 12]`, or such lists by input.
        terminal_cost: Add LQR's cost of the `Track` and `Move` terms beyond the horizon.
        propagation: `"mean"`, `"taylor"`, `"unscented"`, `"moment-matching"`, or a function of your own.
        feedback_delay: How many steps of error a back-off covers. By default, as many as the inputs need to
            act on the limited outputs, or with `lqr` the horizon. `horizon` alone gives the open-loop spread.
        lqr: Predict with LQR feedback on the deviation from the plan, and keep room for it within the bounds.
            `True`, or its weights by signal.
        calibration: `"adaptive"`, `"held-out"`, `"off"`, a back-off factor for each `Chance`, or a rule of your own.
        bias_gain: The least share of each prediction error that is taken as a lasting bias. It removes offset.
        forgetting: Learn on line, as `model.update` does with this argument. By default the model stays as it is.
        solver: `"sqp"`, `"rti"` (one iteration a step) or `"ipopt"` (the reference).
        time_budget: In seconds. A step stops iterating in time, and applies its best plan so far.
        guidance: Priorities and couplings, from `gpmpc.guidance`.
        sensors: A `Sensor` by signal, where more is known of it. `False` believes every finite reading.

    Attributes:
        objective: The terms, each with its weight in physical units, before any guidance.
        steering: What the guidance does to this controller.
        failed_steps: How many steps have applied the fallback since the last reset.
    """

    _fences: Sequence[tuple[str, float]] = ()

    def __init__(
        self,
        model: Model,
        *,
        horizon: int = 20,
        objective: Iterable[Term],
        constraints: Iterable[Constraint] = (),
        bounds: Bounds | None = None,
        rate_limits: Mapping[str, float] | None = None,
        blocks: Blocks | None = None,
        terminal_cost: bool = True,
        propagation: str | Propagation = "taylor",
        feedback_delay: int | None = None,
        lqr: bool | Mapping[str, float] = False,
        calibration: str | Sequence[float] | RuleMaker = "adaptive",
        bias_gain: float = 0.1,
        forgetting: float | None = None,
        solver: str = "sqp",
        time_budget: float | None = None,
        guidance: Guidance | None = None,
        sensors: Sensors = True,
    ) -> None:
        self._arguments: dict[str, Any] = {
            name: value for name, value in locals().items() if name not in ("self", "model")
        }
        if isinstance(objective, Term) or isinstance(constraints, Constraint):
            raise SettingsError("The objective and the constraints are lists. Put a single one in brackets.")
        if isinstance(model, PhysicsModel):
            model = model.accurate_within(by_name(bounds))
        model = pruned(model)
        self._model, self._budget = model, math.inf if time_budget is None else time_budget
        self.horizon, self.solver, self.constraints = horizon, solver, tuple(constraints)
        self._check(bias_gain)
        self.objective = weighted_terms(objective, model)
        self.steering = Steering.of(guidance, model)
        self._problem = problem = Problem(
            model,
            horizon,
            self.objective,
            limits_in(self.constraints),
            bounds=by_name(bounds),
            rate_limits=by_name(rate_limits),
            blocks=blocks,
            terminal_cost=terminal_cost,
            tightened=lqr is not False,
            steering=self.steering,
            fences=self._fences,
        )
        self._space = problem.space
        least_drift = problem.linear.drift_for_gain(bias_gain, len(model.bias_drift))
        self._space["drift"][:] = np.maximum(model.bias_drift, least_drift)
        self._observer = Observer(model, self._space["drift"], bias_gain, forgetting, sensors, self._crossings)
        feedback = planned_feedback(problem, self.constraints, feedback_delay, lqr)
        self._solver = SOLVERS[solver](problem, Spread(problem, self._observer.estimator, propagation, feedback))
        self.calibrate(calibration)
        self.reset()

    @property
    def model(self) -> Model:
        """The model that it plans with, with all that it has learned on line."""
        return self._observer.model

    @property
    def back_offs(self) -> list[BackOffRule]:
        """Each `Chance` limit's rule. Its `factor` is the present back-off, in the model's standard deviations."""
        return self._ledger.rules

    @property
    def bounds(self) -> Bounds:
        """(lower, upper) of every input."""
        return dict(zip(self._model.inputs.names, map(tuple, self._problem.bounds.tolist()), strict=True))

    @property
    def handles(self) -> Handles:
        """For a supervisor."""
        ends = zip(self.bounds.items(), self._problem.rates.tolist(), strict=True)
        inputs = {name: (*bounds, rate) for (name, bounds), rate in ends}
        return Handles(inputs, self._check_overrides, self._observer.sensors)

    @checked
    def calibrate(self, calibration: str | Sequence[float] | RuleMaker) -> None:
        """Set the back-offs in another way from now on. What they had learned is dropped."""
        self._make_rule = rule_maker(calibration, len(limits_in(self.constraints)))
        self._ledger = Ledger(self.constraints, self._problem, self._make_rule)

    @checked
    def use(self, model: LearnedModel) -> None:
        """Plan with an updated model from the next step on. The estimate, the plan and the back-offs carry over."""
        if not (isinstance(model, LearnedModel) and model.shares_structure(self._model)):
            raise SettingsError("That model is not an update of this controller's own. Build a new NMPC for it.")
        self._model = pruned(model)
        self._load_model()

    @checked
    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """Forget the past, and what was learned on line.

        `inputs` are those now applied, and `history` is the log up to the last step.
        Without either, the plant is taken to rest at the first readings, with the inputs that they name, or
        else at the model's typical inputs.
        """
        model = self._model
        self._load_model()
        last_inputs = self._observer.reset(history)
        if last_inputs is None:
            last_inputs = np.clip(model.inputs.center, *self._problem.bounds.T)
        self._last_inputs = merged_inputs(model.inputs.names, last_inputs.tolist(), by_name(inputs))
        self._inputs_known, self._first_step = inputs is not None or history is not None, True
        self.calibrate(self._make_rule)
        self._last_plan: Outlook | None = None
        self._plan_age = self.failed_steps = 0
        self._overridden = True
        self._solver.reset()

    def step(
        self,
        readings: Readings,
        *,
        applied: Readings | None = None,
        targets: Schedules | None = None,
        limits: Limits | None = None,
        preview: Schedules | None = None,
    ) -> Decision:
        """Decide the inputs for this step. See `Controller.step` for the options."""
        self._deadline = time.perf_counter() + self._budget
        model = self._model
        last_inputs = self._inputs_since_last_step(readings, applied)
        outputs, unread = read_values(readings, model.outputs.names)
        disturbances, held = read_values(readings, model.disturbances.names)
        targets, limits, preview = by_name(targets), by_name(limits), by_name(preview)
        if self._overridden or targets or limits or preview:
            write_overrides(self._problem, targets, limits, preview)
            self._overridden = bool(targets or limits)

        # Everything given has been checked, so a refused call has left the controller as it was.
        self._first_step, self._last_inputs = False, last_inputs
        present = self._observe(outputs, ages_of(readings, model.outputs.names), disturbances, preview)
        self._first_guess()
        self._notes = f"; no reading of {', '.join(map(str, unread + held))}" if unread or held else ""
        return self._decide(self._solve(), present)

    def __repr__(self) -> str:
        parts = "".join(
            f"\n  {part}" for part in (*self.objective, *self.constraints, *str(self.steering).splitlines())
        )
        parts += "".join(f"\n  {name} is held: the log supports no effect of it here" for name in self._problem.held)
        return f"NMPC(horizon={self.horizon}, solver={self.solver!r}){parts}"

    def _check(self, bias_gain: float) -> None:
        if not isinstance(self._model, Model):
            raise SettingsError(f"NMPC needs a dynamic model, not a {type(self._model).__name__}. Use fit_dynamics.")
        require_count(self.horizon, "The horizon")
        HORIZON.require(self.horizon)
        if not (isinstance(self._budget, int | float) and self._budget > 0):
            raise SettingsError(f"time_budget is {self._budget!r}. Give a positive number of seconds.")
        require_known([self.solver], SOLVERS, "solver")
        if self.solver == "ipopt" and self._budget < math.inf:
            raise SettingsError("IPOPT has no safe plan until it ends, so it cannot keep a time budget. Use 'sqp'.")
        require_finite(bias_gain, "bias_gain")
        if not 0 <= bias_gain < 1:
            raise SettingsError(f"bias_gain is {bias_gain}. Choose it from 0 up to, but not including, 1.")

    def _check_overrides(self, targets: Schedules, limits: Limits) -> None:
        self._overridden = True
        write_overrides(self._problem, targets, limits, {})

    def _load_model(self) -> None:
        self._problem.load(self._model)
        self._observer.use(self._model)

    def _inputs_since_last_step(self, readings: Readings, applied: Readings | None) -> list[float]:
        model, last_inputs = self._model, self._last_inputs
        if self._first_step:
            require_readings(readings, model.outputs.names + model.disturbances.names)
            if not self._inputs_known:
                last_inputs, _ = read_values(readings, model.inputs.names, last_inputs)
        return last_inputs if applied is None else merged_inputs(model.inputs.names, last_inputs, by_name(applied))

    def _observe(self, outputs: list[float], ages: list[int], given: list[float], preview: Schedules) -> list[float]:
        """Take in the readings, and state the problem's start. Returns the predicted quantities as they are now."""
        observer, estimator, space = self._observer, self._observer.estimator, self._space
        values = self._problem.quantities.values
        names, disturbances = self._model.disturbances.names, observer.disturbances
        previewed = {names.index(name): space["disturbances"][names.index(name), 1] for name in preview}
        for row, age, known in observer.take(outputs, ages, self._last_inputs, given, previewed):
            present = values(row.outputs, row.inputs, row.disturbances)
            self._ledger.observe(present, age, known and values(known, row.inputs, row.disturbances))
        for position, name in enumerate(names):
            space["disturbances"][position, : 1 if name in preview else None] = disturbances.values[position]
            space["disturbance_steps"][position] = 0 if name in preview else disturbances.step_variances[position]
        space["estimate"][:], space["covariance"][:] = estimator.mean, estimator.covariance
        space["sensitivity"][:], space["weights"][:] = estimator.sensitivity, estimator.weights
        space["last_inputs"][:] = self._last_inputs
        return present

    def _crossings(self, outputs: list[float], inputs: list[float], disturbances: list[float]) -> list[bool]:
        """Which outputs are part of a quantity that these readings put beyond its limit."""
        problem, crossed = self._problem, set()
        if problem.sides:
            values = problem.quantities.values(outputs, inputs, disturbances)
            for side, limit in zip(problem.sides, self._space["limits"].tolist(), strict=True):
                if side.sign * (values[side.quantity] - limit) > 0:
                    crossed.update(problem.quantities.sources[side.quantity])
        return [output in crossed for output in range(len(outputs))]

    def _solve(self) -> Outcome:
        outcome = self._solver.solve(self._deadline)
        if outcome.ok and not math.isfinite(self._space["trajectory"].sum()):
            return outcome._replace(ok=False, status="the plan is not finite")
        return outcome

    def _decide(self, outcome: Outcome, present: list[float]) -> Decision:
        (ok, status, iterations), outlook = outcome, None
        if ok:
            outlook = self._last_plan = self._outlook(present)
            self._plan_age = 0
            status += self._limits_given_way() + self._guidance_binding()
        else:
            status = self._fall_back(status)
        self._ledger.record(ok)
        self._observer.doubted = not ok
        self._last_inputs = self._next_inputs()
        inputs = dict(zip(self._model.inputs.names, self._last_inputs, strict=True))
        verdicts = self._observer.verdicts
        status += "".join(f"; {name} is held, since the log supports no effect of it" for name in self._problem.held)
        status = "; ".join([status + self._notes, *phrases(verdicts)]) + self._observer.notes
        return Decision(inputs, ok, status, iterations, outlook, verdicts)

    def _first_guess(self) -> None:
        """The last plan, one step on. After a reset or a failure there is none, and nothing moves."""
        model, trajectory = self._model, self._space["trajectory"].T
        if self._last_plan is not None and self._plan_age == 0:
            trajectory[:-1] = trajectory[1:]
            return
        trajectory[:] = 0
        trajectory[:, : model.state_size] = self._space["estimate"][: model.state_size]
        trajectory[:, self._problem.input_rows] = model.inputs.scale(np.array(self._last_inputs))

    def _outlook(self, present: list[float]) -> Outlook:
        plan, problem = self._space["trajectory"].copy(), self._problem
        means, stds, moves = plan[problem.output_rows], self._space["stds"].copy(), plan[problem.input_rows]
        return Outlook(problem.quantities.predicted, self._model.inputs, np.array(present), means, stds, moves)

    def _limits_given_way(self) -> str:
        outputs, notes = self._problem.signals, ""
        for side, excess in zip(self._problem.sides, self._space["excess"].tolist(), strict=False):
            if (worst := max(excess)) > NEGLIGIBLE:
                notes += (
                    f"; the {'upper' if side.sign > 0 else 'lower'} limit on {outputs.names[side.quantity]} gave way "
                    f"by {worst * outputs.spread[side.quantity]:.3g} at step {excess.index(worst) + 1}"
                )
        return notes

    def _guidance_binding(self) -> str:
        if not (rows := self._problem.guide_rows):
            return ""
        states = zip(
            rows, *(self._space[name][-len(rows) :].max(axis=1) for name in ("multipliers", "excess")), strict=True
        )
        notes = (
            f"; {row.name} {'gave way' if over > NEGLIGIBLE else 'binds'}"
            for row, price, over in states
            if price > NEGLIGIBLE
        )
        return "".join(dict.fromkeys(notes))

    def _fall_back(self, cause: str) -> str:
        self.failed_steps += 1
        self._plan_age += 1
        self._solver.reset()
        if self._plan_age >= self.horizon:
            self._last_plan = None
        return f"failed: {cause}; {'holding the inputs' if self._last_plan is None else 'following the last plan'}"

    def _next_inputs(self) -> list[float]:
        wanted, space = self._last_inputs, self._space
        if self._last_plan is not None:
            wanted = self._model.inputs.unscale(self._last_plan.moves[:, self._plan_age]).tolist()
        limits = space["low"].tolist(), space["high"].tolist(), self._problem.rates.tolist()
        return list(map(within_limits, wanted, self._last_inputs, *limits))
