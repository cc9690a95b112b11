"""The spread of the readings along a plan."""

import casadi as ca

from gpmpc.dynamics.stages import Stages
from gpmpc.symbolic import dot


def reading_variances(stages: Stages, covariance: ca.MX, drift: ca.MX, window: int) -> ca.MX:
    """The variance of each output (rows) after each step (columns), to first order.

    Errors build up over the `window` steps before a reading, starting from the estimator's `covariance`.
    Older ones are left out, since the controller will have seen them and planned again. A window as long as
    the plan gives the open-loop spread.
    """
    biased = drift.shape[0]
    states = covariance.shape[0] - biased
    step_variances = ca.horzsplit(stages.error_variances)
    from_errors, to_state, to_biases = [], [], []
    for last in range(len(stages.gradients)):
        # Sweep the readings' sensitivities backwards, which is cheaper than sweeping a covariance forwards.
        errors, state = stages.error_gains[last][:, states:], stages.gradients[last][:states, states:]
        biases = errors[:biased, :]
        variance = ca.mtimes((errors**2).T, step_variances[last])
        for step in range(last - 1, max(last - window, -1), -1):
            errors = dot(stages.error_gains[step][:, :states], state)
            variance += ca.mtimes((errors**2).T, step_variances[step]) + ca.mtimes((biases**2).T, drift)
            state, biases = dot(stages.gradients[step][:states, :states], state), biases + errors[:biased, :]
        from_errors.append(variance)
        to_state.append(state)
        to_biases.append(biases)
    sensitivities = ca.vertcat(ca.hcat(to_state), ca.hcat(to_biases))
    from_estimate = ca.sum1(sensitivities * dot(covariance, sensitivities))
    return ca.hcat(from_errors) + ca.reshape(ca.fabs(from_estimate), -1, len(from_errors))
