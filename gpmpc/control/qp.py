"""One SQP iteration as CasADi expressions: linearising the problem, solving its QP, and judging the step."""

import math
from typing import NamedTuple

import casadi as ca
import numpy as np

from gpmpc.control.forms import Form
from gpmpc.control.problem import NEGLIGIBLE, PENALTY, Problem
from gpmpc.symbolic import dot, slope, sparse


class Assessment(NamedTuple):
    """What a solver needs to know of a QP's solution."""

    optimality_error: float
    largest_multiplier: float
    size: float
    squared_length: float
    merit: float
    predicted_merit: float

    @property
    def solved(self) -> bool:
        """Whether the step can be trusted."""
        return self.optimality_error < 1e-4 and math.isfinite(self.predicted_merit)


def linearise(problem: Problem, form: Form) -> dict[str, ca.MX]:
    """The model about the workspace's trajectory, and the cost and limits at the `base` of the next step."""
    stored, results = problem.space.symbol("trajectory"), problem.output_rows.stop
    guess = ca.vertcat(stored[:results, :], problem.inputs_of(problem.decided_in(stored)))
    stages = problem.stages(guess)
    gaps = stages.results - guess[:results, :]
    linearised, variance = form.linearise(guess, stages, gaps), problem.variance_cost(stored)
    base, variance_slopes = linearised["base"], ca.gradient(variance, stored)
    variance += ca.dot(variance_slopes, base - stored)
    return linearised | {
        "largest_gap": ca.fmax(ca.norm_inf(base - guess), ca.norm_inf(gaps)),
        "cost": ca.sumsqr(problem.residuals(base)) + problem.linear_cost(base) + variance,
        "beyond": problem.beyond_limits(base),
        "variance_slopes": ca.vec(variance_slopes),
    }


def solve_step(problem: Problem, form: Form, *, soft: bool) -> dict[str, ca.MX]:
    """Solve the QP in the workspace, with hard limits or with a slack for each limit and step.

    Hard limits that are `presumed` to bind are taken as equalities. That spares the solver most of its iterations,
    and the answer counts as solved only if their multipliers bear it out.
    """
    symbol = problem.space.symbol
    hessian, gradient, limit_slopes, dynamics, change = form.quadratic()
    base, gaps, beyond = symbol("base"), symbol("gaps"), _beyond(problem)
    limits, count = limit_slopes.shape
    slacks, undecided = limits if soft else 0, count - problem.blocking.shape[1]
    steps_held = ca.diag(sparse(np.r_[np.zeros(undecided), problem.blocking.sum(axis=0)][:, None]))
    decided, unknown = problem.decided_in(base), ca.MX.sym("unknown", count)
    if problem.variance_weights.any():
        gradient += ca.gradient(ca.dot(ca.vec(change(unknown)), symbol("variance_slopes")), unknown)
    changes, rates = problem.limited_changes(decided)
    rows = ca.vertcat(limit_slopes, dynamics, slope(problem.limited_changes(unknown[undecided:, :])[0], unknown))
    low, high = problem.decided_bounds()
    free = np.inf * ca.DM.ones(undecided)

    unreached = -np.inf * ca.DM.ones(limits)
    least = unreached if soft else ca.if_else(symbol("presumed"), -beyond, unreached)

    qp = {
        "h": ca.diagcat(hessian + symbol("damping") * steps_held, 2 * PENALTY * ca.DM.eye(slacks)),
        "g": ca.densify(ca.vertcat(gradient, PENALTY * ca.DM.ones(slacks))),
        "a": ca.horzcat(rows, -ca.DM.eye(rows.shape[0])[:, :slacks]),
        "lba": ca.vertcat(least, gaps, -ca.DM(rates) - changes),
        "uba": ca.vertcat(-beyond, gaps, ca.DM(rates) - changes),
        "lbx": ca.vertcat(-free, low - decided, ca.DM.zeros(slacks)),
        "ubx": ca.vertcat(free, high - decided, np.inf * ca.DM.ones(slacks)),
    }
    shapes = {"h": qp["h"].sparsity(), "a": qp["a"].sparsity()}
    options = {"error_on_fail": False, "inputs_check": False} | form.options(soft=soft)
    solution = ca.conic("qp", form.plugin, shapes, options)(**qp)
    step, multipliers = solution["x"][:count, :], ca.fmax(solution["lam_a"][:limits, :], 0)
    costates = solution["lam_a"][limits : limits + gaps.shape[0], :]
    excess = ca.fmax(beyond + dot(limit_slopes, step), 0)
    # Powell's rule. If a limit's price fell at once, the iterates could jump to and fro across it for ever.
    cost, prices = symbol("cost"), ca.fmax(multipliers, (multipliers + symbol("last_prices")) / 2)
    predicted_cost = cost + ca.dot(gradient + dot(hessian, step) / 2, step)
    mistaken = 0 if soft else ca.dot(symbol("presumed"), solution["lam_a"][:limits, :] < 0)
    assessment = Assessment(
        optimality_error=_optimality_error(qp, solution) + ca.logic_not(ca.norm_1(beyond) < np.inf) + mistaken,
        largest_multiplier=ca.norm_inf(ca.vertcat(0, multipliers)),
        size=ca.norm_inf(step[undecided:, :]),
        squared_length=ca.bilin(steps_held, step),
        merit=_merit(problem, prices, costates),
        predicted_merit=predicted_cost + ca.dot(prices, excess),
    )
    return {
        "assessment": ca.vertcat(*assessment),
        "start": base,
        "direction": change(step),
        "multipliers": problem.by_step(multipliers),
        "prices": prices,
        "binding": multipliers > NEGLIGIBLE,
        "costates": costates,
        "excess": problem.by_step(excess),
    }


def merit(problem: Problem) -> ca.MX:
    """The merit at the workspace's linearisation, by the prices that the last QP found."""
    return _merit(problem, problem.space.symbol("prices"), problem.space.symbol("costates"))


def _merit(problem: Problem, prices: ca.MX, costates: ca.MX) -> ca.MX:
    """The cost, plus what it would take to mend each limit's excess and each gap."""
    symbol = problem.space.symbol
    excess = ca.fmax(_beyond(problem), 0)
    return symbol("cost") + ca.dot(prices, excess) - ca.dot(costates, symbol("gaps"))


def _beyond(problem: Problem) -> ca.MX:
    return problem.enforced_in(problem.space.symbol("beyond") + problem.space.symbol("back_offs"))


def _optimality_error(qp: dict[str, ca.MX], solution: dict[str, ca.MX]) -> ca.MX:
    """A QP solver can report success on NaN data, so its answer is checked, by sums, which pass NaN on."""
    x, rows = solution["x"], dot(qp["a"], solution["x"])
    forces = dot(solution["lam_a"].T, qp["a"]).T + solution["lam_x"]
    stationarity = ca.norm_1(dot(qp["h"], x) + qp["g"] + forces) / (1 + ca.norm_1(qp["g"]) + ca.norm_1(forces))
    values, lower, upper = (ca.vertcat(*pair) for pair in [(x, rows), (qp["lbx"], qp["lba"]), (qp["ubx"], qp["uba"])])
    outside = ca.norm_1(values - ca.fmin(ca.fmax(values, lower), upper))
    return stationarity + outside
