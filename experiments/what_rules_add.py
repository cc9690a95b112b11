"""What rules add to the operator, a PI loop and the NMPC on the simulated grinding circuit, at equal throughput.

Each of 12 seeds has a log and a tree of its own, and a placebo tree from shuffled labels. Every arm's one setting is
moved until its throughput on that seed is the operator's. Run: python experiments/what_rules_add.py (ten minutes).
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from grinding_arms import BRACKETS, STUDY, run, trial
from scipy.stats import bootstrap

import gpmpc

SEEDS, FIRST_LOG = range(12), 2000
ARMS = {"operator": ["none", "rules", "placebo"], "pi": ["none", "rules"], "gp-nmpc": ["none", "rules"]}
BISECTIONS = 5


def at_throughput(one, bracket, throughput):
    """The metrics there, interpolated between the two runs that enclose it most closely."""
    (low, high), tried = bracket, []
    for _ in range(BISECTIONS):
        tried.append(one(setting=(middle := (low + high) / 2)))
        low, high = (middle, high) if tried[-1]["throughput"] < throughput else (low, middle)
    table = pd.DataFrame(tried).astype(float).sort_values("throughput")
    found = {name: np.interp(throughput, table["throughput"], values) for name, values in table.items()}
    return found | {"overloads": table["overloads"].sum()}


def one_seed(seed, model):
    log = gpmpc.excite(gpmpc.load_plant("grinding"), rows=9500, signal="operator", seed=FIRST_LOG + seed)
    onsets = np.random.default_rng(seed).permutation(log["bypass"].diff() > 0)
    rule_sets = {
        "none": None,
        "rules": gpmpc.extract_rules(log, **STUDY.rules.options()),
        "placebo": gpmpc.extract_rules(log.assign(bypass=onsets), **STUDY.rules.options()),
    }
    operator, rows = run(seed), []
    for arm, kinds in ARMS.items():
        for kind in kinds:
            one = partial(run, seed, arm, rules=rule_sets[kind], model=model)
            found = at_throughput(one, BRACKETS[arm], operator["throughput"])
            rows.append({"arm": arm, "rules": kind, "seed": seed, **found})
    return rows


def ratio(first, second):
    ends = bootstrap((first, second), lambda a, b: a.sum() / b.sum(), paired=True, rng=0).confidence_interval
    return f"{first.sum() / second.sum():.2f} ({ends.low:.2f} to {ends.high:.2f})"


def main():
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        runs = pd.DataFrame([row for rows in pool.map(partial(one_seed, model=trial().model), SEEDS) for row in rows])
    print(runs.groupby(["arm", "rules"])[["bypass_events", "throughput", "water", "overloads"]].mean().round(2))
    events = runs.pivot(index="seed", columns=["arm", "rules"], values="bypass_events")
    for arm, kinds in ARMS.items():
        for kind in kinds[1:]:
            print(f"{arm} with {kind}, over {arm} alone:", ratio(events[arm, kind], events[arm, "none"]))


if __name__ == "__main__":
    main()
