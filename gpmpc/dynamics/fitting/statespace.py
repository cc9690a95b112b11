"""Making a state-space model of the responses that the search found."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gpmpc.dynamics.fitting.draft import Draft
from gpmpc.dynamics.fitting.noise import bias_entry, fit_noise
from gpmpc.dynamics.fitting.series import Fold, Series
from gpmpc.dynamics.fitting.task import Task
from gpmpc.dynamics.statespace import Channel, StateSpaceModel


class StateSpaceFit:
    """A draft for each output, each on the task's rows less the first `leads` of every record."""

    def __init__(self, task: Task, drafts: Sequence[Draft], leads: Sequence[int]) -> None:
        self._task, self._drafts, self._leads = task, drafts, leads

    @cached_property
    def model(self) -> StateSpaceModel:
        channels = []
        for draft, blind in zip(self._unsmoothed, self._blind, strict=True):
            noise = fit_noise(blind, draft.response.step_sizes, may_wander=True)
            groups = ["state", *(f"input {signal}" for signal in range(draft.series.given.shape[1]))]
            channel = Channel(
                response=draft.response,
                weights=draft.weights,
                belief=draft.belief(),
                amplitudes=np.array([draft.amplitudes.get(group, 0.0) for group in groups]),
                process_noise=noise.process,
                sensor_noise=noise.sensor.item(),
                wander=noise.wander,
                bias_entry=bias_entry(draft)[:, 0],
            )
            channels.append(channel)
        return StateSpaceModel(**self._task.common, channels=tuple(channels))

    def without(self, fold: int) -> StateSpaceModel:
        blind = [drafts[fold] for drafts in self._blind]
        return self.model.with_weights([draft.weights for draft in blind], [draft.belief() for draft in blind])

    def on(self, task: Task) -> "StateSpaceFit":
        drafts = []
        for draft, series in zip(self._drafts, self._delayed(task.smoothed), strict=True):
            # The observer finds each new record's state before the bases are laid along the longer path.
            following = draft.on(series).observed(max(draft.strength, 0.01)).train(1, 2)
            drafts.append(following.redesigned(draft.design).observed(draft.strength).train(3, 4))
        return StateSpaceFit(task, drafts, self._leads)

    @cached_property
    def _unsmoothed(self) -> list[Draft]:
        pairs = zip(self._drafts, self._delayed(self._task.series), strict=True)
        return [
            draft.on(raw, draft.first_states).observed(draft.strength).with_measured_noise() for draft, raw in pairs
        ]

    @cached_property
    def _blind(self) -> list[list[Draft]]:
        """By output and fold."""
        series = self._task.series
        kept = zip(self._unsmoothed, map(series.rows_after, self._leads), strict=True)
        return [
            [draft.without(Fold(hidden[rows], tested[rows])) for hidden, tested in series.folds()]
            for draft, rows in kept
        ]

    def _delayed(self, series: Series) -> list[Series]:
        pairs = enumerate(zip(self._drafts, self._leads, strict=True))
        return [series.of_output(output).delayed(draft.response.delays, lead) for output, (draft, lead) in pairs]
