"""Errors that outputs share, because one unmeasured disturbance moves them all.

Each output's response and noise are fitted by themselves. Correlating their noises afterwards changes none of them,
and lets a fast sensor speak for a slow assay.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from gpmpc.dynamics.estimator import Estimator
from gpmpc.dynamics.fitting.draft import Draft
from gpmpc.dynamics.fitting.noise import MOST_READINGS
from gpmpc.dynamics.statespace import Channel, StateSpaceModel
from gpmpc.symbolic import Array

SPAN = 16
"""Surprises are summed over this many steps, which lets slow causes stand out from the sensors' noise."""

EVIDENCE = 3.0
"""A correlation must lie this many standard errors from zero."""


def with_shared_noise(model: StateSpaceModel, drafts: Sequence[Draft], records: Sequence[Array]) -> StateSpaceModel:
    """The model with the slow parts of its outputs' noises correlated as its surprises on these records are."""
    if len(model.outputs) == 1:
        return model
    estimator = Estimator(model)
    sums: list[pd.DataFrame] = []
    for record in reversed(records):
        if sum(map(len, sums)) < MOST_READINGS and len(record) > 2 * SPAN:
            surprises = [estimator.surprises.copy() for _ in estimator.follow(record[-MOST_READINGS:])][1:]
            sums.append(pd.DataFrame(surprises).rolling(SPAN).sum().dropna())
    if not sums:
        return model
    summed = pd.concat(sums)
    correlations, unit = np.nan_to_num(summed.corr().to_numpy()), np.eye(len(model.outputs))
    # Sums that overlap count as one for every two thirds of their span.
    shared = np.where(np.abs(correlations) > EVIDENCE / np.sqrt(1.5 * len(summed) / SPAN), correlations, 0) * (1 - unit)
    if not shared.any():
        return model
    values, axes = np.linalg.eigh(unit + shared)
    root = axes * np.sqrt(np.maximum(values, 0.01)) @ axes.T
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    slow, stds = block_diag(*map(_slow_direction, model.channels, drafts)), np.sqrt(model.process_variances)
    return replace(model, noise_mixing=np.eye(len(stds)) + stds[:, None] * (slow.T @ (root - unit) @ slow) / stds)


def _slow_direction(channel: Channel, draft: Draft) -> Array:
    """The unit combination of a channel's standardised noises that moves its output most over the span."""
    rollout = draft.run()
    transition = block_diag(rollout.transitions.mean(axis=0), np.diag(channel.wander[:1]))
    sensor = np.r_[rollout.sensors.mean(axis=0)[0], np.ones(len(channel.wander[:1]))]
    effects = np.linalg.lstsq(((1 + 1.5 / SPAN) * np.eye(channel.size) - transition).T, sensor)[0]
    effects *= np.sqrt(channel.noises)
    return effects / (np.linalg.norm(effects) + 1e-300)
