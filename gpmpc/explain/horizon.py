"""A dynamic model's horizon response: its outputs after the inputs and disturbances were held for some steps.

One step ahead, an output's own past explains nearly everything, which says nothing about control. Holding a signal
also moves all its lags as one factor.
"""

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.data.preparation import as_logs
from gpmpc.dynamics.estimator import Estimator
from gpmpc.dynamics.logs import records_for
from gpmpc.dynamics.model import Model
from gpmpc.errors import DataError, SettingsError, require_count
from gpmpc.explain.surface import Logs, Surface
from gpmpc.symbolic import Array, Workspace

START = "start"
"""The factor that stands for the state at the beginning: the plant's past, and any load that was estimated."""

BATCH = 128


class HorizonSurface(Surface):
    """With a log, the start is one more factor, whose value picks one of the states met in it. Without, it is rest."""

    def __init__(self, model: Model, log: Logs | None, horizon: int) -> None:
        require_count(horizon, "The horizon")
        self._model, self._horizon, self._estimator = model, horizon, Estimator(model)
        self._given = given = model.signals.select(model.inputs.names + model.disturbances.names)
        if START in given.names:
            raise SettingsError(f"A signal is named {START!r}, as the state at the beginning is. Rename it.")
        self.factors, self.outputs, self.spreads = given.names, model.outputs.names, model.outputs.spread
        self.ranges, self.data = given.ranges({}), None
        self._estimator.start(model.signals.center[None])
        self._starts, self._levels = self._estimator.mean[None].copy(), model.outputs.center[None]
        if log is not None:
            self.factors, self.data = (*given.names, START), np.vstack([self.take_in(each)[0] for each in as_logs(log)])
            self.ranges = {**self.ranges, START: (1.0, float(len(self._starts)))}

        self._space = space = Workspace()
        space.add("weights", model.weights)
        space.add("estimates", np.zeros((len(self._estimator.mean), BATCH)))
        space.add("given", np.zeros((len(given), BATCH)))
        estimates, held = space.symbol("estimates"), given.scale_columns(space.symbol("given"))
        states, biases = estimates[: model.state_size, :], estimates[model.state_size :, :]
        inputs, disturbances = ca.vertsplit(held, [0, len(model.inputs), len(given)])
        results = model.stepper.results(space.symbol, states, inputs, disturbances, biases)
        self._step = space.routine(results=results)

    def take_in(self, log: pd.DataFrame) -> tuple[Array, pd.Index]:
        """Remember the state at each usable row of a log. Returns the points that refer to those, and labels."""
        model, starts, rows, places = self._model, [], [], []
        for record in records_for(model, log)[0]:
            readings = pd.DataFrame(record.values).ffill().to_numpy()
            for row in self._estimator.follow(record.values):
                starts.append(self._estimator.mean.copy())
                rows.append(readings[row])
                places.append(record.rows[row])
        if not rows:
            raise DataError("No row of the log has usable inputs and disturbances.")
        levels, given = np.hsplit(np.array(rows), [len(model.outputs)])
        numbers = len(self._starts) + np.arange(len(rows)) + 0.5
        self._starts, self._levels = np.vstack([self._starts, starts]), np.vstack([self._levels, levels])
        return np.column_stack([given, numbers]), log.index[places]

    def shown(self, points: Array, output: int) -> Array:
        """The start is shown as the output's reading there."""
        if START not in self.factors:
            return points
        return np.column_stack([points[:, :-1], self._levels[self._start_of(points), output]])

    def deviations(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        model, mean = self._model, self._mean(points)
        if not model.beliefs:
            return super().deviations(points, count, rng)
        changes = np.hstack([rng.standard_normal((count, len(root))) @ root for root in model.draw_roots])
        drawn = np.array([self._run(points, model.weights + change) for change in changes]) - mean
        # A draw that runs away says only that the model knows nothing there.
        return np.clip(np.nan_to_num(drawn, nan=np.inf), -100 * self.spreads, 100 * self.spreads)

    def _mean(self, points: Array) -> Array:
        return self._run(points, self._model.weights)

    def _start_of(self, points: Array) -> np.ndarray:
        return points[:, -1].astype(int) if START in self.factors else np.zeros(len(points), dtype=int)

    def _run(self, points: Array, weights: Array) -> Array:
        space, states, values = self._space, self._model.state_size, []
        space["weights"][:] = weights
        for block in np.split(
            np.pad(points, [(0, -len(points) % BATCH), (0, 0)], mode="edge"), -(-len(points) // BATCH)
        ):
            space["estimates"].T[:], space["given"].T[:] = (
                self._starts[self._start_of(block)],
                block[:, : len(self._given)],
            )
            for _ in range(self._horizon):
                self._step.run()
                space["estimates"][:states] = space["results"][:states]
            values.append(space["results"][states:].T.copy())
        return self._model.outputs.unscale(np.vstack(values)[: len(points)])
