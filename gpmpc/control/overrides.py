"""Set points, limits and previews that are given with a control step."""

from collections.abc import Sequence

import numpy as np

from gpmpc.control.actuators import checked_bounds, overridden
from gpmpc.control.problem import Problem
from gpmpc.control.protocol import Limits, Schedules
from gpmpc.errors import SettingsError, require_known
from gpmpc.symbolic import Array


def write_overrides(problem: Problem, targets: Schedules, limits: Limits, preview: Schedules) -> None:
    """Write the problem's own targets and limits into its workspace, with those given in their place."""
    model, space, horizon = problem.model, problem.space, problem.horizon
    limited = [problem.signals.names[side.quantity] for side in problem.sides]
    tracked = [(problem.quantities.names[track.signal], track.target) for track in problem.tracks]
    require_known(targets, dict(tracked), "tracked signal")
    require_known(limits, [*limited, *model.inputs.names], "limited signal")
    require_known(preview, model.disturbances.names, "disturbance")
    wanted = [_schedule(name, targets.get(name, own), horizon) for name, own in tracked]
    coming = {name: _schedule(name, values, horizon) for name, values in preview.items()}
    bounds = [
        checked_bounds(name, overridden(name, limits, own))
        for name, own in zip(model.inputs.names, problem.bounds.tolist(), strict=True)
    ]
    output_limits = _output_limits(problem, limited, limits)

    space["targets"][:] = np.reshape(wanted, (-1, horizon))
    space["low"][:], space["high"][:] = zip(*bounds, strict=True)
    space["limits"][:] = output_limits
    for name, values in coming.items():
        space["disturbances"][model.disturbances.names.index(name), 1:] = values


def _schedule(name: str, values: float | Sequence[float], horizon: int) -> Array:
    given = np.array(values, ndmin=1)
    if given.dtype.kind not in "iuf" or given.ndim != 1 or not given.size or not np.isfinite(given).all():
        raise SettingsError(f"{name!r} needs a finite number, or a list of one per step, but got {values!r}.")
    return given[np.minimum(np.arange(horizon), len(given) - 1)]


def _output_limits(problem: Problem, limited: list[str], limits: Limits) -> list[float]:
    own = {name: [-np.inf, np.inf] for name in limited}
    for name, side in zip(limited, problem.sides, strict=True):
        if np.isfinite(own[name][side.sign > 0]) and overridden(name, limits, [np.inf] * 2)[side.sign > 0] != np.inf:
            raise SettingsError(
                f"Two Chance limits hold {name!r} on one side, so it is not clear which to move. "
                f"Write one of them as a formula, such as 1 * `{name}`, to give it a name of its own."
            )
        own[name][side.sign > 0] = side.limit
    now = {name: checked_bounds(name, overridden(name, limits, ends)) for name, ends in own.items()}
    for name in own:
        if (np.isfinite(now[name]) != np.isfinite(own[name])).any():
            raise SettingsError(
                f"A step can move the limits on {name!r}, but not add or remove one. Change its Chance instead."
            )
    return [
        overridden(name, limits, [side.limit] * 2)[side.sign > 0]
        for name, side in zip(limited, problem.sides, strict=True)
    ]
