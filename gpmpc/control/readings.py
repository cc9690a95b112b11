"""Taking named values from what a controller is given."""

import math
from collections.abc import Sequence

from gpmpc.control.protocol import Readings
from gpmpc.errors import DataError, require_finite, require_known


def require_readings(readings: Readings, names: Sequence[str]) -> None:
    """Refuse readings that lack one of `names`, which is how a misspelt signal shows."""
    if not hasattr(readings, "keys"):
        raise DataError(f"The readings are a {type(readings).__name__}. Give them by name, in a dict or a Series.")
    given = list(readings.keys())
    for name in names:
        if name not in given:
            raise DataError(
                f"The readings have no {name!r}, only {', '.join(map(repr, given)) or 'an empty mapping'}. "
                "Check its spelling, or pass NaN if it was not measured."
            )


def read_values(
    readings: Readings, names: Sequence[str], previous: Sequence[float] | None = None
) -> tuple[list[float], list[str]]:
    """The named values, and the names that had none. Those get their `previous` value, or else NaN."""
    values, missing = [], []
    for position, name in enumerate(names):
        reading = readings.get(name)
        try:
            value = math.nan if reading is None else float(reading)
        except (TypeError, ValueError):
            raise DataError(f"The reading of {name!r} is {reading!r}. Pass a number, or NaN.") from None
        if not math.isfinite(value):
            missing.append(name)
            value = math.nan if previous is None else previous[position]
        values.append(value)
    return values, missing


def merged_inputs(names: Sequence[str], values: Sequence[float], given: Readings) -> list[float]:
    """`values`, with those that are `given` by name in their place."""
    # Other names are a plant's further inputs if all of ours are there, and otherwise likely a misspelling.
    if not all(name in given for name in names):
        require_known(given.keys(), names, "input")
    merged = [given.get(name, value) for name, value in zip(names, values, strict=True)]
    for name, value in zip(names, merged, strict=True):
        require_finite(value, f"The input {name!r}")
    return list(map(float, merged))
