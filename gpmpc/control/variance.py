"""The model's own uncertainty along a plan, as a cost that can be differentiated."""

from collections.abc import Callable, Sequence

import casadi as ca

from gpmpc.dynamics.model import Model
from gpmpc.dynamics.propagation.first_order import lasting_covariance, linearised


def model_variances(model: Model, symbol: Callable[[str], ca.MX], steps: Sequence[tuple[ca.MX, ca.MX, ca.MX]]) -> ca.MX:
    """The variance of each output (rows) after each step (columns), from what the data left unknown.

    Noise is left out, since no plan can change it. So is what the estimator has corrected: a bias hides the model's
    error where the plant now is, and would make staying there look certain.
    """
    size = model.state_size + len(model.outputs)
    covariance, sensitivity, variances = ca.MX.zeros(size, size), ca.MX.zeros(len(model.weights), size), []
    for arguments in steps:
        step = linearised(model, symbol, *arguments)
        unknown = step._replace(from_errors=step.from_errors[step.gps, :], variances=step.variances[step.gps, :])
        _, following, lasting = unknown.after(covariance, sensitivity)
        variances.append(ca.diag(following[size:, size:] + lasting_covariance(model, symbol, lasting[:, size:])))
        covariance, sensitivity = following[:size, :size], lasting[:, :size]
    return ca.hcat(variances)
