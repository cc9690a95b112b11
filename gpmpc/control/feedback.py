"""How a prediction allows for the controller's own future corrections."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpmpc.control.chance import MEASURES, Constraint
from gpmpc.control.problem import Problem
from gpmpc.errors import SettingsError, require_count, require_finite, require_known
from gpmpc.symbolic import Array

USUAL_RISK = 0.05


class Feedback(NamedTuple):
    """What is assumed of the steps to come.

    Attributes:
        window: For how many steps errors build up.
        gain: On the deviation of (state, biases) from the plan within them, if any.
        input_quantile: How many of its own standard deviations an input then keeps from its bounds.
    """

    window: int
    gain: Array | None
    input_quantile: float


def planned_feedback(
    problem: Problem, constraints: Sequence[Constraint], delay: int | None, lqr: bool | Mapping[str, float]
) -> Feedback:
    """From `NMPC`'s arguments `feedback_delay` and `lqr`."""
    if delay is not None:
        require_count(delay, "feedback_delay")
    if lqr is False:
        window = delay or max((side.reaction for side in problem.sides), default=1)
        return Feedback(min(window, problem.horizon), None, 0.0)
    gain = problem.linear.feedback_gain(_weights(problem, lqr), len(problem.model.outputs))
    risk = min((constraint.risk for constraint in constraints), default=USUAL_RISK)
    return Feedback(min(delay or problem.horizon, problem.horizon), gain, max(MEASURES["gaussian"](risk), 0))


def _weights(problem: Problem, lqr: bool | Mapping[str, float]) -> Array:
    """In internal units. By default one for each input, and for each quantity that is limited or tracked."""
    if not (lqr is True or isinstance(lqr, Mapping)):
        raise SettingsError(f"lqr is {lqr!r}. Give True, False, or weights by signal.")
    signals, given = problem.signals, lqr if isinstance(lqr, Mapping) else {}
    require_known(given, signals.names, "signal")
    weights = (np.arange(len(signals)) >= len(problem.quantities.predicted)).astype(float)
    weights[[side.quantity for side in problem.sides] + [problem.row(track.signal) for track in problem.tracks]] = 1
    for name, weight in given.items():
        require_finite(weight, f"The LQR weight of {name!r}")
        if weight < 0:
            raise SettingsError(f"The LQR weight of {name!r} is {weight}. Make it zero or more.")
        weights[signals.names.index(name)] = weight * signals.spread[signals.names.index(name)] ** 2
    return weights
