"""Chance constraints."""

from dataclasses import dataclass

import numpy as np

from gpmpc.errors import SettingsError, require_finite
from gpmpc.symbolic import Array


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

    def violated(self, values: Array) -> np.ndarray:
        """Whether each value lies outside the limits."""
        return np.any([sign * (values - limit) > 0 for sign, limit in self.sides], axis=0)
