"""An extended Kalman filter on a model's state and its biases."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.data.records import clock, sampling_time, split_at_gaps
from gpmpc.data.signals import signal_values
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
        expected: The last readings' mean, as predicted before they arrived.
        expected_std: Their standard deviation.
    """

    def __init__(self, model: "Model") -> None:
        self._model = model
        size = model.state_size + len(model.bias_drift)
        self._space = space = Workspace()
        self.mean = space.add("mean", np.zeros(size))
        self.covariance = space.add("covariance", np.zeros((size, size)))
        self.drift = space.add("drift", model.bias_drift)
        self._outputs = space.add("outputs", model.outputs.center)
        self._inputs = space.add("inputs", model.inputs.center)
        self._disturbances = space.add("disturbances", model.disturbances.center)
        self._earlier_disturbances = space.add("earlier_disturbances", model.disturbances.center)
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
        self._disturbances[:] = disturbances

    def update(self, outputs: Values, inputs: Values, disturbances: Values) -> None:
        """Advance one step, during which `inputs` were applied, and take in the new readings."""
        self._earlier_disturbances[:] = self._disturbances
        self._outputs[:], self._inputs[:], self._disturbances[:] = outputs, inputs, disturbances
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

    def look_ahead(self, inputs: Array, disturbances: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of the readings after each row of inputs. The estimate stays."""
        now = self.mean.copy(), self.covariance.copy(), self._disturbances.copy()
        unread = np.full(len(self._outputs), np.nan)
        mean, std = np.empty((2, len(inputs), len(unread)))
        for row in range(len(inputs)):
            self.update(unread, inputs[row], disturbances[row])
            mean[row], std[row] = self.expected, self.expected_std
        self.mean[:], self.covariance[:], self._disturbances[:] = now
        return mean, std

    def _filter_step(self) -> dict[str, ca.MX]:
        mean, covariance = self._predict()
        outputs, size = self._model.outputs, len(self.mean)
        expected = outputs.center + mean[size:] * outputs.spread
        expected_std = ca.sqrt(ca.diag(covariance)[size:]) * outputs.spread
        readings = outputs.scale_columns(self._space.symbol("outputs"))
        # One reading at a time: this needs no matrix inverse, and a missing one just drops out.
        for index in range(len(outputs)):
            row, arrived = size + index, ca.fabs(readings[index]) < 1e300
            gain = arrived * covariance[:, row] / covariance[row, row]
            mean += gain * ca.if_else(arrived, readings[index] - mean[row], 0)
            covariance -= dot(gain, covariance[row, :])
        covariance = covariance[:size, :size]
        return {
            "expected": expected,
            "expected_std": expected_std,
            "next_mean": mean[:size],
            "next_covariance": (covariance + covariance.T) / 2,
        }

    def _predict(self) -> tuple[ca.MX, ca.MX]:
        """The joint mean and covariance of the next state, biases and readings."""
        model, symbol = self._model, self._space.symbol
        states, biased = model.state_size, len(self.drift)
        state, biases = ca.vertsplit(symbol("mean"), [0, states, states + biased])
        disturbances = ca.horzcat(symbol("earlier_disturbances"), symbol("disturbances"))
        results, (gradient,), (gain,), variances = model.stages(
            state,
            model.inputs.scale_columns(symbol("inputs")),
            model.disturbances.scale_columns(disturbances),
            biases,
        )
        # The results are (state, readings). These matrices make room for the biases between the two.
        slots = np.eye(states + biased + len(model.outputs))
        of_biases = slots[states : states + biased]
        of_results = np.delete(slots, np.s_[states : states + biased], axis=0)
        from_errors = dot(gain, of_results)
        from_estimate = ca.vertcat(dot(gradient[:states, :], of_results), from_errors[:biased, :] + of_biases)
        covariance = (
            dot(from_estimate.T, dot(symbol("covariance"), from_estimate))
            + dot(from_errors.T, dot(ca.diag(variances), from_errors))
            + dot(of_biases.T, dot(ca.diag(symbol("drift")), of_biases))
        )
        return ca.vertcat(results[:states], biases, results[states:]), covariance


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
    if len(log) < 2 or (log.index.dtype.kind not in "fmM" and (np.diff(clock(log)) == 1).all()):
        return np.zeros(len(log), dtype=int)
    lengths = [len(record) for record in split_at_gaps(log, model.dt)]
    if len(lengths) == len(log):
        raise DataError(
            f"The rows are {sampling_time([log]):g} apart, but the model's step is {model.dt:g}. "
            "Resample them, or drop the time index if they are one step apart."
        )
    return np.repeat(np.arange(len(lengths)), lengths)
