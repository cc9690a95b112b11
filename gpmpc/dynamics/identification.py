"""Learning a dynamic model from logs."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpmpc.data.records import sampling_time, split_at_gaps
from gpmpc.data.signals import Signals, distinct_names, signal_values
from gpmpc.dynamics.lagged import LaggedModel
from gpmpc.dynamics.memory import ROWS_PER_REGRESSOR, Memory, choose_memory, tapped, usable_rows
from gpmpc.dynamics.noise import fit_noise
from gpmpc.errors import DataError, SettingsError, require_count, require_known
from gpmpc.gp.regression import GP, fit_arrays


def fit_dynamics(
    log: pd.DataFrame | Sequence[pd.DataFrame],
    *,
    outputs: Sequence[str],
    inputs: Sequence[str],
    disturbances: Sequence[str] = (),
    lags: int | None = None,
    delays: Mapping[str, int] | None = None,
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
        lags: How many values of each signal the model looks at. By default, what BIC prefers for a linear model.
        delays: Dead times in steps, by input or disturbance. They are searched for unless this or `lags` is given.
        kernel: As in `fit_gp`. The linear part lets the model extrapolate.
        max_basis: As in `fit_gp`, for each output. It bounds the cost of a control step.
    """
    roles = distinct_names(outputs=outputs, inputs=inputs, disturbances=disturbances)
    if not (roles[0] and roles[1]):
        raise SettingsError("A dynamic model needs at least one output and one input. Name them.")
    names = [name for role in roles for name in role]
    logs = list(log) if isinstance(log, Sequence) and not isinstance(log, str) else [log]
    if not logs:
        raise DataError("The list of logs is empty. Give at least one.")
    values = np.vstack([signal_values(each, names) for each in logs])
    dt = sampling_time(logs)
    records = [record for each in logs for record in split_at_gaps(each, dt)]
    memory = _least_memory(records, roles, lags, delays)
    scaled = np.split(Signals.measure(names, values).scale(values), np.cumsum(list(map(len, records)))[:-1])
    if lags is None:
        memory = choose_memory(scaled, len(roles[0]), None if delays is None else memory.delays[0])
    read, set_, measured = map(Signals.measure, roles, np.split(values, np.cumsum(list(map(len, roles)))[:-1], axis=1))

    def fit_change(output: int) -> GP:
        taps = memory.taps(output)
        points = tapped(scaled, taps, memory.span)
        change = read.spread[output] * np.diff(tapped(scaled, [(output, 0), (output, -1)], memory.span))
        regressors = Signals.measure([f"{names[signal]}[-{age}]" for signal, age in taps], points)
        return fit_arrays(regressors, points, Signals.measure([names[output]], change), change, kernel, max_basis)

    changes = tuple(map(fit_change, range(len(read))))
    noise = (np.array([gp.noise_std for gp in changes]) / read.spread) ** 2
    gaps = len(records) - len(logs)
    undivided = LaggedModel(read, set_, measured, dt, memory, changes, noise, 0 * noise, 0 * noise, len(values), gaps)
    return fit_noise(undivided, records)


def _least_memory(
    records: list[pd.DataFrame], roles: list[tuple[str, ...]], lags: int | None, delays: Mapping[str, int] | None
) -> Memory:
    """What the caller fixed, or else one lag and no dead time. The records must be long enough for it."""
    outputs, given = len(roles[0]), roles[1] + roles[2]
    if lags is not None:
        require_count(lags, "lags")
    require_known(delays or (), given, "input or disturbance")
    for name, steps in (delays or {}).items():
        require_count(steps, f"The dead time of {name!r}", least=0)
    fixed = tuple(int((delays or {}).get(name, 0)) for name in given)
    least = Memory(int(lags or 1), (fixed,) * outputs)
    usable, needed = usable_rows(records, least.span), ROWS_PER_REGRESSOR * len(least.taps(0))
    if usable < needed:
        raise DataError(
            f"Too few rows: {outputs + len(given)} signals with lags={least.lags} need {needed} that follow their "
            f"lags without a gap, and the log has {usable}. Use a longer log, fewer signals or fewer lags."
        )
    return least
