"""What a timing depends on, for the head of each benchmark's output."""

import os
import platform
from importlib.metadata import version

from threadpoolctl import threadpool_info


def describe_machine():
    versions = ", ".join(f"{name} {version(name)}" for name in ("casadi", "numpy", "torch", "do-mpc", "scikit-learn"))
    pools = ", ".join(f"{pool['prefix']} × {pool['num_threads']}" for pool in threadpool_info())
    settings = {name: value for name, value in os.environ.items() if name.startswith(("OMP_", "OPENBLAS_", "MKL_"))}
    return f"{platform.machine()}, {os.cpu_count()} cores; {versions}\nThreads: {pools}; {settings}"
