"""Telling a signal's faulty values from its true ones. Each test marks the faulty rows of one column."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d

from gpmpc.symbolic import Array

CODES = (88.8, 888.8, 999, 999.9, 999.99, 9999, 9999.9, 32767, 32768, 65535, 99999, 999999)
"""What loggers write, with either sign, for a dead sensor."""

JUMP = 6.0
"""A change of this many typical steps is no longer the plant's own."""

LONG_RUN = 20


def dead_codes(values: Array, isolation: float) -> np.ndarray:
    """Known codes, and any few values that lie apart from the others by `isolation` times their range."""
    distinct = np.unique(values)
    known = np.isin(np.abs(distinct), CODES) | (np.abs(distinct) > 1e30)
    if not known.all():
        others = distinct[~known]
        outside = np.maximum(others[0] - distinct, distinct - others[-1])
        known &= outside > np.maximum(np.ptp(others), np.abs(distinct) / 2)
    if len(others := distinct[~known]) >= 20:
        low, high = np.quantile(others, [0.05, 0.95], method="nearest")
        wide = np.flatnonzero(np.diff(others) > isolation * (high - low))
        known |= distinct <= max(others[wide[others[wide] < low]], default=-np.inf)
        known |= distinct >= min(others[wide[others[wide] >= high] + 1], default=np.inf)
    return np.isin(values, distinct[known])


def spikes(values: Array) -> np.ndarray:
    """One or two rows that leave their neighbours by far more than the signal moves there, or usually does."""
    if len(values) < LONG_RUN:
        return np.zeros(len(values), dtype=bool)
    course = median_filter(values, 5, mode="nearest")
    movement = maximum_filter1d(course, 7) - minimum_filter1d(course, 7)
    usual = np.quantile(np.abs(np.diff(values)), 0.75)
    # A signal that mostly rests has no usual step to judge a pulse by, and a small spike does no harm.
    threshold = max(JUMP * usual, 0.1 * course.std()) if usual else np.inf
    return np.abs(values - course) > threshold + movement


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
    frozen = ~extreme & ((lengths >= LONG_RUN) | ((lengths >= 3) & np.r_[jumps, False]))
    return np.repeat(dropped_out, lengths) | (np.repeat(frozen, lengths) & repeats(values))


def run_lengths(values: np.ndarray) -> np.ndarray:
    """The length of each run of equal values."""
    return np.diff(np.flatnonzero(np.r_[~repeats(values.astype(float)), True]))


def _finely_resolved(values: Array) -> bool:
    """Whether a typical change spans several of the sensor's smallest steps."""
    changes = np.abs(np.diff(values))
    return bool(np.median(changes[changes > 0]) > 2.5 * np.diff(np.unique(values)).min())
