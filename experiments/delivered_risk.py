"""The risk realised against the risk asked for, on simulated plants that differ from their models.

Run: python experiments/delivered_risk.py. It takes about a quarter of an hour on two cores.
"""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product

import pandas as pd
from tasks import PLANTS, controller, prepared

import gpmpc
from gpmpc.study.rates import batched, risk_table

LOGS, STEPS, RISKS = 3, 6000, [0.01, 0.05, 0.10]
CONTROLLERS = {"default": {}, "calibration off": {"calibration": "off"}, "mean only": {"propagation": "mean"}}
RAMPS = {"flotation": ("feed_grade", -0.4), "quadruple-tank": ("inflow4", 0.8), "van-de-vusse": ("cA0", -0.2)}
"""An unmeasured disturbance, and how far it moves during a run, on top of its usual wander."""

STRONGER = {"flotation": ["jg"], "quadruple-tank": ["v1", "v2"], "van-de-vusse": ["F"]}


def conditions(trial):
    name, plant = trial.study.plant, trial.plant(0)
    usual, (drifting, change) = plant.scenario(trial.scenarios()[0]), RAMPS[name]

    def ramp(times, rng):
        return usual.disturbances[drifting](times, rng) + change * times / times[-1]

    gain = gpmpc.Steps(1.0, {STEPS / 2 * plant.physics.dt: 1.2})
    return {
        "as logged": usual,
        "heavy tails": replace(usual, noise_dof=3),
        "drift": replace(usual, disturbances={**usual.disturbances, drifting: ramp}),
        "gain + 20 %": replace(usual, input_gains=dict.fromkeys(STRONGER[name], gain)),
    }


def cell(trials, condition, name, risk):
    runs = [
        gpmpc.simulate(
            trial.plant(0),
            controller(trial, risk, **CONTROLLERS[name]),
            steps=STEPS,
            seed=seed,
            scenario=conditions(trial)[condition],
        )
        for seed, trial in enumerate(trials)
    ]
    crossings = [[batched(run.crossings(each)) for each in run.constraints] for run in runs]
    labels = {"plant": trials[0].study.plant, "condition": condition, "controller": name}
    failed = sum(run.metrics["failed_steps"] for run in runs)
    return risk_table(runs[0].constraints, crossings, **labels, failed=failed)


def main():
    with ProcessPoolExecutor() as pool:
        fits = {plant: [pool.submit(prepared, plant, log) for log in range(LOGS)] for plant in PLANTS}
        cells = []
        for trials in ([fit.result() for fit in own] for own in fits.values()):
            for condition, name, risk in product(conditions(trials[0]), CONTROLLERS, RISKS):
                if name != "mean only" or risk == RISKS[0]:
                    cells.append(pool.submit(cell, trials, condition, name, risk))
        table = pd.DataFrame([row for each in cells for row in each.result()])
    table[["asked", "realised", "low", "high"]] *= 100
    table["kept"] = (table.high <= 1.1 * table.asked + 0.2) & (table.low >= table.asked / 3)
    print(table.round(2).to_string(index=False))
    worst = table.pivot_table("realised", ["plant", "condition"], ["controller", "asked"], "max", sort=False)
    print("The rate of each plant's most crossed limit:", worst.round(2).to_string(), sep="\n")
    print("Share of whole intervals within the target:", table.groupby("controller").kept.mean(), sep="\n")


if __name__ == "__main__":
    main()
