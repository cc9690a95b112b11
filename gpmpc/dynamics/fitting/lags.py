"""Which past values a lagged model looks at, and how the data choose them."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from gpmpc.data.faults import LONGEST_DEAD_TIME
from gpmpc.dynamics.fitting.series import Series
from gpmpc.dynamics.memory import Tap
from gpmpc.symbolic import Array

MOST_LAGS = 4
ROWS_PER_REGRESSOR = 5

DELAY_EVIDENCE = 0.15
"""A dead time must also cut the log of the error's variance by this much.

A linear fit leaves a nonlinear plant's residuals correlated, and some old input then matches them by chance.
"""


class Lags(NamedTuple):
    """Each output's change depends on `depth` values of every signal.

    Attributes:
        delays: For each output and given signal, the dead time: the age of the newest value used.
    """

    depth: int
    delays: tuple[tuple[int, ...], ...]

    def taps(self, output: int) -> tuple[Tap, ...]:
        """The regressors of one output."""
        return tuple(_taps(self.depth, len(self.delays), self.delays[output]))


def tapped(series: Series, taps: Sequence[Tap]) -> tuple[Array, np.ndarray]:
    """A column per tap, for every row that has them all, and those rows' positions. Age −1 is that row itself."""
    signal, age = np.array(taps).T
    rows = series.rows_after(age.max() + 1)
    values = np.hstack([series.readings, series.given])[rows[:, None] - 1 - age, signal]
    complete = np.isfinite(values).all(axis=1)
    return values[complete], rows[complete]


def usable_rows(series: Series, lags: int, delay: int) -> int:
    """How many rows have all readings over their lags, and their record's given signals over the dead time too."""
    outputs = series.readings.shape[1]
    return len(tapped(series, [*product(range(outputs), range(-1, lags)), (outputs, lags - 1 + delay)])[1])


def needed_rows(series: Series, lags: int) -> int:
    """How many usable rows a fit with these lags needs."""
    return ROWS_PER_REGRESSOR * lags * (series.readings.shape[1] + series.given.shape[1])


def choose_lags(series: Series, delays: Sequence[int] | None) -> Lags:
    """The lags, and unless they are given the dead times, with the least BIC for a linear model."""
    outputs, given = series.readings.shape[1], series.given.shape[1]

    def affordable(lags: int, delay: int) -> bool:
        return usable_rows(series, lags, delay) >= needed_rows(series, lags)

    fixed = max(delays or [0])
    most_lags = max(lags for lags in range(1, MOST_LAGS + 1) if lags == 1 or affordable(lags, fixed))
    # All candidates are scored on the same rows, so the search for dead times may cost a fifth of them.
    least_rows = max(0.8 * usable_rows(series, most_lags, 0), needed_rows(series, most_lags))
    searched = [
        delay
        for delay in range(LONGEST_DEAD_TIME + 1)
        if not delay or usable_rows(series, most_lags, delay) >= least_rows
    ]
    scores = _LinearScores(series, most_lags, max(searched) if delays is None else fixed)

    def best_delays(lags: int, output: int) -> tuple[int, ...]:
        best = tuple(delays or [0] * given)
        # One signal at a time, and twice over, since each choice sharpens the others.
        for _, signal in product(range(2 if delays is None else 0), range(len(best))):
            trials = [(*best[:signal], delay, *best[signal + 1 :]) for delay in searched]
            best = min(trials, key=lambda trial: scores.bic(output, lags, trial))
        return best

    candidates = [
        Lags(lags, tuple(best_delays(lags, output) for output in range(outputs))) for lags in range(1, most_lags + 1)
    ]
    return min(
        candidates,
        key=lambda lags: sum(scores.bic(output, lags.depth, own) for output, own in enumerate(lags.delays)),
    )


def _taps(lags: int, outputs: int, delays: Sequence[int]) -> list[Tap]:
    return [(signal, delay + age) for signal, delay in enumerate([0] * outputs + list(delays)) for age in range(lags)]


class _LinearScores:
    """Least-squares fits on any choice of taps, all from one covariance matrix."""

    def __init__(self, series: Series, lags: int, delay: int) -> None:
        outputs = series.readings.shape[1]
        taps = [
            *product(range(outputs), range(-1, lags)),
            *product(range(outputs, outputs + series.given.shape[1]), range(lags + delay)),
        ]
        values, _ = tapped(series, taps)
        self._outputs, self._rows, self._columns = outputs, len(values), {tap: at for at, tap in enumerate(taps)}
        # The ridge keeps rounding error from deciding between fits that are exact.
        self._covariance = np.cov(values, rowvar=False) + 1e-10 * np.eye(len(taps))

    def bic(self, output: int, lags: int, delays: Sequence[int]) -> float:
        used = [self._columns[tap] for tap in [*_taps(lags, self._outputs, delays), (output, -1)]]
        residual_std = np.linalg.cholesky(self._covariance[np.ix_(used, used)])[-1, -1]
        # A dead time is the best of many tries, so it counts as two parameters.
        per_delay = 2 * np.log(self._rows) + DELAY_EVIDENCE * self._rows
        misfit = 2 * self._rows * np.log(residual_std)
        return float(misfit + np.log(self._rows) * len(used) + per_delay * np.count_nonzero(delays))
