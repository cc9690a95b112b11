"""What rules predict, and how a log's rows are labelled with it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data.faults import sound_values
from gpmpc.data.records import stretch_numbers
from gpmpc.errors import DataError, SettingsError, require_count, require_finite, require_known, unknown
from gpmpc.rules.rule import Label

MOST_NUMBERED_CLASSES = 10
"""A column with more distinct numbers than this, or with fractions, is a quantity unless the user says otherwise."""

MOST_CLASSES = 50


@checked
@dataclass(frozen=True)
class Target:
    """A column's class or value, whether it lies beyond a limit, or any of these some steps later.

    Attributes:
        event: The class that raises an alarm, if one does.
        ahead: With an event, the target is whether it begins within this many steps. Rows during it are left out.
    """

    column: str
    event: Label | None = None
    above: float | None = None
    below: float | None = None
    ahead: int = 0
    regression: bool = False

    def __post_init__(self) -> None:
        require_count(self.ahead, "ahead", least=0)
        for limit in self._limits.values():
            require_finite(limit, f"The limit on {self.column!r}")
        if self.regression and (self._limits or self.event is not None):
            raise SettingsError("Regression has no event. Leave out above, below and event.")

    def settled(self, log: pd.DataFrame, kind: str | None) -> "Target":
        """With what the user left open taken from the log: whether it is regression, and which class is the event."""
        require_known([kind] if kind else [], ["classification", "regression"], "kind")
        if self._limits:
            return replace(self, event=1, regression=kind == "regression")
        counts = self._now(log).value_counts()
        numbers = [label for label in counts.index if not isinstance(label, str)]
        few = len(counts) <= 2 or (len(numbers) <= MOST_NUMBERED_CLASSES and not any(np.mod(numbers, 1)))
        if kind == "regression" or not (kind or few or self.event is not None):
            return replace(self, regression=True)
        if len(counts) > MOST_CLASSES:
            raise DataError(
                f"{self.column!r} has {len(counts)} different values, such as {counts.index[-1]!r}, which are too "
                "many for classes. If it is a quantity, make it numeric, or name an event with above or below."
            )
        if self.event is not None:
            # On a command line and in a log, the same class may be spelt 1 or 1.0.
            spelt = {str(name): label for label in counts.index for name in (label, plain(label))}
            if str(self.event) not in spelt and self.event not in counts.index:
                raise DataError(unknown(self.event, map(plain, counts.index), f"class of {self.column!r}:"))
            return replace(self, event=plain(spelt.get(str(self.event), self.event)))
        if len(counts) != 2:
            return self
        return replace(self, event=plain(max(numbers) if numbers else counts.index[-1]))

    def labels(self, log: pd.DataFrame) -> pd.Series:
        """The target of each row, by its position. Rows whose target is unknown are missing."""
        now = self._now(log)
        if not self.ahead:
            return now
        by_record = now.groupby(stretch_numbers(log))
        if self.event is None:
            return by_record.shift(-self.ahead)
        coming = pd.concat([by_record.shift(-step) for step in range(1, self.ahead + 1)], axis=1)
        begins = (coming == self.event).any(axis=1)
        usual = self._usual(now)
        return begins.map({True: self.event, False: usual}).where(
            now.notna() & (now != self.event) & (begins | coming.notna().all(axis=1))
        )

    def __str__(self) -> str:
        limits = " or ".join(f"{side} {value:g}" for side, value in self._limits.items())
        what = f"{self.column} {limits}" if limits else self.column
        if self.event is None:
            return what + f" in {self.ahead} steps" * bool(self.ahead)
        event = what if limits or self.event == 1 else f"{what} = {self.event}"
        return event + f" within {self.ahead} step{'s' * (self.ahead > 1)}" * bool(self.ahead)

    @property
    def _limits(self) -> dict[str, float]:
        return {side: value for side, value in (("above", self.above), ("below", self.below)) if value is not None}

    def _usual(self, now: pd.Series) -> Label | None:
        others = now[now != self.event].mode()
        return plain(others.iloc[0]) if len(others) else None

    def _now(self, log: pd.DataFrame) -> pd.Series:
        column = log.get(self.column)
        if isinstance(column, pd.Series) and not (self.regression or self._limits):
            column = column.reset_index(drop=True).astype(object)
            if (kind := pd.api.types.infer_dtype(column)) == "boolean":
                return column
            if kind in ("string", "mixed", "mixed-integer"):
                # A stray "Bad" among numbers is a missing value, and no class.
                if (numbers := pd.to_numeric(column, errors="coerce")).count() > column.count() / 2:
                    return numbers.astype(float)
                return column.map(lambda label: str(label).strip() or None, na_action="ignore")
        values = pd.Series(sound_values(log, [self.column])[:, 0])
        if not self._limits:
            return values
        beyond = (values > self._limits.get("above", np.inf)) | (values < self._limits.get("below", -np.inf))
        return beyond.astype(float).where(values.notna())


def plain(label: Label | np.generic) -> Label:
    """A class as Python's own value, and a whole number without its point."""
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label
