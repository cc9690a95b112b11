"""What the benchmarks share: a timer, a row of the table of ratios, and what a timing depends on."""

import os
import platform
import time
from importlib.metadata import version
from statistics import median
from typing import NamedTuple

from threadpoolctl import threadpool_info


class Ratio(NamedTuple):
    """Two times in seconds. Ours must be `times` as fast or more, and `sound` says that its result is as good."""

    work: str
    beside: str
    ours: float
    theirs: float
    times: float
    remark: str = ""
    sound: bool = True


def timed(job, repeats=1):
    """The result, and the median time."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - started)
    return result, median(times)


def describe_machine():
    versions = ", ".join(f"{name} {version(name)}" for name in ("casadi", "numpy", "torch", "do-mpc", "scikit-learn"))
    pools = ", ".join(f"{pool['prefix']} × {pool['num_threads']}" for pool in threadpool_info())
    settings = {name: value for name, value in os.environ.items() if name.startswith(("OMP_", "OPENBLAS_", "MKL_"))}
    return f"{platform.machine()}, {os.cpu_count()} cores; {versions}\nThreads: {pools}; {settings}"
