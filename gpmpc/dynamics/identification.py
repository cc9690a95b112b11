"""Learning a dynamic model from logs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpmpc.data.records import sampling_time, split_at_gaps
from gpmpc.data.signals import Signals, distinct_names, signal_values
from gpmpc.dynamics.lagged import LaggedModel, regressor_layout
from gpmpc.dynamics.noise import fit_noise
from gpmpc.errors import DataError, SettingsError, require_count
from gpmpc.gp.regression import fit_arrays
from gpmpc.symbolic import Array

MOST_LAGS = 4
"""The longest memory that is tried when `lags` is not given."""

ROWS_PER_REGRESSOR = 5


def fit_dynamics(
    log: pd.DataFrame | Sequence[pd.DataFrame],
    *,
    outputs: Sequence[str],
    inputs: Sequence[str],
    disturbances: Sequence[str] = (),
    lags: int | None = None,
    kernel: str = "linear + se",
    max_basis: int | None = 150,
) -> LaggedModel:
    """Learn how the outputs respond to the inputs and the measured disturbances.

    Args:
        log: One log or several. Row k holds the outputs measured at time k, and the inputs applied from
            then until the next row. A log is cut at gaps in its time index.
        outputs: The signals to predict.
        inputs: The signals that a controller may set.
        disturbances: Signals that are measured, but not set.
        lags: How many rows the model remembers. By default, what BIC prefers for a linear model.
        kernel: As in `fit_gp`. The linear part lets the model extrapolate.
        max_basis: As in `fit_gp`, for each output. It bounds the cost of a control step.
    """
    roles = distinct_names(outputs=outputs, inputs=inputs, disturbances=disturbances)
    if not (roles[0] and roles[1]):
        raise SettingsError("A dynamic model needs at least one output and one input. Name them.")
    names = [name for role in roles for name in role]
    sizes = len(roles[0]), len(roles[1]), len(roles[2])
    logs = list(log) if isinstance(log, Sequence) and not isinstance(log, str) else [log]
    if not logs:
        raise DataError("The list of logs is empty. Give at least one.")
    values = np.vstack([signal_values(each, names) for each in logs])
    dt = sampling_time(logs)
    records = [record for each in logs for record in split_at_gaps(each, dt)]
    lengths = [len(record) for record in records]
    if lags is not None:
        require_count(lags, "lags")
    _require_rows(lengths, len(names), lags or 1)

    scaled = np.split(Signals.measure(names, values).scale(values), np.cumsum(lengths)[:-1])
    lags = int(lags or _choose_lags(scaled, sizes))
    regressors, steps = _regression_rows(scaled, sizes, lags, skip=lags)
    by_role = np.split(values, np.cumsum(sizes)[:-1], axis=1)
    read, set_, measured = map(Signals.measure, roles, by_role)

    labels = [f"{names[signal]}[-{age}]" for signal, age in regressor_layout(*sizes, lags)]
    scales = Signals.measure(labels, regressors)
    changes = tuple(
        fit_arrays(scales, regressors, Signals.measure([name], change), change, kernel, max_basis)
        for name, change in zip(read.names, np.hsplit(steps * read.spread, len(read)), strict=True)
    )
    noise = (np.array([gp.noise_std for gp in changes]) / read.spread) ** 2
    gaps = len(records) - len(logs)
    undivided = LaggedModel(read, set_, measured, dt, lags, changes, noise, 0 * noise, 0 * noise, len(values), gaps)
    return fit_noise(undivided, records)


def _usable_rows(lengths: Sequence[int], lags: int) -> int:
    return sum(max(length - lags, 0) for length in lengths)


def _require_rows(lengths: Sequence[int], signals: int, lags: int) -> None:
    usable, needed = _usable_rows(lengths, lags), ROWS_PER_REGRESSOR * signals * lags
    if usable < needed:
        raise DataError(
            f"Too few rows: {signals} signals with lags={lags} need {needed} that follow their lags without a "
            f"gap, and the log has {usable}. Use a longer log, fewer signals or fewer lags."
        )


def _regression_rows(records: list[Array], sizes: tuple[int, int, int], lags: int, skip: int) -> tuple[Array, Array]:
    """The regressors, and the outputs' next change, for each row that has `skip` rows before it."""
    signal, age = np.array(regressor_layout(*sizes, lags)).T
    regressors, steps = [], []
    for record in records:
        now = np.arange(skip - 1, len(record) - 1)
        regressors.append(record[now[:, None] - age, signal])
        steps.append(record[now + 1, : sizes[0]] - record[now, : sizes[0]])
    return np.vstack(regressors), np.vstack(steps)


def _choose_lags(records: list[Array], sizes: tuple[int, int, int]) -> int:
    """The memory with the least BIC for a linear model, all candidates being scored on the same rows."""
    lengths = [len(record) for record in records]
    candidates = [
        lags
        for lags in range(1, MOST_LAGS + 1)
        if _usable_rows(lengths, lags) >= ROWS_PER_REGRESSOR * sum(sizes) * lags
    ]

    def bic(lags: int) -> float:
        regressors, steps = _regression_rows(records, sizes, lags, skip=candidates[-1])
        design = np.c_[regressors, np.ones(len(steps))]
        residuals = steps - design @ np.linalg.lstsq(design, steps)[0]
        # The floor keeps rounding error from deciding between fits that are exact.
        misfit = len(steps) * np.log(residuals.var(axis=0) + 1e-12).sum()
        return float(misfit + np.log(len(steps)) * design.shape[1] * steps.shape[1])

    return min(candidates, key=bic)
