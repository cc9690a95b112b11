"""Comparing controllers that met the same random numbers."""

import math
from typing import NamedTuple

import pandas as pd
from scipy.special import stdtrit

from gpmpc.study.settings import Study, VerdictSettings


class Difference(NamedTuple):
    """A mean difference over seeds, with its 95 % interval. With one seed the interval is NaN."""

    mean: float
    low: float
    high: float


def paired_difference(first: pd.Series, second: pd.Series) -> Difference:
    """`first − second`, paired by their index, with Student's interval."""
    gaps = first - second
    half_width = stdtrit(len(gaps) - 1, 0.975) * gaps.std() / math.sqrt(len(gaps))
    return Difference(gaps.mean(), gaps.mean() - half_width, gaps.mean() + half_width)


def verdicts(study: Study, metrics: pd.DataFrame) -> list[str]:
    """For one scenario's rows: sentences that set the first GP-NMPC against each other controller."""
    names = list(study.controllers)
    ours = study.ours or names[0]
    scores = metrics.pivot(index="seed", columns="controller", values=study.verdict.metric)
    return [
        _sentence(ours, other, paired_difference(scores[ours], scores[other]), study.verdict)
        for other in names
        if other != ours
    ]


def _sentence(ours: str, other: str, gap: Difference, verdict: VerdictSettings) -> str:
    size = f"its {verdict.metric} is {abs(gap.mean):.3g} {'higher' if gap.mean > 0 else 'lower'}"
    if math.isnan(gap.low):
        return f"One seed cannot rank {ours} and {other}: {size} in this run."
    detail = f"{size} (95 % interval of the difference: {gap.low:.3g} to {gap.high:.3g})"
    if abs(gap.mean) < verdict.tie:
        return f"{ours} ties with {other}: {detail}, and gaps under {verdict.tie:g} count as ties."
    if gap.low <= 0 <= gap.high:
        return f"{ours} cannot be told apart from {other}: {detail}."
    wins = (gap.mean > 0) == (verdict.better == "higher")
    return f"{ours} {'beats' if wins else 'trails'} {other}: {detail}."
