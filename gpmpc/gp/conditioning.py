"""Conditioning a GP on data, exactly or through a small basis.

`points` has one point per row here, as the data come.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from gpmpc.gp.kernels import Kernel
from gpmpc.gp.posterior import Posterior
from gpmpc.symbolic import Array

LEFT_OVER = 1e-3
"""The basis grows until the prior variance that it misses is below this share of the noise variance."""

CANDIDATE_ROWS = 10_000
"""The basis is chosen among at most this many rows."""

CHECKED_ROWS = 2000
"""The compression error is measured on at most this many rows, since it needs the exact GP."""


def condition_exactly(kernel: Kernel, noise: float, points: Array, targets: Array) -> Posterior:
    """The textbook posterior, with every point in the basis."""
    root = _noisy_root(kernel, noise, points)
    factor = solve_triangular(root, np.eye(len(points)), lower=True)
    return Posterior(kernel, points, cho_solve((root, True), targets), factor, noise)


def condition_compressed(kernel: Kernel, noise: float, points: Array, targets: Array, max_basis: int) -> Posterior:
    """Titsias's posterior on all the data, with a basis of at most `max_basis` of the points."""
    basis = choose_basis(kernel, LEFT_OVER * noise, points[spread_rows(len(points), CANDIDATE_ROWS)], max_basis)
    rows = spread_rows(len(points), CHECKED_ROWS)
    error = _compression_error(kernel, noise, basis, points[rows], targets[rows])
    return replace(project(kernel, noise, basis, points, targets), compression_error=error)


def spread_rows(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` rows. They are random, since a stride could lock onto a periodic input."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _noisy_root(kernel: Kernel, noise: float, points: Array) -> Array:
    return cholesky(kernel(points, points.T) + noise * np.eye(len(points)), lower=True)


def choose_basis(kernel: Kernel, tolerance: float, points: Array, max_basis: int) -> Array:
    """Pivoted Cholesky: keep adding the point whose prior variance the basis explains least."""
    left_over = kernel.diagonal(points.T)[0].copy()
    tolerance = max(tolerance, 1e-12 * left_over.max())
    features = np.empty((min(max_basis, len(points)), len(points)))
    pivots: list[int] = []
    for size in range(len(features)):
        pivot = int(left_over.argmax())
        if pivots and left_over[pivot] < tolerance:
            break
        covariances = kernel(points[[pivot]], points.T)[0]
        features[size] = (covariances - features[:size, pivot] @ features[:size]) / np.sqrt(left_over[pivot])
        left_over -= features[size] ** 2
        pivots.append(pivot)
    return points[pivots]


def project(kernel: Kernel, noise: float, basis: Array, points: Array, targets: Array) -> Posterior:
    """Bayesian linear regression on the features L⁻¹ k(Z, z), whose weights have a white prior."""
    prior = kernel(basis, basis.T)
    root = _noisy_root(kernel, 1e-14 * prior.diagonal().max(), basis)
    information, evidence = np.zeros_like(prior), np.zeros(len(basis))
    for start in range(0, len(points), 4096):
        rows = slice(start, start + 4096)
        features = solve_triangular(root, kernel(basis, points[rows].T), lower=True)
        information += features @ features.T / noise
        evidence += features @ targets[rows] / noise
    gained, axes = np.linalg.eigh(information)
    gained = np.abs(gained)
    to_basis = solve_triangular(root.T, axes)
    weights = to_basis @ (axes.T @ evidence / (1 + gained))
    return Posterior(kernel, basis, weights, (to_basis * np.sqrt(gained / (1 + gained))).T, noise)


def _compression_error(kernel: Kernel, noise: float, basis: Array, points: Array, targets: Array) -> float:
    mean, variance = project(kernel, noise, basis, points, targets).moments(points.T)
    exact_mean = targets - noise * cho_solve((_noisy_root(kernel, noise, points), True), targets)
    return float(np.max(np.abs(mean - exact_mean) / np.sqrt(variance + noise)))
