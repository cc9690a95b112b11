"""The nearest way out of some rules' regions."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpmpc.rules.rule import Box, Interval, Rule
from gpmpc.rules.ruleset import Rules
from gpmpc.symbolic import Array


class Escape(NamedTuple):
    """The nearest safe `point`, the safe box about it from `low` to `high`, and the rule that holds there."""

    point: Array
    low: Array
    high: Array
    rule: Rule | None


class Havens:
    """All that lies outside the avoided rules, as boxes. Points are arrays over the rules' signals.

    Rules know nothing beyond their rows, so an `adjustable` signal keeps to the range in which a haven's rule was seen.
    """

    def __init__(self, rules: Rules, avoided: Sequence[Rule], adjustable: Collection[str]) -> None:
        self.signals, self.avoided = rules.signals, list(avoided)
        self.scales = np.array([rules.scale(name) for name in self.signals])
        self._regions = self._ends([rule.when for rule in avoided])
        havens: list[tuple[Box, Rule | None]] = [
            (box, rule) for rule in rules if rule not in avoided for box in _without(rule.when, avoided)
        ]
        havens += [(box, None) for box in _without({}, rules.rules)]
        self._rules = [rule for _, rule in havens]
        self.above, self.at_most = self._ends([box for box, _ in havens])
        self._least = np.where(np.isinf(self.above), self.above, np.nextafter(self.above, np.inf))
        seen = [
            {name: Interval(*ends) for name, ends in (rule.seen if rule else {}).items() if name in adjustable}
            for rule in self._rules
        ]
        self._seen = self._ends(seen)

    def entered(self, point: Array, margins: Array | float = 0.0) -> list[Rule]:
        """The avoided rules that hold at a point, or within these margins of it."""
        inside = ((point + margins > self._regions[0]) & (point - margins <= self._regions[1])).all(axis=1)
        return [self.avoided[at] for at in np.flatnonzero(inside)]

    def escape(
        self,
        point: Array,
        reach: tuple[Array, Array],
        margins: Array,
        *,
        scales: Array | None = None,
        last: Array | None = None,
    ) -> Escape | None:
        """The smallest change that leads `margins` deep into a haven, if one does.

        Args:
            point: Where the signals are, or would be.
            reach: The least and the most that each can be made. For one that cannot be moved, both are its value.
            margins: In physical units.
            scales: The sizes of change that count as equal. By default the signals' spreads.
            last: The point that was chosen before. Nearness to it counts too, so that two ways out do not alternate.
        """
        fixed = reach[0] == reach[1]
        margins = np.where(fixed, 0, margins)
        low, high = self._least + margins, self.at_most - margins
        least = np.maximum(np.where(fixed, low, np.maximum(low, self._seen[0])), reach[0])
        most = np.minimum(np.where(fixed, high, np.minimum(high, self._seen[1])), reach[1])
        # A signal without a reading rules out every haven that depends on it.
        unneeded = np.isnan(point) & np.isinf(self.above) & np.isinf(self.at_most)
        (open_,) = np.nonzero(((least <= most) | unneeded).all(axis=1))
        if not len(open_):
            return None
        points = np.clip(point, least[open_], most[open_])
        squares = (points - point) ** 2 + (0 if last is None else (points - last) ** 2 / 2)
        best = np.argmin(
            np.where(fixed | np.isnan(point), 0, squares) @ (self.scales if scales is None else scales) ** -2.0
        )
        return Escape(points[best], low[open_[best]], high[open_[best]], self._rules[open_[best]])

    def _ends(self, boxes: Sequence[Box]) -> tuple[Array, Array]:
        ends = np.reshape(
            [[box.get(name, Interval()) for name in self.signals] for box in boxes], (len(boxes), len(self.signals), 2)
        )
        return ends[..., 0], ends[..., 1]


def _without(box: Box, rules: Sequence[Rule]) -> list[Box]:
    """What these rules leave of a box, as boxes that do not overlap."""
    pieces = [box]
    for rule in rules:
        pieces = [rest for piece in pieces for rest in _less(piece, rule.when)]
    return pieces


def _less(box: Box, hole: Box) -> Iterator[Box]:
    own = {name: box.get(name, Interval()) for name in hole}
    shared = {
        name: Interval(max(own[name].above, ends.above), min(own[name].at_most, ends.at_most))
        for name, ends in hole.items()
    }
    if any(ends.above >= ends.at_most for ends in shared.values()):
        yield box
        return
    for name, ends in shared.items():
        for rest in Interval(own[name].above, ends.above), Interval(ends.at_most, own[name].at_most):
            if rest.above < rest.at_most:
                yield {**box, name: rest}
        box = {**box, name: ends}
