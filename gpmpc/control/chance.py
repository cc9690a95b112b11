"""Chance constraints, and the back-off that makes their risk come true."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from gpmpc.errors import SettingsError, require_finite
from gpmpc.symbolic import Array

ADAPTATION = 0.02
"""Each step moves a quantile by this much, times (violated − risk) / √risk."""

REACH = 3.0
"""How far a quantile may move from the Gaussian one."""


@dataclass(frozen=True)
class Chance:
    """An output's reading, noise included, may lie outside its limits in a share `risk` of the steps.

    With `adapt`, the back-off follows the violations seen. Without, it is the Gaussian quantile.
    """

    signal: str
    lower: float | None = None
    upper: float | None = None
    risk: float = 0.05
    adapt: bool = True

    def __post_init__(self) -> None:
        require_finite(self.risk, f"The risk for {self.signal!r}")
        if not 0 < self.risk < 1:
            raise SettingsError(
                f"The risk for {self.signal!r} is {self.risk}, but must lie between 0 and 1. Write 5 % as 0.05."
            )
        if not self.sides:
            raise SettingsError(f"The constraint on {self.signal!r} has no limit. Give lower, upper or both.")
        for _, limit in self.sides:
            require_finite(limit, f"A limit on {self.signal!r}")
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise SettingsError(
                f"The limits on {self.signal!r} are crossed: lower {self.lower} is not below upper {self.upper}. "
                "Swap or correct them."
            )

    @property
    def sides(self) -> list[tuple[float, float]]:
        """(sign, limit) for each limit, such that sign × (reading − limit) is positive beyond it."""
        return [(sign, limit) for sign, limit in ((-1.0, self.lower), (1.0, self.upper)) if limit is not None]

    def violated(self, values: Array) -> Array:
        """1 for each value outside the limits, else 0."""
        return sum((sign * (values - limit) > 0 for sign, limit in self.sides), 0.0 * values)


class BackOff:
    """How many standard deviations to keep from a limit, adapted to the violations seen."""

    def __init__(self, chance: Chance) -> None:
        self.quantile = self._gaussian = -NormalDist().inv_cdf(chance.risk)
        self._risk = chance.risk
        self._rate = ADAPTATION / math.sqrt(chance.risk) if chance.adapt else 0.0

    def observe(self, *, violated: bool, binding: bool, attainable: bool) -> None:
        """Learn from one reading, given the state of the limit in the plan that led to it.

        A reading that respects a slack limit, or crosses an unattainable one, says nothing about the back-off.
        """
        if attainable if violated else binding:
            moved = self.quantile + self._rate * (violated - self._risk)
            self.quantile = min(max(moved, self._gaussian - REACH), self._gaussian + REACH)
