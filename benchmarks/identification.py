"""Default fits of simulated plants beside linear ARX models. Run: python benchmarks/identification.py

The model is fitted on a log's first rows, takes its state from the last 50 of those, and simulates the rest from the
inputs alone. Errors are given as ratios to ARX, by their geometric mean over the outputs.
"""

import argparse
import time

import numpy as np
import pandas as pd
from arx import choose_arx
from scipy.stats import gmean
from systems import SYSTEMS
from timing import describe_machine

import gpmpc

WARM_UP = 50


def compare(log, rows, outputs, inputs):
    """One fit on the first `rows`, and how it does on the rest."""
    started = time.perf_counter()
    model = gpmpc.fit_dynamics(log.iloc[:rows], outputs=outputs, inputs=inputs)
    seconds = time.perf_counter() - started
    read, given, past = log[outputs].to_numpy(), log[inputs].to_numpy(), slice(rows - WARM_UP, rows)

    def rmse(run):
        return np.sqrt(np.mean((run - read[rows:]) ** 2, axis=0))

    ours = rmse(model.forecast(log.iloc[past], log.iloc[rows:]).mean.to_numpy())
    ratios = {
        f"ARX by {by}": gmean(
            ours / rmse(choose_arx(read[:rows], given[:rows], by).free_run(read[past], given[past.start :]))
        )
        for by in ("bic", "free run")
    }
    coverage = gpmpc.validate(model, log, start=rows).coverage.mean(axis=None)
    return {
        "kind": model.kind,
        **ratios,
        "of spread": max(ours / read.std(axis=0)),
        "coverage": coverage,
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203, 204, 205], help="a new log for each")
    runs = []
    for seed in parser.parse_args().seeds:
        for name, system in SYSTEMS.items():
            log = system.log(seed)
            roles = [list(log.filter(like=letter).columns) for letter in "yu"]
            runs.append({"plant": name, **compare(log, system.rows, *roles)})
    report(runs)


def report(runs):
    by_plant = pd.DataFrame(runs).groupby("plant", sort=False)
    table = by_plant.median(numeric_only=True).assign(**{"of spread": by_plant["of spread"].max()})
    table.insert(0, "kind", by_plant["kind"].agg(lambda kinds: kinds.mode()[0]))
    print(describe_machine(), "Medians over seeds, and the worst error as a share of an output's spread", sep="\n")
    print(table.round(3).to_string())
    nonlinear = table[[system.nonlinear for system in SYSTEMS.values()]].filter(like="ARX")
    print("Geometric mean over the nonlinear plants:", nonlinear.apply(gmean).round(3).to_dict())


if __name__ == "__main__":
    main()
