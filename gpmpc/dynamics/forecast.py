"""Forecasts of a model's outputs, with their spread."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpmpc.data.signals import signal_values
from gpmpc.dynamics.estimator import Estimator
from gpmpc.errors import SettingsError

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


def forecast(model: "Model", past: pd.DataFrame, future: pd.DataFrame) -> Forecast:
    """Filter `past`, then run on without readings."""
    estimator = Estimator(model)
    last_inputs, _ = estimator.replay(past)
    # A row's inputs act on the next row's outputs.
    inputs = np.vstack([last_inputs, signal_values(future, model.inputs.names)])[:-1]
    moments = estimator.look_ahead(inputs, signal_values(future, model.disturbances.names))
    return Forecast(*(pd.DataFrame(values, future.index, list(model.outputs.names)) for values in moments))
