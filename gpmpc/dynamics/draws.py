"""Draws of a model's weights that behave as its linearised uncertainty says.

Hidden states have no scale of their own, so some joint changes of the weights cancel. The data leave those wide
open, and they cancel only to first order. A draw along them would be a very different plant.
"""

import numpy as np

from gpmpc.dynamics.forecast import Forecaster
from gpmpc.dynamics.model import Model
from gpmpc.gp.belief import square_root
from gpmpc.symbolic import Array

PROBE_STEPS, SETTLING, HOLD = 800, 100, 15
OVERREACH = 0.25
"""The probing signals go beyond their known range by this share of it."""

RUNAWAY = 1e3
"""A probe that takes an output this many spreads away met an unstable plant, and cannot tell what cancels."""

THRIFT = 1.0
"""How much a draw values a small change of weights, in the prior's terms, against an exact effect on the outputs."""


def draw_roots(model: Model) -> list[Array]:
    """For each belief, S such that ξᵀS is a draw's change of weights: the least that has about the same effect."""
    rng, given = np.random.default_rng(0), slice(len(model.outputs), None)
    low, high = model.signals.low[given], model.signals.high[given]
    levels = low + (high - low) * rng.uniform(-OVERREACH, 1 + OVERREACH, (PROBE_STEPS, len(low)))
    rows = np.repeat(levels, rng.integers(1, 2 * HOLD, PROBE_STEPS), axis=0)[:PROBE_STEPS]
    forecaster = Forecaster(model)
    forecaster.estimator.start(model.signals.center[None])
    outputs, _, slopes = forecaster.propagate(*np.hsplit(rows, [len(model.inputs)]))
    if not np.abs(outputs).max() < RUNAWAY:
        return [belief.root for belief in model.beliefs]

    roots = []
    for belief, own in zip(
        model.beliefs, model.by_belief(slopes[SETTLING:].reshape(-1, len(model.weights))), strict=True
    ):
        white = own @ belief.prior_root.T
        effects = white.T @ white / (np.sum((own @ belief.root.T) ** 2) + 1e-300)
        kept = np.linalg.solve(effects + THRIFT * np.eye(len(effects)), effects)
        roots.append(square_root(belief.covariance) @ kept @ belief.prior_root)
    return roots
