"""Building the controllers that a study names."""

import math
from typing import TYPE_CHECKING, Any

from gpmpc.control.baselines import PI, ExtremumSeeking, Fixed
from gpmpc.control.guidance import Guidance
from gpmpc.control.nmpc import NMPC
from gpmpc.control.protocol import Controller
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError, require_known
from gpmpc.rules.supervisor import Supervisor
from gpmpc.study.monte_carlo import tune_back_offs
from gpmpc.study.plugins import resolved
from gpmpc.study.settings import (
    ControllerSettings,
    FixedSettings,
    NMPCSettings,
    OperatorSettings,
    PISettings,
    SeekingSettings,
)

if TYPE_CHECKING:
    from gpmpc.study.trial import Trial

MONTE_CARLO = "monte-carlo"


def build_controller(trial: "Trial", name: str, scenario: str, risk: float | None = None, seed: int = 0) -> Controller:
    """A new controller, with the study's task and limits, or with this `risk` for each of them."""
    settings = trial.study.controllers[name].within(scenario)
    controller = _unsupervised(trial, settings, risk, seed)
    if (own := settings.supervisor) is None:
        return controller
    named = None if own.actions is None else {rule: action.build() for rule, action in own.actions.items()}
    actions = own.action.build() if own.action else named
    return Supervisor(controller, trial.rules_with(own.rules), actions, **own.options("rules", "action", "actions"))


def _unsupervised(trial: "Trial", settings: ControllerSettings, risk: float | None, seed: int) -> Controller:
    match settings:
        case OperatorSettings():
            return trial.plant(seed).operator_for(seed, **settings.habits)
        case FixedSettings():
            return Fixed(_held(trial, settings.inputs))
        case PISettings():
            return _pi(trial, settings)
        case SeekingSettings():
            return ExtremumSeeking(**_single_loop(trial, settings))
        case NMPCSettings():
            return _nmpc(trial, settings, risk)


def guidance_for(trial: "Trial", settings: NMPCSettings) -> Guidance | None:
    """From its file, or else from the study's model and task."""
    if isinstance(settings.guidance, bool):
        return trial.guidance if settings.guidance else None
    return Guidance.load(trial.study.folder / settings.guidance)


def _pi(trial: "Trial", settings: PISettings) -> PI:
    rates = trial.study.control.rate_limits
    require_known(settings.feedforward, [*trial.plant(0).noise, *trial.plant(0).measured], "measured signal")
    require_known(rates, trial.model.inputs.names, "input")
    return PI(**_single_loop(trial, settings), rate_limit=rates.get(settings.input, math.inf))


def _single_loop(trial: "Trial", settings: PISettings | SeekingSettings) -> dict[str, Any]:
    require_known([settings.output], trial.plant(0).noise, "output")
    require_known([settings.input], trial.model.inputs.names, "input")
    return settings.options("kind", "supervisor") | {
        "hold": _held(trial, settings.hold),
        "bounds": trial.bounds[settings.input],
    }


def _nmpc(trial: "Trial", settings: NMPCSettings, risk: float | None) -> NMPC:
    model: Model = trial.model_with(settings.model)
    options, bounds = trial.study.control.options("objective", "constraints", "bounds"), trial.bounds
    if settings.kind == "oracle":
        plant = trial.plant(0)
        model = plant.oracle_model(trial.model.outputs.names)
        # True equations have no bias to estimate or weights to learn, and inputs that the study leaves out stay put.
        options |= {"bias_gain": 0.0, "forgetting": None}
        bounds = {name: bounds.get(name, (value, value)) for name, value in plant.physics.inputs.items()}
    options |= settings.options("kind", "supervisor", "measure", "extra_objective", "guidance", "model")
    options["guidance"] = guidance_for(trial, settings)
    options |= {
        key: resolved(options[key], trial.study.folder) for key in ("propagation", "calibration") if key in options
    }
    tuned = options.get("calibration") == MONTE_CARLO and options.pop("calibration")
    mpc = NMPC(
        model,
        objective=[*trial.objective, *(term.build() for term in settings.extra_objective)],
        constraints=trial.constraints(risk, settings.measure),
        bounds=bounds,
        **options,
    )
    if tuned:
        key = settings.model_dump_json(), risk
        if key not in trial.tuned:
            trial.tuned[key] = tune_back_offs(mpc, trial.training_log).factors
        mpc.calibrate(trial.tuned[key])
    return mpc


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
