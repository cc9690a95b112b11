"""The settings of a controller that tuning may turn."""

import math
from typing import Any, NamedTuple

from gpmpc.control.formulas import Formula
from gpmpc.dynamics.model import Model

DECADES = 20
"""A range whose ends differ by this factor or more is searched on a logarithmic scale."""


class Knob(NamedTuple):
    """A setting's path and range. Ends that are both whole numbers keep it whole. A `minor` one needs many trials."""

    path: str
    low: float
    high: float
    start: float
    minor: bool = False

    @property
    def turns(self) -> bool:
        """Whether there is anything to search."""
        return self.low != self.high and math.isfinite(self.high - self.low)

    @property
    def _logarithmic(self) -> bool:
        return self.low * self.high > 0 and max(self.high / self.low, self.low / self.high) >= DECADES

    def value(self, share: float) -> float:
        """From a place between 0 and 1, to four digits of the range."""
        share = min(max(share, 0.0), 1.0)
        if self._logarithmic:
            value = self.low * (self.high / self.low) ** share
            size = abs(value)
        else:
            value, size = self.low + share * (self.high - self.low), abs(self.high - self.low)
        if isinstance(self.low, int) and isinstance(self.high, int):
            return round(value)
        return self._within(round(value, 3 - math.floor(math.log10(size))))

    def share(self) -> float:
        """The place of its start."""
        start = self._within(self.start)
        if self._logarithmic:
            return math.log(start / self.low) / math.log(self.high / self.low)
        return (start - self.low) / (self.high - self.low)

    def _within(self, value: float) -> float:
        return float(sorted([self.low, value, self.high])[1])


def margin_knob(model: Model, quantity: Any) -> Knob:
    """How far to keep from a limit: up to ten times the noise of its reading, or half its spread."""
    formula = Formula.compile(quantity, model.signals.names)
    size = 0.05 * float(formula.as_signal("", model.signals).spread[0])
    if quantity in model.outputs.names:
        at = model.outputs.names.index(quantity)
        size = max(size, float(math.sqrt(model.sensor_variances[at]) * model.outputs.spread[at]))
    return Knob("margin", 0.0, 10 * size, 2.5 * size)
