"""Setting what each plan predicted against what was then read, for the back-off rules to learn from."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpmpc.control.backoff import BackOffRule, RuleMaker, Stake
from gpmpc.control.chance import MEASURES, Chance, Constraint
from gpmpc.control.observer import RECALL
from gpmpc.control.problem import NEGLIGIBLE, Problem
from gpmpc.dynamics.calibration import REFERENCE, gaussian_width
from gpmpc.errors import SettingsError

DEEP = 3.0
"""A crossing by more than this many standard deviations, and by more than twice the back-off, is an upset."""

BLIND = 0.5
"""The largest back-off, in spreads, before a first reading. The true spread would slam the inputs to their bounds."""


class Claim(NamedTuple):
    """What one plan said, by side of a limit. Means and spreads are those of the first step that it could affect."""

    limits: list[float]
    means: list[float]
    stds: list[float]
    multipliers: list[float]
    unreachable: list[bool]


class Account:
    """One constraint's rules, and the stretch of steps that its risk is counted over."""

    def __init__(self, constraint: Constraint, first: int, problem: Problem, make_rule: RuleMaker) -> None:
        self._steps, self._problem = constraint.steps, problem
        self.rules: list[BackOffRule] = []
        self._rows: list[list[int]] = []
        total = constraint.steps * sum(member.risk for member in constraint.members)
        for position, member in enumerate(constraint.members, first):
            self._rows.append([row for row, side in enumerate(problem.sides) if side.chance == position])
            share = constraint.risk * member.risk / total / len(member.sides)
            self.rules.append(_checked(make_rule(self._stake(member, position, constraint.risk, share))))
        self._predicted = [problem.sides[rows[0]].quantity for rows in self._rows]
        self._scales = np.column_stack([problem.signals.center, problem.signals.spread])[self._predicted].tolist()
        self._deep = False
        self._stretch: list[bool] = []
        self._cap(BLIND)
        self._publish()

    def is_told_by(self, values: Sequence[float]) -> bool:
        """Whether these values of the predicted quantities include all of its own."""
        return all(math.isfinite(values[row]) for row in self._predicted)

    def observe(self, values: Sequence[float], claims: "deque[Claim | None]", age: int) -> None:
        """Learn from the values of `age` steps ago. The last of the `claims` was made one step ago."""
        if self._unread:
            self._cap(math.inf)
        sides, latest = self._problem.sides, _claim(claims, age + 1)
        earlier = [claim for rows in self._rows if (claim := _claim(claims, age + sides[rows[0]].reaction))]
        if latest is None or len(earlier) < len(self._rows):
            return
        verdicts = [self._verdict(member, values, claim, latest) for member, claim in enumerate(earlier)]
        scores, depths, unreachable = zip(*verdicts, strict=True)
        crossed, was_deep, self._deep = max(depths) > 0, self._deep, max(depths) > 1
        # Three things say nothing about the back-off, and would wind it up or down: an upset too deep for any
        # back-off, a limit that not even the plan's mean could reach, and a limit that was slack.
        if was_deep and self._deep:
            return
        slack = not crossed and all(latest.multipliers[row] < NEGLIGIBLE for rows in self._rows for row in rows)
        outcome = None if slack or any(unreachable) else self._stretch_with(crossed)
        for rule, score in zip(self.rules, scores, strict=True):
            rule.observe(score, outcome)
        self._publish()

    def _verdict(self, member: int, values: Sequence[float], claim: Claim, latest: Claim) -> tuple[float, float, bool]:
        """One limit's score, its crossing as a share of an upset's depth, and whether that could not be helped."""
        sides, rows, (center, spread) = self._problem.sides, self._rows[member], self._scales[member]
        value, nearer = values[self._predicted[member]], rows[0]
        row, mean, std = nearer, center + spread * claim.means[nearer], spread * claim.stds[nearer]
        if len(rows) > 1:
            nearer, row = (
                max(rows, key=lambda row: sides[row].sign * (at - latest.limits[row])) for at in (mean, value)
            )
        # What a prediction holds certain has no scale for a rule to correct.
        score = sides[nearer].sign * (value - mean) / std if std else 0.0
        beyond = sides[row].sign * (value - latest.limits[row])
        depth = beyond / (std or spread) / max(DEEP, 2 * self.rules[member].factor) if beyond > 0 else 0.0
        return score, depth, beyond > 0 and latest.unreachable[row]

    def _stretch_with(self, crossed: bool) -> bool | None:
        """Whether the stretch that this step ends had a crossing. `None` if it goes on."""
        self._stretch.append(crossed)
        if len(self._stretch) < self._steps:
            return None
        outcome, self._stretch = any(self._stretch), []
        return outcome

    def _cap(self, most: float) -> None:
        self._unread = most < math.inf
        self._problem.space["most_back_offs"][[row for rows in self._rows for row in rows]] = most

    def _publish(self) -> None:
        for rule, rows in zip(self.rules, self._rows, strict=True):
            if not math.isfinite(factor := rule.factor):
                raise SettingsError(f"A back-off rule's factor must be a finite number, but {rule!r} has {factor}.")
            for row in rows:
                self._problem.space["factors"][row] = factor

    def _stake(self, member: Chance, position: int, risk: float, share: float) -> Stake:
        model, side = self._problem.model, self._problem.sides[self._rows[-1][0]]
        outputs = [signal for signal in self._problem.quantities.sources[side.quantity] if signal < len(model.outputs)]

        def widening(coverage: float) -> float:
            if model.calibration is None or not outputs:
                return 1.0
            widths = model.calibration.width(coverage, np.array([side.reaction]))
            return float(widths[0, outputs].mean() / gaussian_width(coverage))

        quantile = MEASURES["gaussian"](share) * widening(max(1 - 2 * share, 0.5))
        return Stake(position, member.measure, risk, share, side.reaction, widening(REFERENCE), quantile)


class Ledger:
    """Keeps the recent plans' claims, since a reading may come late."""

    def __init__(self, constraints: Sequence[Constraint], problem: Problem, make_rule: RuleMaker) -> None:
        self._space, self._accounts = problem.space, []
        self.rules: list[BackOffRule] = []
        for constraint in constraints:
            self._accounts.append(Account(constraint, len(self.rules), problem, make_rule))
            self.rules += self._accounts[-1].rules
        self._claims: deque[Claim | None] = deque(maxlen=RECALL + problem.horizon)
        outputs, steps = np.array([(side.quantity, side.reaction - 1) for side in problem.sides], int).reshape(-1, 2).T
        self._means, self._stds = (problem.output_rows.start + outputs, steps), (outputs, steps)

    def record(self, planned: bool) -> None:
        """Note this step's plan, which is in the workspace, or that there is none."""
        space, claim = self._space, None
        if planned and self._accounts:
            ends = zip(space["excess"][:, -1].tolist(), space["back_offs"][:, -1].tolist(), strict=True)
            claim = Claim(
                space["limits"].tolist(),
                space["trajectory"][self._means].tolist(),
                space["stds"][self._stds].tolist(),
                list(map(max, space["multipliers"].tolist())),
                [excess > max(back_off, NEGLIGIBLE) for excess, back_off in ends],
            )
        self._claims.append(claim)

    def retract(self) -> None:
        """Forget the last `record`, since the step is planned again."""
        self._claims.pop()

    def observe(self, values: Sequence[float], age: int = 0, known: Sequence[float] | None = None) -> None:
        """Take in the predicted quantities of `age` steps ago, of which some may have been `known` before."""
        for account in self._accounts:
            if account.is_told_by(values) and not (known and account.is_told_by(known)):
                account.observe(values, self._claims, age)


def _claim(claims: "deque[Claim | None]", age: int) -> Claim | None:
    return claims[-age] if age <= len(claims) else None


def _checked(rule: BackOffRule) -> BackOffRule:
    if not (hasattr(rule, "factor") and hasattr(rule, "observe")):
        raise SettingsError(f"A back-off rule needs a factor and observe(score, crossed), but {rule!r} lacks one.")
    return rule
