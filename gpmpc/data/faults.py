"""Telling a signal's faulty values from its true ones. Each test marks the faulty rows of one column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d
from scipy.signal import correlate

from gpmpc.data.signals import signal_values
from gpmpc.symbolic import Array

CODES = (88.8, 888.8, 999, 999.9, 999.99, 9999, 9999.9, 32767, 32768, 65535, 99999, 999999)
"""What loggers write, with either sign, for a dead sensor."""

JUMP = 6.0
"""A change of this many typical steps is no longer the plant's own."""

ISOLATION = 2.0
"""A value is apart from the others if the gap to them is this many times their range."""

ANSWER = 5.0
"""An output answers a move if it follows by this many standard deviations of what chance would give."""

LONG_RUN = 20
LONGEST_DEAD_TIME = 30

Range = tuple[float, float]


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


def isolated(values: Array, usual: Range | None) -> np.ndarray:
    """Values far apart from the `usual` range, or from most others. A stretch of them that moves is real."""
    distinct = np.unique(values)
    if usual is None:
        if len(distinct) < 3:
            return np.zeros(len(values), dtype=bool)
        # Among a switch's few levels, the rows must say which are usual.
        low, high = np.quantile(distinct if len(distinct) >= LONG_RUN else values, [0.05, 0.95], method="nearest")
    else:
        low, high = usual
        distinct = np.union1d(distinct, usual)
    wide = np.flatnonzero(np.diff(distinct) > ISOLATION * (high - low or np.inf))
    below, above = distinct[wide[distinct[wide] < low]], distinct[wide[distinct[wide] >= high] + 1]
    apart = (values <= max(below, default=-np.inf)) | (values >= min(above, default=np.inf))
    lengths = run_lengths(apart)
    levels = np.add.reduceat(~repeats(values), np.cumsum(lengths) - lengths, dtype=int) if len(values) else lengths
    return apart & np.repeat(levels <= 2, lengths)


def spikes(values: Array, usual: Range | None) -> np.ndarray:
    """One or two rows that leave their neighbours by far more than the signal moves there, or usually does."""
    if len(values) < LONG_RUN:
        return np.zeros(len(values), dtype=bool)
    course = median_filter(values, 5, mode="nearest")
    movement = maximum_filter1d(course, 7) - minimum_filter1d(course, 7)
    step = np.quantile(np.abs(np.diff(values)), 0.75)
    # A signal that mostly rests has no usual step to judge a pulse by, and a small spike does no harm.
    threshold = max(JUMP * step, 0.025 * np.ptp(usual or course)) if step else np.inf
    return np.abs(values - course) > threshold + movement


def answered(deviations: Array, outputs: Array) -> bool:
    """Whether some output's changes follow those of these deviations, within the longest dead time."""
    cause = np.diff(deviations)
    for effect in np.nan_to_num(np.diff(outputs, axis=0)).T:
        overlaps = correlate(effect, cause)[len(cause) - 1 :][: LONGEST_DEAD_TIME + 1]
        if np.abs(overlaps).max() > ANSWER * np.linalg.norm(cause) * effect.std() > 0:
            return True
    return False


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


def stuck(values: Array) -> np.ndarray:
    """Runs of one value in a signal that is otherwise never still. A saturation, which is reached smoothly, is none."""
    lengths = run_lengths(values)
    if len(lengths) < LONG_RUN or not _finely_resolved(values):
        return np.zeros(len(values), dtype=bool)
    levels = values[~repeats(values)]
    steps = np.abs(np.diff(levels))
    jumps = steps > JUMP * np.quantile(steps, 0.75)
    entered, left = np.r_[True, jumps], np.r_[jumps, True]
    extreme = np.isin(levels, [levels.min(), levels.max()])
    dropped_out = (lengths >= 3) & entered & left
    # One smooth approach shows that an extreme is a saturation, however its other runs begin.
    dropped_out &= ~(extreme & np.isin(levels, levels[~entered & ~left]))
    # A quiet signal that settles creeps into its last value by a digit.
    settled = np.r_[True, steps <= _resolution(values)]
    frozen = ~extreme & ~settled & ((lengths >= LONG_RUN) | ((lengths >= 3) & np.r_[jumps, False]))
    return np.repeat(dropped_out, lengths) | (np.repeat(frozen, lengths) & repeats(values))


def run_lengths(values: np.ndarray) -> np.ndarray:
    """The length of each run of equal values."""
    return np.diff(np.flatnonzero(np.r_[~repeats(values.astype(float)), True]))


def _finely_resolved(values: Array) -> bool:
    """Whether a typical change spans several of the sensor's smallest steps."""
    changes = np.abs(np.diff(values))
    return bool(np.median(changes[changes > 0]) > _resolution(values))


def _resolution(values: Array) -> float:
    """A change of no more than this is one or two of the sensor's digits."""
    return 2.5 * float(np.diff(np.unique(values)).min())
