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
        if any(array.shape != (len(self),) for array in self._arrays):
            raise ValueError(f"the signals {self.names} need one value each")

    @classmethod
    def measure(cls, names: Sequence[str], values: Array) -> "Signals":
        """The signals whose samples are the columns of `values`. NaN is no sample."""
        for name, count in zip(names, np.isfinite(values).sum(axis=0), strict=True):
            if not count:
                raise DataError(f"Column {name!r} has no usable value. Leave it out, or use another log.")
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        for name, least, most in zip(names, low, high, strict=True):
            if most - least <= 1e-12 * abs(most):
                raise DataError(
                    f"Column {name!r} is constant at {least:g}, so nothing can be learned about it. "
                    "Leave it out, or use a log in which it moves."
                )
        return cls(tuple(names), np.nanmean(values, axis=0), np.nanstd(values, axis=0), low, high)

    @classmethod
    def about(cls, nominal: Mapping[str, float]) -> "Signals":
        """Signals of which no data are known. A spread is a tenth of the nominal value, or 1 if that is zero."""
        center = np.array(list(nominal.values()), dtype=float)
        unlimited = np.full(len(center), np.inf)
        return cls(tuple(nominal), center, np.where(center == 0, 1.0, np.abs(center) / 10), -unlimited, unlimited)

    @classmethod
    def join(cls, groups: Sequence["Signals"]) -> "Signals":
        """Several groups as one."""
        arrays = (np.concatenate(parts) for parts in zip(*(group._arrays for group in groups), strict=True))
        return cls(tuple(name for group in groups for name in group.names), *arrays)

    def select(self, names: Sequence[str]) -> "Signals":
        """Those of these names, in this order."""
        positions = [self.names.index(name) for name in names]
        return Signals(tuple(names), *(array[positions] for array in self._arrays))

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.center, self.spread, self.low, self.high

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

    def unscale_columns(self, values: ca.MX) -> ca.MX:
        """`unscale` for an expression with one column per time."""
        count = values.shape[1]
        return values * columns(self.spread, count) + columns(self.center, count)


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
    values, labels = np.empty((len(frame), len(names))), frame.columns
    # Taking a column from pandas costs more than converting the whole of a small table.
    plain = frame.size < 1000 and labels.is_unique and (whole := frame.to_numpy()).dtype == float
    taken = dict(zip(labels.tolist(), whole.T, strict=True)) if plain else {}
    for position, name in enumerate(names):
        values[:, position] = taken[name] if name in taken else _numeric_column(frame, name)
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
