"""Propagation through sigma points."""

import math

import numpy as np

from gpmpc.dynamics.propagation.transition import Axes, Moments, Tangent, Transition
from gpmpc.symbolic import Array

RADIUS = math.sqrt(3)
"""Points this many standard deviations out match a Gaussian's fourth moment along each axis."""


def unscented(step: Transition, now: Moments) -> Moments:
    """Evaluate the step at the mean, and at two points on each axis of the state's uncertainty.

    Each point has the weights that go with its state. What the state does not tell of them is carried by their
    derivative there, so the number of points does not grow with the GPs.
    """
    axes = Axes(now)

    def parts(point: Tangent) -> list[Array]:
        return [point.value, point.by_weights, point.noise + axes.left_over(point.by_weights) @ point.by_weights.T]

    central = parts(step(now.mean))
    means = [part.copy() for part in central]
    slopes, bends = np.zeros((2, len(central[0]), axes.count))
    for axis, (offset, errors) in enumerate(zip(RADIUS * axes.root.T, RADIUS * axes.errors.T, strict=True)):
        ahead, behind = (parts(step(now.mean + sign * offset, sign * errors)) for sign in (1, -1))
        second = [
            (first + last - 2 * middle) / RADIUS**2 for first, middle, last in zip(ahead, central, behind, strict=True)
        ]
        slopes[:, axis], bends[:, axis] = (ahead[0] - behind[0]) / (2 * RADIUS), second[0]
        means = [mean + bend / 2 for mean, bend in zip(means, second, strict=True)]
    mean, by_weights, spread = means
    # Summed by central differences, the curvature's share cannot turn negative as the usual weights let it.
    rest = bends @ bends.T / 2 + spread - axes.left_over(by_weights) @ by_weights.T
    return axes.moments(mean, slopes, by_weights, rest)
