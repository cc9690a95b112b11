"""Named signals: taking them from a table, and the scaling between physical and internal units."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.errors import DataError, SettingsError, unknown
from gpmpc.symbolic import Array, columns


def freeze_arrays(instance: object, *names: str) -> None:
    """Replace these fields of a frozen dataclass by read-only float64 copies."""
    for name in names:
        array = np.array(getattr(instance, name), dtype=float)
        array.flags.writeable = False
        object.__setattr__(instance, name, array)


@dataclass(frozen=True, eq=False)
class Signals:
    """Names with their typical values. Inside gpmpc a signal is `(value − center) / spread`.

    `low` and `high` are the range in which the model is known to hold.
    """

    names: tuple[str, ...]
    center: Array
    spread: Array
    low: Array
    high: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(self.names))
        freeze_arrays(self, "center", "spread", "low", "high")
        if any(array.shape != (len(self),) for array in (self.center, self.spread, self.low, self.high)):
            raise ValueError(f"the signals {self.names} need one value each")

    @classmethod
    def measure(cls, names: Sequence[str], values: Array) -> "Signals":
        """The signals whose samples are the columns of `values`."""
        low, high = values.min(axis=0), values.max(axis=0)
        for name, least, most in zip(names, low, high, strict=True):
            if most - least <= 1e-12 * abs(most):
                raise DataError(
                    f"Column {name!r} is constant at {least:g}, so nothing can be learned about it. "
                    "Leave it out, or use a log in which it moves."
                )
        return cls(tuple(names), values.mean(axis=0), values.std(axis=0), low, high)

    def __len__(self) -> int:
        return len(self.names)

    def ranges(self, given: Mapping[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        """Each signal's (low, high), unless it is `given` others."""
        own = zip(self.low.tolist(), self.high.tolist(), strict=True)
        return {name: given.get(name, ends) for name, ends in zip(self.names, own, strict=True)}

    def scale(self, values: Array) -> Array:
        """Rows of physical values in internal units."""
        return (values - self.center) / self.spread

    def unscale(self, values: Array) -> Array:
        """Rows of internal values in physical units."""
        return values * self.spread + self.center

    def scale_columns(self, values: ca.MX) -> ca.MX:
        """`scale` for an expression with one column per time."""
        count = values.shape[1]
        return (values - columns(self.center, count)) / columns(self.spread, count)


def distinct_names(**roles: str | Iterable[str]) -> list[tuple[str, ...]]:
    """Each role's signal names as a tuple. A signal has one role, once."""
    groups = [(names,) if isinstance(names, str) else tuple(names) for names in roles.values()]
    for name, count in Counter(name for group in groups for name in group).items():
        if count > 1:
            raise SettingsError(f"Signal {name!r} is named twice among {', '.join(roles)}. Name it once.")
    return groups


def signal_values(frame: pd.DataFrame, names: Sequence[str], *, allow_missing: bool = False) -> Array:
    """A copy of the named columns as float64, with one row per row of `frame`."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"Expected a pandas DataFrame, but got {type(frame).__name__}. See read_table.")
    values = np.empty((len(frame), len(names)))
    for position, name in enumerate(names):
        values[:, position] = _numeric_column(frame, name)
    if not allow_missing and not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise DataError(
            f"Column {names[column]!r} holds {values[row, column]} at row {frame.index[row]}, and has "
            f"{np.sum(~np.isfinite(values[:, column]))} missing or infinite values in all. "
            "Fill them, or remove those rows."
        )
    return values


def _numeric_column(frame: pd.DataFrame, name: str) -> Array:
    if name not in frame.columns:
        raise DataError(unknown(name, frame.columns, "signal"))
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        raise DataError(f"The table has {column.shape[1]} columns named {name!r}. Rename all but one.")
    if column.dtype.kind in "mM":
        raise DataError(f"Column {name!r} holds times, not a signal. Make it the index, or leave it out.")
    try:
        return column.to_numpy(dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"Column {name!r} is not numeric ({error}). Correct or remove those cells.") from None
