"""One step of a model's mean and covariance, to first order."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import casadi as ca
import numpy as np

from gpmpc.dynamics.stages import load_arrays
from gpmpc.symbolic import Workspace, columns, dot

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


class Linearised(NamedTuple):
    """A step's results, and their derivatives with a column per result.

    Attributes:
        from_errors: By the independent errors: the biases' drift, and those of the GPs, the process and the sensors.
        variances: Of those errors.
        gps: Where those of the GPs lie among them.
    """

    mean: ca.MX
    from_estimate: ca.MX
    from_weights: ca.MX
    from_errors: ca.MX
    variances: ca.MX
    gps: slice

    @property
    def noise(self) -> ca.MX:
        """The covariance that the step adds."""
        return dot(self.from_errors.T, self.from_errors * columns(self.variances, self.mean.numel()))

    def after(self, covariance: ca.MX, sensitivity: ca.MX) -> Step:
        """The step from an estimate with this uncertainty. A sensitivity without rows stays so."""
        carried = dot(self.from_estimate.T, dot(covariance, self.from_estimate)) + self.noise
        if not sensitivity.numel():
            return Step(self.mean, carried, ca.MX(0, self.mean.numel()))
        return Step(self.mean, carried, dot(sensitivity, self.from_estimate) + self.from_weights)


def linearised(
    model: "Model",
    symbol: Callable[[str], ca.MX],
    estimate: ca.MX,
    inputs: ca.MX,
    disturbances: ca.MX,
    gain: ca.MX | None = None,
) -> Linearised:
    """One step in internal units. `symbol` gives the model's arrays, and the biases' `drift`.

    With a `gain`, the inputs follow the estimate's deviation by it, and are further results.
    """
    states, biased = model.state_size, len(model.outputs)
    arguments = symbol, estimate[:states], inputs, disturbances, estimate[states:]
    stage = model.stepper.stages(*arguments)
    results, (gradient,), (gains,), variances, *_ = stage
    applied = inputs[: 0 if gain is None else None, :]

    def widened(by_results: ca.MX, by_biases: ca.DM | None = None, by_inputs: ca.DM | None = None) -> ca.MX:
        """Makes room for the biases between the state and the readings, and for the inputs after them."""
        rows = by_results.shape[0]
        by_biases = ca.DM.zeros(rows, biased) if by_biases is None else by_biases
        by_inputs = ca.DM.zeros(rows, applied.numel()) if by_inputs is None else by_inputs
        return ca.horzcat(by_results[:, :states], by_biases, by_results[:, states:], by_inputs)

    kept = ca.DM(np.eye(biased))
    from_estimate = ca.vertcat(widened(gradient[:states, :]), widened(gains[:biased, :], kept))
    if gain is not None:
        from_estimate += dot(gain.T, widened(gradient[states:, :], by_inputs=ca.DM(np.eye(inputs.numel()))))
    return Linearised(
        mean=ca.vertcat(results[:states], estimate[states:], results[states:], applied),
        from_estimate=from_estimate,
        from_weights=widened(model.stepper.weight_gains(*arguments, stage)),
        from_errors=ca.vertcat(widened(ca.MX.zeros(biased, results.numel()), kept), widened(gains[biased:, :])),
        variances=ca.vertcat(symbol("drift"), variances[biased:, :]),
        gps=slice(biased, biased + sum(len(term.weights) for term in model.terms)),
    )


def lasting_covariance(model: "Model", symbol: Callable[[str], ca.MX], sensitivity: ca.MX) -> ca.MX:
    """The covariance that the weights' error causes. `symbol` gives each of the model's `draw_roots`."""
    roots = [symbol(f"root {index}") for index in range(len(model.beliefs))]
    groups = ca.vertsplit(sensitivity, np.cumsum([0, *(root.shape[1] for root in roots)]).tolist())
    white = ca.vertcat(ca.MX(0, sensitivity.shape[1]), *map(dot, roots, groups))
    return dot(white.T, white)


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
    space.add("gp_drift", 0.0)
    space.add("inputs", model.inputs.center)
    space.add("disturbances", model.disturbances.center)
    space.add("earlier_disturbances", model.disturbances.center)

    symbol = space.symbol
    inputs = model.inputs.scale_columns(symbol("inputs"))
    disturbances = model.disturbances.scale_columns(ca.horzcat(symbol("earlier_disturbances"), symbol("disturbances")))
    step = linearised(model, symbol, symbol("mean"), inputs, disturbances)
    from_gps = ca.mtimes((step.from_errors[step.gps, states + biased :] ** 2).T, step.variances[step.gps, :])
    drift = step.variances[:biased, :] + symbol("gp_drift") * from_gps
    step = step._replace(variances=ca.vertcat(drift, step.variances[biased:, :]))
    return step.after(symbol("covariance"), symbol("sensitivity"))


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
