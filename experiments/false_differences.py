"""How often two copies of one controller, each on noise of its own, are called different.

Run: python experiments/false_differences.py (two minutes).
"""

import numpy as np
import pandas as pd

import gpmpc
from gpmpc.study.settings.study import VerdictSettings
from gpmpc.study.statistics import paired_difference
from gpmpc.study.verdicts import relation

RUNS, TRIALS = 2000, 2000


def main():
    tank, rng = gpmpc.load_plant("quadruple-tank"), np.random.default_rng(0)
    pi = gpmpc.PI(output="h1", input="v1", target=13.0, proportional=0.5, integral=0.05, bounds=(1, 5))
    task = {"objective": [gpmpc.Track("h1", 13.0, weight=1.0)], "constraints": [gpmpc.Chance("h1", upper=13.1)]}
    runs = (gpmpc.simulate(tank, pi, steps=200, seed=seed, scenario="drifting-inflow", **task) for seed in range(RUNS))
    scores = pd.DataFrame(run.metrics for run in runs)
    for metric in "cost", "violation_rate":
        for seeds in 3, 5, 10, 20, 50:
            pairs = (rng.choice(scores[metric], (2, seeds), replace=False) for _ in range(TRIALS))
            said = [relation(paired_difference(*map(pd.Series, pair)), VerdictSettings()) for pair in pairs]
            print(f"{metric}, {seeds} seeds: called different in {np.isin(said, ['beats', 'trails']).mean():.1%}")


if __name__ == "__main__":
    main()
