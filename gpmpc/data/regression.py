"""Linear regression of a time series on windows of past values (ARX), with its F tests and step responses."""

from collections.abc import Mapping

import numpy as np
from scipy.signal import lfilter
from scipy.special import fdtrc

from gpmpc.symbolic import Array

RIDGE = 1e-9
"""For each row. It gives collinear regressors a very large variance, where they would have no solution."""


class Lags:
    """Windows of lags, each from one of the `edges` up to the next. A regressor is a signal's mean over a window.

    Args:
        edges: In rising order.
        rows: The rows to be explained.
        age: Each row's position in its record. A signal is taken to have rested before its record began.
    """

    def __init__(self, edges: np.ndarray, rows: np.ndarray, age: np.ndarray) -> None:
        self.edges = edges
        self.rows = rows
        self._lagged_rows = rows - np.minimum(np.arange(edges[-1])[:, None], age[rows])

    def of(self, signal: Array) -> Array:
        """A column for each window."""
        return np.add.reduceat(signal[self._lagged_rows], self.edges[:-1]).T / np.diff(self.edges)

    def weights(self, steps: int) -> Array:
        """Each window's weights (rows) on the lags from zero on (columns)."""
        lags = np.arange(steps)
        return ((self.edges[:-1, None] <= lags) & (lags < self.edges[1:, None])) / np.diff(self.edges)[:, None]


class Regression:
    """Least squares of one standardised signal on a constant and on the lags of several.

    Args:
        values: A column for each signal.
        target: The column that is explained. Its own lags are regressors too.
        lags: By column, those of each signal that is a regressor. All have the same rows.
        least_variance: A residual variance below this counts as this.
    """

    def __init__(self, values: Array, target: int, lags: Mapping[int, Lags], least_variance: float = 1e-12) -> None:
        self._target = target
        self._lags = lags
        self._least_variance = least_variance
        self._values = values[lags[target].rows, target]
        blocks = [own.of(values[:, signal]) for signal, own in lags.items()]
        self._table = np.column_stack([np.ones(len(self._values)), *blocks])
        self._signals = np.repeat([-1, *lags], [1, *(block.shape[1] for block in blocks)])
        self._gram = self._table.T @ self._table + RIDGE * (len(self._values) + 1) * np.eye(len(self._signals))

    def variance(self, without: int | None = None) -> float:
        """That of the residuals, or what it would be without one signal."""
        kept = self._signals != without
        residuals = self._residuals(self._values, kept)
        freedom = max(len(residuals) - int(kept.sum()), 1)
        return max(float(residuals @ residuals) / freedom, self._least_variance)

    def p_value(self, signal: int) -> float:
        """Of the hypothesis that this signal's lags tell nothing that the other regressors do not."""
        return self._f_test(self._signals != signal, self._table[:, self._signals == signal])

    def p_value_of_adding(self, regressors: Array) -> float:
        """Of the hypothesis that the lags of a further signal tell nothing more."""
        return self._f_test(np.ones(len(self._signals), dtype=bool), regressors)

    def step_response(self, signal: int, steps: int) -> tuple[Array, Array]:
        """s = B(q) / A(q) × step, for A(q) target = B(q) signal + …, and its standard error by the delta method."""
        own, cause = self._signals == self._target, self._signals == signal
        own_weights = self._lags[self._target].weights(steps)
        coefficients = np.linalg.solve(self._gram, self._values @ self._table)
        denominator = np.r_[1, -(coefficients[own] @ own_weights)[1:]]
        slopes = np.zeros((len(coefficients), steps))
        slopes[cause] = lfilter([1], denominator, self._lags[signal].weights(steps).cumsum(axis=1))
        response = coefficients @ slopes
        slopes[own] = [lfilter(weights, denominator, response) for weights in own_weights]
        variances = self.variance() * np.sum(slopes * np.linalg.solve(self._gram, slopes), axis=0)
        return response, np.sqrt(np.abs(variances))

    def _residuals(self, values: Array, kept: np.ndarray) -> Array:
        table = self._table[:, kept]
        return values - table @ np.linalg.solve(self._gram[np.ix_(kept, kept)], table.T @ values)

    def _f_test(self, kept: np.ndarray, added: Array) -> float:
        """The least p-value of each added lag alone and of all lags up to each, with Bonferroni's correction."""
        rows, count = added.shape
        residuals = self._residuals(np.column_stack([added, self._values]), kept)
        products = residuals.T @ residuals
        subsets = [[lag] for lag in range(count)] + [list(range(lag + 1)) for lag in range(1, count)]
        least = 1.0
        for subset in subsets:
            if (freedom := rows - kept.sum() - len(subset)) > 0:
                gram = products[np.ix_(subset, subset)] + 10 * RIDGE * rows * np.eye(len(subset))
                explained = products[-1, subset] @ np.linalg.solve(gram, products[-1, subset])
                variance = max((products[-1, -1] - explained) / freedom, self._least_variance)
                least = min(least, fdtrc(len(subset), freedom, explained / len(subset) / variance))
        return least * len(subsets)
