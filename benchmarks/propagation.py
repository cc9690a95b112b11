"""Each method of propagation beside Monte Carlo, on simulated plants. Run: python benchmarks/propagation.py

The truth is many runs of a lagged GP model, each with weights of its own from the posterior. It is computed here
in plain NumPy, from the model's arrays.
"""

import casadi as ca
import numpy as np
import pandas as pd
from timing import describe_machine

import gpmpc
from gpmpc.dynamics.estimator import Estimator

RUNS, STEPS = 400_000, 20
METHODS = ["mean", "taylor", "unscented", "moment-matching"]


def fresh_errors(step, now):
    """The textbook's first-order step, which draws the GP's error anew each time."""
    at = step(now.mean)
    covariance = at.by_state @ now.covariance @ at.by_state.T + at.by_weights @ at.by_weights.T + at.noise
    return gpmpc.Moments(at.value, covariance, 0 * at.by_weights)


def monte_carlo(model, past, future, runs=RUNS):
    """The mean and standard deviation of y at each row of `future`, for a model of y and u with one lag."""
    (gp,), rng, estimator = model.changes, np.random.default_rng(0), Estimator(model)
    posterior, (center,), (spread,) = gp.posterior, model.outputs.center, model.outputs.spread
    estimator.replay(past)
    weights = posterior.weights + rng.standard_normal((runs, len(posterior.belief.root))) @ posterior.belief.root
    level, bias = rng.multivariate_normal(estimator.mean, estimator.covariance, runs).T
    moments = []
    for applied in [past["u"].iloc[-1], *future["u"].iloc[:-1]]:
        points = gp.inputs.scale(np.column_stack([center + spread * level, np.full(runs, applied)])).T
        features = posterior.kernel(posterior.basis, points)
        beyond = posterior.kernel.diagonal(points)[0] - np.sum((posterior.belief.prior_root @ features) ** 2, axis=0)
        change = np.sum(weights * features.T, axis=1) + np.sqrt(np.abs(beyond)) * rng.standard_normal(runs)
        level = level + gp.target.unscale(change) / spread + bias + rng.normal(0, model.process_noise**0.5, runs)
        bias = bias + rng.normal(0, model.drift**0.5, runs)
        moments.append([center + spread * level.mean(), spread * np.sqrt(level.var() + model.sensor_noise[0])])
    return np.transpose(moments)


def learned(update, rows, noise, **options):
    physics = gpmpc.Physics.from_equations(
        lambda v: {"y": update(v["y"], v["u"])}, lambda v: {"y": v["y"]}, states={"y": 0.0}, inputs={"u": 0.0}, dt=1.0
    )
    log = gpmpc.excite(gpmpc.Plant("scalar", physics, {"y": noise}, {"u": (-1.0, 1.0)}), rows=rows, hold=(2, 8))
    return gpmpc.fit_dynamics(log, outputs=["y"], inputs=["u"], lags=1, progress=False, **options)


def main():
    def bent(y, u):
        return 0.85 * y + 0.25 * ca.sin(2 * y) * u + 0.3 * u

    curved = learned(bent, 80, 0.05, kernel="se")
    cases = {
        "linear, 20 steps": (learned(lambda y, u: 0.8 * y + 0.3 * u, 2000, 0.05, kind="arx"), 0.3, STEPS),
        "curved, 1 step from an unread state": (curved, np.nan, 1),
        "curved, 20 steps": (curved, 0.3, STEPS),
        "curved, 20 steps from an unread state": (curved, np.nan, STEPS),
    }
    rows = []
    for case, (model, start, steps) in cases.items():
        past, future = pd.DataFrame({"y": [start], "u": [0.4]}), pd.DataFrame({"u": [0.4] * steps}, range(1, steps + 1))
        mean, std = monte_carlo(model, past, future)
        for name, method in {**{name: name for name in METHODS}, "taylor, errors not lasting": fresh_errors}.items():
            forecast = model.forecast(past, future, propagation=method)
            errors = np.abs([forecast.mean["y"] - mean, forecast.model_std["y"] - std]) / std
            rows.append([case, name, *100 * errors.max(axis=1)])
    table = pd.DataFrame(rows, columns=["case", "method", "worst error in the mean", "in the spread"])
    print(describe_machine(), "In % of the true spread:", table.round(1).to_string(index=False), step_times(), sep="\n")


def step_times():
    """The median control step on the quadruple tank, in ms."""
    tank, levels = gpmpc.load_plant("quadruple-tank"), ["h1", "h2", "h3", "h4"]
    model = gpmpc.fit_dynamics(gpmpc.excite(tank, rows=200), outputs=levels, inputs=["v1", "v2"], lags=1)
    task = {
        "objective": [gpmpc.Track("h1", 15.0), gpmpc.Track("h2", 15.0), gpmpc.Move("v1"), gpmpc.Move("v2")],
        "constraints": [gpmpc.Chance("h1", upper=13.5), gpmpc.Chance("h2", upper=13.5)],
    }
    times = {
        name: {
            method: gpmpc.simulate(tank, gpmpc.NMPC(model, propagation=method, lqr=lqr, **task), steps=60).metrics[
                "step_ms_median"
            ]
            for method in METHODS
        }
        for name, lqr in {"step, ms": False, "with lqr": True}.items()
    }
    return pd.DataFrame(times).round(2).to_string()


if __name__ == "__main__":
    main()
