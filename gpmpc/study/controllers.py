"""Building the controllers that a study names."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gpmpc.control.baselines import PI, ExtremumSeeking, Fixed
from gpmpc.control.chance import Chance, Constraint, Joint, limits_in
from gpmpc.control.guidance import Guidance
from gpmpc.control.held import refusal
from gpmpc.control.nmpc import NMPC
from gpmpc.control.objective import Move
from gpmpc.control.pid import PID, Loop
from gpmpc.control.protocol import Controller
from gpmpc.data.support import Support
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError, require_known
from gpmpc.rules.supervisor import Supervisor
from gpmpc.study.monte_carlo import tune_back_offs
from gpmpc.study.own_controllers import own_controller
from gpmpc.study.settings.controllers import (
    ControllerSettings,
    FixedSettings,
    NMPCSettings,
    OperatorSettings,
    OwnSettings,
    PIDSettings,
    PISettings,
    Retunable,
    SeekingSettings,
)
from gpmpc.study.settings.task import NMPCOptions

if TYPE_CHECKING:
    from gpmpc.study.trial import Trial

MONTE_CARLO = "monte-carlo"


def build_controller(
    trial: "Trial", settings: ControllerSettings, risk: float | None = None, seed: int = 0, scenario: str | None = None
) -> Controller:
    """A new controller, with the study's task and limits, or with this `risk` for each of them."""
    controller = _unsupervised(trial, settings, risk, seed, scenario)
    if (own := settings.supervisor) is None:
        return controller
    named = None if own.actions is None else {rule: action.build() for rule, action in own.actions.items()}
    actions = own.action.build() if own.action else named
    rules, options = trial.rules_with(own.rules), own.options("rules", "action", "actions")
    return Supervisor(controller, rules, actions, sensors=trial.study.control.sensors_of(rules.signals), **options)


def _unsupervised(
    trial: "Trial", settings: ControllerSettings, risk: float | None, seed: int, scenario: str | None
) -> Controller:
    match settings:
        case OperatorSettings():
            return trial.plant(seed).operator_for(seed, **settings.habits)
        case OwnSettings():
            named = trial.sources.resolved(settings.kind, afresh=True)
            return own_controller(named, settings.arguments, _offers(trial, seed))
        case PIDSettings():
            loops = [Loop(**loop.options()) for loop in settings.loops or ()]
            control, plant = trial.study.control, trial.plant(0)
            sensors = control.sensors_of([*plant.noise, *plant.measured])
            return PID(loops, bounds=trial.bounds, rate_limits=control.rate_limits, hold=settings.hold, sensors=sensors)
        case FixedSettings():
            return Fixed(_held(trial, settings.inputs))
        case PISettings():
            return _pi(trial, settings)
        case SeekingSettings():
            return ExtremumSeeking(**_single_loop(trial, settings))
        case NMPCSettings():
            return nmpc(trial, settings, risk, scenario)


def guidance_for(trial: "Trial", settings: NMPCSettings) -> Guidance | None:
    """From its file, or else from the study's model and task."""
    if isinstance(settings.guidance, bool):
        return trial.guidance if settings.guidance else None
    return Guidance.load(trial.sources.file(settings.guidance))


def refusal_for(trial: "Trial", model: Model) -> str | None:
    """Why an NMPC would refuse this model for the study's task, if it would."""
    return refusal(model, [*trial.objective, *limits_in(trial.constraints())])


def _offers(trial: "Trial", seed: int) -> dict[str, Any]:
    task = {"objective": list(trial.objective), "constraints": list(trial.constraints()), "bounds": trial.bounds}
    learned = {"model": trial.model, "log": trial.training_log, "dt": trial.plant(0).physics.dt}
    return {**task, **learned, "rate_limits": trial.study.control.rate_limits, "seed": seed}


def _pi(trial: "Trial", settings: PISettings) -> PI:
    rates = trial.study.control.rate_limits
    require_known(settings.feedforward, [*trial.plant(0).noise, *trial.plant(0).measured], "measured signal")
    require_known(rates, trial.model.inputs.names, "input")
    return PI(**_single_loop(trial, settings), rate_limit=rates.get(settings.input, math.inf))


def _single_loop(trial: "Trial", settings: PISettings | SeekingSettings) -> dict[str, Any]:
    require_known([settings.output], trial.plant(0).noise, "output")
    require_known([settings.input], trial.model.inputs.names, "input")
    return settings.options("kind", *Retunable.model_fields) | {
        "hold": _held(trial, settings.hold),
        "bounds": trial.bounds[settings.input],
        "sensors": trial.study.control.sensors_of([settings.output, *getattr(settings, "feedforward", ())]),
    }


def nmpc(trial: "Trial", settings: NMPCSettings, risk: float | None, scenario: str | None) -> NMPC:
    """Without any supervisor."""
    model: Model = trial.model_with(settings.model)
    options, bounds = trial.study.control.options("objective", "constraints", "bounds"), trial.bounds
    options["sensors"] = trial.study.control.sensors_of(model.signals.names)
    if settings.kind == "oracle":
        plant = trial.plant(0)
        model = plant.oracle_model(trial.model.outputs.names, scenario)
        # True equations have no bias to estimate, weights to learn or faults to find.
        options |= {"bias_gain": 0.0, "forgetting": None, "sensors": False}
        # Inputs that the study leaves out stay put.
        bounds = {name: bounds.get(name, (value, value)) for name, value in plant.physics.inputs.items()}
    elif refusal_for(trial, model):
        # A study reports a refusal and goes on. With every input pinned, no effect is steered through.
        learned = trial.model_with(settings.model)
        model = replace(learned, account=replace(learned.account, support=Support()))
        bounds = {name: (value, value) for name, value in _held(trial, {}).items()}
    options |= {key: value for key, value in settings.options().items() if key in NMPCOptions.model_fields}
    options |= {key: trial.sources.resolved(options[key]) for key in ("propagation", "calibration") if key in options}
    by_monte_carlo = options.get("calibration") == MONTE_CARLO and options.pop("calibration")
    scale = settings.move_scale or 1.0
    own = [
        replace(term, weight=scale * (term.weight or 0)) if isinstance(term, Move) else term for term in trial.objective
    ]
    mpc = NMPC(
        model,
        objective=[*own, *(term.build() for term in settings.extra_objective)],
        constraints=_tightened(trial.constraints(risk, settings.measure), settings.margins),
        bounds=bounds,
        guidance=guidance_for(trial, settings),
        **options,
    )
    if by_monte_carlo:
        mpc.calibrate(tune_back_offs(mpc, trial.training_log).factors)
    return mpc


def _tightened(constraints: tuple[Constraint, ...], margins: list[float] | None) -> tuple[Constraint, ...]:
    if margins is None:
        return constraints
    if len(margins) != (count := len(limits_in(constraints))):
        raise SettingsError(f"margins is {margins}. Give one for each of the {count} limits.")
    remaining = iter(margins)

    def moved(limit: Chance) -> Chance:
        margin = next(remaining)
        ends: Any = {"upper" if sign > 0 else "lower": end - sign * margin for sign, end in limit.sides}
        return replace(limit, **ends)

    return tuple(
        replace(each, members=list(map(moved, each.members))) if isinstance(each, Joint) else moved(each)
        for each in constraints
    )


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
