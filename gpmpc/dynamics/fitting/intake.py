"""From a user's logs to the task that every kind of fit is given."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gpmpc.data.archive import Tree
from gpmpc.data.preparation import Preparation, Roles
from gpmpc.data.records import has_clock, sampling_time
from gpmpc.data.sensors import Sensor
from gpmpc.data.signals import Signals
from gpmpc.dynamics.account import Account
from gpmpc.dynamics.fitting.series import Series
from gpmpc.dynamics.fitting.task import Task
from gpmpc.errors import DataError, SettingsError, require_finite
from gpmpc.symbolic import Array

SHORTEST_RECORD = 8
READINGS_PER_SIGNAL = 6


def prepared_task(
    logs: list[pd.DataFrame], roles: Roles, dt: float | None, clean: bool, sensors: Mapping[str, Sensor], delay: int
) -> tuple[Task, Account]:
    """The logs' usable records, each longer than `delay`, and a count of what was done to them."""
    step = sampling_time([log for log in logs if has_clock(log)] or logs) if dt is None else dt
    require_finite(step, "dt")
    if step <= 0:
        raise SettingsError(f"dt is {step}. Give a positive step.")
    preparation = Preparation(roles, clean=clean, sensors=sensors)
    for log in logs:
        _require_dates_in_index(log)
        preparation.counts["rows without a clock, taken as one step apart"] += 0 if has_clock(log) else len(log)
    records = [record.values for log in logs for record in preparation.records(log, step)]
    # Nothing pins down the state before a record's first reading, and a fit could put it anywhere.
    unread = [np.isfinite(roles.split(record)[0]).any(axis=1).argmax() for record in records]
    preparation.counts["rows dropped before a record's first reading"] += int(sum(unread))
    records = [record[first:] for record, first in zip(records, unread, strict=True)]
    usable = [record for record in records if len(record) >= SHORTEST_RECORD + delay]
    values = np.vstack([np.empty((0, len(roles.names))), *usable])
    preparation.counts["rows dropped in records too short to learn from"] += sum(map(len, records)) - len(values)
    account = Account(rows=len(values), records=len(usable), counts=preparation.all_counts)
    _require_enough(values, roles, delay, account)

    signals = Signals.measure(roles.names, values)
    common: Tree = {role: signals.select(names) for role, names in roles._asdict().items()}
    common |= {
        "dt": float(step),
        "clocked": dt is not None or any(map(has_clock, logs)),
        "clean": clean,
        "sensors": dict(sensors),
        "held": tuple(name for name in roles.outputs if name in preparation.assays),
    }
    return Task(Series.join([signals.scale(record) for record in usable], len(roles.outputs)), common), account


def _require_dates_in_index(log: pd.DataFrame) -> None:
    if not has_clock(log) and (dated := [name for name, dtype in log.dtypes.items() if dtype.kind == "M"]):
        raise DataError(
            f"The log's times are in a column, where gaps would go unseen. Use log.set_index({dated[0]!r})."
        )


def _require_enough(values: Array, roles: Roles, delay: int, account: Account) -> None:
    counts, needed = np.isfinite(values).sum(axis=0), READINGS_PER_SIGNAL * (len(roles.names) + 1) + delay
    if counts.min() < needed:
        causes = "".join(f"\n  {what}: {count}" for what, count in account.counts.items())
        raise DataError(
            f"Too few rows: {len(roles.names)} signals need {needed} usable readings of each output, and the log has "
            f"{counts.min()} of {roles.names[counts.argmin()]!r}. Use a longer log, or fewer signals.{causes}"
        )
