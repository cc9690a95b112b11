"""The grinding study's controllers, each with the one setting that trades throughput against bypasses."""

from dataclasses import replace
from functools import cache

import gpmpc
from gpmpc.study.trial import Trial

STUDY = gpmpc.read_study("grinding")
SUPERVISION = STUDY.controllers["gp-nmpc-supervised"].supervisor.options()
WATER = STUDY.control.bounds["water"][1]
WATER_RATIO = STUDY.controllers["operator-advised"].habits["water_ratio"]

BRACKETS = {"constant": (62.0, 67.0), "operator": (60.0, 70.0), "pi": (9.0, 14.0), "gp-nmpc": (1174.0, 1186.0)}
"""Of the feed, the usual feed, the set point for pebbles, and the limit on power."""


@cache
def trial():
    return Trial.prepare(STUDY)


def controller(arm, setting, seed, model):
    if arm == "constant":
        return gpmpc.Fixed({"feed": setting, "water": WATER})
    if arm == "operator":
        return gpmpc.load_plant("grinding").operator_for(seed, usual_feed=setting, water_ratio=WATER_RATIO)
    if arm == "pi":
        loop = {"output": "pebbles", "input": "feed", "bounds": STUDY.control.bounds["feed"], "hold": {"water": WATER}}
        return gpmpc.PI(target=setting, proportional=0.5, integral=0.1, **loop)
    power, pebbles = (each.build() for each in STUDY.control.constraints)
    return gpmpc.NMPC(
        model,
        horizon=STUDY.control.horizon,
        objective=[term.build() for term in STUDY.control.objective],
        constraints=[replace(power, upper=setting), pebbles],
        bounds=STUDY.control.bounds,
    )


def run(seed, arm=None, setting=None, rules=None, model=None):
    """One run's metrics. Without an arm it is the operator's, left alone."""
    plant = gpmpc.load_plant("grinding")
    own = controller(arm, setting, seed, model) if arm else plant.operator_for(seed)
    supervised = gpmpc.Supervisor(own, rules, **SUPERVISION) if rules else own
    finished = gpmpc.simulate(plant, supervised, steps=STUDY.steps, seed=seed)
    return finished.metrics | {"overloads": int(bool(finished.failure))}
