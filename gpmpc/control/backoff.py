"""Back-offs that adapt to the violations seen, so that the risk asked for comes true."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from gpmpc.control.chance import Chance
from gpmpc.control.problem import NEGLIGIBLE, Problem

ADAPTATION = 0.02
"""Each step moves a quantile by this much, times (violated − risk) / √risk."""

REACH = 3.0
"""How far a quantile may move from the Gaussian one."""


class BackOff:
    """How many standard deviations one constraint keeps from its limits."""

    def __init__(self, chance: Chance, problem: Problem, rows: Sequence[int]) -> None:
        self._chance, self._space, self._rows = chance, problem.space, rows
        self._output = problem.sides[rows[0]].output
        self._signs = [problem.sides[row].sign for row in rows]
        self._gaussian = -NormalDist().inv_cdf(chance.risk)
        self._set(self._gaussian)

    def observe(self, outputs: Sequence[float], limits: Sequence[float]) -> None:
        """Learn from the readings that follow the workspace's plan, which was made for these `limits`."""
        reading, risk = outputs[self._output], self._chance.risk
        if not (self._chance.adapt and math.isfinite(reading)):
            return
        crossed = [row for row, sign in zip(self._rows, self._signs, strict=True) if sign * (reading - limits[row]) > 0]
        # Crossing a limit that no step of the plan could meet, or respecting one that was slack, says nothing
        # about the back-off. Counting those would wind it up.
        if crossed:
            telling = min(self._space["excess"][crossed[0]].tolist()) <= NEGLIGIBLE
        else:
            telling = any(max(self._space["multipliers"][row].tolist()) > NEGLIGIBLE for row in self._rows)
        if telling:
            moved = self.quantile + ADAPTATION * (bool(crossed) - risk) / math.sqrt(risk)
            self._set(min(max(moved, self._gaussian - REACH), self._gaussian + REACH))

    def _set(self, quantile: float) -> None:
        self.quantile = quantile
        for row in self._rows:
            self._space["quantiles"][row] = quantile


def back_offs(constraints: Sequence[Chance], problem: Problem) -> list[BackOff]:
    """One for each constraint, at the Gaussian quantile."""
    return [
        BackOff(chance, problem, [row for row, side in enumerate(problem.sides) if side.constraint == index])
        for index, chance in enumerate(constraints)
    ]
