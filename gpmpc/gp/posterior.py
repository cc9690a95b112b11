"""The one form that every fitted GP takes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpmpc.data.archive import Tree
from gpmpc.data.signals import freeze_arrays
from gpmpc.gp.belief import Belief, square_root, whitening
from gpmpc.gp.kernels import Kernel, Matrix, algebra_of, kernel_from_tree
from gpmpc.symbolic import Array

NOISE_FLOOR = 1e-6
"""The least noise variance, as a share of the target's variance."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """A GP with mean k(z, Z) w and latent variance k(z, z) − |R k(Z, z)|², in internal units.

    Attributes:
        basis: Z, one point per row.
        weights: w.
        factor: R.
        noise: The variance of a reading about the latent function.
        compression_error: The largest change in the mean that dropping points from the basis made at the
            training rows, in predictive standard deviations.
    """

    kernel: Kernel
    basis: Array
    weights: Array
    factor: Array
    noise: float
    compression_error: float = 0.0

    def __post_init__(self) -> None:
        freeze_arrays(self, "basis", "weights", "factor")

    @classmethod
    def from_tree(cls, tree: Tree) -> "Posterior":
        """The inverse of `dataclasses.asdict`."""
        posterior = cls(**{**tree, "kernel": kernel_from_tree(tree["kernel"])})
        # Parts that do not fit each other should fail now, and not in the first control step.
        posterior.moments(posterior.basis[:1].T)
        return posterior

    def moments(self, points: Matrix) -> tuple[Matrix, Matrix]:
        """The mean and the latent variance as rows, for an array or expression with one point per column."""
        covariances = self.kernel(self.basis, points)
        mean = algebra_of(points).dot(self.weights[None], covariances)
        return mean, latent_variance(self.kernel, self.factor, points, covariances)

    @cached_property
    def belief(self) -> Belief:
        """How well the weights are known. It covers the functions within the basis's span."""
        white, root = whitening(self.kernel(self.basis, self.basis.T))
        explained = self.factor @ root.T
        return Belief(white, np.eye(len(white)) - explained.T @ explained)

    def revised(self, weights: Array, belief: Belief) -> "Posterior":
        """The GP on the same basis with these weights, known this well."""
        if belief is self.belief:
            return replace(self, weights=weights)
        factor = square_root(np.eye(len(belief.covariance)) - belief.covariance) @ belief.prior_root
        return replace(self, weights=weights, factor=np.pad(factor, [(0, len(weights) - len(factor)), (0, 0)]))


def latent_variance(kernel: Kernel, factor: Matrix, points: Matrix, covariances: Matrix) -> Matrix:
    """k(z, z) − |R k(Z, z)|², as a row."""
    algebra = algebra_of(points)
    explained = algebra.dot(np.ones((1, factor.shape[0])), algebra.dot(factor, covariances) ** 2)
    # Rounding can leave a tiny negative variance. Unlike a clip at zero, `abs` lets a NaN through.
    return algebra.abs(kernel.diagonal(points) - explained)
