"""A model's step responses."""

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.dynamics.forecast import Forecaster
from gpmpc.dynamics.model import Model
from gpmpc.errors import require_count
from gpmpc.limits import RESPONSE

STARTS = {"low": -1.0, "middle": -0.25, "high": 0.5}
"""Where a step begins, in standard deviations from the signal's mean. It is half of one in size."""

RUNAWAY = 1e3


@checked
def step_responses(model: Model, steps: int = 40) -> pd.DataFrame:
    """How far each output (columns) has moved, per unit of a step in one input or disturbance.

    The rows are indexed by that `signal`, the `start` of its step (low, middle or high) and the `step`. The other
    signals stay at their means. Responses that differ with the start show a nonlinearity.
    """
    require_count(steps, "steps")
    RESPONSE.require(steps)
    forecaster, signals, responses = Forecaster(model), model.signals, {}
    for position in range(len(model.outputs), len(signals)):
        for start, level in STARTS.items():
            before, after = (signals.unscale(np.eye(len(signals))[position] * (level + size)) for size in (0, 0.5))
            forecaster.estimator.start(before[None])
            # The step waits until the model has settled, unless it never does, and is set against a run without it.
            for wait in (3 * steps, 0):
                held, stepped = (
                    forecaster.run(*model.roles.split(np.repeat([before, row], [wait + 1, steps + 1], axis=0))[1:])[0]
                    for row in (before, after)
                )
                if np.abs(model.outputs.scale(held[wait])).max() < RUNAWAY:
                    break
            first = wait + (signals.names[position] in model.disturbances.names)
            change = (stepped - held)[first : first + steps + 1] / (after - before)[position]
            responses[signals.names[position], start] = pd.DataFrame(change, columns=list(model.outputs.names))
    return pd.concat(responses, names=["signal", "start", "step"])
