"""Where a `Variance` term takes the simulated reactor. Run: python experiments/variance_term.py

The log holds the dilution rate between 12 and 20 per hour, and its set point is 26.
"""

import pandas as pd

import gpmpc

WEIGHTS = [-3e3, 0.0, 3e3, 3e4]


def main():
    plant, rows = gpmpc.load_plant("van-de-vusse"), []
    for seed in range(3):
        log = gpmpc.excite(plant, rows=500, ranges={"F": (12, 20), "Q": (-2000, 0)}, seed=seed)
        model = gpmpc.fit_dynamics(log, outputs=["cB"], inputs=["F", "Q"], disturbances=["T0"])
        for weight in WEIGHTS:
            objective = [
                gpmpc.Track("F", 26.0, weight=0.01),
                gpmpc.Track("Q", -1000.0, weight=1e-5),
                gpmpc.Move("F", weight=0.1),
                gpmpc.Move("Q", weight=1e-5),
                gpmpc.Variance("cB", weight=weight),
            ]
            run = gpmpc.simulate(plant, gpmpc.NMPC(model, objective=objective, bounds=plant.bounds), steps=100)
            settled, metrics = run.frame["F"].iloc[50:].mean(), run.metrics
            rows.append([seed, model.kind, weight, settled, metrics["failed_steps"], metrics["step_ms_median"]])
    print(
        pd.DataFrame(rows, columns=["log", "kind", "weight", "F", "failed", "step_ms"]).round(2).to_string(index=False)
    )


if __name__ == "__main__":
    main()
