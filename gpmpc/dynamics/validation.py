"""Testing a model's forecasts on rows that it was not fitted on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.dynamics.forecast import Forecast, Forecaster
from gpmpc.dynamics.logs import records_for
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.trials import Trials, forecast_along
from gpmpc.errors import DataError, require_count
from gpmpc.symbolic import Array

COVERAGE = 0.9
MOST_ORIGINS = 1000
POOR_COVERAGE = 0.75


@dataclass(frozen=True, eq=False)
class Validation:
    """Forecast errors by the number of steps ahead (rows) and by output (columns).

    Attributes:
        rmse: The model's.
        held_rmse: That of holding the last reading, which any useful model beats.
        coverage: The share of readings inside the model's 90 % interval.
        chained: Forecasts over the whole horizon, laid end to end.
        readings: What `chained` forecast, without the faulty readings.
        residuals: The errors one step ahead, by the row that was forecast.
        origins: How many forecasts were made.
        counts: How many of the whole log's values or rows were dropped, filled or merged, by cause.
    """

    rmse: pd.DataFrame
    held_rmse: pd.DataFrame
    coverage: pd.DataFrame
    chained: Forecast
    readings: pd.DataFrame
    residuals: pd.DataFrame
    origins: int
    counts: dict[str, int]

    @property
    def warnings(self) -> list[str]:
        """Where the model failed its test."""
        ratios, shares = self.rmse.mean() / self.held_rmse.mean(), self.coverage.mean()
        return [
            *(
                f"In the later rows, {name} is forecast no better than by holding its last value."
                for name in ratios[ratios >= 1].index
            ),
            *(
                f"In the later rows, the 90 % band holds only {share:.0%} of {name}."
                for name, share in shares[shares < POOR_COVERAGE].items()
            ),
        ]

    @property
    def steps_shown(self) -> list[int]:
        """The first, the middle and the last step."""
        return sorted({1, (len(self.rmse) + 1) // 2, len(self.rmse)})


@checked
def validate(model: Model, log: pd.DataFrame, *, start: int = 1, horizon: int = 20) -> Validation:
    """Forecast the rows of `log` from position `start` on, given the logged inputs and disturbances.

    A forecast is made from every row, or from the rows in stretches that add up to 1,000. None crosses a gap.
    """
    require_count(horizon, "The horizon")
    require_count(start, "start")
    model = model.accurate_on(log)
    records, counts = records_for(model, log)
    possible = [
        (number, int(row))
        for number, record in enumerate(records)
        for row in np.flatnonzero(record.rows[1:] >= start)
        if row >= model.lead
    ]
    if not any(row + horizon < len(records[number].rows) for number, row in possible):
        raise DataError(
            f"No {horizon} rows after row {start} follow without a gap. Use more rows or a shorter horizon."
        )
    # Runs of consecutive rows show the residuals' correlation, which a stride would hide.
    runs = np.array_split(np.array(possible), max(len(possible) // 100, 1))
    chosen = np.vstack([runs[at] for at in np.unique(np.linspace(0, len(runs) - 1, MOST_ORIGINS // 100, dtype=int))])

    forecaster, parts, labels = Forecaster(model), [], []
    for number in np.unique(chosen[:, 0]):
        record, rows = records[number], chosen[chosen[:, 0] == number, 1]
        steps = {row: min(horizon, len(record.rows) - 1 - row) for row in rows.tolist()}
        parts.append(forecast_along(forecaster, model, record.values, steps, horizon))
        labels.append(record.rows[np.minimum(rows[:, None] + np.arange(1, horizon + 1), len(record.rows) - 1)])
    return _summarised(model, Trials.join(parts), log.index, np.vstack(labels), counts)


def _summarised(model: Model, trials: Trials, index: pd.Index, rows: np.ndarray, counts: dict[str, int]) -> Validation:
    """`rows` has the position in the log of each forecast's each step."""
    count, horizon, _ = trials.mean.shape
    names, steps = list(model.outputs.names), np.broadcast_to(np.arange(1, horizon + 1), rows.shape)

    def selected(marked: np.ndarray) -> tuple[Forecast, pd.DataFrame]:
        mean, std, readings = (pd.DataFrame(values[marked], index[rows[marked]], names) for values in trials[:3])
        return Forecast(mean, std, steps[marked], model.calibration), readings

    def average(values: Array) -> pd.DataFrame:
        means = np.ma.masked_array(values, np.isnan(trials.readings)).mean(axis=0).filled(np.nan)
        return pd.DataFrame(means, pd.RangeIndex(1, horizon + 1, name="steps ahead"), names)

    every, readings = selected(np.ones(rows.shape, dtype=bool))
    low, high = every.interval(COVERAGE)
    inside = ((low <= readings) & (readings <= high)).to_numpy().reshape(trials.mean.shape)
    end_to_end, covered = np.zeros(rows.shape, dtype=bool), -1
    for origin in range(count):
        if rows[origin, 0] > covered:
            end_to_end[origin], covered = np.isfinite(trials.mean[origin, :, 0]), rows[origin, -1]
    chained, chained_readings = selected(end_to_end)
    return Validation(
        rmse=average(trials.errors**2) ** 0.5,
        held_rmse=average((trials.readings - trials.recent[:, :1]) ** 2) ** 0.5,
        coverage=average(inside),
        chained=chained,
        readings=chained_readings,
        residuals=pd.DataFrame(trials.errors[:, 0], index[rows[:, 0]], names),
        origins=count,
        counts=counts,
    )
