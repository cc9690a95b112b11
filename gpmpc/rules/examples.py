"""The labelled rows that rules are learned from and judged on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpmpc.data.faults import sound_values
from gpmpc.data.records import has_clock
from gpmpc.errors import DataError
from gpmpc.rules.rule import Label
from gpmpc.rules.target import Target, plain
from gpmpc.symbolic import Array

LEAST_EVENTS = 5
"""Fewer training rows of an event than this cannot carry a rule."""


@dataclass(frozen=True, eq=False)
class Examples:
    """The rows that have every input and a target, in the order of time.

    Attributes:
        values: A column for each of the `inputs`.
        truth: Each row's position among the `classes`, or for regression its value.
        left_out: How many of the logs' rows are not among them.
    """

    target: Target
    inputs: tuple[str, ...]
    values: Array
    truth: np.ndarray
    classes: list[Label]
    left_out: int

    @classmethod
    def of(cls, logs: Sequence[pd.DataFrame], target: Target, inputs: Sequence[str]) -> "Examples":
        """A dead sensor's code counts as missing."""
        logs = [log.sort_index(kind="stable") if has_clock(log) else log for log in logs]
        values = np.vstack([sound_values(log, inputs) for log in logs])
        labels = pd.concat([target.labels(log) for log in logs], ignore_index=True)
        usable = np.isfinite(values).all(axis=1) & labels.notna().to_numpy()
        if not usable.any():
            counts = {**dict(zip(inputs, np.isfinite(values).sum(axis=0), strict=True)), str(target): labels.count()}
            rarest = min(counts, key=counts.__getitem__)
            raise DataError(f"No row has every signal: {rarest!r} is known in {counts[rarest]} of {len(values)} rows.")
        if target.regression:
            truth, classes = labels[usable].to_numpy(dtype=float), []
        else:
            truth, found = pd.factorize(labels[usable], sort=True)
            classes = list(map(plain, found))
        return cls(target, tuple(inputs), values[usable], truth, classes, int(np.sum(~usable)))

    @property
    def event(self) -> int | None:
        """Its position among the classes."""
        return self.classes.index(self.target.event) if self.target.event in self.classes else None

    def split(self, holdout: float, rng: np.random.Generator | None, end: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on, and those held out: at random with `rng`, and otherwise a stretch up to `end`."""
        rows, count = np.arange(len(self.truth)), round(holdout * len(self.truth))
        if rng is not None or not count:
            held = (rng.permutation(rows) if rng else rows) < count
            return rows[~held], rows[held]
        last = round(end * len(rows))
        # A target that looks ahead would carry the held-out rows' events into training.
        apart = (rows < last - count - self.target.ahead) | (rows >= last + self.target.ahead)
        return rows[apart], rows[last - count : last]

    def require_learnable(self, training: np.ndarray) -> None:
        """Refuse a target that never changes, or too few events."""
        what, levels = repr(str(self.target)), np.unique(self.truth)
        if self.target.event is not None and self.event is None:
            raise DataError(f"The target has one class: {what} never happens in {len(self.truth)} usable rows.")
        if len(levels) < 2:
            only = self.classes[0] if self.classes else levels[0]
            raise DataError(f"The target has one class: {what} is {only!r} in all {len(self.truth)} usable rows.")
        if self.event is not None:
            events = self.truth == self.event
            if (count := int(events[training].sum())) < LEAST_EVENTS:
                raise DataError(
                    f"Too few events: {what} holds in {events.sum()} rows, of which {count} are among those trained "
                    f"on, and {LEAST_EVENTS} are the least. Use a longer log, a milder limit or a smaller holdout."
                )
        if len(np.unique(self.truth[training])) < 2:
            raise DataError(f"The target has one class among the rows trained on: {what} changes only later.")

    def score(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        """The event's F1, or the mean F1 of the classes, or for regression R². It is NaN if the rows cannot tell."""
        truth = self.truth[rows]
        if self.target.regression:
            return float(1 - np.mean((truth - predicted) ** 2) / truth.var()) if len(set(truth)) > 1 else np.nan
        counts = self.confusion(rows, predicted)
        judged = [at for at in range(len(counts)) if counts[at].any() and self.event in (None, at)]
        scores = [2 * counts[at, at] / (counts[at].sum() + counts[:, at].sum()) for at in judged]
        return float(np.mean(scores)) if scores else np.nan

    def confusion(self, rows: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """How many rows of each true class (rows) were given each class (columns)."""
        size = len(self.classes)
        return np.bincount(self.truth[rows] * size + predicted, minlength=size**2).reshape(size, size)
