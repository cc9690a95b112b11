"""Each job beside its peer, in one table of ratios. Run: python benchmarks/speed.py [PART ...]

It takes about 13 minutes, most of them the peers' fits to 5,000 rows. Run nothing beside it.
"""

import importlib
import subprocess
import sys

import pandas as pd
from timing import Ratio, describe_machine, timed

PARTS = ["control_step", "scaling", "regression", "explaining"]


def main():
    ratios = [ratio for part in sys.argv[1:] or PARTS for ratio in importlib.import_module(part).ratios()]
    command = [sys.executable, "-m", "gpmpc", "--help"]
    seconds = timed(lambda: subprocess.run(command, capture_output=True, check=True), 5)[1]
    table = pd.DataFrame([*ratios, Ratio("gpmpc --help", "half a second", seconds, 0.5, 1)])
    table.insert(4, "faster", table["theirs"] / table["ours"])
    table["met"] = table.pop("sound") & (table["faster"] >= table["times"])
    table = table.rename(columns={"ours": "ours, s", "theirs": "theirs, s", "times": "must be"})
    print(describe_machine(), table.to_string(index=False, float_format="{:.3g}".format), sep="\n")


if __name__ == "__main__":
    main()
