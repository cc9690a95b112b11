"""Learning on line after a gain change, on simulated plants. Run: python experiments/online_learning.py

Three controllers meet the changed plant: one keeps the old model, one learns from it, and one has a model fitted
afresh on a new log. The learner then rests at one set point for 50,000 steps, which is 10,000 updates without
excitation, and is scored again.
"""

import casadi as ca
import numpy as np
import pandas as pd

import gpmpc
from gpmpc.simulation.excitation import random_steps
from gpmpc_plants import quadruple_tank

LEARNING, SCORED, RESTING = 600, 1200, 50_000
FORGETTING = 0.99


def heater(gain):
    """Two lags behind a curved valve. Only the second is measured."""

    def update(v):
        return {"inner": 0.7 * v["inner"] + 0.3 * gain * ca.tanh(v["u"]), "y": 0.85 * v["y"] + 0.15 * v["inner"]}

    physics = gpmpc.Physics.from_equations(
        update, lambda v: {"y": v["y"]}, states={"inner": 0.0, "y": 0.0}, inputs={"u": 0.0}, dt=1.0
    )
    return gpmpc.Plant("heater", physics, {"y": 0.01}, {"u": (-1.5, 1.5)})


def tank(gain):
    """Both pumps' gains change."""
    setting = quadruple_tank.MINIMUM_PHASE
    return quadruple_tank.plant(setting._replace(gains=tuple(gain * own for own in setting.gains)))


CASES = {
    "heater, gain × 2.5": (heater, 2.5, {"y": (-0.5, 0.5)}, 0.1),
    "heater, gain × 0.5": (heater, 0.5, {"y": (-0.3, 0.3)}, 0.1),
    "tank, gain × 2": (tank, 2.0, {"h1": (15.0, 17.0), "h2": (15.0, 17.0)}, 0.1),
}


class Scheduled:
    """Gives a controller its set points, one row for each step."""

    def __init__(self, controller, targets):
        self.reset, self._controller, self._rows = controller.reset, controller, iter(targets.to_dict("records"))

    def step(self, readings, **options):
        return self._controller.step(readings, **options | {"targets": next(self._rows)})


def compare(build, gain, ranges, move_weight, kind, seed):
    plant, rng = build(gain), np.random.default_rng(seed)
    roles = {"outputs": list(plant.noise), "inputs": list(plant.bounds)}
    old, new = (
        gpmpc.fit_dynamics(gpmpc.excite(each, rows=600, seed=seed), **roles, kind=kind) for each in (build(1.0), plant)
    )
    moving = pd.DataFrame(
        {
            name: low + (high - low) * random_steps(LEARNING + SCORED, (30, 60), rng)
            for name, (low, high) in ranges.items()
        }
    )
    objective = [gpmpc.Track(name, 0.0, weight=1.0) for name in ranges]
    objective += [gpmpc.Move(name, weight=move_weight) for name in plant.bounds]

    def costs(model, targets, **options):
        """The mean cost over the first scored stretch, and over the last."""
        controller = gpmpc.NMPC(model, objective=objective, bounds=plant.bounds, **options)
        run = gpmpc.simulate(plant, Scheduled(controller, targets), steps=len(targets), seed=seed)
        errors, moves = (
            run.log[list(ranges)].to_numpy() - targets.to_numpy(),
            run.log[roles["inputs"]].diff().to_numpy(),
        )
        cost = np.sum(errors**2, axis=1) + move_weight * np.sum(moves**2, axis=1)
        return cost[LEARNING : LEARNING + SCORED].mean(), cost[-SCORED:].mean(), controller.failed_steps

    # After the rest come the very set points that were scored before it.
    long = pd.concat([moving, moving.iloc[[LEARNING - 1] * RESTING], moving[LEARNING:]])
    (kept, *_), (afresh, *_) = costs(old, moving), costs(new, moving)
    learned, rested, failed = costs(old, long, forgetting=FORGETTING)
    return {
        "old model": kept / afresh,
        "learning": learned / afresh,
        "after the rest": rested / afresh,
        "failed steps": failed,
    }


def main():
    rows = {
        (name, kind or "default"): compare(*case, kind, seed=101)
        for name, case in CASES.items()
        for kind in (None, "lagged")
    }
    print("Cost as a multiple of that with a model fitted afresh")
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main()
