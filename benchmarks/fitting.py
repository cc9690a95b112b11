"""The time and memory of a default fit, each in a new process. Run: python benchmarks/fitting.py

A time includes importing torch. The first fit after an install also compiles the rollouts, which is shown apart.
"""

import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from systems import SYSTEMS
from timing import describe_machine

import gpmpc

CASES = [
    ("delay", 1000),
    ("sign change", 1000),
    ("quadruple tank", 1000),
    ("sign change", 10_000),
    ("sign change", 100_000),
    ("quadruple tank", 100_000),
]


def measure(name, rows):
    log = SYSTEMS[name].record(rows + 600, np.random.default_rng(101))
    outputs, inputs = (list(log.filter(like=letter).columns) for letter in "yu")
    started = time.perf_counter()
    model = gpmpc.fit_dynamics(log[:rows], outputs=outputs, inputs=inputs)
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    errors = model.forecast(log[rows - 50 : rows], log[rows:]).mean - log[outputs][rows:]
    error = ((errors**2).mean() ** 0.5 / log[outputs].std()).mean()
    return {"outputs": len(outputs), "kind": model.kind, "seconds": seconds, "peak GB": peak, "free-run error": error}


def main():
    cases = {
        (name + ", with compiling" * (not at), rows): (name, rows) for at, (name, rows) in enumerate(CASES[:1] + CASES)
    }
    with (
        tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"],
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        table = pd.DataFrame({label: pool.submit(measure, *case).result() for label, case in cases.items()}).T
    print(describe_machine(), table.infer_objects().round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
