"""The same problem handed to IPOPT with exact derivatives: the reference solver."""

import casadi as ca
import numpy as np

from gpmpc.control.problem import PENALTY, Outcome, Problem
from gpmpc.control.spread import Spread
from gpmpc.symbolic import interruptible

PASSES = 10
"""Back-offs are fixed within a solve, so solves repeat until they fit the plan."""

OPTIONS = {
    "print_time": False,
    "show_eval_warnings": False,
    "calc_lam_p": False,
    "ipopt": {"print_level": 0, "sb": "yes", "max_iter": 300, "tol": 1e-8, "honor_original_bounds": "yes"},
}


class Ipopt:
    """Solves the problem by multiple shooting, with a slack for each limit and step."""

    def __init__(self, problem: Problem, spread: Spread) -> None:
        self._space = space = problem.space
        self._spread, self._enforced = spread, problem.enforced
        stored, results = space.symbol("trajectory"), problem.output_rows.stop
        shot = ca.MX.sym("results", results, problem.horizon)
        decided = ca.MX.sym("decided", problem.blocking.shape[1])
        slacks = ca.MX.sym("slacks", len(problem.enforced))
        unknowns = ca.veccat(shot, decided, slacks)
        trajectory = ca.vertcat(shot, problem.inputs_of(decided))

        excess = ca.fmax(problem.enforced_in(problem.beyond_limits(stored) + space.symbol("back_offs")), 0)
        self._assess = space.routine(excess=problem.by_step(excess))
        cost = ca.sumsqr(problem.residuals(trajectory)) + problem.linear_cost(trajectory)
        cost += problem.variance_cost(trajectory)
        cost += PENALTY * ca.sum1(slacks + slacks**2)
        changes, rates = problem.limited_changes(decided)
        beyond = problem.enforced_in(problem.beyond_limits(trajectory) + space.symbol("back_offs")) - slacks
        rows = ca.veccat(beyond, changes, problem.stages(trajectory).results - shot)
        self._row_bounds = {
            "lbg": np.r_[np.full(slacks.numel(), -np.inf), -rates, np.zeros(shot.numel())],
            "ubg": np.r_[np.zeros(slacks.numel()), rates, np.zeros(shot.numel())],
        }
        own = {"results", "decided", "slacks"}
        given = [symbol for symbol in ca.symvar(ca.vertcat(cost, rows)) if symbol.name() not in own]
        nlp = {"x": unknowns, "p": ca.veccat(*given), "f": cost, "g": ca.densify(rows)}
        self._solver = ca.nlpsol("nmpc", "ipopt", nlp, OPTIONS)
        self._unpack = ca.Function("unpack", [unknowns], [trajectory])

        low, high = problem.decided_bounds()
        free, no_slack = np.inf * ca.DM.ones(shot.numel()), ca.DM.zeros(slacks.numel())
        self._arguments = space.routine(
            x0=ca.veccat(stored[:results, :], problem.decided_in(stored), no_slack),
            p=nlp["p"],
            lbx=ca.vertcat(-free, low, no_slack),
            ubx=ca.vertcat(free, high, no_slack + np.inf),
        )

    def reset(self) -> None:
        """IPOPT keeps nothing between solves."""

    @interruptible()
    def solve(self, deadline: float) -> Outcome:
        space, iterations = self._space, 0
        self._spread.refresh()
        for _ in range(PASSES):
            used = space["back_offs"].copy()
            self._arguments.run()
            solution = self._solver(**{name: space[name] for name in ("x0", "p", "lbx", "ubx")}, **self._row_bounds)
            stats = self._solver.stats()
            iterations += stats["iter_count"]
            # IPOPT returns its last iterate whether or not it succeeded.
            if not stats["success"]:
                return Outcome(False, f"IPOPT ended with {stats['return_status']}", iterations)
            space["trajectory"][:] = self._unpack(solution["x"]).full()
            space["multipliers"].T.flat[self._enforced] = solution["lam_g"].full()[: len(self._enforced), 0]
            self._spread.refresh()
            self._assess.run()
            if np.allclose(space["back_offs"], used, rtol=0, atol=1e-6):
                return Outcome(True, "converged", iterations)
        return Outcome(True, "iteration limit reached", iterations)
