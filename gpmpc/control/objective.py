"""The terms of an objective. Each adds to the cost at every step of the horizon.

A `weight` multiplies its term in physical units. Without one, the term is scaled by the signal's spread.
Except in `Move` and `Variance`, a formula may stand for the signal.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from gpmpc.arguments import checked
from gpmpc.control.formulas import GivenQuantity, Quantity, as_quantity
from gpmpc.control.quantities import Quantities
from gpmpc.data.signals import Signals
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError, require_finite, require_known
from gpmpc.symbolic import Array


class _Weighted:
    signal: Quantity
    weight: float | None
    power: ClassVar[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "signal", as_quantity(self.signal))
        if self.weight is not None:
            require_finite(self.weight, f"The weight on {self.signal!r}")
            if self.weight < 0 and not isinstance(self, Variance):
                raise SettingsError(f"The weight on {self.signal!r} is {self.weight}. Make it zero or more.")

    def relative_weight(self, spread: float) -> float:
        """The weight on the signal measured in units of `spread`."""
        return 1.0 if self.weight is None else self.weight * spread**self.power


@checked
@dataclass(frozen=True)
class Track(_Weighted):
    """weight × (signal − target)²."""

    signal: GivenQuantity
    target: float
    weight: float | None = None
    power: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_finite(self.target, f"The target for {self.signal!r}")

    def unweighted(self, values: Array) -> Array:
        """The term at each step of a record, with a weight of one."""
        return (values - self.target) ** 2


@checked
@dataclass(frozen=True)
class Move(_Weighted):
    """weight × (change of an input since the step before)²."""

    signal: str
    weight: float | None = None
    power: ClassVar[int] = 2

    def unweighted(self, values: Array) -> Array:
        """The term at each step of a record, with a weight of one."""
        return np.diff(values, prepend=values[:1]) ** 2


@dataclass(frozen=True)
class _Priced(_Weighted):
    signal: GivenQuantity
    weight: float | None = None
    power: ClassVar[int] = 1
    sign: ClassVar[float]

    def unweighted(self, values: Array) -> Array:
        """The term at each step of a record, with a weight of one."""
        return self.sign * values


@checked
class Minimize(_Priced):
    """weight × signal."""

    sign = 1.0


@checked
class Maximize(_Priced):
    """−weight × signal."""

    sign = -1.0


@checked
@dataclass(frozen=True)
class Variance(_Weighted):
    """weight × the variance that the model's own uncertainty gives an output. A negative weight rewards exploring."""

    signal: str
    weight: float | None = None
    power: ClassVar[int] = 2

    def unweighted(self, values: Array) -> Array:
        """Nothing: what a controller does not know costs the plant nothing in itself."""
        return 0 * values


Term = Track | Move | Minimize | Maximize | Variance


def weighted_terms(terms: Iterable[Term], model: Model) -> tuple[Term, ...]:
    """The terms, checked against the model, each with its weight in physical units."""
    weighted = []
    for term in terms:
        if not isinstance(term, Term):
            raise SettingsError(f"{term!r} is not an objective term. Use Track, Move, Maximize, Minimize or Variance.")
        if isinstance(term, Move):
            require_known([term.signal], model.inputs.names, "input")
        if isinstance(term, Variance):
            require_known([term.signal], model.outputs.names, "output")
        quantities = Quantities(model, [term.signal])
        own = Signals.join([quantities.predicted, model.inputs]).select([quantities.names[term.signal]])
        default = float(own.spread[0] ** -term.power)
        weighted.append(replace(term, weight=default) if term.weight is None else term)
    if not any(term.weight for term in weighted):
        raise SettingsError("The objective is empty or has no weight. Add a Track, Maximize or Minimize term.")
    return tuple(weighted)
