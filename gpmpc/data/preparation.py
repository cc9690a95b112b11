"""From logs as plants keep them to records that a model can read, with a count of everything that was changed."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.data import faults
from gpmpc.data.records import Record, even_records, row_times, steps_for
from gpmpc.data.sensors import Sensor, Verdict
from gpmpc.data.signals import Signals, signal_values
from gpmpc.data.validation.state import Prior
from gpmpc.errors import DataError
from gpmpc.symbolic import Array

SOUND, CODE, APART, SPIKE, STUCK, REPEAT = range(6)
CAUSES = {
    CODE: "dead-sensor codes",
    APART: "dead-sensor codes",
    SPIKE: "spikes",
    STUCK: "readings of a stuck sensor",
    REPEAT: "repeats of a held assay",
}

FILLED_ROWS = 5
"""A given signal is held over this many missing cells, or over three of its usual intervals if it is slow."""

UNREAD_ROWS = 20
"""Likewise, how long all outputs may be missing before the plant counts as shut down."""


class Roles(NamedTuple):
    """Signals' names. A record's columns are in this order."""

    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    disturbances: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """All of them."""
        return self.outputs + self.inputs + self.disturbances

    def split(self, values: Array) -> tuple[Array, Array, Array]:
        """The outputs, inputs and disturbances of a row or a record."""
        first, second = len(self.outputs), len(self.outputs) + len(self.inputs)
        return values[..., :first], values[..., first:second], values[..., second:]


class Preparation:
    """Prepares logs one by one, and adds up what it did.

    Args:
        roles: The columns to take.
        clean: Whether to look for dead-sensor codes, spikes, stuck sensors and held assays.
        known: For logs that follow a fit: the signals' ranges there, within which nothing is a code.
        assays: For such logs: the outputs that were held assays there.
        sensors: What the user has declared, by signal.

    Attributes:
        counts: How many values or rows were missing, filled, merged or dropped, by cause.
        faults: How many values were taken as missing, by signal and cause.
        assays: The outputs whose repeats were taken as missing.
    """

    def __init__(
        self,
        roles: Roles,
        *,
        clean: bool = True,
        known: Signals | None = None,
        assays: Collection[str] = (),
        sensors: Mapping[str, Sensor] | None = None,
    ) -> None:
        self._roles, self._clean, self._known = roles, clean, known
        self._sensors = sensors or {}
        self.assays = set(assays)
        self.counts: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()

    @property
    def all_counts(self) -> dict[str, int]:
        """Both kinds of count, without those that are zero."""
        return dict(+Counter({f"{what}, taken as missing": count for what, count in self.faults.items()}) + self.counts)

    def records(self, log: pd.DataFrame, dt: float | None) -> list[Record]:
        """The log's records with a step of `dt`, or at its own step. Their outputs alone may have missing values."""
        values, outputs = self.values(log), len(self._roles.outputs)
        usable = np.ones(len(log), dtype=bool)
        for name, column in zip(self._roles.names[outputs:], values.T[outputs:], strict=True):
            missing = np.isnan(column)
            lost = _long_runs(missing, FILLED_ROWS) | np.logical_and.accumulate(missing)
            self.counts[f"{name}: missing values, filled with the one before"] += int(np.sum(missing & ~lost))
            self.counts[f"{name}: rows dropped where it is missing for long"] += int(np.sum(lost & usable))
            column[:], usable = pd.Series(column).ffill(), usable & ~lost
        # A fitted model can run through rows without readings, but a fit cannot tell them from a shutdown.
        if not self._known:
            unread = _long_runs(np.isfinite(values[:, :outputs]).sum(axis=1) == 0, UNREAD_ROWS)
            self.counts["rows dropped where no output is read for long"] += int(np.sum(unread & usable))
            usable &= ~unread
        if not usable.any():
            return []
        kept = Record(values[usable], np.flatnonzero(usable))
        return even_records(kept, row_times(log)[usable], outputs, *steps_for(log, dt), self.counts)

    def values(self, log: pd.DataFrame) -> Array:
        """The log's columns, with NaN for every value that is missing or faulty."""
        roles = self._roles
        values = signal_values(log, roles.names, allow_missing=True)
        values[np.isinf(values)] = np.nan
        columns = dict(zip(roles.names, values.T, strict=True))
        for name in roles.outputs:
            self.counts[f"{name}: missing readings"] += int(np.isnan(columns[name]).sum())
        causes = {name: self._causes(name, column) for name, column in columns.items()}
        believed = np.where(np.column_stack(list(causes.values())) == SOUND, values, np.nan)
        outputs, given = np.hsplit(believed, [len(roles.outputs)])
        for position, name in enumerate(roles.names[len(roles.outputs) :]):
            # An input or a disturbance may truly jump, which shows in the outputs.
            if (suspect := np.isin(causes[name], [SPIKE, APART])).any():
                signal = np.where(causes[name] == CODE, np.nan, columns[name])
                causes[name][faults.answered(signal, suspect, outputs, np.delete(given, position, axis=1))] = SOUND
        for name, column in columns.items():
            for cause, count in enumerate(np.bincount(causes[name])[1:], 1):
                self.faults[f"{name}: {CAUSES[cause]}"] += int(count)
            column[causes[name] != SOUND] = np.nan
        return values

    def _causes(self, name: str, column: Array) -> np.ndarray:
        """For each row, why its value is not to be used."""
        causes, sensor = np.full(len(column), SOUND), self._sensors.get(name, Sensor())
        rows = np.flatnonzero(np.isfinite(column))
        if self._clean and len(rows):
            causes[rows[sensor.rejects(column[rows])]] = CODE
            rows = rows[causes[rows] == SOUND]
        if self._clean and len(rows):
            causes[rows[faults.known_codes(column[rows])]] = CODE
            rows = rows[causes[rows] == SOUND]
        if name in self._roles.outputs and len(rows):
            if not self._known and self._clean and faults.is_held(column[rows]):
                self.assays.add(name)
            if name in self.assays:
                causes[rows[faults.repeats(column[rows])]] = REPEAT
                rows = rows[causes[rows] == SOUND]
        if self._clean and len(rows):
            causes[rows] = self._validated(name, column[rows], sensor)
        return causes

    def _validated(self, name: str, values: Array, sensor: Sensor) -> np.ndarray:
        prior = Prior.of(self._known, name) if self._known else faults.usual_prior(values)
        is_output = name in self._roles.outputs
        verdicts = faults.verdicts_on(values, prior._replace(may_rest=not is_output), sensor)
        jumps = verdicts == Verdict.WILD
        lengths = faults.run_lengths(jumps)
        brief = np.repeat(lengths <= 2, lengths)
        if not is_output and (name in self._roles.inputs or self._known):
            # A brief move within the usual range is what a controller or an operator does.
            jumps &= (values < prior.low) | (values > prior.high)
        return np.select(
            [
                verdicts >= Verdict.IMPLAUSIBLE,
                jumps & brief,
                jumps & (not is_output),
                jumps | (verdicts == Verdict.FROZEN),
            ],
            [APART, SPIKE, APART, STUCK],
            SOUND,
        )


def as_logs(log: pd.DataFrame | Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """One log or several, as a list."""
    logs = list(log) if isinstance(log, Sequence) and not isinstance(log, str) else [log]
    if not logs:
        raise DataError("The list of logs is empty. Give at least one.")
    for each in logs:
        signal_values(each, ())
    return logs


def _long_runs(missing: np.ndarray, tolerated: int) -> np.ndarray:
    """The missing rows that lie in a run longer than is `tolerated`, or than three usual intervals."""
    intervals = np.diff(np.flatnonzero(~missing))
    longest = max(tolerated, 3 * np.quantile(intervals, 0.9)) if len(intervals) else tolerated
    lengths = faults.run_lengths(missing)
    return missing & np.repeat(lengths > longest, lengths)
