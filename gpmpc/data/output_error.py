"""A test for an input's effect that keeps its power where the sensor's noise weakens Granger's."""

from collections.abc import Mapping

import numpy as np
from scipy.signal import lfilter

from gpmpc.symbolic import Array

TIME_CONSTANTS = 8
NOISE_ORDER = 3


def effect_scores(output: Array, given: Mapping[int, Array], age: np.ndarray) -> dict[int, float]:
    """For each given signal, its gain in standard errors, in y = Σ gain × (first-order lag of the signal) + v.

    The time constants are chosen from a grid, one signal at a time. The gains are then found by generalised least
    squares, with an autoregressive model of v (Cochrane and Orcutt), so that a drift does not pass for an effect.

    Args:
        output: NaN where it was not read.
        given: By a key, each signal after its dead time.
        age: Each row's position in its record.
    """
    read = np.isfinite(output)
    values = output[read]
    poles = np.exp(-1 / np.geomspace(0.5, max(len(output) / 4, 1), TIME_CONSTANTS))
    lagged = {key: [_lagged(signal, pole, age)[read] for pole in poles] for key, signal in given.items()}
    chosen = {key: options[TIME_CONSTANTS // 2] for key, options in lagged.items()}
    for key in [*given, *given]:
        chosen[key] = min(lagged[key], key=lambda own: np.std(_residuals(values, _table(chosen | {key: own}))))

    table = _table(chosen)
    whitening = _whitening(_residuals(values, table))
    values, table = (lfilter(whitening, [1], each, axis=0)[len(whitening) - 1 :] for each in (values, table))
    freedom = len(values) - table.shape[1] - len(given) - len(whitening)
    if freedom < 1:
        return dict.fromkeys(given, 0.0)
    variance = np.sum(_residuals(values, table) ** 2) / freedom
    # The ridge gives collinear signals a very large variance, where they would have no solution.
    covariance = np.linalg.inv(table.T @ table + 1e-9 * len(values) * np.eye(table.shape[1]))
    scores = covariance @ table.T @ values / np.sqrt(max(variance, 1e-12) * np.diag(covariance))
    return dict(zip(given, np.abs(scores).tolist(), strict=False))


def _lagged(signal: Array, pole: float, age: np.ndarray) -> Array:
    """The plant is taken to rest before each record."""
    records = np.split(signal, np.flatnonzero(age == 0)[1:])
    return np.concatenate([own[0] + lfilter([0, 1 - pole], [1, -pole], own - own[0]) for own in records])


def _table(columns: Mapping[int, Array]) -> Array:
    return np.column_stack([*columns.values(), np.ones(len(next(iter(columns.values()))))])


def _residuals(values: Array, table: Array) -> Array:
    return values - table @ np.linalg.lstsq(table, values)[0]


def _whitening(residuals: Array) -> Array:
    """The coefficients of A(q), such that A(q) v is white. A short log understates v's memory, which is made up for."""
    order = min(NOISE_ORDER, len(residuals) // 20 + 1)
    past = np.lib.stride_tricks.sliding_window_view(residuals, order + 1)[:, ::-1]
    weights = np.linalg.lstsq(past[:, 1:], past[:, 0])[0]
    weights[0] += np.clip(10 / len(residuals), 0, max(1 - weights.sum(), 0))
    return np.r_[1, -weights]
