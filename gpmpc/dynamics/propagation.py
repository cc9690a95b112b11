"""One step of a model's mean and covariance, to first order."""

from typing import TYPE_CHECKING, NamedTuple

import casadi as ca
import numpy as np

from gpmpc.dynamics.stages import load_arrays
from gpmpc.symbolic import Workspace, dot

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model


class Step(NamedTuple):
    """The next (state, biases, readings), linearised in the estimate (state, biases) and the model's errors.

    Attributes:
        sensitivity: Its derivative by the weights, with a row for each. A weight that is wrong at one step is
            wrong in the same way at the next, so this is carried along where a covariance would forget.
    """

    mean: ca.MX
    covariance: ca.MX
    sensitivity: ca.MX


def next_step(model: "Model", space: Workspace, *, sensitive: bool) -> Step:
    """Add the estimate (in internal units) and the signals (in physical units) to a workspace, and step from them.

    Unless the step is `sensitive`, the sensitivity has no rows.
    """
    states, biased = model.state_size, len(model.outputs)
    load_arrays(model, space)
    space.add("mean", np.zeros(states + biased))
    space.add("covariance", np.zeros((states + biased, states + biased)))
    space.add("sensitivity", np.zeros((len(model.weights) * sensitive, states + biased)))
    space.add("drift", model.bias_drift)
    space.add("inputs", model.inputs.center)
    space.add("disturbances", model.disturbances.center)
    space.add("earlier_disturbances", model.disturbances.center)

    symbol = space.symbol
    state, biases = ca.vertsplit(symbol("mean"), [0, states, states + biased])
    inputs = model.inputs.scale_columns(symbol("inputs"))
    disturbances = model.disturbances.scale_columns(ca.horzcat(symbol("earlier_disturbances"), symbol("disturbances")))
    arguments = symbol, state, inputs, disturbances, biases
    results, (gradient,), (gain,), variances = model.stepper.stages(*arguments)

    # The results are (state, readings). These matrices make room for the biases between the two.
    slots = np.eye(states + 2 * biased)
    of_biases = ca.DM(slots[states : states + biased])
    of_results = np.delete(slots, np.s_[states : states + biased], axis=0)
    from_errors = dot(gain, of_results)
    from_estimate = ca.vertcat(dot(gradient[:states, :], of_results), from_errors[:biased, :] + of_biases)
    causes = (
        (from_estimate, symbol("covariance")),
        (from_errors, ca.diag(variances)),
        (of_biases, ca.diag(symbol("drift"))),
    )
    sensitivity = ca.MX(0, len(slots))
    if space["sensitivity"].size:
        sensitivity = dot(symbol("sensitivity"), from_estimate) + dot(
            model.stepper.weight_gains(*arguments), of_results
        )
    return Step(
        mean=ca.vertcat(results[:states], biases, results[states:]),
        covariance=sum(dot(gains.T, dot(covariance, gains)) for gains, covariance in causes),
        sensitivity=sensitivity,
    )


def carried_over(step: Step, size: int) -> dict[str, ca.MX]:
    """The part of a step that `carry_over` makes the next estimate."""
    covariance = step.covariance[:size, :size]
    return {
        "next_mean": step.mean[:size],
        "next_covariance": (covariance + covariance.T) / 2,
        "next_sensitivity": step.sensitivity[:, :size],
    }


def carry_over(space: Workspace) -> None:
    """Replace the estimate by the one that a routine has just computed."""
    space["mean"][:], space["covariance"][:] = space["next_mean"], space["next_covariance"]
    space["sensitivity"][:] = space["next_sensitivity"]
