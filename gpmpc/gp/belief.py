"""What is known about a set of weights, measured against their prior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpmpc.data.signals import freeze_arrays
from gpmpc.symbolic import Array


@dataclass(frozen=True, eq=False)
class Belief:
    """The weights' error is `prior_rootᵀ ξ`, where ξ is white under the prior, and now has this `covariance`."""

    prior_root: Array
    covariance: Array

    def __post_init__(self) -> None:
        freeze_arrays(self, "prior_root", "covariance")
        if self.covariance.shape != (len(self.prior_root),) * 2:
            raise ValueError("the weights' covariance does not match their prior")

    @classmethod
    def from_information(cls, precision: Array, information: Array) -> "Belief":
        """From the prior's inverse covariance, and what the data add to it."""
        prior_root = np.linalg.inv(np.linalg.cholesky(precision))
        gained, axes = np.linalg.eigh(prior_root @ information @ prior_root.T)
        return cls(prior_root, axes / (1 + np.abs(gained)) @ axes.T)

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.prior_root.shape[1]

    @cached_property
    def root(self) -> Array:
        """S, such that SᵀS is the weights' covariance."""
        return square_root(self.covariance) @ self.prior_root


def square_root(matrix: Array) -> Array:
    """S, such that SᵀS is this symmetric matrix. Eigenvalues that rounding made negative count by their size."""
    values, axes = np.linalg.eigh(matrix)
    return (axes * np.sqrt(np.abs(values))).T


def whitening(gram: Array) -> tuple[Array, Array]:
    """W and V, with W × gram × Wᵀ = I and VᵀV = gram, in the directions that the gram matrix resolves."""
    values, axes = np.linalg.eigh(gram)
    resolved = values > 1e-14 * values[-1]
    roots, axes = np.sqrt(values[resolved]), axes[:, resolved]
    return (axes / roots).T, (axes * roots).T
