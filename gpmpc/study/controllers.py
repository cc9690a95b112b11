"""Building the controllers that a study names."""

import math
from typing import TYPE_CHECKING

from gpmpc.control.baselines import PI, Fixed
from gpmpc.control.nmpc import NMPC
from gpmpc.control.protocol import Controller
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError, require_known
from gpmpc.study.settings import FixedSettings, NMPCSettings, PISettings

if TYPE_CHECKING:
    from gpmpc.study.trial import Trial


def build_controller(trial: "Trial", name: str) -> Controller:
    """A new controller, with the study's task and limits."""
    match settings := trial.study.controllers[name]:
        case FixedSettings():
            return Fixed(_held(trial, settings.inputs))
        case PISettings():
            return _pi(trial, settings)
        case NMPCSettings():
            return _nmpc(trial, settings)


def _pi(trial: "Trial", settings: PISettings) -> PI:
    rates = trial.study.control.rate_limits
    require_known([settings.output], trial.plant(0).noise, "output")
    require_known([settings.input, *rates], trial.model.inputs.names, "input")
    return PI(
        **settings.options("kind", "hold"),
        hold=_held(trial, settings.hold),
        bounds=trial.bounds[settings.input],
        rate_limit=rates.get(settings.input, math.inf),
    )


def _nmpc(trial: "Trial", settings: NMPCSettings) -> NMPC:
    model: Model = trial.model
    options, bounds = trial.study.control.options("objective", "constraints", "bounds"), trial.bounds
    if settings.kind == "oracle":
        plant = trial.plant(0)
        model = plant.oracle_model(trial.model.outputs.names)
        # True equations have no bias to estimate or weights to learn, and inputs that the study leaves out stay put.
        options |= {"bias_gain": 0.0, "forgetting": None}
        bounds = {name: bounds.get(name, (value, value)) for name, value in plant.physics.inputs.items()}
    options |= settings.options("kind")
    return NMPC(model, objective=trial.objective, constraints=trial.constraints, bounds=bounds, **options)


def _held(trial: "Trial", given: dict[str, float]) -> dict[str, float]:
    """The given values, and the log's means for the other inputs."""
    inputs, bounds = trial.model.inputs, trial.bounds
    require_known(given, inputs.names, "input")
    for name, value in given.items():
        if not bounds[name][0] <= value <= bounds[name][1]:
            raise SettingsError(
                f"A controller holds {name!r} at {value}, outside its bounds {bounds[name]}. Change one."
            )
    means = zip(inputs.names, inputs.center.tolist(), strict=True)
    return {name: min(max(mean, bounds[name][0]), bounds[name][1]) for name, mean in means} | given
