"""An extended Kalman filter on a model's state and its biases."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.data.records import JITTER, row_times, sampling_time, split_at_gaps
from gpmpc.data.signals import signal_values
from gpmpc.dynamics.propagation import add_step_arrays, reading_moments, step_from
from gpmpc.errors import DataError
from gpmpc.symbolic import Array, Workspace, dot

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model

Values = Array | Sequence[float]


def drift_for_gain(gain: Array | float, noise: Array) -> Array:
    """The random walk whose settled filter takes this share of each surprise into its estimate."""
    return noise * gain**2 / (1 - gain)


class Estimator:
    """Follows the state and the biases from readings in physical units. It skips a non-finite reading.

    Attributes:
        mean: The state, then the biases, in internal units.
        covariance: Of `mean`.
        drift: The variance of each bias's random walk over one step.
        disturbances: The latest ones.
        expected: The last readings' mean, as predicted before they arrived.
        expected_std: Their standard deviation.
    """

    def __init__(self, model: "Model") -> None:
        self._model = model
        self._space = space = Workspace()
        add_step_arrays(model, space)
        self.mean, self.covariance, self.drift = space["mean"], space["covariance"], space["drift"]
        self.disturbances, self._earlier_disturbances = space["disturbances"], space["earlier_disturbances"]
        self._outputs, self._inputs = space.add("outputs", model.outputs.center), space["inputs"]
        self._filter = space.routine(**self._filter_step())
        self.expected, self.expected_std = space["expected"], space["expected_std"]

    def start(self, outputs: Values, inputs: Values, disturbances: Values) -> None:
        """Begin from the first readings, as if the plant had rested there."""
        model = self._model
        state, covariance = model.initial_state(
            model.outputs.scale(np.array(outputs)),
            model.inputs.scale(np.array(inputs)),
            model.disturbances.scale(np.array(disturbances)),
        )
        self.mean[:] = np.pad(state, (0, len(self.drift)))
        self.covariance[:] = np.pad(covariance, (0, len(self.drift)))
        self.disturbances[:] = disturbances

    def update(self, outputs: Values, inputs: Values, disturbances: Values) -> None:
        """Advance one step, during which `inputs` were applied, and take in the new readings."""
        self._earlier_disturbances[:] = self.disturbances
        self._outputs[:], self._inputs[:], self.disturbances[:] = outputs, inputs, disturbances
        self._filter.run()
        self.mean[:], self.covariance[:] = self._space["next_mean"], self._space["next_covariance"]

    def follow(self, log: pd.DataFrame) -> Iterator[int]:
        """Take in a log row by row, starting afresh at its start and at each gap. Yields each row's position."""
        outputs, inputs, disturbances = log_arrays(self._model, log)
        records = record_numbers(self._model, log)
        for row in range(len(log)):
            if row and records[row] == records[row - 1]:
                self.update(outputs[row], inputs[row - 1], disturbances[row])
            else:
                self.start(outputs[row], inputs[row], disturbances[row])
            yield row

    def replay(self, past: pd.DataFrame) -> tuple[Array, Array]:
        """Take in a whole log. Returns its last inputs and disturbances."""
        _, inputs, disturbances = log_arrays(self._model, past)
        if not len(past):
            raise DataError("The past has no rows. Give at least the latest one.")
        for _row in self.follow(past):
            pass
        return inputs[-1], disturbances[-1]

    def _filter_step(self) -> dict[str, ca.MX]:
        model, symbol, size = self._model, self._space.symbol, len(self.mean)
        step = step_from(model, self._space)
        mean, covariance = step.mean, step.covariance(symbol("covariance"), step.error_variances, symbol("drift"))
        expected = reading_moments(model, mean, ca.diag(covariance))
        readings = model.outputs.scale_columns(symbol("outputs"))
        # One reading at a time: this needs no matrix inverse, and a missing one just drops out.
        for index in range(len(model.outputs)):
            row, arrived = size + index, ca.fabs(readings[index]) < 1e300
            gain = arrived * covariance[:, row] / covariance[row, row]
            mean += gain * ca.if_else(arrived, readings[index] - mean[row], 0)
            covariance -= dot(gain, covariance[row, :])
        covariance = covariance[:size, :size]
        return expected | {"next_mean": mean[:size], "next_covariance": (covariance + covariance.T) / 2}


def log_arrays(model: "Model", log: pd.DataFrame) -> tuple[Array, Array, Array]:
    """A log's outputs, which may have missing values, and its inputs and disturbances, which may not."""
    return (
        signal_values(log, model.outputs.names, allow_missing=True),
        signal_values(log, model.inputs.names),
        signal_values(log, model.disturbances.names),
    )


def record_numbers(model: "Model", log: pd.DataFrame) -> np.ndarray:
    """For each row of a log, how many gaps lie before it."""
    # Row labels that count up by one say nothing about time.
    if len(log) < 2 or (log.index.dtype.kind not in "fmM" and (np.diff(row_times(log)) == 1).all()):
        return np.zeros(len(log), dtype=int)
    if len(log) > 2 and abs(sampling_time([log]) / model.dt - 1) > JITTER:
        raise DataError(
            f"The rows are {sampling_time([log]):g} apart, but the model's step is {model.dt:g}. "
            "Resample them, or drop the time index if they are one step apart."
        )
    lengths = [len(record) for record in split_at_gaps(log, model.dt)]
    return np.repeat(np.arange(len(lengths)), lengths)
