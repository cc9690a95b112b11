"""Forecasts of a model's outputs, with their spread."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.data.signals import signal_values
from gpmpc.dynamics.estimator import Estimator, record_numbers
from gpmpc.dynamics.propagation import add_step_arrays, reading_moments, step_from
from gpmpc.errors import DataError, SettingsError
from gpmpc.symbolic import Array, Workspace, dot

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model


@dataclass(frozen=True, eq=False)
class Forecast:
    """The mean and standard deviation of future readings, with one column per output."""

    mean: pd.DataFrame
    std: pd.DataFrame

    def interval(self, coverage: float = 0.9) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The lower and upper ends of the central Gaussian interval."""
        if not 0 < coverage < 1:
            raise SettingsError(f"The coverage must lie between 0 and 1, but is {coverage}. Write 90 % as 0.9.")
        half_width = NormalDist().inv_cdf((1 + coverage) / 2) * self.std
        return self.mean - half_width, self.mean + half_width


class Forecaster:
    """Runs an estimate forward without readings.

    A GP that is wrong at one step is wrong in the same way at the next. So the sensitivity to the model's
    uncertain weights is carried along, and only the rest of each error counts as fresh noise.
    """

    def __init__(self, model: "Model") -> None:
        self._space = space = Workspace()
        add_step_arrays(model, space)
        step, size = step_from(model, space), len(space["mean"])
        space.add("sensitivity", np.zeros((step.error_loadings.shape[0], size)))
        sensitivity = dot(space.symbol("sensitivity"), step.from_estimate) + dot(step.error_loadings, step.from_errors)
        fresh = ca.fabs(step.error_variances - ca.sum1(step.error_loadings**2).T)
        covariance = step.covariance(space.symbol("covariance"), fresh, space.symbol("drift"))
        self._advance = space.routine(
            **reading_moments(model, step.mean, ca.diag(covariance) + ca.sum1(sensitivity**2).T),
            next_mean=step.mean[:size],
            next_covariance=covariance[:size, :size],
            next_sensitivity=sensitivity[:, :size],
        )

    def run(self, estimator: Estimator, inputs: Array, disturbances: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of the readings after each row of inputs."""
        space = self._space
        space["mean"][:], space["covariance"][:], space["sensitivity"][:] = estimator.mean, estimator.covariance, 0
        space["disturbances"][:] = estimator.disturbances
        mean, std = np.empty((2, len(inputs), len(space["expected"])))
        for row in range(len(inputs)):
            space["earlier_disturbances"][:] = space["disturbances"]
            space["inputs"][:], space["disturbances"][:] = inputs[row], disturbances[row]
            self._advance.run()
            mean[row], std[row] = space["expected"], space["expected_std"]
            for name in ("mean", "covariance", "sensitivity"):
                space[name][:] = space[f"next_{name}"].reshape(space[name].shape)
        return mean, std


def forecast(model: "Model", past: pd.DataFrame, future: pd.DataFrame) -> Forecast:
    """Filter `past`, then run on without readings."""
    estimator = Estimator(model)
    last_inputs, _ = estimator.replay(past)
    inputs, disturbances = (signal_values(future, given.names) for given in (model.inputs, model.disturbances))
    # Plain row labels may start anywhere, but a clock must run on from the past.
    timed = future.index.dtype.kind in "fmM" and future.index.dtype.kind == past.index.dtype.kind
    if record_numbers(model, pd.DataFrame(index=past.index[-1:].append(future.index)) if timed else future).any():
        raise DataError("The future has a gap in its time index, or after the past. Give a row for every step.")
    # A row's inputs act on the next row's outputs.
    moments = Forecaster(model).run(estimator, np.vstack([last_inputs, inputs])[:-1], disturbances)
    return Forecast(*(pd.DataFrame(values, future.index, list(model.outputs.names)) for values in moments))
