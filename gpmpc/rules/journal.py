"""The record of what a supervisor did, and for which rule."""

import math
from collections import deque
from typing import NamedTuple

import pandas as pd

KEPT = 100_000


class Intervention(NamedTuple):
    """`before` is the controller's own value of an input, where that is known."""

    step: int
    rule: str
    action: str
    signal: str = ""
    before: float = math.nan
    after: float = math.nan

    def __str__(self) -> str:
        values = (f" {word} {value:.4g}" for word, value in (("from", self.before), ("to", self.after)))
        return f"{self.rule}: {self.action} {self.signal}".strip() + "".join(
            each for each in values if "nan" not in each
        )


class Journal:
    """Collects one step's interventions, and keeps the latest of all steps."""

    def __init__(self) -> None:
        self.step = 0
        self._open: list[Intervention] = []
        self._kept: deque[Intervention] = deque(maxlen=KEPT)

    def note(self, rule: str, action: str, signal: str = "", before: float = math.nan, after: float = math.nan) -> None:
        """Add to this step."""
        self._open.append(Intervention(self.step, rule, action, signal, before, after))

    def close(self) -> list[str]:
        """End the step, and return its interventions in words."""
        done, self._open = self._open, []
        self._kept += done
        self.step += 1
        return list(map(str, done))

    def table(self) -> pd.DataFrame:
        """A row for each intervention."""
        return pd.DataFrame(list(self._kept), columns=list(Intervention._fields))
