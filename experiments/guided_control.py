"""Guided against plain GP-NMPC on simulated plants, in 20 paired runs. Run: python experiments/guided_control.py

The standard case is the flotation study with its own log. Each other case has ten logs with two runs each, and its
intervals are over the logs.
"""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product

import casadi as ca
import numpy as np
import pandas as pd
from tasks import controller

import gpmpc
from gpmpc.explain.support import unsupported
from gpmpc.study.settings.study import Study
from gpmpc.study.statistics import paired_difference
from gpmpc.study.trial import Trial

STUDY, CELL = gpmpc.read_study("flotation"), gpmpc.load_plant("flotation")
ROLES = {"outputs": ["grade", "recovery"], "inputs": ["jg", "depth"], "disturbances": ["feed"]}
KNOBS = [f"knob{number}" for number in range(4)]
SHOWN = ["recovery", "violation_rate", "input_travel", "outside", "step_ms_median"]


def fitted(study, log, roles):
    return Trial(study, log, len(log), gpmpc.fit_dynamics(log, **roles, progress=False))


def standard(_):
    return Trial.prepare(STUDY), CELL


def short_log(seed):
    return fitted(STUDY, gpmpc.excite(CELL, rows=150, ranges=STUDY.excitation.ranges, seed=seed), ROLES), CELL


def correlated_inputs(seed):
    """An operator who deepens the froth whenever the air goes up."""
    moves = gpmpc.excite(
        CELL,
        rows=600,
        ranges={
            "jg": (0.55, 1.05),
        },
        seed=seed,
    )
    offsets = np.repeat(np.random.default_rng(seed).uniform(-0.4, 0.4, 60), 10)
    rows = iter(moves.assign(depth=10 + 12 * (moves["jg"] - 0.8) + offsets)[["jg", "depth"]].to_dict("records"))
    return fitted(STUDY, gpmpc.simulate(CELL, lambda _: next(rows), steps=600, seed=seed).log, ROLES), CELL


def weak_inputs(seed):
    """Four more inputs, which do nothing at all."""
    physics = CELL.physics

    knobbed = gpmpc.Physics.from_equations(
        lambda v: dict(zip(physics.states, ca.vertsplit(physics.update(*physics.arguments(v))), strict=True)),
        lambda v: dict(zip(physics.outputs, ca.vertsplit(physics.readings(*physics.arguments(v))), strict=True)),
        states=physics.states,
        inputs={**physics.inputs, **dict.fromkeys(KNOBS, 0.0)},
        disturbances=physics.disturbances,
        dt=physics.dt,
    )
    plant = replace(CELL, physics=knobbed, bounds={**CELL.bounds, **dict.fromkeys(KNOBS, (-1.0, 1.0))})
    settings = STUDY.model_dump(exclude_none=True)
    settings["control"]["objective"] += [{"move": knob} for knob in KNOBS]
    log = gpmpc.excite(plant, rows=400, ranges=STUDY.excitation.ranges, seed=seed)
    return fitted(Study.model_validate(settings), log, ROLES | {"inputs": ["jg", "depth", *KNOBS]}), plant


def runs(case, log, seeds):
    trial, plant = case(4_000_000 + log)
    inputs, rows = list(trial.model.inputs.names), []
    for seed, (name, guide) in product(seeds, {"plain": None, "guided": trial.guidance}.items()):
        run = gpmpc.simulate(plant, controller(trial, guidance=guide), steps=STUDY.steps, seed=seed)
        outside = unsupported(run.frame[inputs].to_numpy(), trial.training_log[inputs].to_numpy()).mean()
        pair = seed if case is standard else log
        rows.append({"case": case.__name__, "pair": pair, "controller": name, "outside": outside, **run.metrics})
    return rows


def main():
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(runs, standard, 0, range(20))]
        for case, log in product([short_log, correlated_inputs, weak_inputs], range(10)):
            jobs.append(pool.submit(runs, case, log, [2 * log, 2 * log + 1]))
        table = pd.DataFrame([row for job in jobs for row in job.result()])
    for (case, own), metric in product(table.groupby("case", sort=False), SHOWN):
        scores = own.pivot_table(metric, "pair", "controller")
        change = paired_difference(scores["guided"], scores["plain"])
        print(
            f"{case:18}{metric:16}plain {scores['plain'].mean():8.3f}, guided {scores['guided'].mean():8.3f}, change",
            np.round(change, 3),
        )
    print(table.groupby(["case", "controller"])["failed_steps"].sum())


if __name__ == "__main__":
    main()
