"""Tune the air-recovery study's baselines for the least gap to the peak, on seeds that are never scored.

Run: python experiments/tune_air_recovery.py. It prints what plants/air_recovery.toml stores.
"""

from itertools import product

import numpy as np
import pandas as pd

import gpmpc
from gpmpc.study.trial import Trial

STUDY, SEEDS = gpmpc.read_study("air-recovery"), range(10_000, 10_008)
BOUNDS = STUDY.control.bounds


def best(build, scenario, **grid):
    plant, rows = gpmpc.load_plant("air-recovery"), []
    for values in product(*grid.values()):
        controller = build(**(settings := dict(zip(grid, values, strict=True))))
        runs = [gpmpc.simulate(plant, controller, steps=STUDY.steps, seed=seed, scenario=scenario) for seed in SEEDS]
        rows.append(settings | {"peak_gap": np.mean([run.metrics["peak_gap"] for run in runs])})
    return pd.DataFrame(rows).nsmallest(3, "peak_gap").to_string(index=False)


def main():
    model = Trial.prepare(STUDY.model_copy(update={"model": STUDY.model.model_copy(update={"kind": "linear"})})).model
    terms = [term.build() for term in STUDY.control.objective]

    def seeker(**settings):
        return gpmpc.ExtremumSeeking(output="air_recovery", input="jg", bounds=BOUNDS["jg"], **settings)

    def linear(anchor, weight):
        # A linear model has no peak, so without an anchor its controller runs to a bound.
        objective = [*terms, gpmpc.Track("jg", anchor, weight=weight)]
        return gpmpc.NMPC(
            model, objective=objective, bounds=BOUNDS, **STUDY.control.options("objective", "constraints", "bounds")
        )

    for scenario in STUDY.scenarios:
        print(scenario, best(lambda jg: gpmpc.Fixed({"jg": jg}), scenario, jg=np.arange(0.74, 0.87, 0.02)), sep="\n")
        grid = {
            "amplitude": [0.01, 0.03, 0.06, 0.1],
            "period": [4, 8],
            "gain": [1e-5, 1e-4, 3e-4, 1e-3],
            "lag": [1.0, 1.5],
        }
        print(best(seeker, scenario, **grid))
        print(best(linear, scenario, anchor=[0.78, 0.8, 0.82], weight=[100.0, 1000.0]), flush=True)


if __name__ == "__main__":
    main()
