"""Reading further logs the way a model read those that it was fitted on."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpmpc.data.preparation import Preparation
from gpmpc.data.records import Record, has_clock, other_step, row_times
from gpmpc.data.signals import signal_values
from gpmpc.errors import DataError
from gpmpc.symbolic import Array

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model


def records_for(model: "Model", log: pd.DataFrame) -> tuple[list[Record], dict[str, int]]:
    """The log's records at the model's step, to which a faster log is resampled, and a count of what was changed."""
    preparation = Preparation(
        model.roles, clean=model.clean, known=model.signals, assays=model.held, sensors=model.sensors
    )
    return preparation.records(log, model.dt if model.clocked else None), preparation.all_counts


def latest_record(model: "Model", past: pd.DataFrame) -> Array:
    """The rows of `past` from its last gap on."""
    signal_values(past, model.roles.names, allow_missing=True)
    if not len(past):
        raise DataError("The past has no rows. Give at least the latest one.")
    records, _ = records_for(model, past)
    if not records or records[-1].rows[-1] < len(past) - 1:
        raise DataError("The past's last rows have no usable value of some input or disturbance. Fill it in.")
    return records[-1].values


def require_following(model: "Model", past: pd.DataFrame, future: pd.DataFrame) -> None:
    """Refuse a future that does not have one row for every step after the past."""
    # Plain row labels may start anywhere, but a clock must run on from the past.
    timed = future.index.dtype.kind in "fmM" and future.index.dtype.kind == past.index.dtype.kind
    clock = pd.DataFrame(index=past.index[-1:].append(future.index) if timed else future.index)
    if len(clock) < 2:
        return
    steps = np.diff(row_times(clock))
    step = 1.0 if not has_clock(clock) else model.dt if model.clocked else float(np.median(steps))
    if len(steps) > 2 and abs(np.median(steps) / step - 1) > 0.4:
        raise other_step(float(np.median(steps)), step)
    if (np.abs(steps / step - 1) > 0.9).any():
        raise DataError("The future has a gap in its time index, or after the past. Give a row for every step.")
