"""What a piece of guidance does to one controller: dearer moves, longer blocks, and rows in its problem."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.control.blocking import Blocks
from gpmpc.control.guidance import Coupling, Envelope, Guidance
from gpmpc.data.signals import Signals
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError, require_known
from gpmpc.symbolic import Array

DEAREST = 30.0
"""A move's weight is multiplied by the top priority over the input's own, but by no more than this."""

WEAK = 0.02
"""An input below this share of the top priority gets one value for the whole horizon."""

SOFTNESS = 0.03
"""Guidance's rows are scaled down by this, so that they give way before a chance constraint does."""


class Row(NamedTuple):
    """coefficients · (signals, or their `change` since the step before) ≤ bound, in internal units."""

    name: str
    coefficients: Array
    change: bool
    bound: float


@dataclass(frozen=True, eq=False)
class Steering:
    """The part of some guidance that concerns a model's signals.

    Attributes:
        move_factors: By input, on its `Move` weight.
        weak: The inputs that are blocked.
        left_out: The signals that the guidance was derived for, and that the model lacks.
    """

    move_factors: Mapping[str, float] = field(default_factory=dict)
    weak: tuple[str, ...] = ()
    couplings: tuple[Coupling, ...] = ()
    envelopes: tuple[Envelope, ...] = ()
    left_out: tuple[str, ...] = ()

    @classmethod
    def of(cls, guide: Guidance | None, model: Model) -> "Steering":
        """A static GP may look at signals that the model lacks. What concerns those is left out."""
        if guide is None:
            return cls()
        if not isinstance(guide, Guidance):
            raise SettingsError(
                f"guidance is a {type(guide).__name__}. Give gpmpc.guidance's result, or Guidance.load's."
            )
        guide.check()
        known, priority = {*model.outputs.names, *model.inputs.names}, pd.Series(guide.priority, dtype=float)
        require_known(
            guide.signals,
            [*model.outputs.names, *model.inputs.names, *guide.analysed],
            "input or output in the guidance",
        )
        couplings = tuple(each for each in guide.couplings if known.issuperset(each.signals))
        envelopes = tuple(each for each in guide.envelopes if known.issuperset(each.signals))
        if not (couplings or envelopes or known.intersection(priority.index)):
            raise SettingsError(
                f"The guidance is about {', '.join(map(repr, priority.index)) or 'nothing'}, and the model has none of "
                f"these. It has {', '.join(map(repr, model.signals.names))}."
            )
        priority = priority[priority.index.isin(model.inputs.names)]
        relative = (priority / priority.max()).fillna(1.0)
        factors = {str(name): 1 / max(share, 1 / DEAREST) for name, share in relative.items()}
        left_out = tuple(name for name in guide.signals if name not in known)
        return cls(factors, tuple(relative.index[relative < WEAK]), couplings, envelopes, left_out)

    def blocks(self, given: Blocks | None, inputs: tuple[str, ...]) -> Blocks | None:
        """The user's blocks, with one block for each weak input that has no list of its own."""
        if not self.weak:
            return given
        shared = {} if given is None or isinstance(given, Mapping) else dict.fromkeys(inputs, given)
        return {**shared, **{name: [1] for name in self.weak}, **(given if isinstance(given, Mapping) else {})}

    def rows(self, signals: Signals) -> list[Row]:
        """The limits on joint moves, and the envelopes."""
        rows = []
        for coupling in self.couplings:
            name = f"the coupling of {' and '.join(coupling.signals)}"
            for direction, sign in [] if coupling.cost else [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
                rows.append(_scaled(Row(name, sign * _joint_move(coupling, direction, signals), True, 1.0)))
        for envelope in self.envelopes:
            name, physical = (
                f"the envelope of {' and '.join(envelope.signals)}",
                _placed(envelope.coefficients, signals),
            )
            for sign, end in (-1, envelope.lower), (1, envelope.upper):
                if end is not None:
                    bound = sign * float(end - physical @ signals.center)
                    rows.append(_scaled(Row(name, sign * physical * signals.spread, False, bound)))
        return rows

    def coordination(self, signals: Signals) -> Array:
        """A row for each coupling that has a cost. Times the signals' changes, it is that cost's square root."""
        rows = [np.sqrt(each.cost) * _joint_move(each, each.direction, signals) for each in self.couplings if each.cost]
        return np.reshape(rows, (-1, len(signals)))

    def __str__(self) -> str:
        moves = [
            f"moves of {name} × {factor:.3g}" + ", in one block" * (name in self.weak)
            for name, factor in self.move_factors.items()
        ]
        return "\n".join(
            map(
                str,
                [*moves, *self.couplings, *self.envelopes, *(f"{name} is not in the model" for name in self.left_out)],
            )
        )


def _placed(values: Mapping[str, float], signals: Signals) -> Array:
    return np.array([values.get(name, 0.0) for name in signals.names])


def _joint_move(coupling: Coupling, direction: int, signals: Signals) -> Array:
    shares = np.array([1, direction]) / coupling.largest_moves
    return _placed(dict(zip(coupling.signals, shares, strict=True)), signals) * signals.spread


def _scaled(row: Row) -> Row:
    scale = SOFTNESS / np.linalg.norm(row.coefficients)
    return row._replace(coefficients=scale * row.coefficients, bound=float(scale * row.bound))
