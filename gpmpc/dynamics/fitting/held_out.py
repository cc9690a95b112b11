"""Forecasts of training rows by models that were fitted without them. They choose the kind, and calibrate it."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gpmpc.dynamics.calibration import Calibration
from gpmpc.dynamics.fitting.series import FOLDS
from gpmpc.dynamics.fitting.task import Task
from gpmpc.dynamics.forecast import Forecaster
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.trials import RECENT, Trials, forecast_along
from gpmpc.symbolic import Array

ORIGINS_PER_FOLD = 80
BLOCKS_PER_FOLD = 4
NEAR, FAR = 20, 100
"""Every forecast goes as far as a controller plans, and every fourth so far that a slow drift would show."""

SETTLING = 10
"""How many rows the estimator gets beyond a model's lead, before it must forecast."""


class HeldOut:
    """The same forecasts for every model of a task. None leaves its block, or crosses a gap.

    Args:
        task: The rows.
        lead: The longest of the models that will be tried.
    """

    def __init__(self, task: Task, lead: int) -> None:
        series, self._records, self._spread = task.series, task.records, task.common["outputs"].spread
        rows, rng = np.arange(len(series)), np.random.default_rng(0)
        record = np.searchsorted(series.edges, rows, side="right") - 1
        age, length = rows - series.edges[record], np.diff(series.edges)[record]
        settled = age >= lead + np.minimum(SETTLING, length // 4)
        self._stretches: list[list[tuple[int, dict[int, int]]]] = []
        used = np.zeros(len(series), dtype=bool)
        for _, tested in series.folds():
            # A forecast from a row begins with the next one, which must be tested and in the same record.
            continues = np.r_[tested[1:] & (np.diff(record) == 0), False]
            stops = np.flatnonzero(~continues)
            ends, blocks = stops[np.searchsorted(stops, rows)], np.cumsum(np.diff(tested, prepend=False) & tested)
            chosen = np.isin(blocks, np.linspace(blocks[tested].min(), blocks[-1], BLOCKS_PER_FOLD).round())
            possible = continues & settled & chosen
            origins = np.sort(rng.permutation(rows[possible])[:ORIGINS_PER_FOLD])
            steps = np.minimum(ends[origins] - origins, np.where(np.arange(len(origins)) % 4, NEAR, FAR))
            stretches = [(end, ends[origins] == end) for end in np.unique(ends[origins])]
            self._stretches.append(
                [(int(record[end]), dict(zip(age[origins[own]], steps[own], strict=True))) for end, own in stretches]
            )
            used |= possible
        self._rows = int(used.sum())
        # Folds that know the past alone come last. With half the rows, they say little about the final model.
        self._interleaved = sum(len(steps) for stretches in self._stretches[:FOLDS] for _, steps in stretches)

    def trials(self, without: Callable[[int], Model]) -> Trials:
        """The forecasts of the models that `without` fits for each fold."""
        parts = []
        for fold, stretches in enumerate(self._stretches):
            model = without(fold)
            forecaster = Forecaster(model)
            parts += [
                forecast_along(forecaster, model, self._records[record], steps, FAR) for record, steps in stretches
            ]
        return Trials.join(parts)

    def error(self, trials: Trials, steps: int = FAR) -> float:
        """The RMSE up to this many steps ahead, as a share of the spread, by its geometric mean over the outputs."""
        trials = Trials(*(values[: self._interleaved, :steps] for values in trials))
        errors = np.nan_to_num(trials.errors / self._spread, nan=1e3)
        return float(np.exp(np.log(_mean_square(errors, trials)).mean() / 2))

    def explained(self, trials: Trials) -> Array:
        """By output, the share of error that the model removes from a regression on that output's last readings."""
        near = Trials(*(values[:, :NEAR] for values in trials))
        unaided = np.empty(near.readings.shape)
        for output, column in enumerate(np.vstack(self._records).T[: len(self._spread)]):
            readings = pd.Series(column)
            recent = np.column_stack([readings.ffill().shift(age) for age in range(RECENT)] + [np.ones(len(column))])
            for step in range(NEAR):
                rows = pd.DataFrame(recent).assign(target=readings.shift(-1 - step)).dropna().to_numpy()
                weights = np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
                unaided[:, step, output] = near.recent[:, :, output] @ weights[:-1] + weights[-1]
        return np.nan_to_num(1 - _mean_square(near.errors, near) / _mean_square(near.readings - unaided, near))

    def calibration(self, model: Model, trials: Trials) -> Calibration | None:
        """For the `model` that the trials' own stood in for. None if the log is too short to have enough errors."""
        # The stand-ins know less, or have another structure. Their typical width is what must carry over.
        own = self.trials(lambda _: model).std
        ratios = np.exp(np.ma.masked_invalid(np.log(trials.std / own)[: self._interleaved]).mean(axis=0).filled(0))
        scores = np.abs(trials.errors) / trials.std
        scores[: self._interleaved] *= ratios
        return Calibration.from_errors(scores, self._rows)


def _mean_square(errors: Array, trials: Trials) -> Array:
    return np.ma.masked_array(errors**2, np.isnan(trials.readings)).mean(axis=(0, 1)).filled(1.0) + 1e-300
