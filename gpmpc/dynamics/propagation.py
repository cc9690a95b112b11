"""One step of a model's mean and covariance, to first order."""

from typing import TYPE_CHECKING, NamedTuple

import casadi as ca
import numpy as np

from gpmpc.symbolic import Workspace, dot

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model


class Step(NamedTuple):
    """The next (state, biases, readings), linearised in the estimate (state, biases) and the model's errors.

    Each `from_` matrix has a row per cause and a column per effect.
    """

    mean: ca.MX
    from_estimate: ca.MX
    from_errors: ca.MX
    from_drift: ca.MX
    error_variances: ca.MX
    error_loadings: ca.MX

    def covariance(self, estimate: ca.MX, errors: ca.MX, drift: ca.MX) -> ca.MX:
        """Given the estimate's covariance, and the variances of the errors and of the biases' drift."""
        parts = (self.from_estimate, estimate), (self.from_errors, ca.diag(errors)), (self.from_drift, ca.diag(drift))
        return sum(dot(gain.T, dot(covariance, gain)) for gain, covariance in parts)


def add_step_arrays(model: "Model", space: Workspace) -> None:
    """The arrays that `step_from` reads: the estimate in internal units, and the signals in physical units."""
    size = model.state_size + len(model.bias_drift)
    space.add("mean", np.zeros(size))
    space.add("covariance", np.zeros((size, size)))
    space.add("drift", model.bias_drift)
    space.add("inputs", model.inputs.center)
    space.add("disturbances", model.disturbances.center)
    space.add("earlier_disturbances", model.disturbances.center)


def step_from(model: "Model", space: Workspace) -> Step:
    """The step that starts at the workspace's estimate."""
    states, biased = model.state_size, len(model.bias_drift)
    state, biases = ca.vertsplit(space.symbol("mean"), [0, states, states + biased])
    inputs = model.inputs.scale_columns(space.symbol("inputs"))
    disturbances = model.disturbances.scale_columns(
        ca.horzcat(space.symbol("earlier_disturbances"), space.symbol("disturbances"))
    )
    results, (gradient,), (gain,), variances = model.stages(state, inputs, disturbances, biases)
    # The results are (state, readings). These matrices make room for the biases between the two.
    slots = np.eye(states + biased + len(model.outputs))
    of_biases = ca.DM(slots[states : states + biased])
    of_results = np.delete(slots, np.s_[states : states + biased], axis=0)
    from_errors = dot(gain, of_results)
    return Step(
        mean=ca.vertcat(results[:states], biases, results[states:]),
        from_estimate=ca.vertcat(dot(gradient[:states, :], of_results), from_errors[:biased, :] + of_biases),
        from_errors=from_errors,
        from_drift=of_biases,
        error_variances=variances,
        error_loadings=model.error_loadings(state, inputs, disturbances[:, 0]),
    )


def reading_moments(model: "Model", mean: ca.MX, variances: ca.MX) -> dict[str, ca.MX]:
    """The readings' `expected` value and `expected_std` in physical units, from a step's mean and variances."""
    outputs = model.outputs
    readings = slice(mean.shape[0] - len(outputs), mean.shape[0])
    return {
        "expected": ca.DM(outputs.center) + mean[readings] * ca.DM(outputs.spread),
        "expected_std": ca.sqrt(variances[readings]) * ca.DM(outputs.spread),
    }
