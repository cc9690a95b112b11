"""Simulated plants of different kinds, for measuring identification. Each maps a random generator to a noisy log.

Outputs are named y0, y1, ... and inputs u0, u1, ...
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import gpmpc
from gpmpc.simulation.excitation import multisine, random_steps


class System(NamedTuple):
    record: Callable[[int, np.random.Generator], pd.DataFrame]
    nonlinear: bool = True
    rows: int = 1000

    def log(self, seed):
        """The rows to fit on, and then those to test on."""
        return self.record(self.rows + min(600, 2 * self.rows // 3), np.random.default_rng(seed))


def as_log(outputs, inputs, rng, noise=0.02):
    """`noise` is the sensors' standard deviation, as a share of each output's."""
    outputs, inputs = (np.reshape(values, (len(values), -1)) for values in (outputs, inputs))
    read = outputs + noise * outputs.std(axis=0) * rng.standard_normal(outputs.shape)
    return pd.DataFrame(read).add_prefix("y").join(pd.DataFrame(inputs).add_prefix("u"))


def integrate(rates, start, inputs, dt, substeps=4, limit=np.asarray):
    """The states at the start of each row, by the midpoint rule."""
    states, h = [np.array(start, dtype=float)], dt / substeps
    for held in inputs[:-1]:
        state = states[-1]
        for _ in range(substeps):
            state = limit(state + h * np.array(rates(limit(state + h / 2 * np.array(rates(state, held))), held)))
        states.append(state)
    return np.array(states)


def wander(rows, time_constant, rng):
    """Coloured noise of unit variance."""
    pole = np.exp(-1 / time_constant)
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(rows))


def linear(rows, rng):
    u = np.column_stack([random_steps(rows, (2, 15), rng) for _ in range(2)]) - 0.5
    y = lfilter([0, 0.1, 0.05], np.poly([0.9, 0.7, 0.4]), u[:, 0]) + lfilter(
        [0, -0.5, 0.7], np.poly([0.8, 0.6]), u[:, 1]
    )
    return as_log(y, u, rng, noise=0.05)


def short_and_disturbed(rows, rng):
    """Linear, with dead time and coloured noise, which suits an ARX model."""
    u = lfilter([1], [1, -1.6, 0.7], rng.standard_normal(rows))
    y = lfilter([0, 0, 0, 0.5, 0.4, 0.4], [1, -0.6], u) + lfilter([1.0], [1, -1.4, 0.55], rng.standard_normal(rows))
    return as_log(y, u, rng, noise=0.005)


def integrator(rows, rng):
    """A level with a disturbed outflow. Its inflow is turned back whenever the level strays."""
    u, level = random_steps(rows, (3, 20), rng) - 0.5, np.zeros(rows)
    flow, outflow = 0.0, 0.02 * wander(rows, 3, rng)
    for k in range(rows - 1):
        if k and u[k] != u[k - 1] and u[k] * level[k] > 0 and abs(level[k]) > 4:
            u[k:] *= -1
        level[k + 1], flow = level[k] + flow - outflow[k], 0.6 * flow + 0.4 * u[k]
    return as_log(level, u, rng)


def delay(rows, rng):
    """An equal-percentage valve, twelve steps of dead time, and two lags."""
    u = random_steps(rows, (3, 25), rng)
    return as_log(lfilter(np.r_[np.zeros(13), 0.06], np.poly([0.85, 0.6]), 20 ** (u - 1)), u, rng)


def resonance(rows, rng):
    """Duffing's lightly damped, hardening spring."""
    u = 2 * (multisine(rows, (3, 40), rng) - 0.5)
    x = integrate(lambda x, u: [x[1], u - 0.25 * x[1] - x[0] - x[0] ** 3], [0, 0], u, 0.4)
    return as_log(x[:, 0], u, rng)


def saturation(rows, rng):
    """An actuator that saturates, ahead of a second-order plant."""
    u = 4 * random_steps(rows, (3, 20), rng) - 2
    return as_log(lfilter([0, 0.05, 0.04], [1, -1.6, 0.69], np.clip(u, -0.7, 1.0)), u, rng)


def titration(rows, rng):
    """Mixing, read through a steep titration curve."""
    u = 2 * random_steps(rows, (3, 20), rng) - 1
    return as_log(np.arcsinh(12 * lfilter([0, 0.06], np.poly([0.85, 0.6]), u)), u, rng)


def sign_change(rows, rng):
    """Van de Vusse's reaction, whose yield rises and then falls with the flow."""

    def rates(x, flow):
        return [flow * (10 - x[0]) - 50 * x[0] - 10 * x[0] ** 2, 50 * x[0] - (100 + flow) * x[1]]

    u = 10 + 190 * random_steps(rows, (3, 25), rng)
    return as_log(integrate(rates, [5, 1.2], u, 0.002)[:, 1], u, rng)


def overflow(rows, rng):
    """Two tanks in series that both spill, with an unsteady pump."""

    def rates(x, pump):
        spilt = 0.4 * max(0.065 * pump - 0.055 * np.sqrt(10), 0) * (x[0] >= 10)
        return [0.065 * pump - 0.055 * np.sqrt(x[0]), 0.06 * np.sqrt(x[0]) - 0.055 * np.sqrt(x[1]) + spilt]

    u = 5.6 * multisine(rows, (10, 150), rng) - 0.2
    x = integrate(rates, [6, 6], u + 0.05 * wander(rows, 10, rng), 4.0, limit=lambda x: np.clip(x, 0.01, 10))
    return as_log(x[:, 1], u, rng, noise=0.004)


def reactor(rows, rng):
    """An exothermic tank: concentration and temperature, from flow and cooling."""

    def rates(x, u):
        reaction = x[0] * np.exp(x[1] / (1 + x[1] / 20))
        return [u[0] * (1 - x[0]) - 0.3 * reaction, 1.2 * reaction - u[0] * x[1] + 1.5 * (u[1] - x[1])]

    u = np.column_stack([0.4 + 1.2 * random_steps(rows, (5, 30), rng), 2 * random_steps(rows, (5, 30), rng) - 1])
    return as_log(integrate(rates, [0.6, 0.5], u, 0.15), u, rng)


def heaters(rows, rng, hold=(30, 70)):
    """Two slow heaters that warm each other, from cold, in a record of only a few steps."""

    def rates(x, u):
        losses = x[:2] / 170 * (1 + x[:2] / 300) + (x[:2] - x[1::-1]) / 500
        return [*(np.array([0.0055, 0.003]) * u[:2] - losses + u[2] / 170), *((x[:2] - x[2:]) / 22)]

    u = np.column_stack([100 * random_steps(rows, hold, rng) for _ in range(2)])
    x = integrate(rates, np.zeros(4), np.column_stack([u, 0.7 * wander(rows, 40, rng)]), 3.0, substeps=1)
    return as_log(x[:, 2:], u, rng, noise=0.015)


def installed(name, outputs, inputs, **options):
    def record(rows, rng):
        log = gpmpc.excite(gpmpc.load_plant(name), rows=rows, seed=int(rng.integers(2**31)), **options)
        return as_log(log[outputs].to_numpy(), log[inputs].to_numpy(), rng, noise=0.0)

    return record


SYSTEMS = {
    "linear": System(linear, nonlinear=False),
    "short and disturbed": System(short_and_disturbed, nonlinear=False, rows=180),
    "integrator": System(integrator, nonlinear=False),
    "heaters": System(heaters, nonlinear=False, rows=200),
    "warm-up": System(partial(heaters, hold=(15, 30)), nonlinear=False, rows=120),
    "delay": System(delay),
    "resonance": System(resonance),
    "saturation": System(saturation),
    "titration": System(titration),
    "sign change": System(sign_change),
    "overflow": System(overflow),
    "reactor": System(reactor),
    "quadruple tank": System(installed("quadruple-tank", ["h1", "h2", "h3", "h4"], ["v1", "v2"])),
    "flotation": System(
        installed(
            "flotation", ["grade", "recovery"], ["jg", "depth", "feed"], ranges={"jg": (0.5, 1.1), "depth": (8, 12)}
        )
    ),
}
