"""Taking named values from what a controller is given."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import pandas as pd

from gpmpc.control.protocol import Late, Readings
from gpmpc.errors import DataError, require_finite, require_known

Value = TypeVar("Value")


def by_name(given: Mapping[str, Value] | None) -> dict[str, Value]:
    """An optional mapping, Series or DataFrame as a plain dict."""
    if given is None:
        return {}
    if not hasattr(given, "keys"):
        raise DataError(f"Expected values by name, in a dict or a Series, but got {type(given).__name__}.")
    return dict(given)


def applied_inputs(applied: Readings | None) -> dict[str, float]:
    """A step's option of that name, checked. From a NaN, no rate limit could be kept."""
    for name, value in (inputs := by_name(applied)).items():
        require_finite(value, f"The input {name!r}")
    return inputs


def require_readings(readings: Readings, names: Sequence[str]) -> None:
    """Refuse readings that lack one of `names`, which is how a misspelt signal shows."""
    given = by_name(readings)
    for name in names:
        if name not in given:
            raise DataError(
                f"The readings have no {name!r}, only {', '.join(map(repr, given)) or 'an empty mapping'}. "
                "Check its spelling and its role. A reading that did not arrive is NaN."
            )


def read_values(
    readings: Readings, names: Sequence[str], previous: Sequence[float] | None = None
) -> tuple[list[float], list[str]]:
    """The named values, and the names that had none. Those get their `previous` value, or else NaN."""
    values, missing = [], []
    for position, name in enumerate(names):
        reading = readings.get(name)
        try:
            value = math.nan if reading is None or reading is pd.NA else float(reading)
        except (TypeError, ValueError):
            raise DataError(f"The reading of {name!r} is {reading!r}. Pass a number, or NaN.") from None
        if not math.isfinite(value):
            missing.append(name)
            value = math.nan if previous is None else previous[position]
        values.append(value)
    return values, missing


def ages_of(readings: Readings, names: Sequence[str]) -> list[int]:
    """How many steps ago each named reading's sample was taken."""
    return [reading.steps if isinstance(reading := readings.get(name), Late) else 0 for name in names]


def last_inputs(names: Iterable[str], inputs: Readings | None, history: pd.DataFrame | None) -> dict[str, float]:
    """What a `reset` tells of the inputs now applied: `inputs`, and for other `names` the history's last row."""
    logged = {} if history is None else {name: float(history[name].iloc[-1]) for name in names if name in history}
    return {name: value for name, value in logged.items() if math.isfinite(value)} | by_name(inputs)


def merged_inputs(names: Sequence[str], values: Sequence[float], given: Readings) -> list[float]:
    """`values`, with those that are `given` by name in their place."""
    # Other names are a plant's further inputs if all of ours are there, and otherwise likely a misspelling.
    if not all(name in given for name in names):
        require_known(given.keys(), names, "input")
    merged = [given.get(name, value) for name, value in zip(names, values, strict=True)]
    for name, value in zip(names, merged, strict=True):
        require_finite(value, f"The input {name!r}")
    return list(map(float, merged))
