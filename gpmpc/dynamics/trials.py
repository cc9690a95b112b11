"""Many forecasts along a record, beside what was then read."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.dynamics.forecast import Forecaster
from gpmpc.dynamics.model import Model
from gpmpc.symbolic import Array

RECENT = 3
WARM_UP = 500
"""How many rows before the first forecast the estimator sees."""


class Trials(NamedTuple):
    """Forecasts beside the readings, by forecast, step ahead and output. NaN marks what was not forecast or read.

    Attributes:
        recent: The last `RECENT` readings of each output before each forecast, the latest first.
    """

    mean: Array
    std: Array
    readings: Array
    recent: Array

    @classmethod
    def join(cls, parts: Sequence["Trials"]) -> "Trials":
        """Several sets as one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def errors(self) -> Array:
        """Readings less forecasts."""
        return self.readings - self.mean


def forecast_along(
    forecaster: Forecaster, model: Model, record: Array, steps: Mapping[int, int], horizon: int
) -> Trials:
    """Forecast from some rows of a record, for as many `steps` as each has. None may precede the model's `lead`."""
    outputs, inputs, disturbances = model.roles.split(record)
    mean, std, readings = np.full((3, len(steps), horizon, len(model.outputs)), np.nan)
    slots, first = {row: slot for slot, row in enumerate(steps)}, max(min(steps) - WARM_UP, 0)
    for position in forecaster.estimator.follow(record[first : max(steps) + 1]):
        if (row := first + position) in slots:
            ahead, slot = slice(row + 1, row + 1 + steps[row]), (slots[row], slice(steps[row]))
            mean[slot], std[slot] = forecaster.run(inputs[row : row + steps[row]], disturbances[ahead])
            readings[slot] = outputs[ahead]
    filled = pd.DataFrame(outputs[first : max(steps) + 1]).ffill().bfill().to_numpy()
    return Trials(
        mean, std, readings, filled[np.maximum(np.array(list(steps))[:, None] - first - np.arange(RECENT), 0)]
    )
