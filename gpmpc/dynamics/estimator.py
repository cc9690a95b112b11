"""An extended Kalman filter on a model's state and its biases."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.dynamics.logs import latest_record
from gpmpc.dynamics.propagation.first_order import Step, carried_over, carry_over, next_step
from gpmpc.dynamics.stages import load_arrays
from gpmpc.symbolic import Array, Workspace, dot

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model

Values = Array | Sequence[float]
Screening = Callable[[list[float], list[float], list[float]], list[float]]
"""From the readings, their predictions and those predictions' standard deviations, to the readings to use."""

REMEMBERED = ("mean", "covariance", "sensitivity", "mismatch", "disturbances", "weights")
MISMATCH_RATE = 0.05
WILD = 4.0
"""A surprise counts as no more than this many times the recent ones, so that one wild reading weighs little."""


def drift_for_gain(gain: Array | float, noise: Array) -> Array:
    """The random walk whose settled filter takes this share of each surprise into its estimate."""
    return noise * gain**2 / (1 - gain)


class Estimator:
    """Follows the state and the biases from readings in physical units. It skips a non-finite reading.

    A `sensitive` one also follows how its estimate depends on the model's weights, as forecasts and learning need.

    Attributes:
        mean: The state, then the biases, in internal units.
        covariance: Of `mean`.
        sensitivity: Of `mean`, with a row per weight.
        weights: The model's, which learning overwrites.
        drift: The variance of each bias's random walk over one step.
        gp_drift: That walk also gains this share of the variance that the GPs add to the output. Far from the data,
            their variance would otherwise pass for noise, and hide a lasting error from the bias.
        disturbances: The latest ones.
        expected: The last readings' mean, as predicted before they arrived.
        expected_std: Their standard deviation.
        surprises: Each reading less what was expected after those before it, in standard deviations. 0 if missing.
        mismatch: The recent mean square of each output's surprises, and at least 1. It grows while the model is wrong.
        slopes: The derivative of those expectations in the same units, with a row per weight.
    """

    def __init__(self, model: "Model", *, sensitive: bool = False) -> None:
        self.model = model
        self.space = space = Workspace()
        step = next_step(model, space, sensitive=sensitive)
        self._outputs = space.add("outputs", model.outputs.center)
        self.mismatch = space.add("mismatch", np.ones(len(model.outputs)))
        self._filter = space.routine(**self._corrected(step))
        self.mean, self.covariance, self.sensitivity = space["mean"], space["covariance"], space["sensitivity"]
        self.weights, self.drift, self.disturbances = space["weights"], space["drift"], space["disturbances"]
        self.gp_drift = space["gp_drift"]
        self.expected, self.expected_std, self.surprises = space["expected"], space["expected_std"], space["surprises"]

    @property
    def slopes(self) -> Array:
        """See the class."""
        return self.space["slopes"].reshape(-1, len(self._outputs))

    def use(self, model: "Model") -> None:
        """Go on with another model of the same structure."""
        self.model = model
        load_arrays(model, self.space)

    def start(self, rows: Array) -> None:
        """Begin at the last of these rows of (outputs, inputs, disturbances). See `Model.initial_state`."""
        model, biases = self.model, (0, len(self.drift))
        state, covariance, sensitivity = model.initial_state(model.signals.scale(rows))
        self.mean[:], self.covariance[:] = np.pad(state, biases), np.pad(covariance, biases)
        self.sensitivity[:] = np.pad(sensitivity[: len(self.sensitivity)], [(0, 0), biases])
        self.mismatch[:] = 1
        _, _, self.disturbances[:] = model.roles.split(rows[-1])

    def copy(self) -> dict[str, Array]:
        """All that `restore` needs to return to this step."""
        return {name: self.space[name].copy() for name in REMEMBERED}

    def restore(self, copy: dict[str, Array]) -> None:
        """Return to an earlier step, but keep the present weights."""
        learned = self.weights.copy()
        for name, array in copy.items():
            self.space[name][:] = array
        self.mean += (learned - self.weights) @ self.sensitivity
        self.weights[:] = learned

    def update(self, outputs: Values, inputs: Values, disturbances: Values, screen: Screening | None = None) -> Values:
        """Advance one step, during which `inputs` were applied, and take in the new readings.

        Returns the readings as the `screen` left them.
        """
        space = self.space
        space["earlier_disturbances"][:] = self.disturbances
        self._outputs[:], space["inputs"][:], self.disturbances[:] = outputs, inputs, disturbances
        self._filter.run()
        if screen:
            # Faults are rare, so it is cheaper to redo the step for them than always to predict it first.
            given, outputs = outputs, screen(list(outputs), self.expected.tolist(), self.expected_std.tolist())
            if outputs != given:
                self._outputs[:] = outputs
                self._filter.run()
        carry_over(space)
        self.mismatch[:] = space["next_mismatch"]
        return outputs

    def follow(self, record: Array) -> Iterator[int]:
        """Start afresh, and take in a record. Yields each row's position, from the first that fills the memory."""
        outputs, inputs, disturbances = self.model.roles.split(record)
        first = min(self.model.lead, len(record) - 1)
        self.start(record[: first + 1])
        yield first
        for row in range(first + 1, len(record)):
            self.update(outputs[row], inputs[row - 1], disturbances[row])
            yield row

    def replay(self, past: pd.DataFrame) -> tuple[Array, Array]:
        """Take in a log from its last gap on. Returns its last inputs and disturbances."""
        record = latest_record(self.model, past)
        for _row in self.follow(record):
            pass
        _, inputs, disturbances = self.model.roles.split(record[-1])
        return inputs, disturbances

    def _corrected(self, step: Step) -> dict[str, ca.MX]:
        outputs, symbol, size = self.model.outputs, self.space.symbol, len(self.space["mean"])
        mean, covariance, sensitivity = step
        expected = {
            "expected": ca.DM(outputs.center) + mean[size:] * ca.DM(outputs.spread),
            "expected_std": ca.sqrt(ca.diag(covariance)[size:]) * ca.DM(outputs.spread),
        }
        readings, arrivals, surprises, slopes = outputs.scale_columns(symbol("outputs")), [], [], []
        # The sensitivity has many rows, so it is corrected once, by what the readings do to these.
        correction = ca.MX(ca.DM(np.eye(mean.numel())))
        # One reading at a time: this needs no matrix inverse, and a missing one just drops out.
        for index in range(len(outputs)):
            row, arrived = size + index, ca.fabs(readings[index]) < 1e300
            arrivals.append(arrived)
            scale = arrived / ca.sqrt(covariance[row, row])
            gain = scale * covariance[:, row]
            surprises.append(scale * ca.if_else(arrived, readings[index] - mean[row], 0))
            slopes.append(scale * correction[:, row])
            mean, covariance = mean + gain * surprises[-1], covariance - dot(gain, gain.T)
            correction = correction - dot(slopes[-1], gain.T)
        mismatch = symbol("mismatch")
        bounded = ca.fmin(ca.fmax(ca.vcat(surprises), -WILD * ca.sqrt(mismatch)), WILD * ca.sqrt(mismatch))
        mismatch = ca.fmax(mismatch + MISMATCH_RATE * ca.vcat(arrivals) * (bounded**2 - mismatch), 1)
        learned = {"surprises": bounded, "slopes": dot(sensitivity, ca.hcat(slopes)), "next_mismatch": mismatch}
        return expected | learned | carried_over(Step(mean, covariance, dot(sensitivity, correction[:, :size])), size)
