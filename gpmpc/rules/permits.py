"""How far rules may move each input."""

import math
from collections.abc import Iterable, Mapping

from gpmpc.control.actuators import Bounds, checked_bounds, checked_rate, overridden, within_limits
from gpmpc.control.protocol import Limits
from gpmpc.errors import SettingsError
from gpmpc.rules.actions import UNLIMITED

Range = tuple[float, float]


def clipped(value: float, ends: Range) -> float:
    """The nearest value between the ends."""
    return min(max(value, ends[0]), ends[1])


class Permits:
    """The hard limits, which bind everything, and the authority, which binds the rules.

    Attributes:
        authority: By input, the range that no rule may push it out of, or further from.
    """

    def __init__(
        self,
        own: Mapping[str, tuple[float, float, float]],
        bounds: Bounds,
        rate_limits: Mapping[str, float],
        authority: Bounds,
    ) -> None:
        self._bounds = {name: (low, high) for name, (low, high, _) in own.items()}
        self._rates = {name: rate for name, (_, _, rate) in own.items()}
        for name, ends in bounds.items():
            self._bounds[name] = _shared(name, checked_bounds(name, ends), self._bounds, "bounds")
        for name, rate in rate_limits.items():
            self._rates[name] = min(checked_rate(name, rate), self._rates.get(name, math.inf))
        self._narrowed = [name for name in bounds if name in own]
        self._given = {name: checked_bounds(name, ends) for name, ends in bounds.items()}
        self.authority = {
            name: _shared(name, checked_bounds(name, ends), self._bounds, "authority")
            for name, ends in authority.items()
        }

    @property
    def hard(self) -> dict[str, tuple[float, float, float]]:
        """(lower, upper, rate) of each input that has any of them."""
        names = {**self._bounds, **self._rates}
        return {name: (*self._bounds.get(name, UNLIMITED), self._rates.get(name, math.inf)) for name in names}

    def narrowed(self, limits: Limits) -> dict[str, Range]:
        """The bounds of those inputs for which the controller knows wider ones."""
        return {name: self.bounds(name, limits) for name in self._narrowed}

    def bounds(self, name: str, limits: Limits) -> Range:
        """An input's hard bounds in a step. Its `limits` replace the controller's, but not the supervisor's."""
        own, given = self._bounds.get(name, UNLIMITED), self._given.get(name, UNLIMITED)
        low, high = checked_bounds(name, overridden(name, limits, own)) if name in limits else own
        return clipped(low, given), clipped(high, given)

    def reach(self, name: str, last: float | None, limits: Limits) -> Range:
        """The values that the hard limits allow in this step."""
        low, high = self.bounds(name, limits)
        if last is None or (rate := self._rates.get(name, math.inf)) == math.inf:
            return low, high
        return within_limits(-math.inf, last, low, high, rate), within_limits(math.inf, last, low, high, rate)

    def corridor(self, name: str, wishes: Iterable[Range], last: float | None, limits: Limits) -> Range:
        """The range that rules ask for, the first before the others, as far as authority and hard limits allow."""
        ends = UNLIMITED
        for low, high in wishes:
            ends = clipped(low, ends), clipped(high, ends)
        least, most = self.authority.get(name, UNLIMITED)
        slowest, fastest = self.reach(name, last, limits)
        low, high = min(ends[0], most, fastest), max(ends[1], least, slowest)
        # An override from beyond the authority is a limit, lest it pull an input that is out there the wrong way.
        if least <= ends[0] == ends[1] <= most:
            low = high = clipped(ends[0], (slowest, fastest))
        bounds = self.bounds(name, limits)
        return clipped(low, bounds), clipped(high, bounds)

    def leeway(self, name: str, own: Range, within: Range = UNLIMITED) -> Range:
        """Where rules may move an input that would otherwise stay in its `own` range."""
        least, most = self.authority.get(name, own)
        return clipped(min(least, own[0]), within), clipped(max(most, own[1]), within)


def _shared(name: str, ends: Range, bounds: Bounds, what: str) -> Range:
    own = bounds.get(name, UNLIMITED)
    if ends[0] > own[1] or ends[1] < own[0]:
        raise SettingsError(f"The {what} {ends} for {name!r} lies outside its bounds {own}. Change one of them.")
    return clipped(ends[0], own), clipped(ends[1], own)
