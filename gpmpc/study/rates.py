"""How often limits were crossed, with intervals that allow for crossings coming in spells."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from gpmpc.control.chance import Chance, Constraint, limits_in
from gpmpc.control.formulas import quantity_names

LEAST_BATCHES = 12
"""Fewer runs than this are each cut into stretches, which then count as independent."""


class Rate(NamedTuple):
    """A share, with its confidence interval."""

    value: float
    low: float
    high: float


def rate_interval(runs: Sequence[np.ndarray], confidence: float = 0.95) -> Rate:
    """The share of true values in independent runs.

    The interval is Clopper and Pearson's, for as many independent values as would scatter like the batches' rates
    (Korn and Graubard, 1998). That is never taken to be more than there are.
    """
    cuts = math.ceil(LEAST_BATCHES / len(runs))
    batches = [batch for run in runs for batch in np.array_split(run, min(cuts, len(run)))]
    sizes, counts = np.array([(len(batch), batch.sum()) for batch in batches], dtype=float).T
    rate, tail, freedom = counts.sum() / sizes.sum(), (1 - confidence) / 2, max(len(batches) - 1, 1)
    variance = np.sum((counts - rate * sizes) ** 2) / sizes.sum() ** 2 * len(batches) / freedom
    allowance = (ndtri(tail) / stdtrit(freedom, tail)) ** 2
    independent = min(allowance * rate * (1 - rate) / variance, sizes.sum()) if variance else sizes.sum()
    crossed, kept = independent * rate, independent * (1 - rate)
    low = betaincinv(crossed, kept + 1, tail) if crossed else 0.0
    high = betaincinv(crossed + 1, kept, 1 - tail) if kept else 1.0
    return Rate(float(rate), float(low), float(high))


def constraint_names(constraints: Sequence[Constraint]) -> list[str]:
    """The event that each one risks, such as `grade below 20`."""
    names = quantity_names(limit.signal for limit in limits_in(constraints))

    def event(limit: Chance) -> str:
        sides = (f"{'above' if sign > 0 else 'below'} {value:g}" for sign, value in limit.sides)
        return f"{names[limit.signal]} {' or '.join(sides)}"

    return [
        ", or ".join(map(event, each.members)) + f" within {each.steps} steps" * (each.steps > 1)
        for each in constraints
    ]


def risk_table(
    constraints: Sequence[Constraint], runs: Sequence[Sequence[np.ndarray]], **labels: object
) -> list[Mapping]:
    """A row for each constraint, from every run's crossings of each."""
    rates = [rate_interval(crossings) for crossings in zip(*runs, strict=True)]
    return [
        {
            **labels,
            "event": name,
            "measure": _measure(each),
            "asked": each.risk,
            "realised": rate.value,
            "low": rate.low,
            "high": rate.high,
        }
        for name, each, rate in zip(constraint_names(constraints), constraints, rates, strict=True)
    ]


def _measure(constraint: Constraint) -> str:
    return ", ".join(dict.fromkeys(member.measure for member in constraint.members))
