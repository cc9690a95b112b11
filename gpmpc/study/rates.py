"""How often limits were crossed, with intervals that allow for crossings coming in spells."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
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


def batched(crossed: np.ndarray) -> list[tuple[int, int]]:
    """All that an interval needs of a run: the length of each of its stretches, and how many of its values are true."""
    return [(len(batch), int(batch.sum())) for batch in np.array_split(crossed, LEAST_BATCHES)]


def rate_interval(runs: Sequence[np.ndarray], confidence: float = 0.95) -> Rate:
    """The share of true values in independent runs."""
    return batched_rate(list(map(batched, runs)), confidence)


def batched_rate(runs: ArrayLike, confidence: float = 0.95) -> Rate:
    """The same, from runs that are `batched`.

    The interval is Clopper and Pearson's, for as many independent values as would scatter like the batches' rates
    (Korn and Graubard, 1998). That is never taken to be more than there are.
    """
    runs = np.array(runs, dtype=float)
    if not len(runs):
        return Rate(math.nan, math.nan, math.nan)
    batches = runs.reshape(len(runs) * math.ceil(LEAST_BATCHES / len(runs)), -1, 2).sum(axis=1)
    sizes, counts = (batches := batches[batches[:, 0] > 0]).T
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
    constraints: Sequence[Constraint], runs: Sequence[Sequence[ArrayLike]], **labels: object
) -> list[Mapping]:
    """A row for each constraint, from every run's `batched` crossings of each."""
    rates = [batched_rate(np.array([run[at] for run in runs])) for at in range(len(constraints))]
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
