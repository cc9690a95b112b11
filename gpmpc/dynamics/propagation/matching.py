"""Exact moment matching for the squared exponential kernel, with weights whose error lasts.

The state is Gaussian in t, and so are a GP's weights: w + C t + a remainder. A kernel function times that density is
another Gaussian, so every moment of the GP has a closed form. What is not such a GP is taken to first order.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from gpmpc.dynamics.propagation.transition import Axes, Moments, Transition
from gpmpc.dynamics.stages import Term
from gpmpc.errors import SettingsError
from gpmpc.gp.kernels import Linear, Stationary, summands
from gpmpc.gp.posterior import latent_variance
from gpmpc.symbolic import Array


def moment_matching(step: Transition, now: Moments) -> Moments:
    """The first-order step, corrected by what the squared exponential GPs do over the state's whole spread."""
    axes, tangent = Axes(now), step(now.mean)
    mean, by_weights, rest = tangent.value, tangent.by_weights, tangent.noise
    by_axes = tangent.by_state @ axes.root + by_weights @ axes.errors
    signals, slopes = step.signals(now.mean)
    ends = np.cumsum([len(term.weights) for term in step.model.terms], dtype=int)
    parts = [
        (_Expected(step, term, axes, signals, slopes @ axes.root), gains)
        for term, gains in zip(step.model.terms, np.hsplit(tangent.by_gps, ends), strict=False)
        if split_kernel(term).bell
    ]
    for part, gains in parts:
        mean, by_axes = mean + gains @ part.shift, by_axes + gains @ part.extra_slopes
        by_weights = by_weights + gains @ ((part.features - part.central) @ part.roots)
        rest = rest + gains * part.extra_variances() @ gains.T
    for (first, first_gains), (second, second_gains) in product(parts, repeat=2):
        rest = rest + first_gains @ first.unexplained(second) @ second_gains.T
    return axes.moments(mean, by_axes, by_weights, rest)


class Split(NamedTuple):
    """A kernel's squared exponential part, and the variances of its linear part."""

    bell: Stationary | None
    linear: Array


def split_kernel(term: Term) -> Split:
    """A curve of one signal may have another kernel, and is then left to first order. Any other GP is refused."""
    linear, curved = np.zeros(len(term.used)), []
    for part in summands(term.kernel):
        if isinstance(part, Linear):
            linear = linear + part.variances
        else:
            curved.append(part)
    match curved:
        case [Stationary(profile="se") as bell]:
            return Split(bell, linear)
        case [_, *_] if len(term.used) > 1:
            raise SettingsError(
                f"Moment matching has no closed form for the kernel {term.kernel}. "
                "Fit with 'se' or 'linear + se', or propagate with 'unscented'."
            )
    return Split(None, linear)


class _Expected:
    """The squared exponential part of one term's GPs, over the state's distribution.

    Attributes:
        central: The kernel functions at the mean state.
        features: Their expectations.
        roots: For each GP, the derivative of its weights (rows) by ξ.
        shift: Each GP's expectation, less its value at the mean.
        extra_slopes: Its covariance with t, less its slope at the mean.
    """

    def __init__(self, step: Transition, term: Term, axes: Axes, signals: Array, slopes: Array) -> None:
        bell, self._linear = split_kernel(term)
        assert bell is not None
        self._term, self._axes, used = term, axes, list(term.used)
        self._point = (signals[used] - term.center) / term.spread
        self._reach = (slopes[used].T / term.spread).T
        scaled = self._reach / bell.lengthscales[:, None]
        # A kernel function is central × exp(−pull · t − tᵀ curvature t / 2).
        self._pulls, self._curvature = (self._point - term.basis) / bell.lengthscales @ scaled, scaled.T @ scaled
        self.central = bell(term.basis, self._point[:, None])[:, 0]
        self._weights, self.roots = step.weights[term.weights], step.root.T[term.weights]
        self._coupling = self.roots @ axes.errors

        spread, log_volume = _tilted(self._curvature)
        self._places = -self._pulls @ spread
        self._log_gains = log_volume - np.sum(self._places * self._pulls, axis=1) / 2
        self.features = self.central * np.exp(self._log_gains)
        self._tilted_weights = self._weights + np.sum(self._coupling * self._places, axis=2)
        self.shift = self._tilted_weights @ self.features - self._weights @ self.central
        self._slopes = self._tilted_weights * self.features @ self._places + self.features @ self._coupling @ spread
        self.extra_slopes = self._slopes - self.central @ self._coupling + self._weights * self.central @ self._pulls

    def unexplained(self, other: "_Expected") -> Array:
        """The covariance of these GPs with the `other`'s, beyond what their slopes by t and ξ account for."""
        spread, excess = self._paired(other)
        expected = np.outer(self.features, other.features)
        covariance = -self._slopes @ other._slopes.T
        for own, theirs in np.ndindex(covariance.shape):
            left, right = self._weights_in_pairs(own, other, spread), other._weights_in_pairs(theirs, self, spread).T
            products = left * right + self._coupling[own] @ spread @ other._coupling[theirs].T
            remainders = self._axes.left_over(self.roots[own]) @ other.roots[theirs].T
            apart = np.outer(self._tilted_weights[own], other._tilted_weights[theirs])
            covariance[own, theirs] += np.sum(expected * (excess * (products + remainders) + products - apart))
        return covariance

    def extra_variances(self) -> Array:
        """The expectation of the variance that the basis cannot express, less its value at the mean state."""
        term, point = self._term, self._point[:, None]
        covariances, lines = term.kernel(term.basis, point), term.basis * self._linear @ self._reach
        central = latent_variance(term.kernel, term.beyond_basis, point, covariances).item()
        # The covariance of the whole kernel's functions: of the curved parts, between the parts, and of the lines.
        across = lines @ (self.features[:, None] * self._places).T
        varying = np.outer(self.features, self.features) * self._paired(self)[1] + across + across.T + lines @ lines.T
        means = term.beyond_basis @ (covariances[:, 0] + self.features - self.central)
        prior = term.kernel.diagonal(point).item() + self._linear @ np.sum(self._reach**2, axis=1)
        expected = prior - means @ means - np.sum(term.beyond_basis @ varying * term.beyond_basis)
        return term.amplitudes**2 * (abs(expected) - central)

    def _paired(self, other: "_Expected") -> tuple[Array, Array]:
        """The covariance of t under a product of two kernel functions, and E[k k′] / (E k × E k′) − 1.

        The weights are large and cancel, so the small ratio is computed by itself and not as a difference.
        """
        spread, log_volume = _tilted(self._curvature + other._curvature)
        own, theirs = (
            np.sum(part._pulls @ spread * part._pulls, axis=1) / 2 - part._log_gains for part in (self, other)
        )
        return spread, np.expm1(log_volume + own[:, None] + theirs + self._pulls @ spread @ other._pulls.T)

    def _weights_in_pairs(self, gp: int, other: "_Expected", spread: Array) -> Array:
        """The mean of each weight (rows), under the product of its kernel function with each of the `other`'s."""
        moved = self._coupling[gp] @ spread
        return (self._weights[gp] - np.sum(moved * self._pulls, axis=1))[:, None] - moved @ other._pulls.T


def _tilted(curvature: Array) -> tuple[Array, float]:
    """The covariance of a white Gaussian times exp(−tᵀ curvature t / 2), and the log of that product's integral."""
    values, axes = np.linalg.eigh(curvature)
    return axes / (1 + values) @ axes.T, -np.log1p(values).sum() / 2
