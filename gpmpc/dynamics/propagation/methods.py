"""Choosing a method of propagation, and running one along a plan."""

from typing import TYPE_CHECKING

import numpy as np

from gpmpc.dynamics.propagation.matching import moment_matching, split_kernel
from gpmpc.dynamics.propagation.transition import Moments, Propagation, Transition
from gpmpc.dynamics.propagation.unscented import unscented
from gpmpc.errors import SettingsError, require_known
from gpmpc.symbolic import Array

if TYPE_CHECKING:
    from gpmpc.dynamics.estimator import Estimator
    from gpmpc.dynamics.model import Model


def mean_only(step: Transition, now: Moments) -> Moments:
    """No uncertainty at all."""
    tangent = step(now.mean)
    return Moments(tangent.value, 0 * tangent.noise, 0 * tangent.by_weights)


METHODS: dict[str, Propagation] = {"mean": mean_only, "unscented": unscented, "moment-matching": moment_matching}
"""All but `"taylor"`, the default, which is compiled from `first_order`."""


class Propagator:
    """Runs a method that is written in Python, one step after another."""

    def __init__(self, model: "Model", method: str | Propagation) -> None:
        if not callable(method):
            require_known([str(method)], ["taylor", *METHODS], "propagation")
        self._method = method if callable(method) else METHODS[method]
        for term in model.terms if self._method is moment_matching else ():
            split_kernel(term)
        self._step = Transition(model)

    def run(
        self,
        estimator: "Estimator",
        inputs: Array,
        disturbances: Array,
        states: Array | None = None,
        gain: Array | None = None,
    ) -> tuple[Array, Array]:
        """By step, in internal units: the readings' mean less the plan's, and the covariance of (readings, inputs).

        Args:
            estimator: A sensitive one, whose estimate is the start.
            inputs: A row per step.
            disturbances: One row more.
            states: The plan's, after each step. By default the model's own run.
            gain: The feedback on a state's deviation from the plan, from the second step on.
        """
        step, size, model = self._step, len(estimator.mean), estimator.model
        step.use(model, estimator.weights)
        planned = estimator.mean.copy()
        now = Moments(planned.copy(), estimator.covariance.copy(), (step.root @ estimator.sensitivity).T)
        no_gain, shifts, covariances = np.zeros((len(model.inputs), size)), [], []
        for row, applied in enumerate(inputs):
            feedback = no_gain if gain is None or row == 0 else gain
            step.plan(planned, applied, disturbances[row : row + 2], feedback, estimator.drift)
            nominal = step(planned).value
            mean, fresh, lasting = _checked(self._method(step, now), len(nominal), len(step.root))
            planned, shift = nominal[:size], mean - nominal
            if states is not None:
                planned[: model.state_size] = states[row]
            shifts.append(shift[size : size + len(model.outputs)])
            covariances.append(fresh[size:, size:] + lasting[size:] @ lasting[size:].T)
            now = Moments(planned + shift[:size], fresh[:size, :size], lasting[:size])
        return np.array(shifts), np.array(covariances)


def _checked(result: object, size: int, errors: int) -> Moments:
    wanted = [(size,), (size, size), (size, errors)]
    if not isinstance(result, Moments) or list(map(np.shape, result)) != wanted:
        given = list(map(np.shape, result)) if isinstance(result, Moments) else type(result).__name__
        raise SettingsError(f"A propagation must return Moments with the shapes {wanted}, but returned {given}.")
    return result
