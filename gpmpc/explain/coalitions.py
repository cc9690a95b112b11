"""Shapley values and interaction values, from the worth of every coalition."""

from functools import cache
from math import comb
from typing import NamedTuple

import numpy as np

from gpmpc.symbolic import Array


class Attribution(NamedTuple):
    """By row: each factor's value, and if they were asked for, the Shapley-Taylor index of each pair.

    Attributes:
        base: The mean prediction over the background.
    """

    base: float
    values: Array
    pairs: Array | None

    def __add__(self, other: "Attribution") -> "Attribution":  # type: ignore[override]
        pairs = None if self.pairs is None or other.pairs is None else self.pairs + other.pairs
        return Attribution(self.base + other.base, self.values + other.values, pairs)

    def interaction_values(self) -> Array:
        """As in shap's exact explainer: a pair's two cells share its index, and a row sums to its factor's value."""
        assert self.pairs is not None
        unit = np.eye(self.values.shape[1])
        halves = self.pairs * (1 - unit) / 2
        return halves + unit * (self.values - halves.sum(axis=2))[:, None]


@cache
def memberships(factors: int) -> np.ndarray:
    """A row for each coalition, which says who is in it. The first factor changes fastest."""
    return (np.arange(2**factors)[:, None] >> np.arange(factors)) % 2 == 1


def from_worths(worths: Array, pairs: bool) -> Attribution:
    """From a row for each point, with a column for each of the `memberships`."""
    factors = worths.shape[1].bit_length() - 1
    members = memberships(factors).astype(int)
    signs, others = 2 * members - 1, members.sum(axis=1, keepdims=True) - members
    values = worths @ (signs * _weights(factors - 1)[others])
    if not pairs:
        return Attribution(float(worths[0, 0]), values, None)
    rest = np.maximum(others[:, :, None] - members[:, None, :], 0)
    weights = 2 * signs[:, :, None] * signs[:, None, :] * _weights(factors - 1)[rest]
    return Attribution(float(worths[0, 0]), values, np.tensordot(worths, weights, 1))


def _weights(others: int) -> Array:
    """The chance that a given set of each size comes first, in a random order of so many others and one more."""
    return np.array([1 / ((others + 1) * comb(others, size)) for size in range(others + 1)])
