"""A control step beside do-mpc, on the simulated quadruple tank.

Every controller gets the same 200-row log, GP hyperparameters, horizon, weights, limits and noise, and is
timed through its public step inside the same `simulate`. do-mpc plans with the GP's mean alone.
"""

import time
import warnings
from dataclasses import replace

import casadi as ca
import numpy as np
import pandas as pd
from timing import Ratio

import gpmpc

with warnings.catch_warnings(action="ignore"):  # It lists its optional extras on import.
    import do_mpc

warnings.filterwarnings("ignore", category=FutureWarning, module="casadi")  # do-mpc passes its symbols to NumPy.

LEVELS, PUMPS = ["h1", "h2", "h3", "h4"], ["v1", "v2"]
HORIZON, STEPS, SEEDS = 20, 150, (11, 12, 13)
OBJECTIVE = [
    gpmpc.Track("h1", 15.0, weight=1.0),
    gpmpc.Track("h2", 15.0, weight=1.0),
    gpmpc.Move("v1", weight=1.0),
    gpmpc.Move("v2", weight=1.0),
]
# Both set points lie beyond a limit, so the limits bind once the levels have risen.
LIMITS = [gpmpc.Chance("h1", upper=13.5, risk=0.05), gpmpc.Chance("h2", upper=13.5, risk=0.05)]


def gp_mean(gp, signals):
    """The mean as a do-mpc user would write it: a linear part plus one exponential per point."""
    regressors = signals[[(LEVELS + PUMPS).index(name) for name in gp.inputs.names]]
    posterior, point = gp.posterior, (regressors - gp.inputs.center) / gp.inputs.spread
    linear, se = posterior.kernel.left, posterior.kernel.right
    distances = ca.repmat(point / se.lengthscales, 1, len(posterior.basis)) - (posterior.basis / se.lengthscales).T
    mean = ca.dot(ca.DM(linear.variances * (posterior.weights @ posterior.basis)), point)
    mean += ca.exp(-0.5 * ca.sum1(distances**2)) @ ca.DM(se.variance * posterior.weights)
    return gp.target.center + gp.target.spread * mean


class DoMpc:
    """do-mpc behind the controller protocol, with its defaults: SX expressions, IPOPT and a warm start."""

    def __init__(self, model, bounds):
        equations = do_mpc.model.Model("discrete")
        levels, pumps = equations.set_variable("_x", "h", (4, 1)), equations.set_variable("_u", "v", (2, 1))
        signals = ca.vertcat(levels, pumps)
        equations.set_rhs("h", levels + ca.vcat([gp_mean(gp, signals) for gp in model.changes]))
        equations.setup()

        self.mpc = mpc = do_mpc.controller.MPC(equations)
        mpc.settings.n_horizon, mpc.settings.t_step = HORIZON, model.dt
        mpc.settings.use_terminal_bounds = True
        mpc.settings.supress_ipopt_output()
        tracking = sum(t.weight * (equations.x["h"][LEVELS.index(t.signal)] - t.target) ** 2 for t in OBJECTIVE[:2])
        mpc.set_objective(lterm=tracking, mterm=tracking)
        mpc.set_rterm(v=np.array([term.weight for term in OBJECTIVE[2:]]))
        mpc.bounds["lower", "_u", "v"], mpc.bounds["upper", "_u", "v"] = zip(*bounds.values(), strict=True)
        mpc.bounds["upper", "_x", "h"] = [*(chance.upper for chance in LIMITS), np.inf, np.inf]
        mpc.setup()

    def reset(self, inputs=None, history=None):
        self.mpc.u0, self.started = np.array([inputs[name] for name in PUMPS]), False

    def step(self, readings, **_):
        levels = np.array([readings[name] for name in LEVELS])
        if not self.started:
            self.mpc.x0, self.started = levels, True
            self.mpc.set_initial_guess()
        pumps = self.mpc.make_step(levels).ravel()
        return gpmpc.Decision(dict(zip(PUMPS, pumps, strict=True)), ok=self.mpc.solver_stats["success"])


def ratios():
    plant, rows = gpmpc.load_plant("quadruple-tank"), []
    for seed in SEEDS:
        log = gpmpc.excite(plant, rows=200, seed=1000 + seed)
        exact = gpmpc.fit_dynamics(log, outputs=LEVELS, inputs=PUMPS, lags=1, max_basis=None)
        model = gpmpc.fit_dynamics(log, outputs=LEVELS, inputs=PUMPS, lags=1)
        default = gpmpc.fit_dynamics(log, outputs=LEVELS, inputs=PUMPS)

        def ours(solver, model=model):
            return gpmpc.NMPC(
                model, horizon=HORIZON, objective=OBJECTIVE, constraints=LIMITS, bounds=plant.bounds, solver=solver
            )

        builders = {
            "do-mpc": lambda exact=exact: DoMpc(exact, plant.bounds),
            "do-mpc, given our compressed GP": lambda model=model: DoMpc(model, plant.bounds),
            **{f"gpmpc {solver}": lambda solver=solver: ours(solver) for solver in ("sqp", "rti", "ipopt")},
            "gpmpc sqp, default fit": lambda default=default: ours("sqp", default),
            "gpmpc rti, default fit": lambda default=default: ours("rti", default),
        }
        for name, build in builders.items():
            started = time.perf_counter()
            controller = build()
            built = time.perf_counter() - started
            run = gpmpc.simulate(plant, controller, steps=STEPS, seed=seed)
            run = replace(run, objective=tuple(OBJECTIVE), constraints=tuple(LIMITS))
            first = built + run.frame["step_ms"].iloc[0] / 1e3
            rows.append({"controller": name, "build_and_first_step_s": first, **run.metrics})

    table = pd.DataFrame(rows).groupby("controller", sort=False).mean()
    table["times_faster"] = table.at["do-mpc", "step_ms_median"] / table["step_ms_median"]
    table["cost_ratio"] = table["cost"] / table.at["do-mpc", "cost"]
    shown = ["step_ms_median", "step_ms_p99", "times_faster", "cost_ratio", "violation_rate", "failed_steps"]
    print(table[[*shown, "build_and_first_step_s"]].round(3).to_string())
    seconds, builds = table["step_ms_median"] / 1e3, table["build_and_first_step_s"]
    for solver, times in ("sqp", 50), ("rti", 150):
        cost = table.at[name := f"gpmpc {solver}", "cost_ratio"]
        yield Ratio(
            f"step, {solver}", "do-mpc", seconds[name], seconds["do-mpc"], times, f"cost {cost:.3f}", cost <= 1.05
        )
    yield Ratio("build and first step", "do-mpc", builds["gpmpc sqp"], builds["do-mpc"], 5)
