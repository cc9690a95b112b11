"""From a user's logs to the task that every kind of fit is given."""

import numpy as np
import pandas as pd

from gpmpc.data.archive import Tree
from gpmpc.data.preparation import Preparation, Roles
from gpmpc.data.records import has_clock, same_step, sampling_time
from gpmpc.data.signals import Signals
from gpmpc.dynamics.account import Account
from gpmpc.dynamics.fitting.series import Series
from gpmpc.dynamics.fitting.task import Task
from gpmpc.errors import DataError, SettingsError, require_finite
from gpmpc.symbolic import Array

SHORTEST_RECORD = 8
READINGS_PER_SIGNAL = 6


def prepared_task(
    logs: list[pd.DataFrame], roles: Roles, dt: float | None, clean: bool, delay: int
) -> tuple[Task, Account]:
    """The logs' usable records, each longer than `delay`, and a count of what was done to them."""
    step = sampling_time([log for log in logs if has_clock(log)] or logs) if dt is None else dt
    require_finite(step, "dt")
    if step <= 0:
        raise SettingsError(f"dt is {step}. Give a positive step.")
    preparation = Preparation(roles, clean=clean)
    records = [record for log in logs for record in _records(preparation, log, step)]
    usable = [record for record in records if len(record) >= SHORTEST_RECORD + delay]
    values = np.vstack([np.empty((0, len(roles.names))), *usable])
    preparation.counts["rows dropped in records too short to learn from"] += sum(map(len, records)) - len(values)
    account = Account(rows=len(values), records=len(usable), changes=dict(+preparation.counts))
    _require_enough(values, roles, delay, account)

    signals = Signals.measure(roles.names, values)
    common: Tree = {role: signals.select(names) for role, names in roles._asdict().items()}
    common |= {
        "dt": float(step),
        "clean": clean,
        "held": tuple(name for name in roles.outputs if name in preparation.held),
    }
    return Task(Series.join([signals.scale(record) for record in usable], len(roles.outputs)), common), account


def _records(preparation: Preparation, log: pd.DataFrame, step: float) -> list[Array]:
    if len(log) < 2 or not has_clock(log):
        return [record.values for record in preparation.records(log, 1.0)]
    own = sampling_time([log])
    resampled = not same_step(own, step, len(log))
    if resampled and step < own:
        raise SettingsError(
            f"A log's rows are {own:g} apart, more than the model's step of {step:g}. Pass dt={own:g} or more."
        )
    return [record.values for record in preparation.records(log, own, step if resampled else None)]


def _require_enough(values: Array, roles: Roles, delay: int, account: Account) -> None:
    counts, needed = np.isfinite(values).sum(axis=0), READINGS_PER_SIGNAL * (len(roles.names) + 1) + delay
    if counts.min() < needed:
        causes = "".join(f"\n  {what}: {count}" for what, count in account.changes.items())
        raise DataError(
            f"Too few rows: {len(roles.names)} signals need {needed} usable readings of each output, and the log has "
            f"{counts.min()} of {roles.names[counts.argmin()]!r}. Use a longer log, or fewer signals.{causes}"
        )
