"""What a log holds, and whether a model can be learned from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data import faults
from gpmpc.data.causality import find_support
from gpmpc.data.correlation import correlation_time
from gpmpc.data.preparation import Preparation, Roles
from gpmpc.data.records import Record, even_records, row_times, sampling_time, time_unit
from gpmpc.data.sensors import Sensors, declared
from gpmpc.data.signals import distinct_names, signal_values
from gpmpc.data.support import Support
from gpmpc.symbolic import Array

ENOUGH = "moved enough"
FEW_MOVES = 8
LEAST_SPREAD = 0.003
"""A standard deviation below this share of a signal's level is more likely its sensor's than a real move."""

MOST_SHARED = 0.95
"""An input of which the others predict more than this share cannot be told from them."""


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """What `inspect_log` found.

    Attributes:
        step: The mean of the regular steps, in `unit`.
        clock: How many gaps, absent rows and repeated stamps there are.
        signals: A row for each, with its range, its missing values, its longest flat stretch in rows, its number of
            independent moves, and a verdict on whether those are enough for an input.
        faults: How many values a fit would take as missing, by signal and cause.
        support: Given outputs and inputs: whether each input moved independently, and which outputs it moves.
    """

    rows: int
    step: float
    unit: str
    clock: dict[str, int]
    signals: pd.DataFrame
    faults: dict[str, int]
    support: Support

    def __repr__(self) -> str:
        def listed(counts: dict[str, int], otherwise: str) -> list[str]:
            return [f"  {what}: {count}" for what, count in counts.items()] or [f"  {otherwise}"]

        pace = "with no clock" if self.unit == "row" and self.step == 1 else f"one every {self.step:.6g} {self.unit}"
        table = self.signals.to_string(float_format="{:.5g}".format, na_rep="")
        clock, faulty = listed(self.clock, "no gaps"), listed(self.faults, "none")
        lines = [f"{self.rows} rows, {pace}", *clock, "", table, "", "Values that a fit takes as missing", *faulty]
        findings = self.support.lines() or ["Name the outputs and the inputs, to test the log for feedback."]
        return "\n".join([*lines, "", *findings, *self.support.warnings])


@checked
def inspect_log(
    log: pd.DataFrame,
    *,
    outputs: Sequence[str] = (),
    inputs: Sequence[str] = (),
    disturbances: Sequence[str] = (),
    sensors: Sensors = True,
) -> Inspection:
    """Describe a log's clock and signals, as `fit_dynamics` would see them.

    Without roles, every column of numbers is judged as a possible input. Stuck sensors and held assays are looked
    for in `outputs` alone, since an input may truly rest. Given both `outputs` and `inputs`, it also tests which
    effects the log supports, allowing for the measured `disturbances`. `sensors` is as for the fit.
    """
    outputs, inputs, disturbances = distinct_names(outputs=outputs, inputs=inputs, disturbances=disturbances)
    signal_values(log, outputs + inputs + disturbances, allow_missing=True)
    others = tuple(name for name in log.select_dtypes(["number", "bool"]).columns if name not in outputs)
    roles = Roles(outputs, inputs, disturbances if inputs else others)
    prepare = partial(Preparation, roles, clean=sensors is not False, sensors=declared(sensors, roles.names))
    preparation = prepare()
    values = pd.DataFrame(preparation.values(log), columns=list(roles.names))
    step, clock = sampling_time([log]), Counter[str]()
    even_records(Record(values.to_numpy(), np.arange(len(log))), row_times(log), len(outputs), step, None, clock)

    signals = pd.DataFrame({"least": values.min(), "median": values.median(), "greatest": values.max()})
    signals["missing"] = log[list(roles.names)].isna().sum()
    signals["longest flat"] = [int(max(faults.run_lengths(log[name].to_numpy(dtype=float)))) for name in values]
    signals["moves"] = [_moves(values[name].dropna().to_numpy()) for name in values]
    signals["as an input"] = [
        ""
        if name in outputs + disturbances
        else _verdict(values[name], signals["moves"][name], values[[n for n in inputs if n != name]])
        for name in roles.names
    ]
    records = [record.values for record in prepare().records(log, step)] if outputs and inputs else []
    support = find_support(records, roles) if records else Support()
    for name, own in support.inputs.items():
        if signals.at[name, "as an input"] == ENOUGH and not own.effects:
            signals.at[name, "as an input"] = "doubtful: no effect shown" if own.independent else "no: not independent"
    return Inspection(len(log), step, time_unit(log), dict(+clock), signals, dict(+preparation.faults), support)


def _moves(values: Array) -> int:
    """How many independent values a signal took: no more than its changes, and fewer if it drifts slowly."""
    changes = int(np.count_nonzero(np.diff(values)))
    return min(changes, round(len(values) / correlation_time(values - values.mean()))) if changes else 0


def _verdict(signal: pd.Series, moves: int, other_inputs: pd.DataFrame) -> str:
    if not moves:
        return "no: constant" if signal.count() else "no: no usable value"
    if signal.std() < LEAST_SPREAD * abs(signal.mean()):
        return f"doubtful: varies by {signal.std() / abs(signal.mean()):.2%} of its level"
    if moves < FEW_MOVES:
        return "doubtful: too few moves"
    complete = pd.concat([signal, other_inputs.dropna(axis=1, how="all")], axis=1).dropna()
    own, regressors = np.hsplit(((complete - complete.mean()) / complete.std().replace(0, 1)).to_numpy(), [1])
    if (
        len(own) > regressors.shape[1] + 1
        and np.var(own - regressors @ np.linalg.lstsq(regressors, own)[0]) < 1 - MOST_SHARED
    ):
        return "doubtful: moves with the other inputs"
    return ENOUGH
