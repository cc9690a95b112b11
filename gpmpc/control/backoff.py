"""Back-offs that adapt to the violations seen, so that the risk asked for comes true."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from gpmpc.control.chance import Chance
from gpmpc.control.problem import NEGLIGIBLE, Problem
from gpmpc.dynamics.estimator import Estimator

ADAPTATION = 0.02
"""Each step moves a quantile by this much, times (violated − risk) / √risk."""

REACH = 3.0
"""How far a quantile may move from the Gaussian one."""

PRIOR_READINGS = 10
"""The model's own noise level counts as this many readings, when the level in the loop is measured."""


class BackOff:
    """How many standard deviations one constraint keeps from its limits."""

    def __init__(self, chance: Chance, problem: Problem, rows: Sequence[int]) -> None:
        self._chance, self._space, self._deep = chance, problem.space, False
        self._output = problem.sides[rows[0]].output
        self._spread = float(problem.model.outputs.spread[self._output])
        self._sides = [(row, problem.sides[row].sign) for row in rows]
        self._gaussian = -NormalDist().inv_cdf(chance.risk)
        self._readings, self._mean_square = PRIOR_READINGS, 1.0
        self._set(self._gaussian)

    def observe(self, outputs: Sequence[float], limits: Sequence[float], estimator: Estimator) -> None:
        """Learn from the readings that follow the workspace's plan, which was made for these `limits`."""
        reading, risk = outputs[self._output], self._chance.risk
        if not (self._chance.adapt and math.isfinite(reading)):
            return
        # Every reading tells the errors' size, long before the rare violations could.
        surprise = (reading - float(estimator.expected[self._output])) / (
            float(estimator.expected_std[self._output]) or 1
        )
        self._readings += 1
        # In this order a NaN gives way to the bound.
        square = min(REACH**2 * self._mean_square, surprise * surprise)
        self._mean_square += (square - self._mean_square) / self._readings
        self._set(self.quantile)
        beyond, row = max((sign * (reading - limits[row]), row) for row, sign in self._sides)
        space, crossed = self._space, beyond > 0
        # Three things say nothing about the back-off, and would wind it up or down: a limit that not even
        # the plan's mean could reach, an upset too deep for any back-off, and a limit that was slack.
        unreachable = space["excess"][row, -1] > max(space["back_offs"][row, -1], NEGLIGIBLE)
        was_deep, self._deep = self._deep, beyond > REACH * self._spread * space["stds"][self._output, -1]
        slack = not crossed and max(max(space["multipliers"][row].tolist()) for row, _ in self._sides) < NEGLIGIBLE
        if not (unreachable or (was_deep and self._deep) or slack):
            moved = self.quantile + ADAPTATION * (crossed - risk) / math.sqrt(risk)
            self._set(min(max(moved, self._gaussian - REACH), self._gaussian + REACH))

    def _set(self, quantile: float) -> None:
        self.quantile = quantile
        for row, _ in self._sides:
            self._space["quantiles"][row] = quantile * math.sqrt(self._mean_square)


def back_offs(constraints: Sequence[Chance], problem: Problem) -> list[BackOff]:
    """One for each constraint, at the Gaussian quantile."""
    return [
        BackOff(chance, problem, [row for row, side in enumerate(problem.sides) if side.constraint == index])
        for index, chance in enumerate(constraints)
    ]
