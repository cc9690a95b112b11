"""Cutting logs into evenly sampled records."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from gpmpc.errors import DataError
from gpmpc.symbolic import Array

JITTER = 0.4
"""A step within this share of the usual one counts as regular. Any other is a gap."""


def row_times(frame: pd.DataFrame) -> Array:
    """Each row's time: seconds for dates and durations, else the index's own numbers, else its position."""
    index = frame.index
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return (index.values - index.values[:1]) / np.timedelta64(1, "s")
    return index.to_numpy(dtype=float) if index.dtype.kind in "iuf" else np.arange(float(len(index)))


def time_unit(frame: pd.DataFrame) -> str:
    """What `row_times` counts in, as far as the index tells."""
    if isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return "s"
    heading = frame.index.name
    bracketed = re.search(r"[(\[](.+)[)\]]", str(heading))
    return bracketed[1] if bracketed else f"units of {heading}" if heading else "row"


def sampling_time(logs: Sequence[pd.DataFrame]) -> float:
    """The mean of the logs' regular steps."""
    steps = np.concatenate([_forward_steps(log) for log in logs])
    if not len(steps):
        raise DataError("A log needs at least two rows to have a sampling time. Use a longer log.")
    usual = np.quantile(steps, 0.5, method="lower")
    return float(steps[np.abs(steps / usual - 1) <= JITTER].mean())


def split_at_gaps(log: pd.DataFrame, dt: float) -> list[pd.DataFrame]:
    """The stretches of `log` in which rows follow each other every `dt`."""
    steps = _forward_steps(log)
    if np.sum(steps < (1 - JITTER) * dt) > 1 + 0.05 * len(steps):
        raise DataError(
            f"The log's step is mostly {dt:g} {time_unit(log)}, but often far shorter, as before row "
            f"{log.index[int(steps.argmin()) + 1]}. Resample it to one rate."
        )
    edges = [0, *(np.flatnonzero(np.abs(steps / dt - 1) > JITTER) + 1), len(log)]
    return [log.iloc[start:stop] for start, stop in pairwise(edges)]


def _forward_steps(log: pd.DataFrame) -> Array:
    steps = np.diff(row_times(log))
    if not (steps > 0).all():
        row = int(np.argmin(steps > 0)) + 1
        raise DataError(
            f"Time does not advance from {log.index[row - 1]} to {log.index[row]} (data row {row + 1}). "
            "Sort the log and merge rows that share a stamp, or pass separate runs as a list of logs."
        )
    return steps
