"""Chance constraints."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from gpmpc.arguments import checked
from gpmpc.control.formulas import GivenQuantity, as_quantity
from gpmpc.errors import SettingsError, require_count, require_finite, require_known
from gpmpc.symbolic import Array

NORMAL = NormalDist()
MEASURES: dict[str, Callable[[float], float]] = {
    "gaussian": lambda risk: -NORMAL.inv_cdf(risk),
    "cantelli": lambda risk: math.sqrt((1 - risk) / risk),
    "cvar": lambda risk: NORMAL.pdf(NORMAL.inv_cdf(risk)) / risk,
}
"""From a risk, to a back-off in standard deviations."""


@checked
@dataclass(frozen=True)
class Chance:
    """A reading, noise included, may lie outside its limits in a share `risk` of the steps.

    Attributes:
        signal: An output, a formula, a function of the signals by name, or a linear combination's coefficients.
        measure: `"gaussian"` aims at that share. `"cantelli"` stays below it whatever the errors' distribution.
            With `"cvar"`, the mean of that share of worst readings keeps the limit.
    """

    signal: GivenQuantity
    lower: float | None = None
    upper: float | None = None
    risk: float = 0.05
    measure: str = "gaussian"

    def __post_init__(self) -> None:
        object.__setattr__(self, "signal", as_quantity(self.signal))
        _require_risk(self.risk, f"The risk for {self.signal!r}")
        require_known([self.measure], MEASURES, "risk measure")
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

    @property
    def members(self) -> tuple["Chance", ...]:
        """As in `Joint`."""
        return (self,)

    @property
    def steps(self) -> int:
        """As in `Joint`."""
        return 1

    def violated(self, values: Array) -> np.ndarray:
        """Whether each value lies outside the limits."""
        return np.any([sign * (values - limit) > 0 for sign, limit in self.sides], axis=0)


@checked
@dataclass(frozen=True)
class Joint:
    """One risk for several limits: that any of them is crossed within a stretch of `steps` steps.

    The members' own risks say only in what proportion they share it.
    """

    members: Sequence[Chance]
    risk: float = 0.05
    steps: int = 1

    def __post_init__(self) -> None:
        members = tuple(self.members)
        if not members:
            raise SettingsError(f"A joint risk needs a list of Chance limits, but got {self.members!r}.")
        object.__setattr__(self, "members", members)
        _require_risk(self.risk, "The joint risk")
        require_count(self.steps, "The steps of a joint risk")


Constraint = Chance | Joint


def limits_in(constraints: Iterable[Constraint]) -> list[Chance]:
    """Every `Chance` among the constraints, in order."""
    for constraint in (constraints := list(constraints)):
        if not isinstance(constraint, Constraint):
            raise SettingsError(f"{constraint!r} is not a constraint. Use Chance or Joint, or bounds for an input.")
    return [member for constraint in constraints for member in constraint.members]


def _require_risk(risk: float, what: str) -> None:
    require_finite(risk, what)
    if not 0 < risk < 1:
        raise SettingsError(f"{what} is {risk}, but must lie between 0 and 1. Write 5 % as 0.05.")
