"""The risk realised while an unmeasured load switches on and off, on small plants that can always reach their limit.

Run: python experiments/recurring_upsets.py. It takes about a minute.
"""

from itertools import product

import casadi as ca
import numpy as np
import pandas as pd

import gpmpc

STEPS, SEED, NOISE, RISKS = 4000, 71, 0.01, [0.01, 0.05, 0.10]
UPDATES = {
    "level": lambda x, y, u, load: (x, y + 0.1 * (u + load)),
    "two lags": lambda x, y, u, load: (0.7 * x + 0.3 * u, 0.9 * y + 0.1 * (x + load)),
    "curved valve": lambda x, y, u, load: (x, 0.8 * y + 0.2 * (3 * ca.tanh(u / 2) + load)),
}
"""The next values of a hidden state x and the output y."""

TICKS = np.arange(STEPS + 1)
RNG = np.random.default_rng(SEED)
LOADS = {
    "every 70 steps": TICKS // 70 % 2,
    "every 200 steps": TICKS // 200 % 2,
    "at random": np.repeat(RNG.uniform(-1, 1, STEPS), RNG.integers(20, 150, STEPS))[: len(TICKS)],
}


def physics(update, disturbances):
    return gpmpc.Physics.from_equations(
        lambda v: dict(zip("xy", update(v["x"], v["y"], v["u"], v.get("load", 0)), strict=True)),
        lambda v: {"y": v["y"]},
        states={"x": 0.0, "y": 0.0},
        inputs={"u": 0.0},
        disturbances=disturbances,
        dt=1.0,
    )


def rate(update, load, risk):
    """In the run's second half, in %. The model has the plant's equations, but knows of no load."""
    bounds = {"u": (-4.0, 4.0)}
    plant = gpmpc.Plant("loaded", physics(update, {"load": 0.0}), {"y": NOISE}, bounds)
    limit = gpmpc.Chance("y", upper=0.1, risk=risk)
    model = gpmpc.PhysicsModel(physics(update, {}), plant.noise)
    objective = [gpmpc.Track("y", 0.5), gpmpc.Move("u")]
    mpc = gpmpc.NMPC(model, horizon=10, objective=objective, constraints=[limit], bounds=bounds, solver="rti")
    scenario = gpmpc.Scenario({"load": lambda times, rng: load[: len(times)]})
    run = gpmpc.simulate(plant, mpc, steps=STEPS, seed=SEED, scenario=scenario)
    return 100 * run.crossings(limit)[STEPS // 2 :].mean()


def main():
    rows = [
        {"plant": plant, "load": load, "asked": 100 * risk, "rate": rate(UPDATES[plant], LOADS[load], risk)}
        for plant, load, risk in product(UPDATES, LOADS, RISKS)
    ]
    print(pd.DataFrame(rows).pivot_table("rate", ["plant", "load"], "asked", sort=False).round(1))


if __name__ == "__main__":
    main()
