"""Choosing one output's order, dead times and GPs from its training rows.

Linear models are fitted first. GPs are grown on the best of each low order, in several places. The best by evidence
are tested on rows and inputs that they have not seen, and the best of those are distilled into one.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from gpmpc.data.faults import LONGEST_DEAD_TIME
from gpmpc.dynamics.fitting.draft import Design, Draft
from gpmpc.dynamics.fitting.series import Series
from gpmpc.dynamics.fitting.starts import Regressions, hard_limits, likely_delays

ORDERS = (1, 2, 3, 4, 6, 8)
LINEAR_STARTS = ((6, 0.0), (6, 0.01), (0, 1.0))
"""Passes of the first regression, and the observer's strength: from sensor noise alone to process noise alone."""

DESIGNS = (
    Design(inputs=True),
    Design(output=True),
    Design(inputs=True, output=True),
    Design("x"),
    Design("xu"),
    Design("x", output=True),
    Design("xu", output=True),
    Design("xu", inputs=True, output=True),
)
TEMPERS = ((2.0, 0.1), (1.5, 0.3), (3.0, 0.3), (2.0, 0.01), (3.5, 0.002))
"""A length scale, and the last observer's strength. The first is tried on every design, the others on the best."""

RETRIED, FINALISTS, COMMITTEE, PUPILS = 8, 16, 12, 4
PUPIL_WEIGHTS = 180
LEAST_MARGIN = 10

LINEAR_SLACK, CURVED_SLACK = 1.25, 2.0
"""How much worse than the leader's a member's free run may be. GPs err in different places, and so average well."""

STRAYED = 5.0
"""The states were white when the basis was laid along them, so a mean beyond this lies outside it."""

DELAY_CHARGE = 2.0
"""For each step of dead time, in −2 log evidence. Among few input moves, some long one always fits by chance."""

UNSEEN_WEIGHT = 40
"""What a factor of e in the error on unseen data counts for, in −2 log evidence."""

CLEAR_LEAD = 30
"""By how much GPs must lower the score, to be preferred to a linear response."""


class Fixed(NamedTuple):
    """What the caller has decided."""

    order: int | None = None
    delays: tuple[int, ...] | None = None
    designs: tuple[Design, ...] = DESIGNS


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fitted draft.

    Attributes:
        score: −2 log evidence, and once it is tested, a charge for its error on unseen data. Lower is better.
        bic: The same misfit, with a charge for the order alone.
        base: The linear draft that it was grown on.
    """

    draft: Draft
    score: float
    bic: float = 0.0
    base: Draft | None = None


class Committee(NamedTuple):
    """A committee's distilled response, and the best of its members.

    The first is no optimum of the data, so it cannot be fitted again without some rows. The second stands in there.
    """

    distilled: Draft
    leader: Draft


class Found(NamedTuple):
    """The best linear response, the best with GPs if any was tried, and by how much their score is lower."""

    linear: Committee
    curved: Committee | None
    advantage: float
    tried: str

    @property
    def best(self) -> Committee:
        """The linear one, unless it is clearly beaten."""
        return self.curved if self.curved and self.advantage >= CLEAR_LEAD else self.linear


class Search:
    """The search on a series with one output.

    Attributes:
        lead: The rows that every record gives up to the longest dead time tried, so that all are scored alike.
    """

    def __init__(self, series: Series, fixed: Fixed, pool: Executor) -> None:
        self._series, self._fixed, self._pool = series, fixed, pool
        given = series.given.shape[1]
        readings = np.isfinite(series.readings).sum()
        affordable = [
            order for order in ORDERS if order == 1 or (4 if order <= 3 else 20) * order * (2 + given) <= readings
        ]
        self._orders = [fixed.order] if fixed.order else affordable
        self._unseen = _with_unseen_inputs(series, 1600)
        self.lead = 0

    def run(self, *, gps: bool, insist: bool) -> Found:
        """Search. With `insist`, the GPs' response is finished even if it does not beat the linear one."""
        linear = self._plain()
        if not linear:
            raise LinAlgError("no linear response could be fitted")
        curved = self._curved(_bases(linear)) if gps else []
        tried = f"{len(linear)} linear responses up to order {self._orders[-1]} and {len(curved)} with GPs"
        if self._series.closed_loop:
            # Under feedback the best free run is the controller's inverse. So evidence alone ranks the candidates.
            linear, curved = linear[:1], curved[:1]
        else:
            linear, curved = (self._each(self._tested, zip(group[:FINALISTS])) for group in (linear, curved))
        plain = self._distilled(linear, LEAST_MARGIN)
        if not curved:
            return Found(plain, None, 0.0, tried)
        advantage = linear[0].score - curved[0].score
        # Scores are rough, and differ more the less linear the plant is. So the margin grows with it.
        margin = max(LEAST_MARGIN, 0.3 * advantage) if insist or advantage >= CLEAR_LEAD else 0
        return Found(plain, self._distilled(curved, margin), advantage, tried)

    def _plain(self) -> list[Candidate]:
        """Linear responses of every order, without dead times and with those that help."""
        if self._fixed.delays:
            return self._linears(list(product(self._orders, [self._fixed.delays])))
        none = (0,) * self._series.given.shape[1]
        likely = {order: likely_delays(self._series, order) for order in {min(order, 3) for order in self._orders}}
        shapes = list(
            dict.fromkeys((order, delays) for order in self._orders for delays in [none, *likely[min(order, 3)]])
        )
        linear = self._linears(shapes)
        ranked = list(dict.fromkeys((each.draft.response.order, each.draft.response.delays) for each in linear))
        helpful = [(order, delays) for at, (order, delays) in enumerate(ranked) if (order, none) not in ranked[:at]]
        # A short log cannot spare the rows of a dead time that did not help.
        spared = self.lead - max((max(delays) for _, delays in helpful), default=0)
        return self._linears(helpful) if spared * len(self._series.edges) > 0.04 * len(self._series) else linear

    def _linears(self, shapes: list[tuple[int, tuple[int, ...]]]) -> list[Candidate]:
        self.lead = max(max(delays) for _, delays in shapes)
        regressions = Regressions(self._series, self.lead)
        return self._each(self._linear, [(regressions, *shape, *start) for shape in shapes for start in LINEAR_STARTS])

    def _curved(self, bases: list[Draft]) -> list[Candidate]:
        limits = dict.fromkeys([hard_limits(self._series), Design().limits])
        variants = list(product(limits, TEMPERS))

        def varied(base: Draft | None, design: Design, variant: int) -> tuple:
            clip, (lengthscale, strength) = variants[variant]
            return base, replace(design, limits=clip, lengthscale=lengthscale), strength

        first = self._each(self._grown, (varied(base, design, 0) for base in bases for design in self._fixed.designs))
        again = [varied(each.base, each.draft.design, at) for each in first[:RETRIED] for at in range(1, len(variants))]
        return sorted(first + self._each(self._grown, again), key=lambda each: each.score)

    def _each(self, fit: Callable[..., Candidate], cases: Iterable[tuple]) -> list[Candidate]:
        """The candidates that could be fitted, the best first."""

        def attempt(case: tuple) -> Candidate | None:
            # A poor start may overflow, which only takes it out of the race.
            try:
                with np.errstate(all="ignore"):
                    return fit(*case)
            except LinAlgError:
                return None

        fitted = [each for each in self._pool.map(attempt, cases) if each and np.isfinite(each.score)]
        return sorted(fitted, key=lambda each: each.score)

    def _linear(
        self, regressions: Regressions, order: int, delays: tuple[int, ...], passes: int, strength: float
    ) -> Candidate:
        start = regressions.fit(order, delays, passes).state_space()
        draft = Draft.linear(self._series.delayed(delays, self.lead), delays, *start)
        draft = draft.redesigned(Design(), spread=10).observed(strength).train(2, 10)
        return _weighed(draft.redesigned(Design()).observed(strength).train(1, 4))

    def _grown(self, base: Draft, design: Design, strength: float) -> Candidate:
        # The states' path changes as the GPs learn, so their bases are laid anew twice.
        draft = base.redesigned(design).observed(1.0).train(2, 6)
        draft = draft.redesigned(design).observed(0.01).train(1, 6).observed(0.0).train(2, 8)
        return replace(_weighed(draft.redesigned(design).observed(strength).train(3, 8)), base=base)

    def _tested(self, candidate: Candidate) -> Candidate:
        """Charge for free runs through held-out blocks, and for the posterior's spread under new inputs."""
        draft, errors = candidate.draft, []
        for fold in draft.series.folds():
            blind = draft.without(fold.hidden).observed(0.03, draft.series.without(fold.hidden))
            errors.append((draft.series.readings - blind.run().predictions)[fold.tested])
        unseen = self._moved(draft, self._unseen)
        slopes = unseen.jacobian(unseen.run())[len(draft.series) :, 0, : len(draft.weights)]
        variance = np.nanmean(np.concatenate(errors) ** 2) + np.sum((slopes @ draft.belief().root.T) ** 2) / len(slopes)
        return replace(candidate, score=candidate.score + UNSEEN_WEIGHT * np.log(variance + 1e-18) / 2)

    def _distilled(self, ranked: list[Candidate], margin: float) -> Committee:
        """One response that imitates the mean of all within `margin` of the best, which errs less than they do."""
        leader = ranked[0].draft
        # A good observer can hide a poor free run, which would spoil the mean.
        tolerated = (LINEAR_SLACK if leader.response.is_linear else CURVED_SLACK) * _free_run_error(leader)
        close = [each.draft for each in ranked[:COMMITTEE] if each.score <= ranked[0].score + margin]
        committee = [draft for draft in close if _free_run_error(draft) <= tolerated]
        if len(committee) <= 1:
            return Committee(leader, leader)
        unseen = _with_unseen_inputs(self._series, 4000)
        members = [self._moved(draft, unseen) for draft in committee]
        mean = np.mean([member.run().predictions for member in members], axis=0)

        def imitating(member: Draft) -> Candidate:
            pupil = member.on(replace(member.series, readings=mean), member.first_states)
            pupil = pupil.redesigned(replace(member.design, most_weights=PUPIL_WEIGHTS))
            pupil = pupil.observed(0.01).train(1, 8).observed(0.0).train(2, 10)
            return Candidate(pupil, float(np.mean(pupil.errors() ** 2)))

        pupils = [each for each in self._each(imitating, zip(members[:PUPILS])) if not _has_strayed(each.draft)]
        best = self._moved(pupils[0].draft, self._series).observed(leader.strength) if pupils else leader
        return Committee(best if _free_run_error(best) <= tolerated else leader, leader)

    def _moved(self, draft: Draft, series: Series) -> Draft:
        return draft.on(series.delayed(draft.response.delays, self.lead), draft.first_states)


def _has_strayed(draft: Draft) -> bool:
    """Whether training has carried the states away from their GP's basis, which leaves that GP without effect."""
    return bool(draft.response.basis.size and np.abs(draft.run().states.mean(axis=0)).max() > STRAYED)


def _free_run_error(draft: Draft) -> float:
    return float(np.sqrt(np.nanmean(draft.observed(0.0).errors() ** 2)))


def _weighed(draft: Draft) -> Candidate:
    misfit, complexity = draft.evidence()
    response, per_choice = draft.response, 2 * np.log(np.isfinite(draft.series.readings).sum())
    if draft.series.closed_loop:
        # A further state can mimic a dead time here, and a controller that overlooks one oscillates. So states are
        # charged as by BIC, and a dead time only as one choice among those tried.
        misfit += 2 * np.log(LONGEST_DEAD_TIME) * np.count_nonzero(response.delays)
        complexity += per_choice / 2 * response.order * (len(response.delays) + 1)
    else:
        misfit += per_choice * np.count_nonzero(response.delays) + DELAY_CHARGE * sum(response.delays)
    return Candidate(draft, misfit + complexity, misfit + per_choice * response.order * (len(response.delays) + 2))


def _bases(linear: list[Candidate]) -> list[Draft]:
    """The best of each low order and of all, and the best without a dead time, which may only mimic a nonlinearity."""
    ranked = [each.draft for each in sorted(linear, key=lambda each: (not each.draft.strength, each.bic))]
    bases = []
    for order in sorted({1, 2, 3, ranked[0].response.order}):
        own = [draft for draft in ranked if draft.response.order == order]
        bases += own[:1] + [draft for draft in own if order in (2, 3) and not any(draft.response.delays)][:1]
    return list(dict.fromkeys(bases))


def _with_unseen_inputs(series: Series, most_rows: int) -> Series:
    """The series, with its last record continued by pieces of each given signal in a new order, half reversed."""
    rng, rows, length = np.random.default_rng(0), min(most_rows, 4 * len(series)), max(len(series) // 6, 10)
    columns = []
    for values in series.given.T:
        column = [values[-1]]
        while len(column) < rows:
            starts = rng.integers(len(values) - length // 2, size=6)
            pieces = [values[start : start + length][:: rng.choice([1, -1])] for start in starts]
            # The piece that joins most smoothly keeps a smooth signal smooth.
            column.extend(min(pieces, key=lambda piece: abs(piece[0] - column[-1])))
        columns.append(column[:rows])
    readings = np.pad(series.readings, [(0, rows), (0, 0)], constant_values=np.nan)
    return Series(
        readings, np.vstack([series.given, np.transpose(columns)]), np.append(series.edges[:-1], len(readings))
    )
