"""Ranking controllers, and saying plainly which can be told apart."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd

from gpmpc.study.settings.study import Study, VerdictSettings
from gpmpc.study.statistics import Estimate, paired_difference

BROKEN = 1.2
"""A controller breaks a risk if its rate's whole interval lies above this many times that risk."""

MOST_FOR_ALL_PAIRS = 12


class Standing:
    """The controllers in one scenario, at one point of the sweep.

    Attributes:
        ranking: A row for each, the best first: those that never failed, then those that keep the risks, then by the
            mean metric. `gap` is its paired difference from the first, from `low` to `high`.
    """

    def __init__(self, study: Study, labels: dict[str, Any], metrics: pd.DataFrame, risks: pd.DataFrame) -> None:
        self.labels, self.metrics, self._study, verdict = labels, metrics, study, study.verdict
        self._scores = metrics.pivot(index="seed", columns="controller", values=verdict.metric)
        groups = metrics.groupby("controller", sort=False)
        breaking = set(risks["controller"][risks["low"] > BROKEN * risks["asked"]]) if len(risks) else set()
        table = (
            groups[[verdict.metric]]
            .mean()
            .assign(violation_rate=groups["violation_rate"].mean(), failed_runs=groups["failed"].sum())
        )
        table["breaks_risk"] = table.index.isin(breaking)
        order = table.assign(loss=verdict.sign * table[verdict.metric]).sort_values(
            ["failed_runs", "breaks_risk", "loss"], kind="stable"
        )
        self.best = str(order.index[0])
        gaps = pd.DataFrame([self.gap(name, self.best) for name in order.index], order.index)
        self.ranking = table.loc[order.index].join(gaps.rename(columns={"mean": "gap"})).reset_index()
        self.ranking.insert(0, "rank", range(1, len(table) + 1))

    @property
    def title(self) -> str:
        """The scenario, and the swept values."""
        scenario, *swept = self.labels.items()
        return ", ".join([scenario[1], *(f"{path} = {value}" for path, value in swept)])

    def gap(self, first: str, second: str) -> Estimate:
        """In the verdict's metric, on the seeds that both finished."""
        return paired_difference(self._scores[first], self._scores[second])

    def comparisons(self) -> Iterator[dict[str, Any]]:
        """Every pair, or among very many controllers those with the best or the subject."""
        names, key = self.ranking["controller"].tolist(), {self.best, self._study.subject}
        for first, second in combinations(names, 2):
            if len(names) <= MOST_FOR_ALL_PAIRS or key & {first, second}:
                gap = self.gap(first, second)
                ends = {"difference": gap.mean, "low": gap.low, "high": gap.high}
                yield {"first": first, "verdict": relation(gap, self._study.verdict), "second": second, **ends}

    def headline(self) -> str:
        """Who comes first, who cannot be told from it, and who is out of the running."""
        rows, verdict = self.ranking.set_index("controller"), self._study.verdict
        if rows["failed_runs"].min() == len(self._scores):
            return "Every run failed."
        sound = (rows["failed_runs"] == 0) & ~rows["breaks_risk"]
        close = [
            str(name) for name in rows.index[sound][1:] if relation(self.gap(name, self.best), verdict) != "trails"
        ]
        text = f"{self.best} comes first, with a mean {verdict.metric} of {rows[verdict.metric].iloc[0]:.4g}."
        if len(self._scores) == 1:
            text += " One seed cannot rank controllers."
        elif close:
            text += f" It cannot be told apart from {_listed(close)}."
        elif sound.sum() > 1:
            text += f" It beats {_listed(rows.index[sound][1:])}."
        if len(breaking := rows.index[rows["breaks_risk"]]):
            text += f" The risk asked for is broken by {_listed(breaking)}."
        for name, count in rows["failed_runs"][rows["failed_runs"] > 0].items():
            text += f" {name} failed in {count} of {len(self._scores)} runs."
        return text

    def sentences(self) -> list[str]:
        """The study's subject against each other controller."""
        subject = self._study.subject
        return [self._sentence(subject, other) for other in self._study.controllers if other != subject]

    def _sentence(self, ours: str, other: str) -> str:
        gap, verdict, rows = self.gap(ours, other), self._study.verdict, self.ranking.set_index("controller")
        if math.isnan(gap.mean):
            return f"{ours} and {other} cannot be compared: there is no seed on which both finished."
        size = f"its {verdict.metric} is {abs(gap.mean):.3g} {'higher' if gap.mean > 0 else 'lower'}"
        if math.isnan(gap.low):
            return f"One seed cannot rank {ours} and {other}: {size} in this run."
        text = f"{ours} {relation(gap, verdict)} {other}: {size} "
        text += f"(95 % interval of the difference: {gap.low:.3g} to {gap.high:.3g})"
        text += f", and gaps under {verdict.tie:g} count as ties" * (abs(gap.mean) < verdict.tie)
        if rows["failed_runs"][[ours, other]].any():
            text += ", counting only the seeds on which both finished"
        return (
            text + "".join(f". But {name} breaks the risk" for name in (ours, other) if rows["breaks_risk"][name]) + "."
        )


def relation(gap: Estimate, verdict: VerdictSettings) -> str:
    """How the first of a pair stands to the second."""
    if not math.isnan(gap.low) and abs(gap.mean) < verdict.tie:
        return "ties with"
    if not (gap.low > 0 or gap.high < 0):
        return "cannot be told apart from"
    return "beats" if verdict.sign * gap.mean < 0 else "trails"


def standings(study: Study, metrics: pd.DataFrame, risks: pd.DataFrame) -> list[Standing]:
    """One for each scenario and point of the sweep."""
    keys = ["scenario", *study.sweep]
    rates = dict(iter(risks.groupby(keys, sort=False))) if len(risks) else {}
    return [
        Standing(study, dict(zip(keys, key, strict=True)), rows, rates.get(key, risks))
        for key, rows in metrics.groupby(keys, sort=False)
    ]


def _listed(names: Any) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
