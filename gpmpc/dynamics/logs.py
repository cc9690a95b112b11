"""Reading further logs the way a model read those that it was fitted on."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpmpc.data.preparation import Preparation
from gpmpc.data.records import Record, has_clock, row_times, same_step, sampling_time
from gpmpc.data.signals import signal_values
from gpmpc.errors import DataError
from gpmpc.symbolic import Array

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model


def records_for(model: "Model", log: pd.DataFrame) -> list[Record]:
    """The log's records at the model's step, to which a faster log is resampled."""
    preparation = Preparation(model.roles, clean=model.clean, held=model.held)
    step = _model_step(model, log)
    own = sampling_time([log]) if len(log) > 2 else step
    if same_step(own, step, len(log)):
        return preparation.records(log, step, running=True)
    if own > step:
        raise _other_step(own, model)
    return preparation.records(log, own, step, running=True)


def latest_record(model: "Model", past: pd.DataFrame) -> Array:
    """The rows of `past` from its last gap on."""
    signal_values(past, model.roles.names, allow_missing=True)
    if not len(past):
        raise DataError("The past has no rows. Give at least the latest one.")
    records = records_for(model, past)
    if not records or records[-1].rows[-1] < len(past) - 1:
        raise DataError("The past's last rows have no usable value of some input or disturbance. Fill it in.")
    return records[-1].values


def require_following(model: "Model", past: pd.DataFrame, future: pd.DataFrame) -> None:
    """Refuse a future that does not have one row for every step after the past."""
    # Plain row labels may start anywhere, but a clock must run on from the past.
    timed = future.index.dtype.kind in "fmM" and future.index.dtype.kind == past.index.dtype.kind
    clock = pd.DataFrame(index=past.index[-1:].append(future.index) if timed else future.index)
    steps = np.diff(row_times(clock)) / _model_step(model, clock)
    if len(steps) > 2 and not same_step(usual := float(np.median(steps)), 1.0, 2):
        raise _other_step(usual * _model_step(model, clock), model)
    if (np.abs(steps - 1) > 0.9).any():
        raise DataError("The future has a gap in its time index, or after the past. Give a row for every step.")


def _model_step(model: "Model", log: pd.DataFrame) -> float:
    """The model's step in the log's time."""
    return model.dt if has_clock(log) else 1.0


def _other_step(step: float, model: "Model") -> DataError:
    return DataError(
        f"The rows are {step:g} apart, but the model's step is {model.dt:g}. "
        "Resample them, or drop the time index if they are one step apart."
    )
