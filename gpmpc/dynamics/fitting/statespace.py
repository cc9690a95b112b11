"""Making a state-space model of the responses that the search found."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpmpc.dynamics.fitting.draft import Draft
from gpmpc.dynamics.fitting.noise import Blind, bias_entry, fit_noise
from gpmpc.dynamics.fitting.search import Finding
from gpmpc.dynamics.fitting.series import Fold
from gpmpc.dynamics.fitting.task import Task
from gpmpc.dynamics.statespace import Channel, StateSpaceModel


class StateSpaceFit:
    """A finding for each output, each on the task's rows less the first `leads` of every record."""

    def __init__(self, task: Task, findings: Sequence[Finding], leads: Sequence[int]) -> None:
        self._task, self._findings, self._leads = task, findings, leads

    @cached_property
    def model(self) -> StateSpaceModel:
        channels = (
            channel if distilled is leader else _channel(self._unsmoothed(output, distilled), self._blind[output])
            for output, ((distilled, leader), channel) in enumerate(
                zip(self._findings, self._stand_in.channels, strict=True)
            )
        )
        return replace(self._stand_in, channels=tuple(channels))

    def without(self, fold: int) -> StateSpaceModel:
        drafts = [blind.trainings[fold] for blind in self._blind]
        return self._stand_in.with_weights([draft.weights for draft in drafts], [draft.belief() for draft in drafts])

    def on(self, task: Task) -> "StateSpaceFit":
        findings = []
        for output, (_, draft) in enumerate(self._findings):
            series = task.smoothed.of_output(output).delayed(draft.response.delays, self._leads[output])
            # The observer finds each new record's state before the bases are laid along the longer path.
            following = draft.on(series).observed(max(draft.strength, 0.01)).train(1, 2)
            refitted = following.redesigned(draft.design).observed(draft.strength).train(3, 4)
            findings.append(Finding(refitted, refitted))
        return StateSpaceFit(task, findings, self._leads)

    @cached_property
    def _leaders(self) -> list[Draft]:
        return [self._unsmoothed(output, finding.leader) for output, finding in enumerate(self._findings)]

    @cached_property
    def _blind(self) -> list[Blind]:
        series = self._task.series
        kept = zip(self._leaders, map(series.rows_after, self._leads), strict=True)
        return [
            Blind(draft, [Fold(hidden[rows], tested[rows]) for hidden, tested in series.folds()])
            for draft, rows in kept
        ]

    @cached_property
    def _stand_in(self) -> StateSpaceModel:
        return StateSpaceModel(**self._task.common, channels=tuple(map(_channel, self._leaders, self._blind)))

    def _unsmoothed(self, output: int, draft: Draft) -> Draft:
        raw = self._task.series.of_output(output).delayed(draft.response.delays, self._leads[output])
        return draft.on(raw, draft.first_states).observed(draft.strength).with_measured_noise()


def _channel(draft: Draft, blind: Blind) -> Channel:
    noise = fit_noise(draft, blind, draft.response.step_sizes, may_wander=True)
    groups = ["state", *(f"input {signal}" for signal in range(draft.series.given.shape[1]))]
    return Channel(
        response=draft.response,
        weights=draft.weights,
        belief=draft.belief(),
        amplitudes=np.array([draft.amplitudes.get(group, 0.0) for group in groups]),
        process_noise=noise.process,
        sensor_noise=noise.sensor.item(),
        wander=noise.wander,
        bias_entry=bias_entry(draft)[:, 0],
    )
