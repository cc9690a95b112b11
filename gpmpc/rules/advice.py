"""What to tell an operator about one row: the rule in force, and the smallest change that leaves it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import Bounds, checked_bounds
from gpmpc.control.readings import read_values, require_readings
from gpmpc.errors import SettingsError, require_known
from gpmpc.rules.coding import shortest_between
from gpmpc.rules.havens import Escape, Havens
from gpmpc.rules.rule import Rule
from gpmpc.rules.ruleset import UNDECIDED, Rules
from gpmpc.symbolic import Array

ROUNDING = 0.01
"""An advised value may overshoot its threshold by this share of the signal's spread, to have few digits."""

Adjustable = Sequence[str] | Bounds | None


@dataclass(frozen=True, repr=False)
class Advice:
    """What `advise` returns.

    Attributes:
        rule: The one in force. `None` if none covers the row, or if a reading is `missing`.
        change: For an alarm: (from, to) for each signal to move. It is empty if there is no escape.
        reaches: The rule that then holds, if one does.
        unseen: The signals that lie outside the rows from which the rule was learned.
    """

    rule: Rule | None
    alarm: bool = False
    change: dict[str, tuple[float, float]] = field(default_factory=dict)
    reaches: Rule | None = None
    unseen: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()

    @property
    def event_rate(self) -> float:
        """Among the rule's training rows. It is NaN if those were not counted."""
        return math.nan if self.rule is None else _rate(self.rule)

    def __repr__(self) -> str:
        if self.rule is None:
            return f"No advice: no reading of {', '.join(self.missing)}." if self.missing else "No rule applies."
        text = f"{'ALARM' if self.alarm else 'No alarm:'} {_named(self.rule)}, {self.rule.condition}."
        if self.change:
            moves = " and ".join(f"{name} from {old:.6g} to {new:.15g}" for name, (old, new) in self.change.items())
            text += f" Move {moves}, to {f'reach {_named(self.reaches)}' if self.reaches else 'leave it'}."
        elif self.alarm:
            text += " It has no escape by the adjustable signals."
        return text + f" The rule was not learned at such values of {', '.join(self.unseen)}." * bool(self.unseen)


@checked
def advise(rules: Rules, row: Mapping[str, Any], *, adjustable: Adjustable = None) -> Advice:
    """The rule in force in a row, and for an alarm the smallest change that reaches a safer rule.

    That is a rule without an alarm, or failing that one with at most half the event rate. Changes are measured in
    spreads, and stay within the range in which that rule was seen.

    Args:
        rules: For an event.
        row: The signals by name, in a dict or a Series.
        adjustable: The signals that may be moved, or (lower, upper) for each. By default all.
    """
    require_readings(row, rules.signals)
    return next(_advice(rules, rules.screened(np.array([read_values(row, rules.signals)[0]])), adjustable))


@checked
def advise_rows(rules: Rules, log: pd.DataFrame, *, adjustable: Adjustable = None) -> pd.Series:
    """The `Advice` for each of a log's rows."""
    return pd.Series(list(_advice(rules, rules.values_in(log), adjustable)), log.index, object, "advice")


def _advice(rules: Rules, rows: Array, adjustable: Adjustable) -> Iterator[Advice]:
    if rules.target.event is None:
        raise SettingsError(f"The rules for {rules.target} have no event to warn of. Extract them with one.")
    signals, ranges = rules.signals, _ranges(rules, adjustable)
    alarms = [rule for rule in rules if rules.is_alarm(rule)]
    out_of_all = Havens(rules, alarms, ranges)
    safer = {
        rule.name: Havens(rules, [other for other in alarms if not _cautious_rate(other) <= _rate(rule) / 2], ranges)
        for rule in alarms
    }
    for point, position in zip(rows, rules.positions(rows, signals).tolist(), strict=True):
        values = dict(zip(signals, point.tolist(), strict=True))
        if position < 0:
            unread = (name for name, value in values.items() if math.isnan(value) and position == UNDECIDED)
            yield Advice(None, missing=tuple(unread))
            continue
        rule = rules.rules[position]
        unseen = tuple(
            name
            for name, (low, high) in rule.seen.items()
            if name in values and (values[name] < low or values[name] > high)
        )
        if not rules.is_alarm(rule):
            yield Advice(rule, unseen=unseen)
            continue
        ends = np.array([ranges.get(name, (value, value)) for name, value in values.items()])
        reach = np.minimum(ends[:, 0], point), np.maximum(ends[:, 1], point)
        escape = out_of_all.escape(point, reach, 0 * point) or safer[rule.name].escape(point, reach, 0 * point)
        change = _rounded(point, escape, reach, out_of_all) if escape else {}
        yield Advice(rule, True, change, escape and escape.rule, unseen)


def _rounded(
    point: Array, escape: Escape, reach: tuple[Array, Array], havens: Havens
) -> dict[str, tuple[float, float]]:
    change = {}
    for at in np.flatnonzero(np.abs(escape.point - point) > 0):
        edge, step = escape.point[at], math.copysign(ROUNDING * havens.scales[at], escape.point[at] - point[at])
        far = np.clip(edge + step, max(escape.low[at], reach[0][at]), min(escape.high[at], reach[1][at]))
        value = edge if far == edge else shortest_between(*np.sort([[edge], [far]], axis=0))[0]
        change[havens.signals[at]] = (float(point[at]), float(value))
    return change


def _ranges(rules: Rules, adjustable: Adjustable) -> Bounds:
    names = rules.signals if adjustable is None else [adjustable] if isinstance(adjustable, str) else adjustable
    require_known(names, {*rules.signals, *rules.spreads}, "adjustable signal")
    if isinstance(adjustable, Mapping):
        return {name: checked_bounds(name, ends) for name, ends in adjustable.items()}
    return dict.fromkeys(names, (-math.inf, math.inf))


def _rate(rule: Rule) -> float:
    return math.nan if rule.training.mean is None else rule.training.mean


def _cautious_rate(rule: Rule) -> float:
    """As if it had two more events, so that a handful of rows cannot pass for safety."""
    return (_rate(rule) * rule.training.rows + 2) / (rule.training.rows + 2)


def _named(rule: Rule) -> str:
    return rule.name if math.isnan(_rate(rule)) else f"{rule.name} (event rate {_rate(rule):.1%})"
