"""Dividing a fit's errors among the process, the sensors and a slow wander, by maximum likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from gpmpc.dynamics.fitting.recursions import kalman_filter
from gpmpc.dynamics.fitting.training import LEAST_NOISE, Training
from gpmpc.symbolic import Array

MOST_READINGS = 5000

WANDER_EVIDENCE = 10.0
"""A wander costs a state in every control step, so it must lower −2 log likelihood by this much."""


class Noise(NamedTuple):
    """Variances by state and by output, and the wander's pole and variance if there is one."""

    process: Array
    sensor: Array
    wander: Array


def fit_noise(training: Training, step_sizes: Array, *, may_wander: bool) -> Noise:
    """The noise under which a Kalman filter best predicts the training's errors. Only a lone output `may_wander`."""
    order, rollout = len(step_sizes), training.run()
    errors = training.errors(rollout)
    # The latest rows are the most like those to come.
    first = max(len(errors) - int(MOST_READINGS / np.isfinite(errors).mean()), 0)
    # The filter starts afresh after hidden rows. Bridging them would teach it what a fit on all rows cannot learn.
    edges = np.unique(np.maximum(np.r_[training.series.edges, np.flatnonzero(np.diff(training.hidden)) + 1] - first, 0))
    errors, own_transitions, own_sensors = errors[first:], rollout.transitions[first:], rollout.sensors[first:]
    corrections = np.einsum("kij,kj->ki", training.gains[first:], np.nan_to_num(errors))
    size = np.maximum(np.nanmean(errors**2, axis=0), LEAST_NOISE)

    def noise(logs: Array) -> Noise:
        process, sensor, wander = np.split(logs, [order, order + len(size)])
        wandering = np.r_[expit(wander[:1]), size[0] * np.exp(wander[1:])]
        return Noise(size.mean() * step_sizes**2 * np.exp(process), size * np.exp(sensor) + LEAST_NOISE, wandering)

    def fitted(wanders: bool) -> tuple[float, Noise]:
        extra = (0, int(wanders))
        transitions = np.pad(own_transitions, [(0, 0), extra, extra])
        sensors = np.pad(own_sensors, [(0, 0), (0, 0), extra], constant_values=1)
        pushed, gains = np.pad(corrections, [(0, 0), extra]), np.empty(sensors.transpose(0, 2, 1).shape)

        def misfit(logs: Array) -> float:
            process, sensor, wander = noise(logs)
            initial = np.r_[np.full(order, size.mean()), wander[1:]]
            if wanders:
                transitions[:, -1, -1], process = wander[0], np.append(process, wander[1] * (1 - wander[0] ** 2))
            return kalman_filter(transitions, sensors, errors, pushed, process, sensor, initial, edges, gains)

        start = np.r_[np.full(order, -2.0), np.full(len(size), -1.0), [2.0, -1.0] * wanders]
        bounds = [(-7, 7)] * order + [(-9, 1)] * len(size) + [(0, 7), (-7, 7)] * wanders
        best = minimize(
            misfit, start, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6, "eps": 1e-4, "maxiter": 40}
        )
        return best.fun + WANDER_EVIDENCE * wanders, noise(best.x)

    return min(map(fitted, [False, True] if may_wander else [False]), key=lambda fit: fit[0])[1]
