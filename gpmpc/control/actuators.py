"""Hard limits on the inputs and on how fast they move."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

from gpmpc.control.protocol import Limits
from gpmpc.errors import SettingsError

Bounds = Mapping[str, tuple[float, float]]


def checked_bounds(name: str, bounds: object) -> tuple[float, float]:
    """`bounds` as an ordered pair of numbers. Equal ends pin the input, and an infinite one frees that side."""
    match _pair(bounds):
        case (Real() as low, Real() as high) if not (math.isnan(low) or math.isnan(high)):
            if float(low) > float(high) or math.inf in (low, -high):
                raise SettingsError(f"The bounds of {name!r} are crossed: {low} is not below {high}. Swap them.")
            return float(low), float(high)
    raise SettingsError(f"The bounds of {name!r} must be two numbers, (lower, upper), but are {bounds!r}.")


def overridden(name: str, limits: Limits, own: Sequence[float]) -> list[float]:
    """`own` (lower, upper), with whichever of them a step's `limits` give for this signal in their place."""
    given = _pair(limits.get(name, (None, None)))
    if given is None:
        raise SettingsError(f"The limits of {name!r} must be (lower, upper), but are {limits[name]!r}.")
    return [kept if value is None else value for value, kept in zip(given, own, strict=True)]


def _pair(ends: Any) -> tuple[Any, ...] | None:
    return tuple(ends) if isinstance(ends, Collection) and len(ends) == 2 else None


def checked_rate(name: str, rate: object) -> float:
    """`rate` as a positive number."""
    if not (isinstance(rate, Real) and float(rate) > 0):
        raise SettingsError(f"The rate limit of {name!r} must be a positive number per step, but is {rate!r}.")
    return float(rate)


def within_limits(wanted: float, last: float, low: float, high: float, rate: float) -> float:
    """The nearest value that meets the limits with no tolerance. Where they conflict, the bounds win."""
    value = min(max(wanted, last - rate), last + rate)
    if abs(value - last) > rate:
        value = math.nextafter(value, last)
    return min(max(value, low), high)
