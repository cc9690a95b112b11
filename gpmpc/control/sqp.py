"""Sequential quadratic programming with Gauss-Newton curvature: the fast solver."""

import math
import time

import numpy as np

from gpmpc.control.forms import choose_form
from gpmpc.control.problem import PENALTY, Outcome, Problem
from gpmpc.control.qp import Assessment, linearise, merit, solve_step
from gpmpc.control.spread import Spread
from gpmpc.symbolic import Routine

TOLERANCE = 1e-3
"""A step shorter than this, in spreads of the inputs, ends the iteration."""

LEAST_DAMPING, MOST_KEPT_DAMPING = 1e-8, 1.0
ATTEMPTS = 4
BACKTRACKS = 6

REFRESHES = 5
"""Back-offs follow the plan for this many iterations. They are then frozen, so that the two cannot chase each other."""


class SQP:
    """Solves the problem by multiple shooting, in at most `max_iterations` steps from the last plan.

    Gauss-Newton sees no curvature in economic terms or in limits. The line search measures what it missed,
    and adds that to the next QP as damping, which changes the path but not the solution.
    """

    def __init__(self, problem: Problem, spread: Spread, max_iterations: int) -> None:
        self._space = space = problem.space
        self._spread, self._max_iterations = spread, max_iterations
        self._economic = bool(problem.prices.any() or problem.variance_weights.any())
        self._damping = space.add("damping", LEAST_DAMPING)
        for name in ("base", "start", "direction"):
            space.add(name, space["trajectory"])
        space.add("beyond", space["excess"])
        self._last_prices = space.add("last_prices", np.zeros(len(problem.enforced)))
        self._presumed = space.add("presumed", self._last_prices)
        form = choose_form(problem)
        self._linearise = space.routine(**linearise(problem, form))
        # Slacks are dear, so they are used only once a limit proves too costly or impossible to keep.
        softness = (False, True) if problem.enforced else (True,)
        self._qps = [space.routine(**solve_step(problem, form, soft=soft)) for soft in softness]
        self._merit = space.routine(merit=merit(problem))
        self.reset()

    def reset(self) -> None:
        self._damping[0], self._giving_way = LEAST_DAMPING, False
        self._binding, self._presuming = b"", False

    def solve(self, deadline: float) -> Outcome:
        space, started = self._space, time.perf_counter()
        self._linearise.run()
        self._last_prices[:] = 0
        for iteration in range(1, self._max_iterations + 1):
            if iteration == 1 or (iteration <= REFRESHES and self._spread.is_stale()):
                self._spread.refresh()
            assessment = self._solve_qp()
            if not assessment.solved:
                finite = math.isfinite(assessment.merit + space["beyond"].sum() + space["back_offs"].sum())
                return Outcome(False, "the QP was not solved" if finite else "the prediction is not finite", iteration)

            gap = space["largest_gap"][0]
            np.add(space["start"], space["direction"], out=space["trajectory"])
            if max(assessment.size, gap) < TOLERANCE:
                # Heavy damping also makes steps short. Carried over, it would freeze every later plan too.
                self._damping[0] = min(self._damping[0], MOST_KEPT_DAMPING)
                return Outcome(True, "converged", iteration)
            if iteration == self._max_iterations and not self._economic:
                self._damping[0] = LEAST_DAMPING
                break
            self._linearise.run()
            self._last_prices[:] = space["prices"]
            # While the gaps outweigh the step, the merit at its start is too rough to judge it by.
            if assessment.size > gap or not math.isfinite(space["cost"][0]):
                self._search_line(assessment)
            # Each iterate keeps the input limits and has a lower merit than the last, so the latest is the best.
            if (
                iteration < self._max_iterations
                and (now := time.perf_counter()) + (now - started) / iteration > deadline
            ):
                return Outcome(True, "time budget reached", iteration)
        status = "one iteration" if self._max_iterations == 1 else "iteration limit reached"
        return Outcome(True, status, self._max_iterations)

    def _solve_qp(self) -> Assessment:
        if not (self._presuming and _keeps_limits(assessment := self._run(self._qps[0]))):
            self._presumed[:] = 0
            assessment = self._solve_afresh()
        # Limits that have bound twice alike are presumed to bind again.
        before, self._binding = self._binding, (binding := self._space["binding"]).tobytes()
        self._presuming = before == self._binding and assessment.largest_multiplier > 0 and _keeps_limits(assessment)
        self._presumed[:] = binding
        return assessment

    def _solve_afresh(self) -> Assessment:
        for _ in range(ATTEMPTS):
            for qp in self._qps[self._giving_way :]:
                if _keeps_limits(assessment := self._run(qp)):
                    break
            if assessment.solved:
                break
            # With slacks a QP always has a solution, so it was lost to rounding, which damping cures.
            self._damping *= 100
        self._giving_way = len(self._qps) > 1 and assessment.largest_multiplier > PENALTY
        return assessment

    def _run(self, qp: Routine) -> Assessment:
        qp.run()
        return Assessment(*self._space["assessment"].tolist())

    def _search_line(self, assessment: Assessment) -> None:
        """Shorten the step just taken until the merit falls, and adjust the damping."""
        space, length, before, predicted = self._space, 1.0, assessment.merit, assessment.predicted_merit
        after = self._evaluate_merit()
        missed_curvature = 2 * (after - predicted) / max(assessment.squared_length, 1e-300)
        if not after - before <= 0.25 * (predicted - before):
            self._damping[0] = max(2 * self._damping[0], missed_curvature if math.isfinite(after) else 1.0)
        else:
            self._damping[0] = max(self._damping[0] / 3, min(missed_curvature, self._damping[0]), LEAST_DAMPING)
        for _ in range(BACKTRACKS):
            if after <= before + 1e-12:
                return
            length /= 3
            space["trajectory"][:] = space["start"] + length * space["direction"]
            self._linearise.run()
            after = self._evaluate_merit()

    def _evaluate_merit(self) -> float:
        self._merit.run()
        return float(self._space["merit"][0])


def _keeps_limits(assessment: Assessment) -> bool:
    return assessment.solved and assessment.largest_multiplier <= PENALTY
