"""Finding the faulty values in a log. Sensor validation runs over each column, with what the whole log shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import find_objects, label, maximum_filter1d, median_filter, minimum_filter1d

from gpmpc.data.sensors import Sensor, Verdict
from gpmpc.data.signals import signal_values
from gpmpc.data.validation.jumps import SIGNIFICANT
from gpmpc.data.validation.state import GATE, LARGE_JUMP, SMALL_JUMP, Evidence, Prior, State
from gpmpc.data.validation.step import MEMORY
from gpmpc.data.validation.validator import log_verdicts
from gpmpc.symbolic import Array

CODES = (88.8, 888.8, 999, 999.9, 999.99, 9999, 9999.9, 32767, 32768, 65535, 99999, 999999)
"""What loggers write, with either sign, for an empty cell. They are known even in rows that have no order in time."""

LONGEST_DEAD_TIME = 30
LAGS = 4


def is_code(values: Any) -> Any:
    """Whether a value, or each of an array, is one of `CODES` or of an absurd size."""
    return np.isin(np.abs(values), CODES) | (np.abs(values) > 1e30)


def known_codes(values: Array) -> np.ndarray:
    """The codes that lie far outside the other values."""
    coded = is_code(values)
    if coded.all():
        return coded
    return coded & far_outside(values, values[~coded].min(), values[~coded].max())


def far_outside(values: Any, low: Any, high: Any) -> Any:
    """Whether a value lies so far from a signal's range that, if it is one of `CODES`, it is no reading."""
    return np.maximum(low - values, values - high) > np.maximum(high - low, np.abs(values) / 2)


def sound_values(frame: pd.DataFrame, names: Sequence[str]) -> Array:
    """The named columns, with NaN for what is missing, infinite or a dead sensor's code."""
    values = signal_values(frame, names, allow_missing=True)
    for column in values.T:
        present = np.isfinite(column)
        present[present] = ~known_codes(column[present])
        column[~present] = np.nan
    return values


def usual_prior(values: Array) -> Prior:
    """What a column shows of its signal. Cut at its jumps, the stretches in which it moves are the signal's own."""
    changes = np.abs(np.diff(values))
    gate = GATE * _typical(changes[changes > 0])
    starts = np.r_[0, np.flatnonzero(changes > gate) + 1]
    lengths = np.diff(starts, append=len(values))
    movement = np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)
    # A fast plant rests between all its jumps, and only its noise moves. A switch does not even have that.
    for least in (gate, 0, -1):
        own = np.repeat(movement > least, lengths)
        if own.mean() > 0.5:
            break
    return Prior(values[own].mean(), values[own].std(), values[own].min(), values[own].max())


def verdicts_on(values: Array, prior: Prior, sensor: Sensor) -> np.ndarray:
    """The `Verdict` on each of a signal's readings. A value that the signal also reaches smoothly is a saturation."""
    changes = np.diff(values)
    state = State(
        count=MEMORY, believed=np.median(values[:5]).clip(prior.low, prior.high), variance=_typical(changes) ** 2
    )
    at_an_end = np.minimum(np.abs(values - prior.low), np.abs(values - prior.high)) < SMALL_JUMP * prior.spread
    # An input or a disturbance may step to any value, but one far from all others needs the outputs to answer it.
    far = np.maximum(prior.low - values, values - prior.high) > LARGE_JUMP * prior.spread
    evidence = Evidence(values, alarming=at_an_end, support=np.where(far & prior.may_rest, -np.inf, 0))
    resolution = min(np.abs(changes[changes != 0]).min(initial=np.inf), prior.high - prior.low)
    verdicts = log_verdicts(evidence, prior._replace(hindsight=True, resolution=resolution), sensor, state)
    if (verdicts == Verdict.WILD).any():
        verdicts[_amid_a_move(values, verdicts == Verdict.WILD) & ~far] = Verdict.SOUND
    return verdicts


def _amid_a_move(values: Array, jumps: np.ndarray) -> np.ndarray:
    """The brief `jumps` that stand out from the signal's course by no more than that moves around them.

    Such are an overshoot, the first row of a steep step, and a log's last rows, which nothing could yet confirm.
    """
    lengths = run_lengths(jumps)
    course = median_filter(values, 5, mode="nearest")
    movement = maximum_filter1d(course, 7) - minimum_filter1d(course, 7)
    noise = GATE * _typical(np.diff(values))
    return jumps & np.repeat(lengths <= 2, lengths) & (np.abs(values - course) <= movement + noise)


def answered(signal: Array, suspect: np.ndarray, outputs: Array, others: Array) -> np.ndarray:
    """Those `suspect` rows of an input or a disturbance that the outputs bear out, judged stretch by stretch.

    Let r be what an ARX model on the `others` leaves of an output, in its standard deviations, and x the signal with
    its suspect values held. A stretch is real if putting it back into x raises the explained sum of squares,
    (r·x)² / x·x at the best dead time, by a significant amount. So a value that is too large for its effect fails too.
    """
    held = _filled(np.where(suspect, np.nan, signal))
    real = np.zeros(len(signal), dtype=bool)
    if np.isnan(held).any():
        return real
    usual, deviation = held - held.mean(), np.where(suspect, signal - held, 0)
    undisturbed = maximum_filter1d(suspect, 2 * LONGEST_DEAD_TIME + 1) == 0
    for output in outputs.T:
        residuals = np.pad(_arx_residuals(output, others, undisturbed), (0, LONGEST_DEAD_TIME))
        later = np.lib.stride_tricks.sliding_window_view(residuals, len(signal))
        overlaps, energy = np.array([each @ usual for each in later]), usual @ usual
        explained = np.max(overlaps**2) / energy if energy else 0.0
        for (rows,) in find_objects(label(suspect)[0]):
            own_overlaps = overlaps + later[:, rows] @ deviation[rows]
            own_energy = energy + deviation[rows] @ (deviation[rows] + 2 * usual[rows])
            real[rows] |= np.max(own_overlaps**2) > (explained + SIGNIFICANT**2) * own_energy
    return real


def _arx_residuals(output: Array, others: Array, undisturbed: np.ndarray) -> Array:
    """Standardised, and zero where there is no reading. The model is fitted on the `undisturbed` rows if it can be."""
    read = np.isfinite(output)
    fitted = read & undisturbed if np.sum(read & undisturbed) > 2 * LONGEST_DEAD_TIME else read
    if fitted.sum() < 3:
        return np.zeros(len(output))
    signals = np.nan_to_num(np.column_stack([pd.Series(output).interpolate().bfill(), *map(_filled, others.T)]))
    signals -= signals.mean(axis=0)
    lags = min(LAGS, fitted.sum() // (5 * signals.shape[1]))
    earlier = [signals[np.maximum(np.arange(len(output)) - lag, 0)] for lag in range(1, lags + 1)]
    regressors = np.column_stack([np.ones(len(output)), *earlier])
    changes = np.diff(signals[:, 0], prepend=signals[0, 0])
    residuals = changes - regressors @ np.linalg.lstsq(regressors[fitted], changes[fitted])[0]
    return read * residuals / max(residuals[fitted].std(), 1e-6 * signals[:, 0].std(), 1e-300)


def _filled(values: Array) -> Array:
    return pd.Series(values).ffill().bfill().to_numpy()


def _typical(changes: Array) -> float:
    """The standard deviation of normal changes with this upper quartile, which jumps do not raise."""
    return float(np.quantile(np.abs(changes), 0.75)) / 1.15 if len(changes) else 0.0


def is_held(values: Array) -> bool:
    """Whether this is a slow assay, repeated until the next one."""
    lengths = run_lengths(values)
    if len(lengths) < 10 or np.median(lengths) < 2:
        return False
    # A coarse sensor on a slow plant repeats too, but at no fixed interval, and then moves by one digit.
    return bool(np.bincount(lengths).max() > len(lengths) / 2 or _finely_resolved(values))


def repeats(values: Array) -> np.ndarray:
    """Rows that equal the one before."""
    return np.diff(values, prepend=np.nan) == 0


def run_lengths(values: np.ndarray) -> np.ndarray:
    """The length of each run of equal values."""
    return np.diff(np.flatnonzero(np.r_[~repeats(values.astype(float)), True]))


def _finely_resolved(values: Array) -> bool:
    """Whether a typical change spans several of the sensor's digits, and no dead band hides the small ones."""
    changes = np.abs(np.diff(values))
    least, typical = np.quantile(changes[changes > 0], [0, 0.5])
    few_digits = 2.5 * np.diff(np.unique(values)).min()
    return bool(typical > few_digits and least <= max(few_digits, typical / 10))
