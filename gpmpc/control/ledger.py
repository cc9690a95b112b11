"""Setting what each plan predicted against what was then read, for the back-off rules to learn from."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpmpc.control.backoff import Adaptive, BackOffRule, RuleMaker, Stake
from gpmpc.control.chance import MEASURES, Chance, Constraint
from gpmpc.control.observer import RECALL
from gpmpc.control.problem import NEGLIGIBLE, Problem
from gpmpc.control.upsets import Position, Upsets
from gpmpc.dynamics.calibration import REFERENCE, gaussian_width
from gpmpc.errors import SettingsError

DEEP = 3.0
"""So many standard deviations are more than noise."""

PATIENCE = 10
"""A slow plant is returning to its limit if, at the plan's pace, it gets there within so many horizons."""

BLIND = 0.5
"""The largest back-off, in spreads, before a first reading. The true spread would slam the inputs to their bounds."""


class Claim(NamedTuple):
    """What one plan said, by side of a limit. Means and spreads are those of the first step that it could affect.

    `unreachable`, `final_means` and `back_offs` are those of its last step. Only the limits are in physical units.
    """

    limits: list[float]
    means: list[float]
    stds: list[float]
    multipliers: list[float]
    unreachable: list[bool]
    final_means: list[float]
    back_offs: list[float]


class Account:
    """One constraint's rules, and the stretch of steps that its risk is counted over."""

    def __init__(self, constraint: Constraint, first: int, problem: Problem, make_rule: RuleMaker) -> None:
        self._steps, self._problem = constraint.steps, problem
        self.rules: list[BackOffRule] = []
        self._rows: list[list[int]] = []
        self._upsets: list[Upsets] = []
        total = constraint.steps * sum(member.risk for member in constraint.members)
        for position, member in enumerate(constraint.members, first):
            self._rows.append([row for row, side in enumerate(problem.sides) if side.chance == position])
            share = constraint.risk * member.risk / total / len(member.sides)
            self.rules.append(_checked(make_rule(self._stake(member, position, constraint.risk, share))))
            sides = len(member.sides)
            self._upsets.append(Upsets(sides, sides * share, tail_mean=member.measure == "cvar"))
        self._predicted = [problem.sides[rows[0]].quantity for rows in self._rows]
        self._scales = np.column_stack([problem.signals.center, problem.signals.spread])[self._predicted].tolist()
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
        # The limits in force when the values were read. The present step's are in the workspace.
        then = _claim(claims, age) if age else None
        limits = then.limits if then else self._problem.space["limits"].tolist()
        was_isolated = any(upsets.isolated for upsets in self._upsets)
        verdicts = [self._verdict(member, values, limits, claim, latest) for member, claim in enumerate(earlier)]
        scores, crossings, unreachable = zip(*verdicts, strict=True)
        # Three things say nothing about the back-off, and would wind it up or down: an upset that does not recur,
        # a limit that not even the plan's mean could reach, and a limit that was slack.
        if not (was_isolated and any(upsets.isolated for upsets in self._upsets)):
            crossed = any(crossings)
            slack = not crossed and all(latest.multipliers[row] < NEGLIGIBLE for rows in self._rows for row in rows)
            outcome = None if slack or any(unreachable) else self._stretch_with(crossed)
            for rule, score in zip(self.rules, scores, strict=True):
                rule.observe(score, outcome)
        self._publish()

    def _verdict(
        self, member: int, values: Sequence[float], limits: list[float], claim: Claim, latest: Claim
    ) -> tuple[float, bool, bool]:
        """One limit's score, whether it was crossed, and whether that could not be helped. Follows its upsets too."""
        sides, rows, (center, spread) = self._problem.sides, self._rows[member], self._scales[member]
        value, nearer = values[self._predicted[member]], rows[0]
        row, mean, std = nearer, center + spread * claim.means[nearer], spread * claim.stds[nearer]
        if len(rows) > 1:
            nearer, row = (max(rows, key=lambda row: sides[row].sign * (at - limits[row])) for at in (mean, value))
        crossed = sides[row].sign * (value - limits[row]) > 0
        # What a prediction holds certain has no scale for a rule to correct.
        score = 0.0
        if std:
            score = sides[nearer].sign * (value - mean) / std
            self._follow_upsets(member, value, limits, std, latest)
        return score, crossed, crossed and latest.unreachable[row]

    def _follow_upsets(self, member: int, value: float, limits: list[float], std: float, latest: Claim) -> None:
        center, spread = self._scales[member]
        positions = []
        for row in self._rows[member]:
            sign = self._problem.sides[row].sign
            planned = sign * (latest.limits[row] - center - spread * latest.final_means[row])
            progress = sign * spread * (latest.means[row] - latest.final_means[row])
            returning = progress > max(DEEP * std, -planned / PATIENCE)
            position = Position(
                beyond=sign * (value - limits[row]),
                planned=planned,
                back_off=spread * latest.back_offs[row],
                out_of_reach=latest.unreachable[row] and not returning,
            )
            positions.append(position)
        rule, upsets = self.rules[member], self._upsets[member]
        if isinstance(rule, Adaptive):
            usual, most = rule.noise_range
            upsets.observe(positions, usual * std, most * std)
            needed = upsets.back_off
            rule.floor = -math.inf if needed is None else needed / std
        else:
            upsets.observe(positions, rule.factor * std, (rule.factor + max(DEEP, 2 * rule.factor)) * std)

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
            back_offs = space["back_offs"][:, -1].tolist()
            ends = zip(space["excess"][:, -1].tolist(), back_offs, strict=True)
            claim = Claim(
                space["limits"].tolist(),
                space["trajectory"][self._means].tolist(),
                space["stds"][self._stds].tolist(),
                list(map(max, space["multipliers"].tolist())),
                [excess > max(back_off, NEGLIGIBLE) for excess, back_off in ends],
                space["trajectory"][self._means[0], -1].tolist(),
                back_offs,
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
