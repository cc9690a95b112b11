"""Wrong equations, a GP, and both together, on the simulated quadruple tank. Run: python experiments/hybrid_tank.py

The models learn from pumps between 2.5 and 3.5 V. They are tested in free runs with the pumps above and below that.
"""

import casadi as ca
import numpy as np
import pandas as pd

import gpmpc

LEVELS, PUMPS = ["h1", "h2", "h3", "h4"], ["v1", "v2"]
TRUE = {"valve1": 0.70, "valve2": 0.60, "outlet1": 0.071, "outlet2": 0.057, "outlet3": 0.071, "outlet4": 0.057}
FAULTS = {
    "valves": {"valve1": 0.8, "valve2": 1.2},
    "outlets": {"outlet1": 1.2, "outlet2": 0.8, "outlet3": 0.8, "outlet4": 1.2},
}
TESTS = {"above": (3.8, 5.0), "below": (1.2, 2.2)}
SEEDS = range(101, 104)


def equations(guesses, *, unknown):
    """With the guesses as parameters to be fitted if they are `unknown`, and else as plain numbers."""

    def rates(values):
        v = TRUE | guesses | dict(values)
        q1, q2 = 3.33 * v["v1"], 3.35 * v["v2"]
        o1, o2, o3, o4 = (v[f"outlet{i}"] * ca.sqrt(2 * 981 * ca.fmax(v[f"h{i}"], 1e-3)) for i in range(1, 5))
        return {
            "h1": (v["valve1"] * q1 + o3 - o1) / 28,
            "h2": (v["valve2"] * q2 + o4 - o2) / 32,
            "h3": ((1 - v["valve2"]) * q2 - o3) / 28,
            "h4": ((1 - v["valve1"]) * q1 - o4) / 32,
        }

    return gpmpc.Physics.from_equations(
        gpmpc.runge_kutta(rates, 5.0),
        lambda values: {level: values[level] for level in LEVELS},
        states={"h1": 12.0, "h2": 13.0, "h3": 1.6, "h4": 1.4},
        inputs=dict.fromkeys(PUMPS, 3.0),
        parameters=guesses if unknown else None,
        dt=5.0,
    )


def main():
    plant, rows = gpmpc.load_plant("quadruple-tank"), []

    def log(count, voltages, seed):
        return gpmpc.excite(plant, rows=count, ranges=dict.fromkeys(PUMPS, voltages), seed=seed)

    for seed in SEEDS:
        training = log(600, (2.5, 3.5), seed)
        alone = gpmpc.fit_dynamics(training, outputs=LEVELS, inputs=PUMPS)
        for fault, factors in FAULTS.items():
            guesses = {name: factor * TRUE[name] for name, factor in factors.items()}
            fixed, free = (equations(guesses, unknown=unknown) for unknown in (False, True))
            models = {
                "physics alone": gpmpc.PhysicsModel(fixed, plant.noise),
                "GP alone": alone,
                "hybrid": gpmpc.fit_dynamics(training, outputs=LEVELS, inputs=PUMPS, physics=free),
                "hybrid, constants kept wrong": gpmpc.fit_dynamics(
                    training, outputs=LEVELS, inputs=PUMPS, physics=fixed
                ),
            }
            for region, voltages in TESTS.items():
                past, future = np.split(np.arange(350), [50])
                test = log(350, voltages, seed + 1000)
                errors = {
                    name: (
                        model.forecast(test.iloc[past], test.iloc[future]).mean - test[LEVELS].iloc[future]
                    ).to_numpy()
                    for name, model in models.items()
                }
                rows.append(
                    {"20 % wrong": fault, "tested": region}
                    | {name: np.sqrt(np.mean(own**2)) for name, own in errors.items()}
                )
    print(f"Free-run RMSE in cm, as the median over {len(SEEDS)} logs. The sensors' noise is 0.02 cm.")
    print(pd.DataFrame(rows).groupby(["20 % wrong", "tested"], sort=False).median().round(3).to_string())


if __name__ == "__main__":
    main()
