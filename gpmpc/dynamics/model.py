"""The one form of every dynamic model, which is all that the estimator and the controller see."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import casadi as ca
import pandas as pd

from gpmpc.data.signals import Signals
from gpmpc.dynamics.forecast import Forecast, forecast
from gpmpc.symbolic import Array


class Stages(NamedTuple):
    """Steps of a model, linearised, in internal units.

    A step maps the state x[k], the inputs u[k] and independent errors e to the result (x[k+1], y[k+1]),
    where y is what the sensors read. The first errors have the estimator's biases as their mean.

    Attributes:
        results: One column per step.
        gradients: For each step, ∂resultᵀ/∂(x, u): a row per state and input, a column per result.
        error_gains: For each step, ∂resultᵀ/∂e.
        error_variances: One column per step.
    """

    results: ca.MX
    gradients: list[ca.MX]
    error_gains: list[ca.MX]
    error_variances: ca.MX


class Model(ABC):
    """A stochastic state-space model with named signals.

    Attributes:
        outputs: What the sensors read.
        inputs: What a controller sets.
        disturbances: What is measured, but not set.
        dt: The time of one step.
    """

    outputs: Signals
    inputs: Signals
    disturbances: Signals
    dt: float

    @property
    @abstractmethod
    def state_size(self) -> int:
        """The length of x."""

    @property
    @abstractmethod
    def bias_drift(self) -> Array:
        """The variance of each bias's random walk over one step."""

    @abstractmethod
    def initial_state(self, outputs: Array, inputs: Array, disturbances: Array) -> tuple[Array, Array]:
        """The mean and covariance of x, given one row in internal units. An output may be missing."""

    @abstractmethod
    def stages(self, states: ca.MX, inputs: ca.MX, disturbances: ca.MX, biases: ca.MX) -> Stages:
        """One step from each column of `states` and `inputs`, all at once.

        `disturbances` has one column more, for the time that the last step ends. `biases` is one column.
        """

    @abstractmethod
    def error_loadings(self, state: ca.MX, inputs: ca.MX, disturbances: ca.MX) -> ca.MX:
        """The part of one step's errors that lasts: e = loadingsᵀ ξ, with one standard normal ξ for all steps."""

    def forecast(self, past: pd.DataFrame, future: pd.DataFrame) -> Forecast:
        """Predict the outputs in the rows that follow `past`.

        Args:
            past: Outputs, inputs and disturbances up to now. One row is enough, if the plant was at rest.
            future: The next rows' inputs and disturbances.
        """
        return forecast(self, past, future)
