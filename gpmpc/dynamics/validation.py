"""Testing a model's forecasts on rows that it was not fitted on."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from gpmpc.dynamics.estimator import Estimator, log_arrays, record_numbers
from gpmpc.dynamics.forecast import Forecast, Forecaster
from gpmpc.dynamics.model import Model
from gpmpc.errors import DataError, require_count

COVERAGE = 0.9
MOST_ORIGINS = 1000


@dataclass(frozen=True, eq=False)
class Validation:
    """Forecast errors by the number of steps ahead (rows) and by output (columns).

    Attributes:
        rmse: The model's.
        held_rmse: That of holding the last reading, which any useful model beats.
        coverage: The share of readings inside the model's 90 % interval.
        chained: Forecasts over the whole horizon, laid end to end.
        origins: How many forecasts were made.
    """

    rmse: pd.DataFrame
    held_rmse: pd.DataFrame
    coverage: pd.DataFrame
    chained: Forecast
    origins: int


def validate(model: Model, log: pd.DataFrame, *, start: int = 1, horizon: int = 20) -> Validation:
    """Forecast the rows of `log` from position `start` on, given the logged inputs and disturbances.

    A forecast is made from every row, or from 1,000 evenly spread ones. None crosses a gap.
    """
    require_count(horizon, "The horizon")
    require_count(start, "start")
    outputs, inputs, disturbances = log_arrays(model, log)
    records = record_numbers(model, log)
    possible = [row for row in range(start - 1, len(log) - 1) if records[row] == records[row + 1]]
    if not any(row + horizon < len(log) and records[row] == records[row + horizon] for row in possible):
        raise DataError(
            f"No {horizon} rows after row {start} follow without a gap. Use more rows or a shorter horizon."
        )
    origins = {row: slot for slot, row in enumerate(possible[:: -(-len(possible) // MOST_ORIGINS)])}

    errors, held_errors, stds = np.full((3, len(origins), horizon, len(model.outputs)), np.nan)
    chained = np.full((2, *outputs.shape), np.nan)
    estimator, forecaster = Estimator(model), Forecaster(model)
    for row in estimator.follow(log):
        if row in origins:
            steps = int(np.sum(records[row + 1 : row + 1 + horizon] == records[row]))
            ahead, slot = slice(row + 1, row + 1 + steps), (origins[row], slice(steps))
            mean, stds[slot] = forecaster.run(estimator, inputs[row : row + steps], disturbances[ahead])
            errors[slot], held_errors[slot] = outputs[ahead] - mean, outputs[ahead] - outputs[row]
            if np.isnan(chained[0, row + 1, 0]):
                chained[:, ahead] = mean, stds[slot]

    def average(values: np.ndarray) -> pd.DataFrame:
        means = np.ma.masked_array(values, np.isnan(held_errors)).mean(axis=0).filled(np.nan)
        return pd.DataFrame(means, pd.RangeIndex(1, horizon + 1, name="steps ahead"), list(model.outputs.names))

    inside = np.abs(errors) <= NormalDist().inv_cdf((1 + COVERAGE) / 2) * stds
    return Validation(
        rmse=average(errors**2) ** 0.5,
        held_rmse=average(held_errors**2) ** 0.5,
        coverage=average(inside),
        chained=Forecast(
            *(pd.DataFrame(values, log.index, list(model.outputs.names)).iloc[start:] for values in chained)
        ),
        origins=len(origins),
    )
