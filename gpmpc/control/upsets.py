"""The back-off that recurring upsets call for.

A reading's excursion is its distance from where the plant had been kept, towards the limit. A back-off shifts the whole
response to an upset, so the reading crosses the limit if its excursion exceeds the back-off. The back-off for a risk ε
is therefore the (1 − ε) quantile of the excursions.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

REMEMBERED = 10
"""The quantile is taken over the steps since the earliest of so many upsets."""

LONGEST = 1000
"""How many readings of one upset are kept."""

OVERDUE = 3
"""Upsets have stopped when none has come for so many times the longest interval between them."""

HOPELESS = 0.25
"""An upset is beyond any back-off if the limit was out of reach for this share of its steps."""


class Position(NamedTuple):
    """Where the plant stands on one side of a limit.

    Attributes:
        beyond: How far the reading is beyond the limit.
        planned: How far inside the limit the last plan ended.
        back_off: How far inside it was asked to end.
        out_of_reach: Whether that plan could neither keep the limit nor return towards it.
    """

    beyond: float
    planned: float
    back_off: float
    out_of_reach: bool


@dataclass
class Stretch:
    """Consecutive readings that crossed the limit, or would have with the usual back-off."""

    start: int
    excursions: deque[float] = field(default_factory=lambda: deque(maxlen=LONGEST))
    peak: float = -math.inf
    deep_now: bool = False
    is_upset: bool = False
    steps_out_of_reach: int = 0


class Upsets:
    """Finds and remembers one limit's upsets: the stretches with an excursion that is too large to be noise.

    Args:
        sides: How many sides the limit has.
        risk: The share of the readings that may cross.
        tail_mean: Keep the mean of that share within the limit (CVaR), rather than its quantile.
    """

    def __init__(self, sides: int, risk: float, *, tail_mean: bool) -> None:
        self._risk = risk
        self._tail_mean = tail_mean
        self._step = 0
        self._clearances = [0.0] * sides
        self._stretch: Stretch | None = None
        self._past: deque[Stretch] = deque(maxlen=REMEMBERED)
        self._descending = np.zeros(0)
        self._second_peak = 0.0
        self._next_due = 0.0
        self._expiry = 0

    @property
    def isolated(self) -> bool:
        """Whether the last reading was deep in an upset that is not one of a series, or is twice as deep as those."""
        if self._stretch is None or not self._stretch.deep_now:
            return False
        return self._step >= self._expiry or self._stretch.peak > 2 * self._second_peak

    @property
    def back_off(self) -> float | None:
        """`None` unless upsets recur, and fill more than the risked share of the steps."""
        if self._step >= self._expiry:
            return None
        allowed = int(self._risk * (max(self._step, self._next_due) - self._past[0].start))
        if self._tail_mean:
            needed = self._descending[: allowed + 1].sum() / (allowed + 1)
        elif allowed < len(self._descending):
            needed = self._descending[allowed]
        else:
            return None
        # One upset, however deep and long, is no evidence that another like it will come.
        return min(float(needed), self._second_peak)

    def observe(self, positions: Sequence[Position], usual: float, most: float) -> None:
        """Take in a reading. `usual` is the back-off for noise, and `most` the largest excursion of noise."""
        self._step += 1
        sides = list(zip(positions, self._clearances, strict=True))
        # A reading that stays inside a slack limit would not have crossed with less back-off either.
        excursion = max(now.beyond + (kept if now.beyond > 0 else min(kept, now.back_off)) for now, kept in sides)
        if excursion > usual or any(now.beyond > 0 for now in positions):
            stretch = self._stretch = self._stretch or Stretch(self._step)
            stretch.excursions.append(excursion)
            stretch.peak = max(stretch.peak, excursion)
            stretch.deep_now = excursion > most
            stretch.is_upset |= stretch.deep_now
            stretch.steps_out_of_reach += any(now.out_of_reach for now in positions)
            return
        if self._stretch and self._stretch.is_upset:
            self._remember(self._stretch)
        self._stretch = None
        # A wider clearance counts only once the plant has got there.
        self._clearances = [min(now.planned, max(kept, -now.beyond)) for now, kept in sides]

    def _remember(self, upset: Stretch) -> None:
        # No back-off helps a plant that starts beyond its limit, or that the inputs cannot bring back.
        if upset.start == 1 or upset.steps_out_of_reach > HOPELESS * (self._step - upset.start):
            return
        self._past.append(upset)
        if len(self._past) > 1:
            intervals = np.diff([each.start for each in self._past])
            self._next_due = upset.start + float(intervals.mean())
            self._expiry = self._step + OVERDUE * int(intervals.max())
            self._descending = np.sort(np.concatenate([each.excursions for each in self._past]))[::-1]
            self._second_peak = sorted(each.peak for each in self._past)[-2]
