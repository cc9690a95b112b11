"""Learning on line: recursive Gauss-Newton on the estimator's surprises, with forgetting."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from gpmpc.data.preparation import as_logs
from gpmpc.dynamics.estimator import Estimator
from gpmpc.dynamics.logs import records_for
from gpmpc.errors import DataError, SettingsError, require_finite

if TYPE_CHECKING:
    from gpmpc.dynamics.learned import LearnedModel

Learned = TypeVar("Learned", bound="LearnedModel")

INTERVAL = 5
"""The weights change once in this many steps, which shares out the cost of a factorisation."""

CONTRADICTED = 2.0
"""The mismatch above which the model forgets. A loop at rest cannot tell its gain, and would drift if it forgot."""

FLOOR = 1e-3
"""The share of the fit's information that is never forgotten, should the mismatch stay high from noise alone."""


class Learner(Generic[Learned]):
    """Moves the weights of a sensitive estimator, whose model has a fixed number of them.

    In coordinates where the prior is white, the information is Λ ← λΛ + (1 − λ)F + ψψᵀ. It fades towards a floor F,
    a little above the prior's, and not towards zero. So directions that the data leave alone cannot wind up.
    """

    def __init__(self, model: Learned, estimator: Estimator, forgetting: float) -> None:
        require_finite(forgetting, "forgetting")
        if not 0.5 <= forgetting <= 1:
            raise SettingsError(
                f"forgetting is {forgetting}. Choose it from 0.5 to 1, such as 0.99 for a memory of 100 steps."
            )
        self._model, self._estimator, self._forgetting = model, estimator, forgetting
        self._information = [_inverse(belief.covariance) for belief in model.beliefs]
        self._floors = [FLOOR * each for each in self._information]
        self._slopes: list[np.ndarray] = []
        self._surprises: list[np.ndarray] = []

    @property
    def model(self) -> Learned:
        """The model as learned so far."""
        groups = zip(self._model.beliefs, self._information, strict=True)
        beliefs = [replace(belief, covariance=_inverse(information)) for belief, information in groups]
        # A bias hides an offset from the weights. It goes into them, by the smallest change that leaves none.
        estimator, states = self._estimator, self._model.state_size
        root, effects = block_diag(*(belief.root for belief in beliefs)), estimator.sensitivity[:, states:]
        settling = np.linalg.lstsq((root @ effects).T, -estimator.mean[states:])[0] @ root
        return self._model.with_weights(self._model.by_belief(estimator.weights + settling), beliefs)

    def observe(self, new: np.ndarray | bool = True) -> None:
        """Take in the estimator's latest update, for the outputs whose readings are `new`."""
        # While the model is wrong, a surprise says less than the noise alone suggests. Taken at face value, it would
        # throw the weights further than their linearisation holds.
        stds = np.sqrt(self._estimator.mismatch)
        self._slopes.append(self._estimator.slopes * new / stds)
        self._surprises.append(self._estimator.surprises * new / stds)
        if len(self._slopes) == INTERVAL:
            self.flush()

    def flush(self) -> None:
        """Learn from all that was observed."""
        if not self._slopes:
            return
        slopes, surprises = np.hstack(self._slopes), np.hstack(self._surprises)
        mismatch = self._estimator.mismatch.max()
        kept = self._forgetting ** len(self._slopes) if mismatch > CONTRADICTED else 1.0
        self._slopes, self._surprises = [], []
        if not np.isfinite(slopes.sum() + surprises.sum()):
            return
        steps = []
        for belief, information, floor, own in zip(
            self._model.beliefs, self._information, self._floors, self._model.by_belief(slopes.T), strict=True
        ):
            white = belief.prior_root @ own.T
            information[:] = kept * information + (1 - kept) * (np.eye(len(floor)) + floor / mismatch) + white @ white.T
            steps.append(np.linalg.solve(information, white @ surprises) @ belief.prior_root)
        step = np.concatenate(steps)
        self._estimator.weights += step
        # The state is what the filter would have found, had it had these weights all along.
        self._estimator.mean += step @ self._estimator.sensitivity


def updated(model: Learned, log: pd.DataFrame | Sequence[pd.DataFrame], forgetting: float) -> Learned:
    """See `LearnedModel.update`."""
    estimator = Estimator(model, sensitive=True)
    learner = Learner(model, estimator, forgetting)
    rows, counts = 0, Counter(model.account.counts)
    for each in as_logs(log):
        records, found = records_for(model, each)
        counts.update({f"in updates, {what}": count for what, count in found.items()})
        for record in records:
            for row in estimator.follow(record.values):
                if row > model.lead:
                    learner.observe()
                    rows += bool(estimator.surprises.any())
            learner.flush()
    if not rows:
        raise DataError("No row has a usable reading after complete inputs, so there is nothing to learn from.")
    counts["rows learned from in updates"] += rows
    return replace(learner.model, account=replace(model.account, counts=dict(counts)))


def _inverse(matrix: np.ndarray) -> np.ndarray:
    values, axes = np.linalg.eigh(matrix)
    return axes / np.maximum(values, 1e-12) @ axes.T
