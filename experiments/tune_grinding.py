"""Set the grinding study's controllers just clear of the operator's throughput and water, on seeds never scored.

Each margin is 2.5 standard errors of a mean over 12 seeds.
Run: python experiments/tune_grinding.py [ARM] (ten minutes).
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from grinding_arms import BRACKETS, run, trial
from scipy.optimize import brentq

SEEDS = range(10_000, 10_016)


def assured(gaps):
    return gaps.mean() - 2.5 * gaps.std() / 12**0.5


def main():
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        operator = pd.DataFrame(pool.map(run, SEEDS))
        print(f"Water at most {assured(operator['water']):.2f}", flush=True)
        for arm, rules in ("constant", None), ("operator", trial().rules_with()), ("gp-nmpc", trial().rules_with()):
            if sys.argv[1:] and arm not in sys.argv:
                continue
            tried = {}

            def surplus(setting, arm=arm, rules=rules, tried=tried):
                one = partial(run, arm=arm, setting=setting, rules=rules, model=trial().model)
                tried[setting] = pd.DataFrame(pool.map(one, SEEDS))
                return assured(tried[setting]["throughput"] - operator["throughput"])

            best = tried[setting := brentq(surplus, *BRACKETS[arm], xtol=np.ptp(BRACKETS[arm]) / 50)]
            events, spare = best["bypass_events"].sum() / operator["bypass_events"].sum(), operator - best
            print(
                f"{arm}{' with rules' * bool(rules)}: {setting:.2f} gives {events:.2f} of the operator's events, "
                f"{-spare['throughput'].mean():+.2f} t/h, and surely {assured(spare['water']):.3f} less water",
                flush=True,
            )


if __name__ == "__main__":
    main()
