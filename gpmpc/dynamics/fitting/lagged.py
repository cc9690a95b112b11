"""Fitting one GP per output on lagged signals, one step ahead."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpmpc.data.signals import Signals
from gpmpc.dynamics.fitting.lagged_noise import divide_noise
from gpmpc.dynamics.fitting.lags import Lags, tapped
from gpmpc.dynamics.fitting.task import Task
from gpmpc.dynamics.lagged import LaggedModel
from gpmpc.dynamics.memory import Tap, tap_name
from gpmpc.gp.conditioning import project
from gpmpc.gp.regression import GP, fit_arrays
from gpmpc.symbolic import Array


@dataclass(frozen=True, eq=False)
class LaggedFit:
    """With a linear kernel this is a ridge ARX model. A row that lacks any of its regressors is left out."""

    task: Task
    lags: Lags
    kernel: str
    max_basis: int | None
    device: str

    @cached_property
    def model(self) -> LaggedModel:
        names, outputs = self.task.signals.names, self.task.common["outputs"]
        taps = tuple(map(self._taps, range(len(outputs))))

        def fit_change(output: int) -> GP:
            points, change, _ = self._regression(output)
            regressors = Signals.measure([tap_name(names[signal], age) for signal, age in taps[output]], points)
            target = Signals.measure([names[output]], change)
            return fit_arrays(regressors, points, target, change, self.kernel, self.max_basis, self.device)

        changes = tuple(map(fit_change, range(len(outputs))))
        noise = (np.array([gp.noise_std for gp in changes]) / outputs.spread) ** 2
        undivided = LaggedModel(
            **self.task.common, taps=taps, changes=changes, process_noise=noise, sensor_noise=0 * noise, drift=0 * noise
        )
        return divide_noise(undivided, self.task.records)

    @property
    def fitted_rows(self) -> int:
        return min(len(self._regression(output)[2]) for output in range(len(self.lags.delays)))

    def without(self, fold: int) -> LaggedModel:
        rows = self.task.series.folds()[fold].hidden

        def conditioned(output: int, gp: GP) -> GP:
            points, change, positions = self._regression(output)
            kept, posterior = ~rows[positions], gp.posterior
            data = gp.inputs.scale(points[kept]), gp.target.scale(change[kept])[:, 0]
            return replace(gp, posterior=project(posterior.kernel, posterior.noise, posterior.basis, *data))

        return replace(self.model, changes=tuple(conditioned(*numbered) for numbered in enumerate(self.model.changes)))

    def on(self, task: Task) -> "LaggedFit":
        return replace(self, task=task)

    def _taps(self, output: int) -> tuple[Tap, ...]:
        """Without the inputs that are left out, or the other outputs through which those would still act."""
        names, support = self.task.signals.names, self.task.support
        inputs = support.left_out(names[output])
        unseen = {*inputs, *(moved for name in inputs for moved in support.inputs[name].effects)}
        return tuple(tap for tap in self.lags.taps(output) if names[tap[0]] not in unseen)

    def _regression(self, output: int) -> tuple[Array, Array, np.ndarray]:
        """The regressors and the output's change, in physical units, and the rows that they predict."""
        taps, signals = [*self._taps(output), (output, 0), (output, -1)], self.task.signals
        values, rows = tapped(self.task.smoothed, taps)
        values = signals.select([signals.names[signal] for signal, _ in taps]).unscale(values)
        return values[:, :-2], np.diff(values[:, -2:]), rows
