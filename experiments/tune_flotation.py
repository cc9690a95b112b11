"""Tune the flotation study's baselines for the most recovery at its risk, on seeds that are never scored.

Run: python experiments/tune_flotation.py. It takes about ten minutes, and prints what plants/flotation.toml stores.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize

import gpmpc

STUDY = gpmpc.read_study("flotation")
LIMIT = STUDY.control.constraints[0].build()
FIRST_SEED = 10_000
GAIN_SIZES = {"proportional": 0.01, "integral": 0.01, "depth": 1.0, "feed": 0.01, "air_recovery": 0.003}


def score(controller, scenario, seeds):
    """The mean violation rate and recovery, and the grade that is undercut as often as the risk allows."""
    plant, options = gpmpc.load_plant("flotation"), {"steps": STUDY.steps, "scenario": scenario, "constraints": [LIMIT]}
    runs = [gpmpc.simulate(plant, controller, seed=FIRST_SEED + seed, **options) for seed in range(seeds)]
    means = pd.DataFrame([run.metrics for run in runs])[["violation_rate", "recovery"]].mean()
    return pd.Series({**means, "low_grade": np.quantile([run.frame["grade"] for run in runs], LIMIT.risk)})


def at_risk(build, bracket, tolerance, scenario, seeds):
    """The one free setting at which the controller takes exactly the study's risk, and its recovery there."""

    def excess(setting):
        return score(build(setting), scenario, seeds).violation_rate - LIMIT.risk

    setting = brentq(excess, *bracket, xtol=tolerance)
    return {"setting": setting, **score(build(setting), scenario, seeds)}


def tune_fixed():
    def tuned(depth, seeds):
        found = at_risk(lambda jg: gpmpc.Fixed({"jg": jg, "depth": depth}), (0.5, 0.9), 5e-4, "drifting-feed", seeds)
        return {"depth": depth, **found}

    best = max((tuned(depth, 40) for depth in [8.0, 9.0, 10.0, 11.0, 12.0]), key=lambda found: found["recovery"])
    # Its violations come in rare long spells, so the final setting needs many seeds.
    return tuned(best["depth"], 300)


def pi(target, proportional, integral, depth, **feedforward):
    loop = {"output": "grade", "input": "jg", "bounds": STUDY.control.bounds["jg"], "hold": {"depth": depth}}
    return gpmpc.PI(target=target, proportional=proportional, integral=integral, feedforward=feedforward, **loop)


def tune_pi(scenario, feedforward, seeds=24):
    start = {"proportional": 0.0, "integral": -0.035 if scenario == "drifting-feed" else -0.015, "depth": 10.0}
    start |= {"feed": 0.01, "air_recovery": -0.003} if feedforward else {}
    target = at_risk(lambda value: pi(value, **start), (20.1, 23.5), 0.02, scenario, seeds)["setting"]
    low, high = (score(pi(target + shift, **start), scenario, seeds) for shift in (-0.2, 0.2))
    price = (high.recovery - low.recovery) / (high.low_grade - low.low_grade)

    def loss(gains):
        # The target would be moved until the risk is met. That move's price is known, which saves searching for it.
        found = score(pi(target, **dict(zip(start, gains, strict=True))), scenario, seeds)
        return -found.recovery - price * (LIMIT.lower - found.low_grade)

    simplex = np.array(list(start.values())) + np.eye(len(start) + 1, len(start)) * [GAIN_SIZES[key] for key in start]
    options = {"initial_simplex": simplex, "maxfev": 20 * len(start)}
    gains = dict(zip(start, minimize(loss, simplex[-1], method="Nelder-Mead", options=options).x.round(4), strict=True))
    return gains | at_risk(lambda value: pi(value, **gains), (target - 1, target + 0.5), 2e-3, scenario, 200)


def main():
    with ProcessPoolExecutor() as pool:
        cases = product(["slow-assays", "drifting-feed"], [True, False])
        jobs = {f"PI in {case[0]}{', with feedforward' * case[1]}": pool.submit(tune_pi, *case) for case in cases}
        for name, job in (jobs | {"fixed-air": pool.submit(tune_fixed)}).items():
            print(name, pd.Series(job.result()).to_string(), sep="\n", end="\n\n", flush=True)
    print("The setting is a PI's target, and fixed air's jg.")


if __name__ == "__main__":
    main()
