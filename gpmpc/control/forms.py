"""Two forms of an SQP iteration's quadratic programme: condensed, and sparse by stages.

Each has a linearisation, whose results go to the workspace, and a `Quadratic` that reads them from there.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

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
        change: From the unknowns to their effect on the trajectory.
    """

    hessian: ca.MX
    gradient: ca.MX
    limit_slopes: ca.MX
    dynamics: ca.MX
    change: Callable[[ca.MX], ca.MX]


class Form(Protocol):
    """One way to state the QP, with the CasADi plugin that suits it."""

    plugin: str

    def options(self, *, soft: bool) -> dict[str, Any]:
        """The plugin's, for a QP with slacks or without."""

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

    plugin = "daqp"

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def options(self, *, soft: bool) -> dict[str, Any]:
        return {}

    def linearise(self, guess: ca.MX, stages: Stages, gaps: ca.MX) -> dict[str, ca.MX]:
        problem, responses = self._problem, self._responses(stages, gaps)
        count, inputs = problem.blocking.shape[1], guess[problem.input_rows, :]
        base = guess + ca.vertcat(ca.reshape(responses[count, :], gaps.shape), ca.DM.zeros(inputs.shape))
        results, decided, trajectory = _unknowns(problem)

        def sensitivity(part: ca.MX) -> ca.MX:
            through, direct = slope(part, results), slope(part, decided)
            return ca.mtimes(responses, through.T)[:count, :] + direct.T

        # The residuals of the inputs alone, such as their moves, have a constant curvature.
        residuals, at_base = problem.residuals(trajectory), problem.residuals(base)
        predicted = sorted(set(slope(residuals, results).row()))
        others = sorted(set(range(residuals.numel())).difference(predicted))
        varying, constant = sensitivity(residuals[predicted, :]), slope(residuals[others, :], decided).T
        halved = dot(varying, at_base[predicted, :]) + ca.mtimes(constant, at_base[others, :])
        return {
            "base": base,
            "gaps": ca.MX(0, 1),
            "responses": responses,
            "hessian": dot(2 * varying, varying.T) + ca.densify(2 * constant @ constant.T),
            "gradient": 2 * halved + sensitivity(problem.linear_cost(trajectory)),
            "limit_slopes": sensitivity(problem.enforced_in(problem.beyond_limits(trajectory))).T,
        }

    def quadratic(self) -> Quadratic:
        problem = self._problem
        hessian, gradient, slopes = map(problem.space.symbol, ("hessian", "gradient", "limit_slopes"))

        def change(step: ca.MX) -> ca.MX:
            results = ca.mtimes(ca.vertcat(step, 0).T, problem.space.symbol("responses"))
            return ca.vertcat(ca.reshape(results, -1, problem.horizon), problem.inputs_of(step))

        return Quadratic(hessian, gradient, slopes, ca.MX(0, gradient.shape[0]), change)

    def _responses(self, stages: Stages, gaps: ca.MX) -> ca.MX:
        """How the flattened results respond to each decided value (a row each), and to their gaps (the last row)."""
        states, blocking, (results, horizon) = self._problem.model.state_size, self._problem.blocking, gaps.shape
        gradients, count = ca.hcat(stages.gradients), blocking.shape[1]
        # Each step's own inputs and gaps are put in place at once. Only what its state carries over is left to add.
        rows = np.column_stack([blocking.argmax(axis=1).reshape(horizon, -1), np.full(horizon, count)])
        places = np.repeat(rows, results, axis=0) + (count + 1) * np.arange(gaps.numel())[:, None]
        direct = ca.MX.zeros(count + 1, gaps.numel())
        direct.nz[places.ravel().tolist()] = ca.vec(ca.vertcat(gradients[states:, :], ca.vec(gaps).T))
        first, *later = ca.horzsplit(direct, results)
        blocks = [first]
        for own, gradient in zip(later, ca.horzsplit(gradients[:states, :], results)[1:], strict=True):
            blocks.append(ca.mac(ca.horzsplit(blocks[-1], [0, states, results])[0], gradient, own, "classic"))
        return ca.hcat(blocks)


class Sparse:
    """Every step's states stay unknowns, tied by the model. The time grows linearly with the horizon."""

    plugin = "piqp"

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def options(self, *, soft: bool) -> dict[str, Any]:
        # Internal units need little equilibration. Without slacks there may be no solution to go on looking for.
        # That first try may also step closer to its limits, since the one with slacks stands behind it.
        first_try = {} if soft else {"max_iter": 25, "tau": 0.999}
        return {"piqp": {"kkt_solver": "sparse_ldlt", "preconditioner_iter": 2} | first_try}

    def linearise(self, guess: ca.MX, stages: Stages, gaps: ca.MX) -> dict[str, ca.MX]:
        states, inputs = self._problem.model.state_size, guess[self._problem.input_rows, :]
        closed = ca.vertcat(ca.DM.zeros(gaps[:states, :].shape), gaps[states:, :], ca.DM.zeros(inputs.shape))
        return {"base": guess + closed, "gaps": ca.vec(gaps[:states, :]), "stage_gradients": ca.hcat(stages.gradients)}

    def quadratic(self) -> Quadratic:
        problem, symbol = self._problem, self._problem.space.symbol
        size, horizon, (results, decided, trajectory) = problem.model.state_size, problem.horizon, _unknowns(problem)
        states, inputs = ca.MX.sym("states", size, horizon), problem.inputs_of(decided)
        unknown, gradients = ca.veccat(states, decided), ca.horzsplit(symbol("stage_gradients"), results.shape[0])
        starts = slope(ca.vertcat(ca.horzcat(ca.DM(size, 1), states[:, : horizon - 1]), inputs), unknown)
        following, read = (
            ca.diagcat(*(each[:, part] for each in gradients)).T @ starts for part in (slice(size), slice(size, None))
        )
        outputs = ca.MX.sym("outputs", results.shape[0] - size, horizon)
        parts = ca.vertcat(states, outputs, inputs)
        to_trajectory = slope(parts, unknown) + slope(parts, outputs) @ read

        def slopes(of: Callable[[ca.MX], ca.MX]) -> ca.MX:
            return slope(of(stored := symbol("trajectory")), stored) @ to_trajectory

        to_residuals = slopes(problem.residuals)
        return Quadratic(
            hessian=2 * to_residuals.T @ to_residuals,
            gradient=2 * to_residuals.T @ problem.residuals(symbol("base")) + slopes(problem.linear_cost).T,
            limit_slopes=slopes(lambda stored: problem.enforced_in(problem.beyond_limits(stored))),
            dynamics=slope(states, unknown) - following,
            change=lambda step: ca.reshape(to_trajectory @ step, trajectory.shape),
        )


def _unknowns(problem: Problem) -> tuple[ca.MX, ca.MX, ca.MX]:
    """Symbols for every step's results and for the decided values, and the trajectory that they make."""
    results = ca.MX.sym("results", problem.output_rows.stop, problem.horizon)
    decided = ca.MX.sym("decided", problem.blocking.shape[1])
    return results, decided, ca.vertcat(results, problem.inputs_of(decided))
