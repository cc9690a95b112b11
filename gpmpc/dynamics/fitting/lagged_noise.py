"""Dividing a lagged model's one-step error among the sensor, the process and a drifting bias."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gpmpc.dynamics.estimator import Estimator, drift_for_gain
from gpmpc.dynamics.lagged import LaggedModel
from gpmpc.symbolic import Array

SENSOR_RATIOS = (0.0, 0.3, 1.0, 3.0, 10.0, 30.0)
"""The sensor's variance over the process's. The largest still lets the filter follow what the log never showed."""

BIAS_GAINS = (0.0, 0.02, 0.05, 0.1, 0.2)
"""How fast a bias may drift, as the gain of the filter that would follow it."""

MOST_ROWS = 1000


def divide_noise(model: LaggedModel, records: Sequence[Array]) -> LaggedModel:
    """The model with, for each output, the noise that lets the estimator predict the records best."""
    sample, room = [], MOST_ROWS
    for record in sorted(records, key=len, reverse=True):
        if min(room, len(record)) > model.lead + 1:
            sample.append(record[-room:])
            room -= len(sample[-1])
    total = model.process_noise

    def with_noise(ratios: Array, gains: Array, scale: Array | float = 1.0) -> LaggedModel:
        # A change between two readings carries the sensor's noise twice.
        process = scale * total / (1 + 2 * ratios)
        return replace(
            model, process_noise=process, sensor_noise=ratios * process, drift=drift_for_gain(gains, process)
        )

    def best(candidates: Sequence[float], build: Callable[[Array], LaggedModel]) -> Array:
        errors = np.array([_surprises(build(np.full(len(total), value)), sample)[0] for value in candidates])
        scores = errors.shape[1] * np.log(np.nanmean(errors**2, axis=1) + 1e-300)
        # The first candidate switches the effect off, and wins unless another is clearly better.
        scores[0] -= 4
        return np.array(candidates)[scores.argmin(axis=0)]

    ratios = best(SENSOR_RATIOS, lambda ratios: with_noise(ratios, 0 * ratios))
    gains = best(BIAS_GAINS, lambda gains: with_noise(ratios, gains))
    errors, stds = _surprises(with_noise(ratios, gains), sample)
    # The errors are those of the training rows, so they may raise the noise but not lower it.
    return with_noise(ratios, gains, np.maximum(np.nanmean((errors / stds) ** 2, axis=0), 1))


def _surprises(model: LaggedModel, records: Sequence[Array]) -> tuple[Array, Array]:
    """The estimator's one-step errors, and their predicted spread, in the rows that have all their lags."""
    estimator, errors, stds = Estimator(model), [], []
    for record in records:
        readings, _, _ = model.roles.split(record)
        for row in estimator.follow(record):
            if row > model.lead:
                errors.append(readings[row] - estimator.expected)
                stds.append(estimator.expected_std.copy())
    return np.array(errors), np.array(stds)
