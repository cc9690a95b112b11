"""Tune the flotation study's baselines for the most recovery at its risk, on seeds that are never scored.

Run: python experiments/tune_flotation.py. It takes about ten minutes, and prints what plants/flotation.toml stores.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import pandas as pd
from scipy.optimize import brentq

import gpmpc

STUDY = gpmpc.read_study("flotation")
LIMIT = STUDY.control.constraints[0].build()
FIRST_SEED = 10_000


def score(controller, seeds):
    plant = gpmpc.load_plant("flotation")
    runs = [
        gpmpc.simulate(plant, controller, steps=STUDY.steps, seed=FIRST_SEED + seed, constraints=[LIMIT])
        for seed in range(seeds)
    ]
    return pd.DataFrame([run.metrics for run in runs])[["violation_rate", "recovery"]].mean()


def at_risk(build, bracket, tolerance, seeds):
    """The one free setting at which the controller takes exactly the study's risk, and its recovery there."""
    setting = brentq(lambda value: score(build(value), seeds).violation_rate - LIMIT.risk, *bracket, xtol=tolerance)
    return {"setting": setting, **score(build(setting), seeds)}


def tune_fixed(depth, seeds=40):
    def build(jg):
        return gpmpc.Fixed({"jg": jg, "depth": depth})

    return {"depth": depth, **at_risk(build, (0.5, 0.9), 5e-4, seeds)}


def tune_pi(settings, seeds=12):
    proportional, integral, depth = settings

    def build(target):
        loop = {"output": "grade", "input": "jg", "bounds": STUDY.control.bounds["jg"], "hold": {"depth": depth}}
        return gpmpc.PI(target=target, proportional=proportional, integral=integral, **loop)

    return {
        "proportional": proportional,
        "integral": integral,
        "depth": depth,
        **at_risk(build, (20.3, 21.2), 2e-3, seeds),
    }


def main():
    grid = product([0.0, -0.01, -0.02], [-0.015, -0.025, -0.035, -0.045], [9.0, 10.0, 11.0])
    with ProcessPoolExecutor() as pool:
        fixed = pd.DataFrame(pool.map(tune_fixed, [8.0, 9.0, 10.0, 11.0, 12.0])).nlargest(5, "recovery")
        pi = pd.DataFrame(pool.map(tune_pi, grid)).nlargest(5, "recovery")
        print(fixed, pi, sep="\n\n")
        # Fixed air's violations come in rare long spells, so its final setting needs many seeds.
        best_fixed = pool.submit(tune_fixed, fixed["depth"].iloc[0], 300)
        best_pi = pool.submit(tune_pi, pi[["proportional", "integral", "depth"]].iloc[0].tolist(), 100)
        print(f"\nfixed-air, setting jg: {best_fixed.result()}\ngrade-pi, setting the target: {best_pi.result()}")


if __name__ == "__main__":
    main()
