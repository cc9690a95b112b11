"""Whether guidance finds what was planted in a simulated plant, and nothing else, with default fits on 20 logs each.

Run: python experiments/planted_guidance.py
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import casadi as ca
import pandas as pd

import gpmpc

INPUTS, ORDER, PAIR = ["b", "d", "a", "c"], ["a", "b", "c", "d"], {"b", "c"}


def plant(interaction):
    """Two lags, one of which only some inputs pass through, and an unmeasured load."""

    def update(v):
        fast = 0.6 * ca.tanh(1.5 * v["b"]) + 0.3 * v["c"] + interaction * v["b"] * v["c"] + 0.12 * v["d"]
        return {
            "x": 0.6 * v["x"] + 0.4 * (v["a"] + 0.3 * v["a"] ** 2),
            "y": 0.75 * v["y"] + 0.25 * (v["x"] + fast + v["load"]),
        }

    physics = gpmpc.Physics.from_equations(
        update,
        lambda v: {"y": v["y"]},
        states={"x": 0.0, "y": 0.0},
        inputs=dict.fromkeys(INPUTS, 0.0),
        disturbances={"load": 0.0},
        dt=1.0,
    )
    loaded = {"loaded": gpmpc.Scenario({"load": gpmpc.Drift(0.0, 0.05, time_constant=30)})}
    return gpmpc.Plant("planted", physics, {"y": 0.03}, dict.fromkeys(INPUTS, (-1.0, 1.0)), scenarios=loaded)


def trial(case):
    interaction, seed = case
    log = gpmpc.excite(plant(interaction), rows=600, seed=seed)
    guide = gpmpc.guidance(gpmpc.fit_dynamics(log, outputs=["y"], inputs=INPUTS, progress=False), log)
    pairs = [set(coupling.signals) for coupling in guide.couplings]
    return {
        "interaction": interaction,
        "order found": guide.priority.sort_values(ascending=False).index.tolist() == ORDER,
        "pair found": bool(interaction) and PAIR in pairs,
        "pair invented": any(pair != PAIR or not interaction for pair in pairs),
    }


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print(pd.DataFrame(pool.map(trial, product([0.5, 0.0], range(100, 120)))).groupby("interaction").sum())
