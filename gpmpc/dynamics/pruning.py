"""Taking the effects that its log does not support out of a model, before a controller steers with it.

A weak effect may be too uncertain to steer through and still improve a forecast, so the fitted model keeps it.
"""

from dataclasses import replace

import numpy as np

from gpmpc.dynamics.model import Model
from gpmpc.dynamics.response import CURVE
from gpmpc.dynamics.statespace import Channel, StateSpaceModel


def pruned(model: Model) -> Model:
    """The model in which each output sees the inputs that are left out of it as resting at their means.

    The lagged kinds need nothing here. Their outputs feed each other, so they are fitted without those inputs.
    """
    if not isinstance(model, StateSpaceModel):
        return model
    support, inputs = model.account.support, model.inputs.names
    ignored = [tuple(map(inputs.index, support.left_out(name))) for name in model.outputs.names]
    if ignored == [channel.response.ignored for channel in model.channels]:
        return model
    return replace(model, channels=tuple(map(_ignoring, model.channels, ignored)))


def _ignoring(channel: Channel, signals: tuple[int, ...]) -> Channel:
    response, parts = channel.response, channel.response.parts
    weights, factors = channel.weights.copy(), np.ones(len(channel.weights))
    for signal in signals:
        column = response.order + signal
        # At its mean the signal is 0, so B (u + g_in(u)) is a constant, which joins c.
        at_mean = (
            CURVE(response.input_knots[signal, :, None], np.zeros((1, 1)))[:, 0] @ weights[parts.input_gps[signal]]
        )
        weights[parts.linear[:, -1]] += at_mean * weights[parts.linear[:, column]]
        factors[parts.linear[:, column]] = 0
        if column < response.basis.shape[1]:
            # The kernel of g is a product over its arguments, so this one leaves a factor for each basis point.
            factors[parts.state_gp] *= np.exp(-0.5 * (response.basis[:, column] / response.lengthscale) ** 2)
    # The weights' errors are scaled alike, so that learning on line cannot bring the effects back.
    belief = replace(channel.belief, prior_root=factors * channel.belief.prior_root)
    return replace(channel, response=replace(response, ignored=signals), weights=factors * weights, belief=belief)
