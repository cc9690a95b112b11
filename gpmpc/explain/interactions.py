"""Which pairs of factors really interact."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from gpmpc.explain.support import unsupported
from gpmpc.explain.surface import Surface
from gpmpc.symbolic import Array

LEAST_SHARE = 0.01
SAMPLES, DRAWN_SAMPLES, DRAWS = 256, 64, 100


class Interaction(NamedTuple):
    """One pair's interaction in one output, as shares of that output's variance.

    Attributes:
        by_luck: What 99 % of the posterior's draws stay below, when the mean is taken out of them. NaN if the share
            was too small to ask.
    """

    pair: tuple[int, int]
    output: int
    share: float
    by_luck: float

    @property
    def is_real(self) -> bool:
        """Every draw has some interaction, so an interval that excludes zero would prove nothing."""
        return self.share > LEAST_SHARE and self.share > self.by_luck


def interactions(
    surface: Surface, box: Array, pairs: Sequence[tuple[int, int]], outputs: Sequence[int], seed: int
) -> list[Interaction]:
    """By mixed differences (Liu and Owen, 2006), which vanish exactly where two factors only add.

    A difference counts only if the data support all four of its corners, so that extrapolation cannot make one.
    """
    rng = np.random.default_rng(seed)
    unit = qmc.Sobol(2 * len(box), rng=rng).random(SAMPLES)
    first, second = (qmc.scale(half, *box.T) for half in np.hsplit(unit, 2))
    variances, found = surface(np.vstack([first, second])).var(axis=0), []
    for pair in pairs:
        corners = corners_of(pair, first, second)
        counted: np.ndarray = np.ones(SAMPLES, dtype=bool)
        if surface.data is not None:
            own = corners[..., pair].reshape(-1, 2)
            counted = unsupported(own, surface.data[:, pair]).reshape(4, -1).sum(axis=0) == 0
        shares, lucky = (
            _variance(surface(np.concatenate(corners)), counted) / variances,
            np.full(len(variances), np.nan),
        )
        if shares[outputs].max() > LEAST_SHARE:
            # Supported ones are taken first, and then stand for their share of all.
            few = np.argsort(~counted, kind="stable")[:DRAWN_SAMPLES]
            drawn = surface.deviations(np.concatenate(corners[:, few]), DRAWS, rng)
            spreads = [_variance(each, counted[few]) * counted.mean() / counted[few].mean() for each in drawn]
            lucky = np.quantile(spreads or [0 * variances], 0.99, axis=0) / variances
        found += [
            Interaction(pair, output, min(float(shares[output]), 1.0), float(lucky[output])) for output in outputs
        ]
    return found


def corners_of(pair: tuple[int, int], first: Array, second: Array) -> Array:
    """The `first` points, with neither of the pair, one, the other and both taken from the `second`."""
    swapped = [np.isin(np.arange(first.shape[1]), some) for some in (pair[:0], pair[:1], pair[1:], pair)]
    return np.array([np.where(which, second, first) for which in swapped])


def mixed_differences(values: Array) -> Array:
    """From the values at the `corners_of` some points, one corner after another."""
    neither, one, other, both = np.split(values, 4)
    return neither - one - other + both


def _variance(values: Array, counted: np.ndarray) -> Array:
    return np.mean(counted[:, None] * mixed_differences(values) ** 2, axis=0) / 4
