"""Which past values a lagged model looks at, and how the data choose them.

Signals are numbered: first the outputs, then the inputs and the disturbances, which are called given.
"""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from gpmpc.gp.conditioning import spread_rows
from gpmpc.symbolic import Array

MOST_LAGS = 4
MOST_DELAY = 30
MOST_SEARCH_ROWS = 5000
ROWS_PER_REGRESSOR = 5

DELAY_EVIDENCE = 0.15
"""A dead time must also cut the log of the error's variance by this much.

A linear fit leaves a nonlinear plant's residuals correlated, and some old input then matches them by chance.
"""

Tap = tuple[int, int]
"""A signal, and how many steps old its value is."""


@dataclass(frozen=True)
class Memory:
    """Each output's change depends on `lags` values of every signal.

    Attributes:
        delays: For each output and given signal, the dead time: the age of the newest value used.
    """

    lags: int
    delays: tuple[tuple[int, ...], ...]

    @property
    def span(self) -> int:
        """How many rows it takes to fill the memory."""
        return self.lags + max(map(max, self.delays))

    def taps(self, output: int) -> list[Tap]:
        """The regressors of one output."""
        return _taps(self.lags, len(self.delays), self.delays[output])

    @cached_property
    def layout(self) -> list[Tap]:
        """The entries of (x, u, d), which begin with the latest outputs."""
        outputs = len(self.delays)
        longest = dict(enumerate(map(max, zip(*self.delays, strict=True)), outputs))
        return [
            *((signal, age) for age in range(self.lags) for signal in range(outputs)),
            *((signal, age) for signal, delay in longest.items() for age in range(1, delay + self.lags)),
            *((signal, 0) for signal in longest),
        ]


def usable_rows(records: Sequence[Sized], span: int) -> int:
    """How many rows have `span` rows before them in their record."""
    return sum(max(len(record) - span, 0) for record in records)


def tapped(records: Sequence[Array], taps: Sequence[Tap], span: int, most: int | None = None) -> Array:
    """A column per tap, and a row for each usable row, or for `most` of them. Age −1 is that row itself."""
    ends = np.cumsum([len(record) for record in records])
    now = np.concatenate(
        [np.arange(end - len(record) + span - 1, end - 1) for record, end in zip(records, ends, strict=True)]
    )
    signal, age = np.array(taps).T
    return np.vstack(records)[now[spread_rows(len(now), most or len(now)), None] - age, signal]


def choose_memory(records: Sequence[Array], outputs: int, delays: Sequence[int] | None) -> Memory:
    """The lags, and unless they are given the dead times, with the least BIC for a linear model."""
    signals = records[0].shape[1]

    def affordable(lags: int, delay: int) -> bool:
        return usable_rows(records, lags + delay) >= ROWS_PER_REGRESSOR * signals * lags

    fixed = max(delays or [0])
    most_lags = max(lags for lags in range(1, MOST_LAGS + 1) if affordable(lags, fixed))
    # All candidates are scored on the same rows, so the search for dead times may cost a fifth of them.
    least_rows = 0.8 * usable_rows(records, most_lags)
    searched = [
        d
        for d in range(MOST_DELAY + 1)
        if affordable(most_lags, d) and usable_rows(records, most_lags + d) >= least_rows
    ]
    scores = _LinearScores(records, outputs, most_lags, max(searched) if delays is None else fixed)

    def best_delays(lags: int, output: int) -> tuple[int, ...]:
        best = tuple(delays or [0] * (signals - outputs))
        # One signal at a time, and twice over, since each choice sharpens the others.
        for _, given in product(range(2 if delays is None else 0), range(len(best))):
            trials = [(*best[:given], delay, *best[given + 1 :]) for delay in searched]
            best = min(trials, key=lambda trial: scores.bic(output, lags, trial))
        return best

    candidates = [
        Memory(lags, tuple(best_delays(lags, output) for output in range(outputs))) for lags in range(1, most_lags + 1)
    ]
    return min(
        candidates,
        key=lambda memory: sum(scores.bic(output, memory.lags, own) for output, own in enumerate(memory.delays)),
    )


def _taps(lags: int, outputs: int, delays: Sequence[int]) -> list[Tap]:
    return [(signal, delay + age) for signal, delay in enumerate([0] * outputs + list(delays)) for age in range(lags)]


class _LinearScores:
    """Least-squares fits on any choice of taps, all from one covariance matrix."""

    def __init__(self, records: Sequence[Array], outputs: int, lags: int, delay: int) -> None:
        taps = [
            *product(range(outputs), range(-1, lags)),
            *product(range(outputs, records[0].shape[1]), range(lags + delay)),
        ]
        values = tapped(records, taps, lags + delay, MOST_SEARCH_ROWS)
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
