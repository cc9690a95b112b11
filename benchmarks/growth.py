"""Time and peak memory at the usual size and at ten times that, and memory over a million control steps.

Run: python benchmarks/growth.py. Each job has a new process. It takes about ten minutes.
"""

import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from timing import describe_machine, timed

import gpmpc


def random_log(rows, signals=20):
    values = np.random.default_rng(0).normal(100, 10, (rows, signals)).round(3)
    return pd.DataFrame(values, pd.date_range("2024-01-13", periods=rows, freq="min", name="time")).add_prefix("x")


def reading(layout, rows, folder):
    log, path = random_log(rows), Path(folder, "log.csv")
    if layout == "long":
        log.iloc[: rows // 10].melt(var_name="tag", ignore_index=False).to_csv(path)
    elif layout == "spaces":
        log.to_csv(path, sep=" ", date_format="%Y-%m-%dT%H:%M:%S")
    elif layout == "decimal commas":
        log.mask(log > 130).to_csv(path, sep=";", decimal=",", na_rep="Bad", date_format="%d.%m.%Y %H:%M")
    else:
        log.to_csv(path)
    return partial(gpmpc.read_table, path)


def static_fit(rows, _):
    log = random_log(rows, 6).eval("y = sin(x0 / 10) * x1 + x2")
    gpmpc.fit_gp(log[:20], target="y", inputs=["x0"])
    return partial(gpmpc.fit_gp, log.assign(y=log["y"] + log.pop("x5")), target="y", inputs=list(log.columns[:5]))


def rules(rows, _):
    return partial(gpmpc.extract_rules, random_log(rows).eval("trip = (x0 > 110) & (x1 < 95)"), target="trip")


def tank_controller(horizon):
    plant = gpmpc.load_plant("quadruple-tank")
    model = gpmpc.fit_dynamics(gpmpc.excite(plant, rows=200), outputs=["h1", "h2"], inputs=["v1", "v2"], lags=1)
    task = {"objective": [gpmpc.Track("h1", 15.0), gpmpc.Move("v1"), gpmpc.Move("v2")], "horizon": horizon}
    return plant, gpmpc.NMPC(model, **task, constraints=[gpmpc.Chance("h1", upper=13.5)], forgetting=0.999)


def closed_loop(steps, _):
    return partial(gpmpc.simulate, *tank_controller(20), steps=steps)


LAYOUTS = ["commas", "decimal commas", "spaces", "long"]
JOBS = {f"read_table, {layout}": (partial(reading, layout), 100_000) for layout in LAYOUTS}
JOBS |= {"fit_gp": (static_fit, 10_000), "extract_rules": (rules, 100_000), "simulate": (closed_loop, 5000)}


def measure(name, size):
    with tempfile.TemporaryDirectory() as folder:
        seconds = timed(JOBS[name][0](size, folder))[1]
    return f"{seconds:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB"


def million_steps():
    """A supervised NMPC that learns on line. The readings repeat, since a run's own record would grow."""
    plant, mpc = tank_controller(5)
    readings = gpmpc.simulate(plant, mpc, steps=1000).log[["h1", "h2"]].to_dict("records")
    supervisor, memory = gpmpc.Supervisor(mpc, gpmpc.Rules([gpmpc.Rule("high", {"h1": (13, None)}, 1)], "spill")), []
    for thousands in range(1, 1001):
        for row in readings:
            supervisor.step(row)
        if not thousands % 200:
            memory.append(f"{psutil.Process().memory_info().rss / 1e6:.0f}")
    return f"Memory after each 200,000 steps: {', '.join(memory)} MB"


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for job, (_, usual) in JOBS.items():
            figures = (f"{size:,}: {pool.submit(measure, job, size).result()}" for size in (usual, 10 * usual))
            print(job, *figures, sep="; ", flush=True)
        print(pool.submit(million_steps).result(), describe_machine(), sep="\n")
