"""From logs as plants keep them to records that a model can read, with a count of everything that was changed."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.data import faults
from gpmpc.data.records import Record, even_records, row_times, steps_for
from gpmpc.data.signals import Signals, signal_values
from gpmpc.errors import DataError
from gpmpc.symbolic import Array

CODED = "dead-sensor codes"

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

    Attributes:
        counts: How many values or rows were missing, filled, merged or dropped, by cause.
        faults: How many values were taken as missing, by signal and cause.
        assays: The outputs whose repeats were taken as missing.
    """

    def __init__(
        self, roles: Roles, *, clean: bool = True, known: Signals | None = None, assays: Collection[str] = ()
    ) -> None:
        self._roles, self._clean, self._ranges = roles, clean, known.ranges({}) if known else {}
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
        if not self._ranges:
            unread = _long_runs(np.isfinite(values[:, :outputs]).sum(axis=1) == 0, UNREAD_ROWS)
            self.counts["rows dropped where no output is read for long"] += int(np.sum(unread & usable))
            usable &= ~unread
        if not usable.any():
            return []
        kept = Record(values[usable], np.flatnonzero(usable))
        return even_records(kept, row_times(log)[usable], outputs, *steps_for(log, dt), self.counts)

    def values(self, log: pd.DataFrame) -> Array:
        """The log's columns, with NaN for every value that is missing or faulty."""
        values = signal_values(log, self._roles.names, allow_missing=True)
        values[np.isinf(values)] = np.nan
        outputs, _, _ = self._roles.split(values)
        for name, column in zip(self._roles.names, values.T, strict=True):
            if name in self._roles.outputs:
                self.counts[f"{name}: missing readings"] += int(np.isnan(column).sum())
                self._clean_output(name, column)
            elif self._clean:
                self._clean_given(name, column, outputs)
        return values

    def _clean_output(self, name: str, column: Array) -> None:
        usual = self._ranges.get(name)
        if self._clean:
            self._mask(name, CODED, column, _found(faults.known_codes, column))
            self._mask(name, CODED, column, _found(partial(faults.isolated, usual=usual), column))
        held = name in self.assays if usual else self._clean and faults.is_held(column[np.isfinite(column)])
        if held:
            self.assays.add(name)
            self._mask(name, "repeats of a held assay", column, _found(faults.repeats, column))
        if self._clean:
            self._mask(name, "readings of a stuck sensor", column, _found(faults.stuck, column))
            self._mask(name, "spikes", column, _found(partial(faults.spikes, usual=usual), column))

    def _clean_given(self, name: str, column: Array, outputs: Array) -> None:
        """An input or a disturbance may truly jump, which shows in the outputs."""
        usual, suspicions = self._ranges.get(name), {CODED: faults.isolated}
        self._mask(name, CODED, column, _found(faults.known_codes, column))
        if name in self._roles.disturbances and not usual:
            suspicions["spikes"] = faults.spikes
        for what, test in suspicions.items():
            if (suspect := _found(partial(test, usual=usual), column)).any():
                without = pd.Series(column).mask(suspect).ffill().bfill().to_numpy()
                if not faults.answered(np.where(suspect, column - without, 0), outputs):
                    self._mask(name, what, column, suspect)

    def _mask(self, name: str, what: str, column: Array, faulty: np.ndarray) -> None:
        self.faults[f"{name}: {what}"] += int(faulty.sum())
        column[faulty] = np.nan


def _found(test: Callable[[Array], np.ndarray], column: Array) -> np.ndarray:
    """The rows that a test marks among those that have a value."""
    present = np.isfinite(column)
    marked = np.zeros(len(column), dtype=bool)
    marked[present] = test(column[present])
    return marked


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
