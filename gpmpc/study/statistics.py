"""Means and differences over seeds, with their intervals."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gpmpc.symbolic import Array

RESAMPLES = 2000
LEAST_TO_RESAMPLE = 8
"""Resamples of fewer values too often have next to no spread, which makes the bootstrap's interval endless."""


class Estimate(NamedTuple):
    """A mean over seeds, with its 95 % interval. With one seed the interval is NaN."""

    mean: float
    low: float
    high: float


def paired_difference(first: pd.Series, second: pd.Series) -> Estimate:
    """`first − second`, paired by their index, over the seeds that both have."""
    return mean_interval((first - second).to_numpy())


def mean_interval(values: Array) -> Estimate:
    """The symmetric bootstrap-t interval (Hall, 1988), but never narrower than Student's. NaN is left out.

    The more usual percentile interval calls equal controllers different far too often with few seeds.
    """
    values = values[~np.isnan(values)]
    if (count := len(values)) < 2:
        return Estimate(float(values[0]) if count else math.nan, math.nan, math.nan)
    mean, error, width = float(values.mean()), values.std(ddof=1) / math.sqrt(count), stdtrit(count - 1, 0.975)
    if count >= LEAST_TO_RESAMPLE and error:
        rng, batches = np.random.default_rng(0), 1 + count // 100
        ratios = [_studentised(rng.choice(values - mean, (RESAMPLES // batches + 1, count))) for _ in range(batches)]
        width = max(width, np.quantile(np.concatenate(ratios), 0.95))
    return Estimate(mean, mean - float(width * error), mean + float(width * error))


def _studentised(resamples: Array) -> Array:
    """Resamples that are all one value say nothing of the spread, as happens with counts."""
    resamples = resamples[np.ptp(resamples, axis=1) > 0]
    return np.abs(resamples.mean(axis=1)) * math.sqrt(resamples.shape[1]) / resamples.std(axis=1, ddof=1)
