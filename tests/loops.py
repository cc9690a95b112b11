"""Logs of simple plants under feedback, simulated without gpmpc."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

ROWS = 800


def held_steps(seed, hold=20, rows=ROWS):
    rng = np.random.default_rng(seed)
    return np.repeat(rng.uniform(-1.7, 1.7, rows), rng.integers(hold // 2, 2 * hold, rows))[:rows]


def moved_set_point():
    return np.repeat([60.0, 63.0, 58.0, 62.0, 57.0], ROWS // 5)


def lag(signal, delay=1, pole=0.9):
    return lfilter([0.0] * delay + [1 - pole], [1, -pole], signal)


def heater_run(control, pole=0.9, dead_time=0, rows=ROWS, seed=0):
    """y[k+1] = pole × y[k] + 0.05 (u + load) about y = 60 and u = 50. `control` gets the row and all readings."""
    rng, level, load, readings, inputs = np.random.default_rng(seed), 0.0, 0.0, [], [50.0] * dead_time
    for row in range(rows):
        readings.append(60 + level + 0.1 * rng.normal())
        inputs.append(control(row, readings))
        load = 0.98 * load + rng.normal()
        level = pole * level + 0.05 * (inputs[row] - 50 + load)
    return pd.DataFrame({"y": readings, "u": inputs[dead_time:]})


def loop_log(targets=60.0, dither=0.0, gain=2.0, derivative=0.0, late=0, **plant):
    """Under a PID loop, which gets its readings `late`."""
    targets, dither, errors = np.resize(targets, ROWS), np.resize(dither, ROWS), [0.0]

    def control(row, readings):
        errors.append(targets[row] - readings[max(row - late, 0)])
        return 50 + gain * (errors[-1] + 0.1 * sum(errors)) + derivative * (errors[-1] - errors[-2]) + dither[row]

    return heater_run(control, **plant)


def two_by_two(control=None, rows=ROWS, seed=0):
    """Both inputs move both outputs. By default u1 holds y1 at zero by a PI loop, and u2 is stepped."""
    rng, steps, gains = np.random.default_rng(seed), held_steps(5), np.array([[1.0, 0.5], [0.4, 1.0]])
    outputs, loads, integral, table = np.zeros(2), np.zeros(2), 0.0, []
    for row in range(rows):
        readings = outputs + 0.02 * rng.normal(size=2)
        integral -= 0.15 * readings[0]
        inputs = control(*readings) if control else [integral - readings[0], steps[row]]
        table.append([*readings, *inputs])
        loads = 0.97 * loads + 0.07 * rng.normal(size=2)
        outputs = 0.9 * outputs + 0.1 * (gains @ inputs + loads)
    return pd.DataFrame(table, columns=["y1", "y2", "u1", "u2"])
