"""Making a dynamic model of GPs that a user has trained."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gpmpc.arguments import checked
from gpmpc.data.signals import Signals, distinct_names
from gpmpc.dynamics.account import Account, origin_of
from gpmpc.dynamics.lagged import LaggedModel
from gpmpc.dynamics.memory import Tap
from gpmpc.errors import SettingsError, require_finite, require_known, unknown
from gpmpc.gp.regression import GP
from gpmpc.symbolic import Array


@checked
def dynamics_from_gps(
    gps: Mapping[str, GP], *, inputs: Sequence[str], disturbances: Sequence[str] = (), predicts: str, dt: float = 1.0
) -> LaggedModel:
    """A lagged model with one GP for each output. Each GP's noise counts as process noise.

    Args:
        gps: By output, from `from_gpytorch` or `fit_gp`. Their inputs are named like `"level"` for a signal's
            present value, and `"level[-2]"` for the one two steps before.
        inputs: The signals that a controller may set.
        disturbances: Signals that are measured, but not set.
        predicts: `"next"` if a GP gives its output's next value, or `"change"` if it gives the step to that.
        dt: The time of one step.
    """
    if not gps:
        raise SettingsError("Give the GPs in a dict by output, each from from_gpytorch or fit_gp.")
    roles = distinct_names(outputs=gps, inputs=inputs, disturbances=disturbances)
    if not roles[1]:
        raise SettingsError("A dynamic model needs at least one input. Name it.")
    require_known([predicts], ("next", "change"), "value of predicts")
    require_finite(dt, "dt")
    names = [name for role in roles for name in role]
    taps = tuple(tuple(_tap(name, names) for name in gp.inputs.names) for gp in gps.values())

    samples: dict[int, list[Array]] = {signal: [] for signal in range(len(names))}
    for output, (gp, own) in enumerate(zip(gps.values(), taps, strict=True)):
        for (signal, _), values in zip(own, gp.inputs.unscale(gp.posterior.basis).T, strict=True):
            samples[signal].append(values)
        if predicts == "next":
            samples[output].append(np.r_[gp.target.low, gp.target.high])
    if unused := [names[signal] for signal, values in samples.items() if not values]:
        raise SettingsError(f"No GP looks at {unused}. Name each among some GP's inputs, or leave it out.")
    signals = Signals.join(
        [Signals.measure([names[at]], np.concatenate(values)[:, None]) for at, values in samples.items()]
    )
    read, set_, measured = map(signals.select, roles)
    noise = (np.array([gp.noise_std for gp in gps.values()]) / read.spread) ** 2
    model = LaggedModel(
        outputs=read,
        inputs=set_,
        disturbances=measured,
        dt=float(dt),
        taps=taps,
        changes=tuple(gps.values()),
        differenced=predicts == "change",
        process_noise=noise,
        sensor_noise=0 * noise,
        drift=0 * noise,
    )
    return replace(model, account=Account(origin=origin_of(model.weights)))


def _tap(name: str, signals: list[str]) -> Tap:
    lagged = None if name in signals else re.fullmatch(r"(.*)\[-(\d+)\]", name)
    signal, age = (lagged[1], int(lagged[2])) if lagged else (name, 0)
    if signal not in signals:
        raise SettingsError(unknown(signal, signals, "signal among the GPs' inputs"))
    return signals.index(signal), age
