"""Does the flotation result depend on the one log that its model was fitted on? Repeat it with other logs.

Run: python experiments/flotation_logs.py. It takes a few minutes.
"""

import pandas as pd

import gpmpc


def main():
    study = gpmpc.read_study("flotation")
    controllers = {name: study.controllers[name] for name in ("grade-pi", "gp-nmpc")}
    rows = {}
    for offset in range(1, 5):
        excitation = study.excitation.model_copy(update={"seed": study.excitation.seed + offset})
        variant = study.model_copy(update={"excitation": excitation, "controllers": controllers, "risks": []})
        for scenario, own in gpmpc.run_study(variant, seeds=20, jobs=2).metrics.groupby("scenario"):
            means = own.groupby("controller").mean(numeric_only=True)
            gap = means.at["gp-nmpc", "recovery"] - means.at["grade-pi", "recovery"]
            rows[scenario, offset] = {"gap_to_pi": gap, **means.loc["gp-nmpc", ["violation_rate", "failed_steps"]]}
    print(pd.DataFrame(rows).T.rename_axis(["scenario", "log"]).sort_index().round(4))


if __name__ == "__main__":
    main()
