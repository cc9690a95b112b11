"""Merging what the rules in force ask for. Each function takes their actions by name, the highest priority first."""

from collections.abc import Collection, Mapping

from gpmpc.control.protocol import Limits
from gpmpc.rules.actions import UNLIMITED, Action
from gpmpc.rules.journal import Journal
from gpmpc.rules.permits import Range


def ruled_targets(in_force: Mapping[str, Action], journal: Journal) -> dict[str, float]:
    """The set points."""
    targets: dict[str, float] = {}
    for rule, action in in_force.items():
        for name, value in action.targets.items():
            if name not in targets:
                targets[name] = value
                journal.note(rule, "target of", name, after=value)
    return targets


def ruled_limits(in_force: Mapping[str, Action], given: Limits, inputs: Collection[str], journal: Journal) -> Limits:
    """The `given` limits, with those that rules put on outputs in their place."""
    limits, taken = dict(given), dict[str, list[float]]()
    for rule, action in in_force.items():
        for name, ends in action.limits.items():
            for side, end in enumerate(ends) if name not in inputs else ():
                own = taken.setdefault(name, list(UNLIMITED))
                if end is not None and own[side] == UNLIMITED[side] and own[0] < end < own[1]:
                    own[side], (lower, upper) = end, limits.get(name, (None, None))
                    limits[name] = (lower, end) if side else (end, upper)
                    journal.note(rule, f"{'upper' if side else 'lower'} limit of", name, after=end)
    return limits


def wished_ranges(in_force: Mapping[str, Action], inputs: Collection[str]) -> dict[str, dict[str, Range]]:
    """By input and by rule, the range that the rule asks for."""
    wishes: dict[str, dict[str, Range]] = {}
    for rule, action in in_force.items():
        for name, ends in action.ranges.items():
            if name in inputs:
                wishes.setdefault(name, {})[rule] = ends
    return wishes


def redirecting(in_force: Mapping[str, Action], inputs: Collection[str]) -> list[str]:
    """The rules that change what the controller aims at, so that it moves its inputs on their behalf."""
    return [rule for rule, action in in_force.items() if action.targets or set(action.limits).difference(inputs)]
