"""The one form that every fitted GP takes."""

from dataclasses import dataclass, replace
from functools import cached_property

import casadi as ca
import numpy as np

from gpmpc.data.archive import Tree
from gpmpc.data.signals import freeze_arrays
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
        return self._moments(points, self.kernel(self.basis, points))

    def linearised(self, points: ca.MX) -> tuple[ca.MX, ca.MX, ca.MX]:
        """`moments`, and then the mean's gradient, with one column per point."""
        covariances, gradient = self.kernel.with_gradient(self.basis, points)
        return *self._moments(points, covariances), gradient(self.weights, 1.0)

    def _moments(self, points: Matrix, covariances: Matrix) -> tuple[Matrix, Matrix]:
        algebra = algebra_of(points)
        explained = algebra.dot(np.ones((1, len(self.factor))), algebra.dot(self.factor, covariances) ** 2)
        # Rounding can leave a tiny negative variance. Unlike a clip at zero, `abs` lets a NaN through.
        variance = algebra.abs(self.kernel.diagonal(points) - explained)
        return algebra.dot(self.weights[None], covariances), variance

    def loadings(self, points: Matrix) -> Matrix:
        """Columns whose inner products are the posterior covariances of the points, within the basis's span."""
        return algebra_of(points).dot(self._weight_root, self.kernel(self.basis, points))

    def draw(self, rng: np.random.Generator) -> "Posterior":
        """A GP whose mean is one function drawn from this posterior, within the basis's span."""
        return replace(self, weights=self.weights + rng.standard_normal(len(self._weight_root)) @ self._weight_root)

    @cached_property
    def _weight_root(self) -> Array:
        """S, such that SᵀS is the posterior covariance of the weights."""
        prior, directions = np.linalg.eigh(self.kernel(self.basis, self.basis.T))
        resolved = prior > 1e-14 * prior[-1]
        root, directions = np.sqrt(prior[resolved]), directions[:, resolved]
        # In coordinates where the prior is white, the posterior covariance is I − explainedᵀ explained.
        explained = self.factor @ (directions * root)
        variances, axes = np.linalg.eigh(np.eye(len(root)) - explained.T @ explained)
        return ((directions / root) @ (axes * np.sqrt(np.abs(variances)))).T
