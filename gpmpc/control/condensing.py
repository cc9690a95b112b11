"""The quadratic programme of one SQP iteration, with the states eliminated."""

import math
from typing import NamedTuple

import casadi as ca
import numpy as np

from gpmpc.control.problem import PENALTY, Problem
from gpmpc.dynamics.model import Stages
from gpmpc.symbolic import dot, slope


class Verdict(NamedTuple):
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


def linearise(problem: Problem) -> dict[str, ca.MX]:
    """The QP about the workspace's trajectory, whose variable is the change in the decided values.

    `closed` is that trajectory with its gaps to the model closed to first order. Everything is valued there.
    """
    space, results = problem.space, problem.output_rows.stop
    stored = space.symbol("trajectory")
    decided = problem.decided_in(stored)
    guess = ca.vertcat(stored[:results, :], problem.inputs_of(decided))
    stages = problem.stages(guess)
    responses = _responses(problem, stages, stages.results - guess[:results, :])
    count = decided.shape[0]
    correction = ca.reshape(responses[count, :], guess.shape)
    closed = guess + correction

    def sensitivity(part: ca.MX) -> ca.MX:
        return ca.mtimes(responses, slope(part, stored).T)[:count, :]

    residuals, to_residuals = problem.residuals(closed), sensitivity(problem.residuals(stored))
    stds = problem.stds(stages)
    return {
        "closed": closed,
        "gap": ca.norm_inf(correction),
        "responses": responses,
        "cost": ca.sumsqr(residuals) + problem.linear_cost(closed),
        "hessian": 2 * dot(to_residuals, to_residuals.T),
        "gradient": 2 * dot(to_residuals, residuals) + sensitivity(problem.linear_cost(stored)),
        "beyond": problem.beyond_limits(closed),
        "limit_slopes": sensitivity(problem.beyond_limits(stored)).T,
        "stds": stds,
        "back_offs": problem.back_offs(stds),
    }


def _responses(problem: Problem, stages: Stages, gaps: ca.MX) -> ca.MX:
    """How the flattened trajectory responds to each decided value (a row each), and to its gaps (the last row)."""
    states, (results, horizon) = problem.model.state_size, gaps.shape
    to_inputs = np.hsplit(np.vstack([problem.blocking.T, np.zeros(len(problem.blocking))]), horizon)
    count = len(to_inputs[0])
    to_gaps = ca.horzsplit(dot(np.eye(count)[:, -1:], ca.vec(gaps).T), results)
    to_state, blocks = ca.DM.zeros(count, states), []
    for gradient, to_input, to_gap in zip(stages.gradients, map(ca.DM, to_inputs), to_gaps, strict=True):
        to_state, to_output = ca.horzsplit(dot(ca.horzcat(to_state, to_input), gradient) + to_gap, [0, states, results])
        blocks += [to_state, to_output, to_input]
    return ca.hcat(blocks)


def solve_step(problem: Problem, *, soft: bool) -> dict[str, ca.MX]:
    """Solve the QP in the workspace with DAQP, with hard limits or with a slack for each limit and step."""
    symbol = problem.space.symbol
    closed, gradient, slopes = symbol("closed"), symbol("gradient"), symbol("limit_slopes")
    beyond = ca.vec(symbol("beyond") + symbol("held_back_offs"))
    limits, count = slopes.shape
    slacks = limits if soft else 0
    steps_held = ca.diag(ca.DM(problem.blocking.sum(axis=0)))
    decided, unknown = problem.decided_in(closed), ca.MX.sym("decided", count)
    changes, rates = problem.limited_changes(decided)
    rate_slopes = slope(problem.limited_changes(unknown)[0], unknown)
    low, high = problem.decided_bounds()

    qp = {
        "h": ca.diagcat(symbol("hessian") + symbol("damping") * steps_held, 2 * PENALTY * ca.DM.eye(slacks)),
        "g": ca.vertcat(gradient, PENALTY * ca.DM.ones(slacks)),
        "a": ca.blockcat([[slopes, -ca.DM.eye(limits)[:, :slacks]], [rate_slopes, ca.DM(len(rates), slacks)]]),
        "lba": ca.vertcat(-np.inf * ca.DM.ones(limits), -ca.DM(rates) - changes),
        "uba": ca.vertcat(ca.DM(problem.ceilings) - beyond, ca.DM(rates) - changes),
        "lbx": ca.vertcat(low - decided, ca.DM.zeros(slacks)),
        "ubx": ca.vertcat(high - decided, np.inf * ca.DM.ones(slacks)),
    }
    shapes = {"h": qp["h"].sparsity(), "a": qp["a"].sparsity()}
    solution = ca.conic("qp", "daqp", shapes, {"error_on_fail": False, "inputs_check": False})(**qp)
    step, multipliers = solution["x"][:count], ca.fmax(solution["lam_a"][:limits, :], 0)
    excess = ca.fmax(beyond + dot(slopes, step), 0)
    cost = symbol("cost")
    predicted_cost = cost + ca.dot(gradient + dot(symbol("hessian"), step) / 2, step)
    verdict = Verdict(
        optimality_error=_optimality_error(qp, solution) + ca.logic_not(ca.norm_1(beyond) < np.inf),
        largest_multiplier=ca.norm_inf(ca.vertcat(0, multipliers)),
        size=ca.norm_inf(step),
        squared_length=ca.bilin(steps_held, step),
        merit=merit(cost, beyond, multipliers),
        predicted_merit=merit(predicted_cost, excess, multipliers),
    )
    return {
        "verdict": ca.vertcat(*verdict),
        "start": closed,
        "direction": dot(ca.vertcat(step, 0).T, symbol("responses")),
        "multipliers": multipliers,
        "excess": excess,
    }


def merit(cost: ca.MX, beyond: ca.MX, multipliers: ca.MX) -> ca.MX:
    """The cost, with each limit's excess priced at its multiplier."""
    return cost + ca.dot(ca.vec(multipliers), ca.fmax(ca.vec(beyond), 0))


def _optimality_error(qp: dict[str, ca.MX], solution: dict[str, ca.MX]) -> ca.MX:
    """DAQP can report success on NaN data, so its answer is checked. A sum passes NaN on; a maximum would not."""
    x, rows = solution["x"], dot(qp["a"], solution["x"])
    forces = dot(solution["lam_a"].T, qp["a"]).T + solution["lam_x"]
    stationarity = ca.norm_1(dot(qp["h"], x) + qp["g"] + forces) / (1 + ca.norm_1(qp["g"]) + ca.norm_1(forces))
    values, lower, upper = (ca.vertcat(*pair) for pair in [(x, rows), (qp["lbx"], qp["lba"]), (qp["ubx"], qp["uba"])])
    outside = ca.norm_1(values - ca.fmin(ca.fmax(values, lower), upper))
    return stationarity + outside
