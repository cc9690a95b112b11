"""Forecasts of a model's outputs, with their spread."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data.signals import signal_values
from gpmpc.dynamics.calibration import REFERENCE, Calibration, gaussian_width
from gpmpc.dynamics.estimator import Estimator
from gpmpc.dynamics.logs import require_following
from gpmpc.dynamics.propagation.first_order import carried_over, carry_over, next_step
from gpmpc.dynamics.propagation.methods import Propagator
from gpmpc.dynamics.propagation.transition import Propagation
from gpmpc.dynamics.stages import load_arrays
from gpmpc.errors import SettingsError
from gpmpc.symbolic import Array, Workspace

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """Future readings, with one column per output.

    Attributes:
        model_std: The standard deviation that the model's own uncertainty and noise give, before calibration.
            It is widened as far as the latest readings of the past surprised the model.
        steps: How far ahead each row was.
    """

    mean: pd.DataFrame
    model_std: pd.DataFrame
    steps: np.ndarray
    calibration: Calibration | None

    @property
    def std(self) -> pd.DataFrame:
        """The calibrated standard deviation: that of the Gaussian with the same 90 % interval."""
        return self._half_width(REFERENCE) / float(gaussian_width(REFERENCE))

    @checked
    def interval(self, coverage: float = 0.9) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The lower and upper ends of the band that held this share of held-out readings, at each step ahead."""
        if not 0 < coverage < 1:
            raise SettingsError(f"The coverage must lie between 0 and 1, but is {coverage}. Write 90 % as 0.9.")
        return self.mean - self._half_width(coverage), self.mean + self._half_width(coverage)

    def _half_width(self, coverage: float) -> pd.DataFrame:
        return self.model_std * (
            self.calibration.width(coverage, self.steps) if self.calibration else gaussian_width(coverage)
        )

    def __repr__(self) -> str:
        return repr(pd.concat({"mean": self.mean, "std": self.std}, axis=1))


class Forecaster:
    """Runs its `estimator`'s estimate forward without readings, with the weights' errors lasting throughout."""

    def __init__(self, model: "Model") -> None:
        self._model, self.estimator = model, Estimator(model, sensitive=True)
        self._space = space = Workspace()
        step, size = next_step(model, space, sensitive=True), len(self.estimator.mean)
        load_arrays(model, space, lasting_apart=True)
        self._advance = space.routine(
            expected=step.mean[size:],
            variances=ca.diag(step.covariance)[size:],
            slopes=ca.vec(step.sensitivity[:, size:]),
            **carried_over(step, size),
        )

    def run(self, inputs: Array, disturbances: Array, propagation: str | Propagation = "taylor") -> tuple[Array, Array]:
        """The mean and the model's standard deviation of the readings after each row of inputs."""
        model = self._model
        mean, variances, slopes = self.propagate(inputs, disturbances)
        if propagation == "taylor":
            groups = model.by_belief(slopes.reshape(mean.size, len(model.weights)))
            for belief, own in zip(model.beliefs, groups, strict=True):
                variances += np.sum((own @ belief.root.T) ** 2, axis=1).reshape(mean.shape)
        elif len(inputs):
            given = model.disturbances.scale(np.vstack([self.estimator.disturbances, disturbances]))
            shifts, covariances = Propagator(model, propagation).run(self.estimator, model.inputs.scale(inputs), given)
            mean, variances = mean + shifts, covariances.diagonal(axis1=1, axis2=2)[:, : len(model.outputs)]
        return model.outputs.unscale(mean), model.outputs.spread * np.sqrt(np.abs(variances) * self.estimator.mismatch)

    def propagate(self, inputs: Array, disturbances: Array) -> tuple[Array, Array, Array]:
        """By row and output, in internal units: the mean, the noise's variance, and the derivative by the weights."""
        space, model = self._space, self._model
        for name in ("mean", "covariance", "sensitivity", "disturbances"):
            space[name][:] = self.estimator.space[name]
        mean, variances = np.empty((2, len(inputs), len(model.outputs)))
        slopes = np.empty((len(inputs), len(space["slopes"])))
        for row in range(len(inputs)):
            space["earlier_disturbances"][:] = space["disturbances"]
            space["inputs"][:], space["disturbances"][:] = inputs[row], disturbances[row]
            self._advance.run()
            mean[row], variances[row], slopes[row] = space["expected"], space["variances"], space["slopes"]
            carry_over(space)
        return mean, variances, slopes.reshape(*mean.shape, len(model.weights))


def forecast(model: "Model", past: pd.DataFrame, future: pd.DataFrame, propagation: str | Propagation) -> Forecast:
    """Filter `past`, then run on without readings."""
    forecaster = Forecaster(model)
    last_inputs, _ = forecaster.estimator.replay(past)
    inputs, disturbances = (signal_values(future, given.names) for given in (model.inputs, model.disturbances))
    require_following(model, past, future)
    # A row's inputs act on the next row's outputs.
    moments = forecaster.run(np.vstack([last_inputs, inputs])[:-1], disturbances, propagation)
    mean, std = (pd.DataFrame(values, future.index, list(model.outputs.names)) for values in moments)
    return Forecast(mean, std, np.arange(1, len(future) + 1), model.calibration)
