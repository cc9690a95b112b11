"""Making a state-space model of the responses that the search found."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gpmpc.dynamics.fitting.coherence import with_shared_noise
from gpmpc.dynamics.fitting.draft import Draft
from gpmpc.dynamics.fitting.noise import fit_noise
from gpmpc.dynamics.fitting.search import Committee
from gpmpc.dynamics.fitting.task import Task
from gpmpc.dynamics.statespace import Channel, StateSpaceModel
from gpmpc.gp.belief import whitening
from gpmpc.gp.conditioning import spread_rows
from gpmpc.gp.posterior import latent_variance

NEGLIGIBLE_SHARE = 0.1


class StateSpaceFit:
    """A committee for each output, each on the task's rows less the first `leads` of every record."""

    def __init__(self, task: Task, committees: Sequence[Committee], leads: Sequence[int]) -> None:
        self._task, self._committees, self._leads = task, committees, leads

    @cached_property
    def model(self) -> StateSpaceModel:
        drafts = [self._unsmoothed(output, found.distilled) for output, found in enumerate(self._committees)]
        return with_shared_noise(self._model(drafts), drafts, self._task.records)

    @property
    def fitted_rows(self) -> int:
        return len(self._task.series.rows_after(max(self._leads)))

    def without(self, fold: int) -> StateSpaceModel:
        series = self._task.series
        hidden = series.folds()[fold].hidden
        blind = [
            draft.without(hidden[series.rows_after(lead)])
            for draft, lead in zip(self._leaders, self._leads, strict=True)
        ]
        return self._model(blind)

    def on(self, task: Task) -> "StateSpaceFit":
        committees = []
        for output, (_, draft) in enumerate(self._committees):
            series = task.of_output(output).smoothed(task.smoothing)
            series = series.delayed(draft.response.delays, self._leads[output])
            # The observer finds each new record's state before the bases are laid along the longer path.
            following = draft.on(series).observed(max(draft.strength, 0.01)).train(1, 2)
            refitted = following.redesigned(draft.design).observed(draft.strength).train(3, 4)
            committees.append(Committee(refitted, refitted))
        return StateSpaceFit(task, committees, self._leads)

    @cached_property
    def _leaders(self) -> list[Draft]:
        return [self._unsmoothed(output, committee.leader) for output, committee in enumerate(self._committees)]

    def _model(self, drafts: list[Draft]) -> StateSpaceModel:
        return StateSpaceModel(**self._task.common, channels=tuple(map(_channel, drafts)))

    def _unsmoothed(self, output: int, draft: Draft) -> Draft:
        raw = self._task.of_output(output).delayed(draft.response.delays, self._leads[output])
        return draft.on(raw, draft.first_states).observed(draft.strength).measure_noise()


def _state_amplitude(draft: Draft) -> float:
    """The state GP's, for the variance that its basis cannot express.

    A basis that is too small leaves some even among the data, where the fitted noise has already counted it.
    """
    response = draft.response
    if not response.basis.size:
        return 0.0
    points = np.hstack([draft.run().states, draft.series.given])[spread_rows(len(draft.series), 1000)]
    points, (white, _) = (
        points.T[: response.basis.shape[1]],
        whitening(response.kernel(response.basis, response.basis.T)),
    )
    left_over = latent_variance(response.kernel, white, points, response.kernel(response.basis, points)).mean()
    return float(
        min(draft.amplitudes["state"], np.sqrt(NEGLIGIBLE_SHARE * np.nanmean(draft.errors() ** 2) / left_over))
    )


def _channel(draft: Draft) -> Channel:
    noise = fit_noise(draft, draft.response.step_sizes, may_wander=True)
    on_inputs = [draft.amplitudes.get(f"input {signal}", 0.0) for signal in range(draft.series.given.shape[1])]
    return Channel(
        response=draft.response,
        weights=draft.weights,
        belief=draft.belief(),
        amplitudes=np.array([_state_amplitude(draft), *on_inputs]),
        process_noise=noise.process,
        sensor_noise=noise.sensor.item(),
        wander=noise.wander,
    )
