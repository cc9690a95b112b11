"""How the default step grows with the log and the horizon, and the plant's own step beside SciPy.

Run: python benchmarks/scaling.py
"""

import time

import numpy as np
from control_step import LEVELS, LIMITS, OBJECTIVE, PUMPS
from machine import describe_machine
from scipy.integrate import solve_ivp

import gpmpc


def step_times(plant):
    models = {
        rows: gpmpc.fit_dynamics(gpmpc.excite(plant, rows=rows, seed=1011), outputs=LEVELS, inputs=PUMPS, lags=1)
        for rows in (200, 2000, 20_000)
    }
    times = {}
    for rows, horizon in [(200, 20), (2000, 20), (20_000, 20), (200, 50), (200, 200)]:
        mpc = gpmpc.NMPC(models[rows], horizon=horizon, objective=OBJECTIVE, constraints=LIMITS, bounds=plant.bounds)
        times[rows, horizon] = median = gpmpc.simulate(plant, mpc, steps=300, seed=11).metrics["step_ms_median"]
        print(f"{rows} rows, horizon {horizon}: {median:.2f} ms, {median / times[200, 20]:.1f} times the first")


def plant_alone(plant, steps=2000):
    outlets, areas = np.array([0.071, 0.057, 0.071, 0.057]), np.array([28.0, 32.0, 28.0, 32.0])
    routing = np.array([[-1, 0, 1, 0], [0, -1, 0, 1], [0, 0, -1, 0], [0, 0, 0, -1]])
    pumping = np.array([[0.7, 0], [0, 0.6], [0, 0.4], [0.3, 0]]) * [3.33, 3.35]

    def rates(_, levels, pumps):
        return (routing @ (outlets * np.sqrt(2 * 981 * levels)) + pumping @ pumps) / areas

    started = time.perf_counter()
    log = gpmpc.excite(plant, rows=steps, scenario=gpmpc.Scenario(noise_scale=0.0))
    ours, levels = time.perf_counter() - started, [log[LEVELS].iloc[0].to_numpy()]
    started = time.perf_counter()
    for pumps in log[PUMPS].to_numpy()[:-1]:
        levels.append(solve_ivp(rates, (0, plant.physics.dt), levels[-1], args=(pumps,), rtol=1e-4).y[:, -1])
    theirs = time.perf_counter() - started
    gap = np.abs(log[LEVELS].to_numpy() - levels).max()
    print(
        f"{steps} steps of the plant: {ours:.3f} s, {theirs / ours:.1f} times faster than solve_ivp, {gap:.0e} cm apart"
    )


if __name__ == "__main__":
    tank = gpmpc.load_plant("quadruple-tank")
    step_times(tank)
    plant_alone(tank)
    print(describe_machine())
