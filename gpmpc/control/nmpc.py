"""Nonlinear model predictive control with chance constraints."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from gpmpc.control.actuators import Bounds, within_limits
from gpmpc.control.backoff import back_offs
from gpmpc.control.blocking import Blocks
from gpmpc.control.chance import Chance
from gpmpc.control.ipopt import Ipopt
from gpmpc.control.objective import Term, weighted_terms
from gpmpc.control.overrides import write_overrides
from gpmpc.control.problem import NEGLIGIBLE, Problem, Solver
from gpmpc.control.protocol import Decision, Limits, Outlook, Readings, Schedules
from gpmpc.control.readings import by_name, merged_inputs, read_values, require_readings
from gpmpc.control.screening import LEAST_DISTURBANCE_JUMP, LEAST_OUTPUT_JUMP, Screen
from gpmpc.control.sqp import SQP
from gpmpc.dynamics.estimator import Estimator
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.learning import Learner
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.stages import load_arrays
from gpmpc.errors import SettingsError, require_count, require_finite, require_known

SOLVERS: dict[str, Callable[[Problem], Solver]] = {
    "sqp": partial(SQP, max_iterations=50),
    "rti": partial(SQP, max_iterations=1),
    "ipopt": Ipopt,
}


class NMPC:
    """At each step: estimate the state, plan over the horizon, and apply the plan's first inputs.

    If a solve fails, the step follows the last good plan, and holds the inputs once that has run out.
    Bounds and rate limits hold exactly in every case.

    Args:
        model: From `fit_dynamics` or `load`, or a `PhysicsModel`.
        horizon: The number of steps planned.
        objective: `Track`, `Move`, `Maximize` and `Minimize` terms.
        constraints: `Chance` limits on outputs. They give way, and say so, where they cannot be kept.
        bounds: (lower, upper) by input. An input without any stays in the range that the model was fitted on.
        rate_limits: The largest change per step, by input.
        blocks: How many steps each planned value is held, such as `[1, 2, 5, 12]`, or such lists by input.
        terminal_cost: Add LQR's cost of the `Track` and `Move` terms beyond the horizon.
        feedback_delay: How many steps of error a back-off covers. By default, as many as the inputs need to
            act on the limited outputs. `horizon` gives the open-loop spread.
        bias_gain: The least share of each prediction error that is taken as a lasting bias. It removes offset.
        forgetting: Learn on line, as `model.update` does with this argument. By default the model stays as it is.
        solver: `"sqp"`, `"rti"` (one iteration a step) or `"ipopt"` (the reference).
        guidance: Reserved for priorities and couplings from sensitivity analysis. It must be `None`.

    Attributes:
        objective: The terms, each with its weight in physical units.
        failed_steps: How many steps have applied the fallback since the last reset.
    """

    def __init__(
        self,
        model: Model,
        *,
        horizon: int = 20,
        objective: Iterable[Term],
        constraints: Iterable[Chance] = (),
        bounds: Bounds | None = None,
        rate_limits: Mapping[str, float] | None = None,
        blocks: Blocks | None = None,
        terminal_cost: bool = True,
        feedback_delay: int | None = None,
        bias_gain: float = 0.1,
        forgetting: float | None = None,
        solver: str = "sqp",
        guidance: None = None,
    ) -> None:
        if isinstance(objective, Term) or isinstance(constraints, Chance):
            raise SettingsError("The objective and the constraints are lists. Put a single one in brackets.")
        if guidance is not None:
            raise SettingsError("This release has no guidance to apply. Set the Move weights and blocks instead.")
        self._model, self._forgetting = model, forgetting
        self.horizon, self.solver, self.constraints = horizon, solver, tuple(constraints)
        self._check(feedback_delay, bias_gain)
        self.objective = weighted_terms(objective, model)
        self._problem = Problem(
            model,
            horizon,
            self.objective,
            self.constraints,
            bounds=by_name(bounds),
            rate_limits=by_name(rate_limits),
            blocks=blocks,
            terminal_cost=terminal_cost,
            feedback_delay=feedback_delay,
        )
        self._solver = SOLVERS[solver](self._problem)
        self._estimator = Estimator(model, sensitive=forgetting is not None)
        self._space = self._problem.space
        least_drift = self._problem.linear.drift_for_gain(bias_gain, len(model.bias_drift))
        self._space["drift"][:] = np.maximum(model.bias_drift, least_drift)
        self.reset()

    @property
    def model(self) -> Model:
        """The model that it plans with, with all that it has learned on line."""
        return self._model if self._learner is None else self._learner.model

    @property
    def quantiles(self) -> list[float]:
        """Each constraint's present back-off, in standard deviations."""
        return [back_off.quantile for back_off in self._back_offs]

    def use(self, model: LearnedModel) -> None:
        """Plan with an updated model from the next step on. The estimate, the plan and the back-offs carry over."""
        if not (isinstance(model, LearnedModel) and model.shares_structure(self._model)):
            raise SettingsError("That model is not an update of this controller's own. Build a new NMPC for it.")
        self._model = model
        self._load_model()

    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """Forget the past, and what was learned on line.

        `inputs` are those now applied, and `history` is the log up to the last step.
        Without either, the plant is taken to rest at the first readings, with the inputs that they name, or
        else at the model's typical inputs.
        """
        model = self._model
        self._load_model()
        self._estimator.mean[:] = 0
        last_inputs = np.clip(model.inputs.center, *self._problem.bounds.T)
        disturbances = model.disturbances.center
        if history is not None:
            # The same filter as `model.forecast`, so that the two agree on the state.
            self._estimator.drift[:] = model.bias_drift
            last_inputs, disturbances = self._estimator.replay(history)
        self._estimator.drift[:] = self._space["drift"]
        self._last_inputs = merged_inputs(model.inputs.names, last_inputs.tolist(), by_name(inputs))
        self._disturbances: list[float] = disturbances.tolist()
        self._inputs_known = inputs is not None or history is not None
        self._estimating, self._first_step = history is not None, True
        self._output_screen = Screen(model.outputs, LEAST_OUTPUT_JUMP, model.held)
        self._disturbance_screen = Screen(model.disturbances, LEAST_DISTURBANCE_JUMP)
        self._back_offs = back_offs(self.constraints, self._problem)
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
        model, space = self._model, self._space
        last_inputs = self._inputs_since_last_step(readings, applied)
        outputs, unread = read_values(readings, model.outputs.names)
        disturbances, held = read_values(readings, model.disturbances.names, self._disturbances)
        limits_planned_for = space["limits"].tolist()
        space["disturbances"].T[:] = disturbances
        targets, limits, preview = by_name(targets), by_name(limits), by_name(preview)
        if self._overridden or targets or limits or preview:
            write_overrides(self._problem, targets, limits, preview)
            self._overridden = bool(targets or limits)

        # Everything given has been checked, so a refused call has left the controller as it was.
        self._take_disturbances(disturbances, preview)
        self._first_step, self._last_inputs = False, last_inputs
        outputs = self._estimate(outputs)
        if self._last_plan is not None and self._plan_age == 0:
            for back_off in self._back_offs:
                back_off.observe(outputs, limits_planned_for, self._estimator)
            space["trajectory"][:, :-1] = space["trajectory"][:, 1:]
        else:
            self._start_at_rest()
        ok, status, iterations = self._solver.solve()
        outlook = None
        if ok and math.isfinite(space["trajectory"].sum()):
            outlook = self._last_plan = self._outlook(outputs)
            self._plan_age = 0
            status += self._limits_given_way()
        else:
            ok, status = False, self._fall_back(status if not ok else "the plan is not finite")
        if unread or held:
            status += f"; no reading of {', '.join(map(str, unread + held))}"
        status += self._output_screen.notes + self._disturbance_screen.notes
        self._last_inputs = self._next_inputs()
        inputs = dict(zip(model.inputs.names, self._last_inputs, strict=True))
        return Decision(inputs, ok, status, iterations, outlook)

    def __repr__(self) -> str:
        parts = "".join(f"\n  {part}" for part in self.objective + self.constraints)
        return f"NMPC(horizon={self.horizon}, solver={self.solver!r}){parts}"

    def _check(self, feedback_delay: int | None, bias_gain: float) -> None:
        if not isinstance(self._model, Model):
            raise SettingsError(f"NMPC needs a dynamic model, not a {type(self._model).__name__}. Use fit_dynamics.")
        require_count(self.horizon, "The horizon")
        if feedback_delay is not None:
            require_count(feedback_delay, "feedback_delay")
        require_known([self.solver], SOLVERS, "solver")
        require_finite(bias_gain, "bias_gain")
        if not 0 <= bias_gain < 1:
            raise SettingsError(f"bias_gain is {bias_gain}. Choose it from 0 up to, but not including, 1.")
        for constraint in self.constraints:
            if not isinstance(constraint, Chance):
                raise SettingsError(f"{constraint!r} is not a constraint. Use Chance, or bounds for an input.")

    def _load_model(self) -> None:
        load_arrays(self._model, self._space)
        self._estimator.use(self._model)
        self._learner: Learner | None = None
        if self._forgetting is not None:
            if not isinstance(self._model, LearnedModel):
                raise SettingsError(
                    "A PhysicsModel has nothing to learn. Use fit_dynamics(..., physics=) for a hybrid."
                )
            self._learner = Learner(self._model, self._estimator, self._forgetting)

    def _inputs_since_last_step(self, readings: Readings, applied: Readings | None) -> list[float]:
        model, last_inputs = self._model, self._last_inputs
        if self._first_step:
            require_readings(readings, model.outputs.names + model.disturbances.names)
            if not self._inputs_known:
                last_inputs, _ = read_values(readings, model.inputs.names, last_inputs)
        return last_inputs if applied is None else merged_inputs(model.inputs.names, last_inputs, by_name(applied))

    def _take_disturbances(self, read: list[float], preview: Schedules) -> None:
        """A faulty one is held at its last value."""
        before = self._disturbances
        expected = [math.nan] * len(read) if self._first_step else before
        kept = self._disturbance_screen.sound(read, expected, [0.0] * len(read))
        self._disturbances = [old if math.isnan(new) else new for old, new in zip(before, kept, strict=True)]
        if self._disturbance_screen.notes:
            for row, name in enumerate(self._model.disturbances.names):
                self._space["disturbances"][row, : 1 if name in preview else None] = self._disturbances[row]

    def _estimate(self, outputs: list[float]) -> list[float]:
        """Returns the readings that were used."""
        estimator, space = self._estimator, self._space
        if self._estimating:
            outputs = list(estimator.update(outputs, self._last_inputs, self._disturbances, self._output_screen.sound))
            if self._learner and self._learner.observe():
                space["weights"][:] = estimator.weights
        else:
            unknown = [math.nan] * len(outputs)
            outputs = self._output_screen.sound(outputs, unknown, unknown)
            estimator.start(np.array([outputs + self._last_inputs + self._disturbances]))
        self._estimating = True
        space["estimate"][:], space["covariance"][:] = estimator.mean, estimator.covariance
        space["last_inputs"][:] = self._last_inputs
        return outputs

    def _start_at_rest(self) -> None:
        """The first guess after a reset or a failure, when there is no plan to shift: nothing moves."""
        model = self._model
        state, inputs = self._estimator.mean[: model.state_size], model.inputs.scale(np.array(self._last_inputs))
        self._space["trajectory"].T[:] = np.r_[state, np.zeros(len(model.outputs)), inputs]

    def _outlook(self, outputs: list[float]) -> Outlook:
        plan, problem = self._space["trajectory"].copy(), self._problem
        means, moves = plan[problem.output_rows], plan[problem.input_rows]
        return Outlook(
            self._model.outputs, self._model.inputs, np.array(outputs), means, self._space["stds"].copy(), moves
        )

    def _limits_given_way(self) -> str:
        outputs, notes = self._model.outputs, ""
        for side, excess in zip(self._problem.sides, self._space["excess"].tolist(), strict=True):
            if (worst := max(excess)) > NEGLIGIBLE:
                notes += (
                    f"; the {'upper' if side.sign > 0 else 'lower'} limit on {outputs.names[side.output]} gave way "
                    f"by {worst * outputs.spread[side.output]:.3g} at step {excess.index(worst) + 1}"
                )
        return notes

    def _fall_back(self, cause: str) -> str:
        self.failed_steps += 1
        self._plan_age += 1
        self._solver.reset()
        # The estimate may be the cause, and would then never recover.
        self._estimating = False
        if self._plan_age >= self.horizon:
            self._last_plan = None
        return f"failed: {cause}; {'holding the inputs' if self._last_plan is None else 'following the last plan'}"

    def _next_inputs(self) -> list[float]:
        wanted, space = self._last_inputs, self._space
        if self._last_plan is not None:
            wanted = self._model.inputs.unscale(self._last_plan.moves[:, self._plan_age]).tolist()
        limits = space["low"].tolist(), space["high"].tolist(), self._problem.rates.tolist()
        return list(map(within_limits, wanted, self._last_inputs, *limits))
