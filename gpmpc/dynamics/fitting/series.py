"""Records laid end to end, as the fits read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.symbolic import Array

FOLDS = 4
BLOCK_READINGS = 400
SHORT = 300


class Fold(NamedTuple):
    """The rows whose readings a fit must do without, and those of them that it is tested on. Both are marked."""

    hidden: np.ndarray
    tested: np.ndarray


@dataclass(frozen=True, eq=False)
class Series:
    """Signals in internal units, with a row per step.

    Attributes:
        readings: The outputs, NaN where there is no reading.
        given: The inputs, then the disturbances.
        edges: Where each record starts, and then where the last one ends.
        closed_loop: Whether it has one output, which some input answered.
    """

    readings: Array
    given: Array
    edges: np.ndarray
    closed_loop: bool = False

    @classmethod
    def join(cls, records: Sequence[Array], outputs: int) -> "Series":
        """From records whose first columns are the outputs."""
        readings, given = map(np.ascontiguousarray, np.hsplit(np.vstack(records), [outputs]))
        return cls(readings, given, np.cumsum([0, *map(len, records)]))

    def __len__(self) -> int:
        return len(self.readings)

    @property
    def records(self) -> list[Array]:
        """The inverse of `join`."""
        return np.split(np.hstack([self.readings, self.given]), self.edges[1:-1])

    def of_output(self, output: int, *, closed_loop: bool = False) -> "Series":
        """With this output alone."""
        return replace(self, readings=self.readings[:, [output]].copy(), closed_loop=closed_loop)

    def without(self, rows: np.ndarray) -> "Series":
        """With no readings in the marked rows."""
        return replace(self, readings=np.where(rows[:, None], np.nan, self.readings))

    def delayed(self, delays: Sequence[int], lead: int) -> "Series":
        """With each given signal as it was some steps before, and without the first `lead` rows of each record."""
        rows, lengths = self.rows_after(lead), np.diff(self.edges) - lead
        given = np.take_along_axis(self.given, rows[:, None] - np.array(delays), axis=0)
        edges = np.cumsum([0, *lengths[lengths > 0]])
        return replace(self, readings=self.readings[rows], given=given, edges=edges)

    def rows_after(self, lead: int) -> np.ndarray:
        """The rows that have at least `lead` before them in their record."""
        return np.concatenate([np.arange(start + lead, stop) for start, stop in pairwise(self.edges)])

    def steps(self, path: Array) -> Array:
        """The changes from row to row of something that has a value in each, but not from record to record."""
        return np.delete(np.diff(path, axis=0), self.edges[1:-1] - 1, axis=0)

    def folds(self) -> list[Fold]:
        """Ways to hold rows out, each in blocks from all over the series.

        A short one has so few moves that the rows after a block give its end away. It gets further folds, which are
        fitted on the past alone.
        """
        readings = int(len(self) * self._readings_per_row)
        blocks = np.arange(len(self)) * max(2 * FOLDS, readings // BLOCK_READINGS) // len(self)
        folds = [Fold(blocks % FOLDS == fold, blocks % FOLDS == fold) for fold in range(FOLDS)]
        onward = [Fold(blocks >= first, np.isin(blocks, [first, first + 1])) for first in range(FOLDS, 2 * FOLDS)]
        return folds + onward if readings < SHORT else folds

    def sample(self, most_readings: int, pieces: int = 4) -> "Series":
        """Stretches from all over the series, with about this many readings of its slowest output."""
        most_rows = int(most_readings / self._readings_per_row)
        if len(self) <= most_rows:
            return self
        length, values, records = most_rows // pieces, np.hstack([self.readings, self.given]), []
        for part in np.array_split(np.arange(len(self)), pieces):
            # A plant may rest for days, so each part offers the stretch in which its outputs vary most.
            starts = np.linspace(part[0], part[-1] + 1 - length, 8, dtype=int)
            start = max(
                starts, key=lambda row: np.ma.masked_invalid(self.readings[row : row + length]).var(0).filled(0).sum()
            )
            cuts = np.unique(np.clip(self.edges, start, start + length))
            records += [values[first:last] for first, last in pairwise(cuts)]
        return Series.join(records, self.readings.shape[1])

    def smoothed(self, window: int) -> "Series":
        """Every signal as its mean over the last `window` rows. The same filter on all keeps linear dynamics true."""
        if window == 1:
            return self
        means = [pd.DataFrame(record).rolling(window, min_periods=1).mean().to_numpy() for record in self.records]
        smoothed = Series.join(means, self.readings.shape[1])
        readings = np.where(np.isnan(self.readings), np.nan, smoothed.readings)
        return replace(self, readings=readings, given=smoothed.given)

    @property
    def _readings_per_row(self) -> float:
        return float(max(np.isfinite(self.readings).mean(axis=0).min(), 0.1))
