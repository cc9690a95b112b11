"""The time of the other things that users call, which have no peer. Run: python benchmarks/interfaces.py"""

import tempfile
from functools import partial
from pathlib import Path

import casadi as ca
import numpy as np
import pandas as pd
from control_step import LEVELS, LIMITS, OBJECTIVE, PUMPS
from timing import describe_machine, timed

import gpmpc
from gpmpc.study.controllers import build_controller
from gpmpc.study.trial import Trial


def tank_steps():
    plant = gpmpc.load_plant("quadruple-tank")
    log = gpmpc.excite(plant, rows=200, seed=1021)
    model = gpmpc.fit_dynamics(log, outputs=LEVELS, inputs=PUMPS, lags=1)
    mpc = partial(gpmpc.NMPC, model, objective=OBJECTIVE, constraints=LIMITS, bounds=plant.bounds)
    methods = ["mean", "taylor", "unscented", "moment-matching"]
    controllers = {f"tank, {name}": mpc(propagation=name) for name in methods}
    controllers |= {"tank, learning on line": mpc(forgetting=0.99), "tank, horizon 1,000": mpc(horizon=1000)}
    return {name: gpmpc.simulate(plant, own, steps=500, seed=21) for name, own in controllers.items()}


def flotation_steps():
    trial = Trial.prepare(study := gpmpc.read_study("flotation"))
    controllers = {name: build_controller(trial, study.controllers[name]) for name in ("gp-nmpc", "gp-nmpc-guided")}
    rules = gpmpc.extract_rules(trial.training_log, target="grade", below=20.0, inputs=["jg", "depth", "feed"], cost=5)
    controllers["supervised"] = gpmpc.Supervisor(controllers["gp-nmpc"], rules, authority={"jg": (0.6, 1.2)})
    run = partial(gpmpc.simulate, trial.plant(0), steps=960, seed=21, scenario="drifting-feed")
    return {f"flotation, {name}": run(own) for name, own in controllers.items()}


def large_steps():
    """Twelve coupled lags, with six saturating inputs."""
    rng, outputs, inputs = np.random.default_rng(0), [f"y{at}" for at in range(12)], [f"u{at}" for at in range(6)]
    a, b = np.diag(rng.uniform(0.7, 0.9, 12)) + 0.05 * np.eye(12, k=1), 0.1 * rng.standard_normal((12, 6))

    def update(v):
        following = a @ ca.vcat([v[name] for name in outputs]) + b @ ca.tanh(ca.vcat([v[name] for name in inputs]))
        return dict(zip(outputs, ca.vertsplit(following), strict=True))

    nominal = {"states": dict.fromkeys(outputs, 0.0), "inputs": dict.fromkeys(inputs, 0.0)}
    physics = gpmpc.Physics.from_equations(update, lambda v: {name: v[name] for name in outputs}, **nominal, dt=1.0)
    plant = gpmpc.Plant("large", physics, dict.fromkeys(outputs, 0.01), dict.fromkeys(inputs, (-1.0, 1.0)))
    log, runs = gpmpc.excite(plant, rows=1000), {}
    objective = [*(gpmpc.Track(name, 0.2) for name in outputs[:6]), *map(gpmpc.Move, inputs)]
    task = {"objective": objective, "constraints": [gpmpc.Chance(name, upper=0.3) for name in outputs[6:]]}
    for name, options in {"lags=1": {"lags": 1}, "default fit": {}}.items():
        model, seconds = timed(partial(gpmpc.fit_dynamics, log, outputs=outputs, inputs=inputs, **options))
        print(f"Fitting 12 outputs and 6 inputs, {name}: {seconds:.0f} s", flush=True)
        runs[f"12 outputs, 6 inputs, {name}"] = gpmpc.simulate(plant, gpmpc.NMPC(model, **task), steps=200)
    return runs


def report():
    results = gpmpc.run_study(gpmpc.read_study("quadruple-tank"), jobs=2)
    with tempfile.TemporaryDirectory() as folder:
        print(f"The tank's report, tables and figures: {timed(partial(results.save, Path(folder)))[1]:.1f} s")


if __name__ == "__main__":
    for part in tank_steps, flotation_steps, large_steps:
        table = pd.DataFrame({name: run.metrics for name, run in part().items()}).T
        print(table[["step_ms_median", "step_ms_p99", "failed_steps"]].round(2).to_string(), flush=True)
    report()
    print(describe_machine())
