"""Rules on the simulated flotation cell: the NMPC's policy in words, and a supervisor against low grade.

Rules are learned on seeds from 10,000, and everything is scored on seeds 0 to 11.
Run: python experiments/flotation_rules.py (three minutes).
"""

import pandas as pd

import gpmpc
from gpmpc.study.controllers import build_controller
from gpmpc.study.trial import Trial

STUDY = gpmpc.read_study("flotation")
PLANT = gpmpc.load_plant("flotation")


def runs(trial, controller, seeds):
    options = {"steps": STUDY.steps, "scenario": "drifting-feed", "constraints": trial.constraints()}
    return [gpmpc.simulate(PLANT, controller, seed=seed, **options) for seed in seeds]


def main():
    trial, learning = Trial.prepare(STUDY), range(10_000, 10_010)
    mpc, fixed = build_controller(trial, STUDY.controllers["gp-nmpc"]), gpmpc.Fixed({"jg": 0.8, "depth": 10.0})
    logs = [run.log for run in runs(trial, mpc, learning)]
    policy = gpmpc.distill(logs, inputs=["jg", "depth"], signals=["grade", "recovery", "air_recovery", "feed"])
    print(policy, end="\n\n")

    # These need no assay, so they would still work when the analyser is down.
    signals = ["jg", "depth", "air_recovery", "feed"]
    rules = gpmpc.extract_rules(trial.training_log, target="grade", below=20.0, inputs=signals, cost=5)
    print(rules, gpmpc.check_rules(rules, trial.training_log), sep="\n", end="\n\n")

    authority = {"jg": (0.6, 1.2)}
    controllers = {
        "gp-nmpc": mpc,
        "its distilled rules": policy,
        "gp-nmpc, supervised": gpmpc.Supervisor(mpc, rules, authority=authority),
        "high air": fixed,
        "high air, supervised": gpmpc.Supervisor(fixed, rules, authority=authority),
        "fixed air, as tuned": build_controller(trial, STUDY.controllers["fixed-air"]),
    }
    means = {
        name: pd.DataFrame([run.metrics for run in runs(trial, controller, range(12))]).mean()
        for name, controller in controllers.items()
    }
    print(pd.DataFrame(means).T[["recovery", "violation_rate", "input_travel", "step_ms_median"]].round(3))


if __name__ == "__main__":
    main()
