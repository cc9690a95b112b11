"""Saltelli's design, and SALib's estimators on it, for many sets of values at once.

SALib's own `sample` and `analyze` give the same, but loop over every point in Python.
"""

import numpy as np
from SALib.analyze.sobol import first_order, second_order, total_order
from scipy.stats import qmc, t

from gpmpc.symbolic import Array

GROUPS, LEAST_GROUP = 64, 16


def design(box: Array, samples: int, seed: int) -> Array:
    """For each sample: a point A, A with each factor from B, B with each factor from A, and the point B."""
    factors, (low, high) = len(box), box.T
    a, b = np.split(qmc.Sobol(2 * factors, seed=seed).random(samples)[:, None], 2, axis=2)
    own = np.eye(factors, dtype=bool)
    from_b = np.vstack([np.zeros(factors, dtype=bool), own, ~own, np.ones(factors, dtype=bool)])
    return (low + (high - low) * np.where(from_b, b, a)).reshape(-1, factors)


def estimates(values: Array) -> Array:
    """The first-order, total and second-order indices (rows) from values by place in the design, sample and set."""
    values = (values - values.mean(axis=(0, 1))) / values.std()
    a, b, (a_with_b, b_with_a) = values[0], values[-1], np.split(values[1:-1], 2)
    singles = [estimator(a, crossed, b) for estimator in (first_order, total_order) for crossed in a_with_b]
    pairs = zip(*np.triu_indices(len(a_with_b), 1), strict=True)
    return np.array(singles + [second_order(a, a_with_b[j], a_with_b[k], b_with_a[j], b) for j, k in pairs])


def sampling_error(values: Array, rng: np.random.Generator) -> Array:
    """Half of each estimate's 95 % interval, from its scatter over random groups of the samples (columns)."""
    groups = min(GROUPS, values.shape[1] // LEAST_GROUP)
    scattered = estimates(rng.permutation(values, axis=1).reshape(len(values), -1, groups))
    return t.ppf(0.975, groups - 1) * scattered.std(axis=1, ddof=1) / groups**0.5
