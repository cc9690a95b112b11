"""How the default step grows with the log and the horizon, and the plant's own step beside SciPy."""

import numpy as np
from control_step import LEVELS, LIMITS, OBJECTIVE, PUMPS, SEEDS
from scipy.integrate import solve_ivp
from timing import Ratio, timed

import gpmpc


def step_times(plant):
    models = {
        rows: gpmpc.fit_dynamics(gpmpc.excite(plant, rows=rows, seed=1011), outputs=LEVELS, inputs=PUMPS, lags=1)
        for rows in (200, 2000, 20_000)
    }
    cases = [(200, 20), (2000, 20), (20_000, 20), (200, 200)]
    task, times = {"objective": OBJECTIVE, "constraints": LIMITS, "bounds": plant.bounds}, {case: [] for case in cases}
    for seed in SEEDS:
        for rows, horizon in cases:
            run = gpmpc.simulate(plant, gpmpc.NMPC(models[rows], horizon=horizon, **task), steps=300, seed=seed)
            times[rows, horizon].append(run.metrics["step_ms_median"] / 1e3)
    first, *others = (np.median(times[case]) for case in cases)
    for (rows, horizon), own in zip(cases[1:], others, strict=True):
        most = 15 if horizon > 20 else 1.5
        remark = f"{own / first:.2f} times the time, of {most} allowed"
        yield Ratio(f"step, {rows} rows, horizon {horizon}", "our 200 rows, horizon 20", own, first, 1 / most, remark)


def plant_alone(plant, steps):
    outlets, areas = np.array([0.071, 0.057, 0.071, 0.057]), np.array([28.0, 32.0, 28.0, 32.0])
    routing = np.array([[-1, 0, 1, 0], [0, -1, 0, 1], [0, 0, -1, 0], [0, 0, 0, -1]])
    pumping = np.array([[0.7, 0], [0, 0.6], [0, 0.4], [0.3, 0]]) * [3.33, 3.35]

    def rates(_, levels, pumps):
        return (routing @ (outlets * np.sqrt(2 * 981 * levels)) + pumping @ pumps) / areas

    def by_hand():
        levels = [log[LEVELS].iloc[0].to_numpy()]
        for pumps in log[PUMPS].to_numpy()[:-1]:
            levels.append(solve_ivp(rates, (0, plant.physics.dt), levels[-1], args=(pumps,), rtol=1e-4).y[:, -1])
        return levels

    log, ours = timed(lambda: gpmpc.excite(plant, rows=steps, scenario=gpmpc.Scenario(noise_scale=0.0)), 3)
    levels, theirs = timed(by_hand, 3)
    gap = np.abs(log[LEVELS].to_numpy() - levels).max()
    yield Ratio(f"simulate, {steps} steps", "solve_ivp", ours, theirs, 5, f"{gap:.0e} cm apart", gap < 1e-3)


def ratios():
    tank = gpmpc.load_plant("quadruple-tank")
    yield from step_times(tank)
    for steps in 200, 20_000:
        yield from plant_alone(tank, steps)
