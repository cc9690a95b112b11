"""The spread of the readings along a plan, and the back-offs that follow from it.

Errors are propagated from the estimate over the feedback's window. The controller will have seen and answered them by
then, so each later step keeps the spread at the window's end.
"""

import casadi as ca
import numpy as np

from gpmpc.control.feedback import Feedback
from gpmpc.control.problem import Problem
from gpmpc.dynamics.estimator import Estimator
from gpmpc.dynamics.propagation.first_order import lasting_covariance, linearised
from gpmpc.dynamics.propagation.methods import Propagator
from gpmpc.dynamics.propagation.transition import Propagation
from gpmpc.symbolic import Array, columns

NOTICEABLE = 0.05
"""A change of the inputs below this, in their spreads, is taken to leave the back-offs as they are."""

TRACE = 1e-6
"""The back-off of a quantity that is certain, so that rounding does not count as crossing its limit."""


class Spread:
    """Writes the workspace's `stds`, `back_offs` and `margins` for its trajectory."""

    def __init__(
        self, problem: Problem, estimator: Estimator, propagation: str | Propagation, feedback: Feedback
    ) -> None:
        model, space, window = problem.model, problem.space, feedback.window
        self._problem, self._estimator, self._window, self._gain = problem, estimator, window, feedback.gain
        self._propagator, read = None, len(model.outputs) + len(model.inputs)
        shifts, covariances = ca.MX.zeros(len(model.outputs), window), [ca.MX.zeros(read, read)] * window
        if propagation == "taylor":
            covariances = self._first_order()
        elif propagation != "mean":
            self._propagator = Propagator(model, propagation)
            space.add("shifts", np.zeros((len(model.outputs), window)))
            space.add("covariances", np.zeros((read, read * window)))
            shifts, covariances = space.symbol("shifts"), ca.horzsplit(space.symbol("covariances"), read)
        self._back_off = space.routine(**self._back_offs(shifts, covariances, feedback.input_quantile))

    @property
    def _inputs(self) -> Array:
        return self._problem.space["trajectory"][self._problem.input_rows, : self._window]

    def is_stale(self) -> bool:
        """Whether the inputs within the window have moved since the last refresh."""
        return bool(abs(self._inputs - self._inputs_followed).max() > NOTICEABLE)

    def refresh(self) -> None:
        """Follow the trajectory as it now is."""
        self._inputs_followed = self._inputs.copy()
        if self._propagator:
            problem, space, window = self._problem, self._problem.space, self._window
            plan, model = space["trajectory"][:, :window].T, problem.model
            given = model.disturbances.scale(space["disturbances"].T)
            shifts, covariances = self._propagator.run(
                self._estimator, plan[:, problem.input_rows], given, plan[:, : model.state_size], self._gain
            )
            space["shifts"][:], space["covariances"][:] = shifts.T, np.concatenate(covariances, axis=1)
        self._back_off.run()

    def _first_order(self) -> list[ca.MX]:
        """The covariance of (readings, inputs) after each step of the window."""
        problem, model, symbol = self._problem, self._problem.model, self._problem.space.symbol
        size = model.state_size + len(model.outputs)
        covariance, sensitivity, covariances = symbol("covariance"), symbol("sensitivity"), []
        for index, arguments in enumerate(problem.steps(symbol("trajectory"))[: self._window]):
            # The first inputs are applied as they are planned.
            gain = None if self._gain is None else ca.DM(self._gain * (index > 0))
            step = linearised(model, symbol, *arguments, gain).after(covariance, sensitivity)
            read = step.covariance[size:, size:] + lasting_covariance(model, symbol, step.sensitivity[:, size:])
            covariances.append(ca.diagcat(read, ca.MX(*[len(model.inputs) * (gain is None)] * 2)))
            covariance, sensitivity = step.covariance[:size, :size], step.sensitivity[:, :size]
        return covariances

    def _back_offs(self, shifts: ca.MX, covariances: list[ca.MX], input_quantile: float) -> dict[str, ca.MX]:
        problem, symbol, outputs = self._problem, self._problem.space.symbol, len(self._problem.model.outputs)
        plan = symbol("trajectory")[:, : self._window]
        slopes = problem.quantities.slopes(
            plan[problem.output_rows, :][:outputs, :],
            plan[problem.input_rows, :],
            problem.disturbances()[:, 1 : self._window + 1],
        )

        def held(by_step: list[ca.MX]) -> ca.MX:
            return ca.horzcat(*by_step, columns(by_step[-1], problem.horizon - self._window))

        # A formula also errs as far as its measured disturbances have wandered from their held values.
        joint = [
            ca.diagcat(own, ca.diag(step * symbol("disturbance_steps"))) for step, own in enumerate(covariances, 1)
        ]
        variances = [ca.sum1(slope * ca.mtimes(own, slope)).T for slope, own in zip(slopes, joint, strict=True)]
        stds = held([ca.sqrt(ca.fabs(own)) for own in variances])
        moved = held([ca.mtimes(slope[:outputs, :].T, shifts[:, step]) for step, slope in enumerate(slopes)])
        limited, signs = [side.quantity for side in problem.sides], [side.sign for side in problem.sides]
        factors, most = (columns(symbol(name), problem.horizon) for name in ("factors", "most_back_offs"))
        back_offs = factors * stds[limited, :] + columns(signs, problem.horizon) * moved[limited, :] + TRACE
        unbacked = ca.MX(len(problem.fences) + len(problem.guide_rows), problem.horizon)
        return {
            "stds": stds,
            "back_offs": ca.vertcat(ca.if_else(back_offs > most, most, back_offs), unbacked),
            "margins": held([input_quantile * ca.sqrt(ca.fabs(ca.diag(own)[outputs:])) for own in covariances]),
        }
