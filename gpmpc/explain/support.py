"""Where the data are, and how their signals move together."""

from itertools import combinations

import numpy as np
import pandas as pd

from gpmpc.symbolic import Array

CORRELATED = 0.5


def unsupported(points: Array, data: Array) -> np.ndarray:
    """Whether each point lies outside the data's ranges, or further out than 99 % of them by Mahalanobis's distance."""
    center, spread = data.mean(axis=0), np.where(np.ptp(data, axis=0) > 0, data.std(axis=0), 1)
    own, theirs = (data - center) / spread, (points - center) / spread
    precision = np.linalg.inv(own.T @ own / len(own) + 1e-9 * np.eye(len(center)))
    reached, distances = (np.sum(each @ precision * each, axis=1) for each in (own, theirs))
    margin = 0.02 * np.ptp(data, axis=0)
    outside = (points < data.min(axis=0) - margin) | (points > data.max(axis=0) + margin)
    return outside.any(axis=1) | (distances > np.quantile(reached, 0.99))


def correlated_pairs(data: pd.DataFrame) -> pd.Series:
    """The correlation of each pair of columns that is far from independent."""
    values = data.corr().to_numpy()[np.triu_indices(data.shape[1], 1)]
    pairs = pd.Series(values, pair_index(list(combinations(data.columns, 2))), float, "correlation")
    return pairs[pairs.abs() > CORRELATED]


def pair_index(pairs: list[tuple[str, str]]) -> pd.MultiIndex:
    """An index by pair, which may be empty."""
    return pd.MultiIndex.from_tuples(pairs, names=["input", "with"])
