"""Closed loops on simulated plants whose sensors fail. Run: python experiments/faulty_readings.py

5 % of all readings are replaced by a fault, and for 30 steps every sensor gives one. Each run is set against the same
run without faults. Where the plant drifts, part of the gap is what no controller could have seen.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from tasks import PLANTS, controller, prepared

import gpmpc

FAULTS = [np.nan, np.inf, -9999.0, 0.0, 1e12]
STEPS, OUTAGE, SHARE = 1000, range(500, 530), 0.05


def run(trial, scenario, seed, outage=None):
    mpc, rng, decisions = controller(trial), np.random.default_rng(seed), []
    mpc.reset(dict(trial.plant(0).physics.inputs))

    def policy(readings):
        if outage is not None:
            readings = readings | {name: rng.choice(FAULTS) for name in readings if rng.random() < SHARE}
            readings = dict.fromkeys(readings, outage) if len(decisions) in OUTAGE else readings
        decisions.append(mpc.step(readings))
        return decisions[-1].inputs

    frame = gpmpc.simulate(trial.plant(0), policy, steps=STEPS, seed=seed, scenario=scenario).frame
    inputs = pd.DataFrame([decision.inputs for decision in decisions])
    outside = sum((~inputs[name].between(*ends)).sum() for name, ends in trial.bounds.items())
    return frame, outside, mpc.failed_steps


def rows_for(plant):
    trial, rows = prepared(plant, 0), []
    noise = pd.Series({f"true_{each.signal}": trial.plant(0).noise[each.signal] for each in trial.constraints()})
    for scenario, (seed, outage) in product(["nominal", trial.scenarios()[0]], enumerate(FAULTS)):
        (sound, *_), (spoilt, outside, failed) = run(trial, scenario, seed), run(trial, scenario, seed, outage)
        gaps = ((spoilt[noise.index] - sound[noise.index]) / noise).abs().max(axis=1).to_numpy()
        blind = np.isin(np.arange(STEPS), range(OUTAGE.start, OUTAGE.stop + 10))
        whole, apart = (np.sqrt(np.mean(own**2)) for own in (gaps, gaps[~blind]))
        rows.append([plant, scenario, outage, outside, failed, whole, apart, gaps[blind].max()])
    return rows


def main():
    with ProcessPoolExecutor() as pool:
        rows = [row for own in pool.map(rows_for, PLANTS) for row in own]
    columns = [
        "plant",
        "scenario",
        "outage",
        "inputs outside",
        "failed",
        "RMS gap",
        "apart from the outage",
        "worst in it",
    ]
    print("Gaps are in the limited outputs, in their sensors' noise.")
    print(pd.DataFrame(rows, columns=columns).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
