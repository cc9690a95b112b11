"""What a user can declare about a sensor, and what validation can say of its readings."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from gpmpc.arguments import checked
from gpmpc.errors import SettingsError, require_finite, require_known

OVERSHOOT = 0.05


@checked
@dataclass(frozen=True)
class Sensor:
    """What is known of a signal's instrument. Validation works without it, but decides sooner with it.

    Attributes:
        range: The ends of its scale, either of which may be infinite. A reading at an end means "at least this far",
            and one well beyond it is ignored.
        resolution: Its smallest step, or the dead band of the historian behind it.
        codes: The values that it gives when it has no reading.
    """

    range: tuple[float, float] = (-math.inf, math.inf)
    resolution: float | None = None
    codes: Sequence[float] = ()

    def __post_init__(self) -> None:
        if not self.range[0] < self.range[1]:
            raise SettingsError(f"A sensor's range must be (lower, upper), in that order, but is {self.range!r}.")
        if self.resolution is not None:
            require_finite(self.resolution, "A sensor's resolution")
            if self.resolution <= 0:
                raise SettingsError(f"A sensor's resolution is {self.resolution}. Make it positive, or leave it out.")
        object.__setattr__(self, "range", tuple(map(float, self.range)))
        object.__setattr__(self, "codes", tuple(map(float, self.codes)))

    @property
    def valid_range(self) -> tuple[float, float]:
        """Transmitters overshoot their scale by a few per cent before they signal a failure."""
        bottom, top = self.range
        span = top - bottom
        overshoot = OVERSHOOT * span if math.isfinite(span) else 0.0
        return bottom - overshoot, top + overshoot

    def rejects(self, readings: Any) -> Any:
        """Whether a reading, or each of an array, is a code or lies well beyond the scale."""
        least, greatest = self.valid_range
        return (readings < least) | (readings > greatest) | np.isin(readings, self.codes)


Sensors = Mapping[str, Sensor] | bool
"""Declarations by signal. `True` declares nothing, and `False` turns validation off."""


def declared(sensors: Sensors, names: Collection[str] | None = None) -> dict[str, Sensor]:
    """The declarations in a `sensors` option, which must be about these `names` if any are given."""
    if isinstance(sensors, bool):
        return {}
    if names is not None:
        require_known(sensors, names, "signal in sensors")
    return dict(sensors)


class Verdict(IntEnum):
    """What validation says of one reading. Those from `MISSING` on are not to be used."""

    SOUND = 0
    REPEATED = 1
    """The repeat of a held assay, which is true but no news."""
    AT_TOP = 2
    """At the top of its scale, so the true value is at least this."""
    AT_BOTTOM = 3
    MISSING = 4
    FROZEN = 5
    WILD = 6
    """A jump that nothing has borne out."""
    IMPLAUSIBLE = 7
    """Such a jump by an order of magnitude."""
    INVALID = 8
    """A declared code, or outside the declared range."""

    @property
    def distrusted(self) -> bool:
        """Whether the sensor gave a number that is taken to be false."""
        return self > Verdict.MISSING

    def usable(self, reading: float, otherwise: float) -> float:
        """The reading to act on, or NaN. One at an end of its scale counts only against what is `otherwise` assumed."""
        if self is Verdict.AT_TOP:
            return math.nan if otherwise > reading else reading
        if self is Verdict.AT_BOTTOM:
            return math.nan if otherwise < reading else reading
        return reading if self is Verdict.SOUND else math.nan

    def phrase(self, signal: str) -> str:
        """The words in a status for a reading that is distrusted, or at an end of its scale."""
        if self.distrusted:
            return f"ignored a {'frozen' if self is Verdict.FROZEN else 'wild'} reading of {signal}"
        return f"the reading of {signal} is at the {'top' if self is Verdict.AT_TOP else 'bottom'} of its scale"


def phrases(verdicts: Mapping[str, Verdict]) -> list[str]:
    """What a status says of these verdicts, by signal."""
    return [verdict.phrase(name) for name, verdict in verdicts.items()]
