"""Turning a log's clock into evenly sampled records."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import binary_dilation, median_filter

from gpmpc.errors import DataError
from gpmpc.symbolic import Array

BRIDGED_ROWS = 2
"""This many absent rows in a row count as missing cells. More are a gap."""

OFF_BEAT = 0.3
"""A step that is further than this from a whole number of usual steps is irregular."""

RARE = 0.05
"""The share of steps that may be out of order or irregular, in a log that is otherwise regular."""

EVENT_ROWS = 3
"""A simulator writes up to this many rows at an event: the regular sample, and the values before and after."""


class Record(NamedTuple):
    """Rows that follow each other without a gap, and for each the position of the log's row that it stands for."""

    values: Array
    rows: np.ndarray


def row_times(frame: pd.DataFrame) -> Array:
    """Each row's time: seconds for dates and durations, else the index's own numbers, else its position."""
    index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        naive = index.tz_convert(None) if isinstance(index, pd.DatetimeIndex) and index.tz else index
        stamps: np.ndarray = naive.to_numpy()
        times = (stamps - stamps[:1]) / np.timedelta64(1, "s")
    else:
        times = index.to_numpy(dtype=float) if index.dtype.kind in "iuf" else np.arange(float(len(index)))
    if not np.isfinite(times).all():
        raise DataError(f"Data row {index.isna().argmax() + 1} has no time. Give it one, or remove it.")
    return times


def has_clock(frame: pd.DataFrame) -> bool:
    """Text says nothing about time, and nor do row labels that count up by one, unless their name does."""
    index = frame.index
    if index.dtype.kind in "iu":
        named = re.search(r"time|[(\[]", str(index.name), re.IGNORECASE) is not None
        return named or (len(frame) > 1 and float(np.median(np.diff(row_times(frame)))) > 1)
    return index.dtype.kind in "fmM" or isinstance(index, pd.PeriodIndex)


def time_unit(frame: pd.DataFrame) -> str:
    """What `row_times` counts in, as far as the index tells."""
    if isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
        return "s"
    heading = frame.index.name
    bracketed = re.search(r"[(\[](.+)[)\]]", str(heading))
    return bracketed[1] if bracketed else f"units of {heading}" if heading else "row"


def sampling_time(logs: Sequence[pd.DataFrame]) -> float:
    """The mean of the logs' regular steps."""
    steps = np.concatenate([np.diff(row_times(log)) for log in logs])
    repeats = _repeats(steps)
    if np.sum(steps < 0) > 1 + RARE * len(steps):
        raise DataError("Time often runs backwards in the log. Sort it, as with log.sort_index().")
    onward = (steps > 0) & ~repeats
    # An event may fall between two samples. So the steps next to a repeated stamp count only if few others are left.
    apart = onward & ~binary_dilation(repeats)
    steps = steps[apart if apart.sum() > onward.sum() / 4 else onward]
    if not len(steps):
        raise DataError("A log needs at least two rows with different times to have a step. Use a longer log.")
    usual = float(np.quantile(steps, 0.5, method="lower"))
    regular = steps[np.abs(_slips(steps, usual)) < OFF_BEAT]
    return float(regular.mean()) if len(regular) else usual


def steps_for(log: pd.DataFrame, dt: float | None) -> tuple[float, float | None]:
    """The log's own step in its own time, and `dt` if it must be resampled to that."""
    if not has_clock(log):
        return 1.0, None
    if len(log) < 3 or dt is None:
        return dt or (sampling_time([log]) if len(log) > 1 else 1.0), None
    own = sampling_time([log])
    # Few rows measure a jittered step only roughly.
    if abs(own / dt - 1) <= 0.05 + 1 / len(log):
        return own, None
    if own > dt:
        raise other_step(own, dt)
    return own, dt


def stretch_numbers(log: pd.DataFrame) -> np.ndarray:
    """A number for each row, which goes up wherever the row does not follow one step after the last."""
    slips = np.abs(np.diff(row_times(log), prepend=np.nan) / steps_for(log, None)[0] - 1)
    return np.cumsum(~(slips < 0.5))


def other_step(own: float, dt: float) -> DataError:
    """The refusal of rows that are further apart than a model's step."""
    return DataError(
        f"The rows are {own:g} apart, but the model's step is {dt:g}. Give rows at that step, fit with "
        f"dt={own:g}, or drop the time index if they are one step apart."
    )


def even_records(
    record: Record, times: Array, outputs: int, step: float, dt: float | None, counts: Counter[str]
) -> list[Record]:
    """Cut rows that are about `step` apart at their gaps, and resample them if `dt` is given or they are irregular.

    The first `outputs` columns may have missing values. `counts` is told what was done.
    """
    records = []
    for run in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times) < 0) + 1):
        firsts = np.flatnonzero(np.r_[True, ~_repeats(np.diff(times[run]))])
        stamps = times[run][firsts]
        merged, events = _one_row_per_stamp(Record(record.values[run], record.rows[run]), firsts, outputs, counts)
        slips = _slips(np.diff(stamps), step)
        absent = np.round(slips).astype(int)
        irregular = np.sum(np.abs(slips - np.maximum(absent, 0)) > OFF_BEAT) > 2 + RARE * len(absent)
        # An input that steps between two samples counts for its share of that step, which resampling gives it.
        between = events[1:-1] & (stamps[2:] - stamps[:-2] < (1 + OFF_BEAT) * step)
        resample = dt or irregular or between.any()
        gaps = np.flatnonzero(absent > (BRIDGED_ROWS + 3 * irregular)) + 1
        for rows in np.split(np.arange(len(stamps)), gaps):
            piece = Record(merged.values[rows], merged.rows[rows])
            if resample:
                counts[f"rows resampled to a step of {dt or step:.4g}"] += len(rows)
                records.append(_resampled(piece, stamps[rows], outputs, dt or step))
            else:
                records.append(_bridged(piece, absent[rows[:-1]], outputs, counts))
    counts["gaps, which no lag spans"] += len(records) - 1
    return records


def _repeats(steps: Array) -> np.ndarray:
    """The steps that are zero, but for the tolerance with which a simulator locates an event."""
    onward = steps[steps > 0]
    tolerance = 1e-6 * np.quantile(onward, 0.75, method="lower") if len(onward) else 0.0
    return (steps >= 0) & (steps <= tolerance)


def _one_row_per_stamp(
    record: Record, firsts: np.ndarray, outputs: int, counts: Counter[str]
) -> tuple[Record, np.ndarray]:
    """The last row of each event and the mean of any other stamp's rows, and which stamps are events."""
    if len(firsts) == len(record.rows):
        return record, np.zeros(len(firsts), dtype=bool)
    sizes = np.diff(firsts, append=len(record.rows))
    by_stamp = pd.DataFrame(record.values).groupby(np.repeat(np.arange(len(firsts)), sizes))
    before, after = by_stamp.first().to_numpy(), by_stamp.last().to_numpy()
    events = _events(before, after, sizes, outputs)
    counts["rows before an event, replaced by the row after it"] += int(np.sum(sizes[events] - 1))
    counts["rows averaged with another of the same time"] += int(np.sum(sizes[~events] - 1))
    merged = _merged(record, firsts)
    return merged._replace(values=np.where(events[:, None], after, merged.values)), events


def _events(before: Array, after: Array, sizes: np.ndarray, outputs: int) -> np.ndarray:
    """The stamps whose rows lie just before and after a jump, and are not successive samples under a coarse clock.

    Either of two things shows that no time passes under a stamp. An input changes only there, and never from one stamp
    to the next. Or stamps seldom repeat, and an input jumps while an output stands still.
    """
    usual_size = np.median(sizes)
    jumps = np.abs(after - before) > 0
    drifts = np.abs(before[1:] - after[:-1]) > 0
    stepped = drifts.sum(axis=0) < RARE * jumps.sum(axis=0)
    if usual_size <= EVENT_ROWS and stepped[outputs:].any():
        return sizes > 1
    return (usual_size == 1) & jumps[:, outputs:].any(axis=1) & ~jumps[:, :outputs].all(axis=1)


def _slips(steps: Array, step: float) -> Array:
    """By how many usual steps each step is too long. Jitter comes back, and so does not count."""
    lateness = np.r_[0, np.cumsum(steps / step - 1)]
    return np.diff(median_filter(lateness, 9, mode="nearest"))


def _merged(record: Record, firsts: np.ndarray) -> Record:
    """The rows from each of `firsts` up to the next, averaged."""
    present = np.isfinite(record.values)
    totals, numbers = (np.add.reduceat(part, firsts) for part in (np.where(present, record.values, 0), 1.0 * present))
    return Record(totals / np.where(numbers, numbers, np.nan), np.maximum.reduceat(record.rows, firsts))


def _bridged(record: Record, absent: np.ndarray, outputs: int, counts: Counter[str]) -> Record:
    counts["rows averaged with another of the same time"] += int(np.sum(absent < 0))
    counts["absent rows, bridged with the inputs held"] += int(absent[absent > 0].sum())
    merged = _merged(record, np.flatnonzero(np.r_[True, absent >= 0]))
    sources = np.repeat(np.arange(len(merged.rows)), 1 + np.r_[absent[absent >= 0], 0])
    values = merged.values[sources]
    values[np.r_[False, np.diff(sources) == 0], :outputs] = np.nan
    return Record(values, merged.rows[sources])


def _resampled(record: Record, times: Array, outputs: int, dt: float) -> Record:
    """Outputs by their nearest reading, the rest by their mean over the step. The last row stays where it is."""
    grid = times[-1] - dt * np.arange(int((times[-1] - times[0]) / dt + 1e-6), -2, -1)
    nearest = [
        pd.Series(column, times).dropna().reindex(grid[:-1], method="nearest", tolerance=dt / 2)
        for column in record.values[:, :outputs].T
    ]
    ends = np.append(times, grid[-1])
    areas = np.cumsum(record.values[:, outputs:] * np.diff(ends)[:, None], axis=0)
    means = [np.diff(np.interp(grid, ends, np.r_[0, area])) / dt for area in areas.T]
    rows = record.rows[np.searchsorted(times, grid[:-1] + 1e-6 * dt, side="right") - 1]
    return Record(np.column_stack([*nearest, *means]), rows)
