"""Two forms of an SQP iteration's quadratic programme: condensed, and sparse by stages.

Each has a linearisation, whose results go to the workspace, and a `Quadratic` that reads them from there.
"""

from typing import Any, ClassVar, NamedTuple, Protocol

import casadi as ca
import numpy as np

from gpmpc.control.problem import Problem
from gpmpc.dynamics.stages import Stages
from gpmpc.symbolic import dot, slope

BREAK_EVEN = 200
"""The two forms take about as long when (decided values)³ is this many times horizon × (values in a step)²."""

MOST_GROWTH = 1e3
"""Condensing loses its accuracy if an unstable mode grows by more than this over the horizon."""


class Quadratic(NamedTuple):
    """The cost and the rows of a QP, whose unknowns end with the change in the decided values.

    Attributes:
        dynamics: These rows must equal the workspace's `gaps`.
        to_trajectory: A row per unknown, with its effect on the flattened trajectory.
    """

    hessian: ca.MX
    gradient: ca.MX
    limit_slopes: ca.MX
    dynamics: ca.MX
    to_trajectory: ca.MX


class Form(Protocol):
    """One way to state the QP, with the CasADi plugin that suits it."""

    plugin: str
    options: ClassVar[dict[str, Any]]
    slacks_are_dear: bool

    def linearise(self, guess: ca.MX, stages: Stages, gaps: ca.MX) -> dict[str, ca.MX]:
        """The trajectory `base` that the step starts from, the `gaps` left there, and what `quadratic` reads."""

    def quadratic(self) -> Quadratic:
        """The QP, once the linearisation's results are in the workspace."""


def choose_form(problem: Problem) -> Form:
    """Condensed, unless the problem is too large or too unstable for that."""
    radius = np.abs(np.linalg.eigvals(problem.linear.a)).max()
    small = problem.blocking.shape[1] ** 3 < BREAK_EVEN * problem.horizon * problem.input_rows.stop**2
    return Condensed(problem) if small and radius <= MOST_GROWTH ** (1 / problem.horizon) else Sparse(problem)


class Condensed:
    """The states are eliminated, which leaves a small dense QP. Its time grows with the cube of its size."""

    plugin, slacks_are_dear = "daqp", True
    options: ClassVar[dict[str, Any]] = {}

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def linearise(self, guess: ca.MX, stages: Stages, gaps: ca.MX) -> dict[str, ca.MX]:
        problem, stored = self._problem, self._problem.space.symbol("trajectory")
        responses = self._responses(stages, gaps)
        count = problem.blocking.shape[1]
        base = guess + ca.reshape(responses[count, :], guess.shape)

        def sensitivity(part: ca.MX) -> ca.MX:
            return ca.mtimes(responses, slope(part, stored).T)[:count, :]

        to_residuals = sensitivity(problem.residuals(stored))
        return {
            "base": base,
            "gaps": ca.MX(0, 1),
            "responses": responses[:count, :],
            "hessian": 2 * dot(to_residuals, to_residuals.T),
            "gradient": 2 * dot(to_residuals, problem.residuals(base)) + sensitivity(problem.linear_cost(stored)),
            "limit_slopes": sensitivity(problem.enforced_in(problem.beyond_limits(stored))).T,
        }

    def quadratic(self) -> Quadratic:
        hessian, gradient, slopes, responses = map(
            self._problem.space.symbol, ("hessian", "gradient", "limit_slopes", "responses")
        )
        return Quadratic(hessian, gradient, slopes, ca.MX(0, gradient.shape[0]), responses)

    def _responses(self, stages: Stages, gaps: ca.MX) -> ca.MX:
        """How the flattened trajectory responds to each decided value (a row each), and to its gaps (the last row)."""
        states, blocking, (results, horizon) = self._problem.model.state_size, self._problem.blocking, gaps.shape
        to_inputs = np.hsplit(np.vstack([blocking.T, np.zeros(len(blocking))]), horizon)
        count = len(to_inputs[0])
        to_gaps = ca.horzsplit(dot(np.eye(count)[:, -1:], ca.vec(gaps).T), results)
        to_state, blocks = ca.DM.zeros(count, states), []
        for gradient, to_input, to_gap in zip(stages.gradients, map(ca.DM, to_inputs), to_gaps, strict=True):
            to_results = dot(ca.horzcat(to_state, to_input), gradient) + to_gap
            to_state, to_output = ca.horzsplit(to_results, [0, states, results])
            blocks += [to_state, to_output, to_input]
        return ca.hcat(blocks)


class Sparse:
    """Every step's results stay unknowns, tied by the model. The time grows linearly with the horizon."""

    plugin, slacks_are_dear = "piqp", False
    options: ClassVar[dict[str, Any]] = {"piqp": {"kkt_solver": "sparse_ldlt"}}

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def linearise(self, guess: ca.MX, stages: Stages, gaps: ca.MX) -> dict[str, ca.MX]:
        return {"base": guess, "gaps": ca.vec(gaps), "stage_gradients": ca.hcat(stages.gradients)}

    def quadratic(self) -> Quadratic:
        problem, space = self._problem, self._problem.space
        states, horizon = problem.model.state_size, problem.horizon
        results = ca.MX.sym("results", problem.output_rows.stop, horizon)
        decided = ca.MX.sym("decided", problem.blocking.shape[1])
        inputs = problem.inputs_of(decided)
        trajectory = ca.vertcat(results, inputs)

        def slopes(linear: ca.MX) -> ca.DM:
            return slope(linear, ca.veccat(results, decided))

        starts = ca.vertcat(ca.horzcat(ca.DM(states, 1), results[:states, : horizon - 1]), inputs)
        jacobians = ca.diagcat(*ca.horzsplit(space.symbol("stage_gradients"), results.shape[0])).T
        to_residuals = slopes(problem.residuals(trajectory))
        return Quadratic(
            hessian=2 * to_residuals.T @ to_residuals,
            gradient=2 * to_residuals.T @ problem.residuals(space.symbol("base"))
            + slopes(problem.linear_cost(trajectory)).T,
            limit_slopes=slopes(problem.enforced_in(problem.beyond_limits(trajectory))),
            dynamics=slopes(results) - jacobians @ slopes(starts),
            to_trajectory=slopes(trajectory).T,
        )
