"""One if-then rule, and the rows that speak for it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Annotated, Any, NamedTuple

from gpmpc.arguments import checked
from gpmpc.errors import SettingsError

Label = bool | int | float | str


class Interval(NamedTuple):
    """above < value ≤ at_most."""

    above: float = -math.inf
    at_most: float = math.inf

    def holds(self, value: Any, slack: float = 0.0) -> Any:
        """Whether a value, or each of an array, lies within it once it is widened by `slack`."""
        return (value > self.above - slack) & (value <= self.at_most + slack)

    def describe(self, signal: str) -> str:
        """With every digit of the thresholds, so that the text is the rule."""
        above, at_most = (repr(end).removesuffix(".0") for end in self)
        if self.above == -math.inf:
            return f"{signal} ≤ {at_most}"
        return f"{signal} > {above}" if self.at_most == math.inf else f"{above} < {signal} ≤ {at_most}"


Box = Mapping[str, Interval]


@dataclass(frozen=True)
class Evidence:
    """Plain counts over the rows that a rule covers. What no row tells is `None`.

    Attributes:
        support: Their share of all rows.
        accuracy: The share of them that have the rule's outcome. For regression, the target's standard deviation.
        mean: The share of them that are events. For regression, the target's mean.
        utility: Support × the gain over knowing nothing, divided by 1 + splits / 10. The gain is the accuracy less
            the outcome's share of all rows, or for regression the share of the variance that the rule removes.
    """

    rows: int = 0
    support: float | None = None
    accuracy: float | None = None
    mean: float | None = None
    utility: float | None = None


@checked
@dataclass(frozen=True)
class Rule:
    """IF each signal lies in its interval THEN the outcome.

    Attributes:
        when: By signal, (above, at most). `None` leaves a side open.
        seen: By signal, the range of the training rows that it covers. Outside it the rule is a guess.
    """

    name: str
    when: Annotated[Box, Mapping[str, tuple[float | None, float | None]]]
    outcome: Label
    training: Evidence = field(default_factory=Evidence)
    held_out: Evidence = field(default_factory=Evidence)
    seen: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "when", {name: self._interval(name, ends) for name, ends in self.when.items()})

    @property
    def splits(self) -> int:
        """Its length: how many thresholds it has."""
        return sum(math.isfinite(end) for interval in self.when.values() for end in interval)

    @property
    def condition(self) -> str:
        """Such as `feed > 64.2 AND water ≤ 4.1`."""
        return " AND ".join(interval.describe(name) for name, interval in self.when.items()) or "always"

    def __repr__(self) -> str:
        return f"{self.name}: IF {self.condition} THEN {self.outcome!r}"

    def _interval(self, signal: str, ends: Any) -> Interval:
        match ends:
            case (Real() | None as above, Real() | None as at_most):
                interval = Interval(
                    -math.inf if above is None else float(above), math.inf if at_most is None else float(at_most)
                )
            case _:
                raise SettingsError(f"Rule {self.name} needs (above, at most) for {signal!r}, but has {ends!r}.")
        if interval == Interval():
            raise SettingsError(f"Rule {self.name} names {signal!r} without a threshold. Give one, or leave it out.")
        if not interval.above < interval.at_most:
            raise SettingsError(
                f"Rule {self.name} can never hold: no {signal!r} is above {interval.above} and at most "
                f"{interval.at_most}. Swap or correct them."
            )
        return interval
