"""From logs as plants keep them to records that a model can read, with a count of everything that was changed."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.data import faults
from gpmpc.data.records import Record, even_records, row_times
from gpmpc.data.signals import signal_values
from gpmpc.errors import DataError
from gpmpc.symbolic import Array

FILLED_ROWS = 5
"""A given signal is held over this many missing cells, or over three of its usual intervals if it is slow."""

UNREAD_ROWS = 20
"""Likewise, how long all outputs may be missing before the plant counts as shut down."""

INPUT_ISOLATION, READING_ISOLATION = 10.0, 2.0
"""How far apart a value must lie to be a code. An input may truly jump, so it takes more."""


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
        held: The outputs that are known to be held assays. By default they are recognised.

    Attributes:
        counts: How often each thing was found or done.
        held: The outputs whose repeats were taken as absent.
    """

    def __init__(self, roles: Roles, *, clean: bool = True, held: Collection[str] | None = None) -> None:
        self._roles, self._clean, self._find_held = roles, clean, clean and held is None
        self.held = set(held or ())
        self.counts: Counter[str] = Counter()

    def records(
        self, log: pd.DataFrame, step: float, dt: float | None = None, *, running: bool = False
    ) -> list[Record]:
        """The log's records, resampled to `dt` if that is given. Their outputs alone may have missing values.

        Rows without any reading are kept if the plant is known to be `running`.
        """
        values, outputs = self.values(log), len(self._roles.outputs)
        usable = np.ones(len(log), dtype=bool)
        for name, column in zip(self._roles.names[outputs:], values.T[outputs:], strict=True):
            missing = np.isnan(column)
            lost = _long_runs(missing, FILLED_ROWS) | np.logical_and.accumulate(missing)
            self.counts[f"{name}: missing values, filled with the one before"] += int(np.sum(missing & ~lost))
            self.counts[f"{name}: rows dropped where it is missing for long"] += int(np.sum(lost & usable))
            column[:], usable = pd.Series(column).ffill(), usable & ~lost
        if not running:
            unread = _long_runs(np.isfinite(values[:, :outputs]).sum(axis=1) == 0, UNREAD_ROWS)
            self.counts["rows dropped where no output is read for long"] += int(np.sum(unread & usable))
            usable &= ~unread
        if not usable.any():
            return []
        kept = Record(values[usable], np.flatnonzero(usable))
        return even_records(kept, row_times(log)[usable], outputs, step, dt, self.counts)

    def values(self, log: pd.DataFrame) -> Array:
        """The log's columns, with NaN for every value that is missing or faulty."""
        values = signal_values(log, self._roles.names, allow_missing=True)
        for name, column in zip(self._roles.names, values.T, strict=True):
            column[np.isinf(column)] = np.nan
            if name in self._roles.outputs:
                self.counts[f"{name}: missing readings"] += int(np.isnan(column).sum())
            self._mask_faults(name, column)
        return values

    def _mask_faults(self, name: str, column: Array) -> None:
        def present() -> Array:
            return column[np.isfinite(column)]

        def mask(what: str, faulty: np.ndarray) -> None:
            self.counts[f"{name}: {what}, taken as missing"] += int(faulty.sum())
            column[np.flatnonzero(np.isfinite(column))[faulty]] = np.nan

        is_input, is_output = name in self._roles.inputs, name in self._roles.outputs
        if self._clean:
            mask("dead-sensor codes", faults.dead_codes(present(), INPUT_ISOLATION if is_input else READING_ISOLATION))
        if is_output and self._find_held and faults.is_held(present()):
            self.held.add(name)
        if name in self.held:
            mask("repeats of a held assay", faults.repeats(present()))
        if self._clean and is_output:
            mask("readings of a stuck sensor", faults.stuck(present()))
        if self._clean and not is_input:
            mask("spikes", faults.spikes(present()))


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
