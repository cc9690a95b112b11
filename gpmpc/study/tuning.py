"""Searching each controller's settings in closed loop, with the same budget for all, on seeds that are never scored."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri

from gpmpc.control.chance import limits_in
from gpmpc.control.objective import Move
from gpmpc.errors import SettingsError
from gpmpc.study.execution.outcome import Outcome
from gpmpc.study.knobs import Knob, margin_knob
from gpmpc.study.pid_design import designed
from gpmpc.study.settings.controllers import ControllerSettings, FixedSettings, NMPCSettings, OwnSettings, PIDSettings
from gpmpc.study.settings.paths import changed, value_at
from gpmpc.study.settings.study import TuningSettings
from gpmpc.study.trial import Trial
from gpmpc.symbolic import Array

FIRST_SEED = 3_000_000
"""Far from the seeds that a study scores."""

TOLERATED = 1.1
"""The search aims at each risk, and accepts a rate up to this many times it."""

FIRST_STEP, LAST_STEP = 0.2, 0.01
"""As shares of each range."""


class Tuned(NamedTuple):
    """The best settings, the values that were searched for, how many trials that took, and if any run finished."""

    settings: ControllerSettings
    values: dict[str, float]
    trials: int
    found: bool


class _Score(NamedTuple):
    failed: int
    overstep: float
    loss: float
    slack: Array


class _Spent(Exception):
    """The budget is used up."""


def with_knobs(trial: Trial, settings: ControllerSettings, scenario: str) -> tuple[ControllerSettings, list[Knob]]:
    """Settings that can be run, and those of them to tune."""
    knobs: list[Knob] = []
    if isinstance(settings, PIDSettings):
        settings, knobs = designed(trial, settings, scenario)
    elif settings.tune is True or trial.study.tuning:
        knobs = [knob for knob in _usual(trial, settings) if value_at(settings, knob.path.partition("[")[0]) is None]
    if settings.tune is not False and (margins := [knob.start for knob in knobs if knob.path.startswith("margins")]):
        settings = changed(settings, {"margins": margins})
    if isinstance(settings.tune, dict):
        knobs = [_named(settings, path, *ends) for path, ends in settings.tune.items()]
    if settings.tune is True and not knobs:
        raise SettingsError("A controller has tune = true, but nothing to tune. Give tune = { name = [low, high] }.")
    return settings, [knob for knob in knobs if knob.turns and settings.tune is not False]


def tuned(
    trial: Trial,
    settings: ControllerSettings,
    knobs: Sequence[Knob],
    run: Callable[[ControllerSettings, range], list[Outcome]],
) -> Tuned:
    """By COBYLA, for the verdict's metric under the study's risks. Failed runs, and then broken risks, weigh most."""
    budget = trial.study.tuning or TuningSettings()
    if 3 * len(knobs) > budget.trials:
        knobs = [knob for knob in knobs if not knob.minor]
    paths, scores = [knob.path for knob in knobs], dict[tuple[float, ...], _Score]()

    def score(shares: Array) -> _Score:
        values = tuple(knob.value(float(share)) for knob, share in zip(knobs, shares, strict=True))
        if values not in scores:
            if len(scores) == budget.trials:
                raise _Spent
            candidate = changed(settings, dict(zip(paths, values, strict=True)))
            scores[values] = _scored(trial, run(candidate, range(FIRST_SEED, FIRST_SEED + budget.seeds)))
        return scores[values]

    def loss(shares: Array) -> float:
        """A failure must look bad, but on a scale that does not wreck the search's linear models."""
        own, sound = score(shares), [each.loss for each in scores.values() if not each.failed] or [0.0]
        return 2 * max(sound) - min(sound) + 1e-9 * own.failed if own.failed else own.loss

    start = np.array([knob.share() for knob in knobs])
    limits = [{"type": "ineq", "fun": lambda shares: score(shares).slack}] if trial.constraints() else []
    options = {"rhobeg": FIRST_STEP, "tol": LAST_STEP, "maxiter": 3 * (budget.trials + len(knobs))}
    # The first steps go up, so a range that starts at its top is turned over.
    knobs = [
        knob._replace(low=knob.high, high=knob.low) if at > 1 - FIRST_STEP else knob
        for knob, at in zip(knobs, start, strict=True)
    ]
    with suppress(_Spent):
        first = [knob.share() for knob in knobs]
        minimize(loss, first, method="COBYLA", bounds=[(0, 1)] * len(knobs), constraints=limits, options=options)
    values = min(scores, key=lambda values: scores[values][:3])
    best = dict(zip(paths, values, strict=True))
    return Tuned(changed(settings, best), best, len(scores), scores[values].failed < budget.seeds)


def _scored(trial: Trial, outcomes: list[Outcome]) -> _Score:
    verdict, risks = trial.study.verdict, np.array([each.risk for each in trial.constraints()])
    sound = [each for each in outcomes if not each.failure and np.isfinite(each.metrics[verdict.metric])]
    if len(sound) < len(outcomes):
        return _Score(len(outcomes) - len(sound), 0.0, 0.0, np.full(len(risks), -3.0))
    totals = [np.sum([each.batches[at] for each in sound], axis=(0, 1)) for at in range(len(risks))]
    sizes, counts = np.reshape(totals, (-1, 2)).T
    # On this scale, a rate is about linear in the distance kept from the limit.
    slack = ndtri(risks) - ndtri((counts + 0.5) / (sizes + 1))
    overstep = float(np.max(counts / sizes / risks - TOLERATED, initial=0))
    return _Score(0, overstep, verdict.sign * float(np.mean([each.metrics[verdict.metric] for each in sound])), slack)


def _usual(trial: Trial, settings: ControllerSettings) -> list[Knob]:
    if isinstance(settings, FixedSettings):
        means = zip(trial.model.inputs.names, trial.model.inputs.center.tolist(), strict=True)
        return [Knob(f"inputs.{name}", *trial.bounds[name], mean) for name, mean in means]
    if not isinstance(settings, NMPCSettings):
        return []
    knobs = [Knob("move_scale", 0.03, 30.0, 1.0)] if any(isinstance(term, Move) for term in trial.objective) else []
    if settings.kind != "oracle" and trial.study.control.bias_gain is None:
        knobs.append(Knob("bias_gain", 0.02, 0.5, 0.1))
    if (settings.propagation or trial.study.control.propagation) == "mean":
        limits = enumerate(limits_in(trial.constraints()), 1)
        knobs += [margin_knob(trial.model, each.signal)._replace(path=f"margins[{at}]") for at, each in limits]
    return knobs


def _named(settings: ControllerSettings, path: str, low: Any, high: Any) -> Knob:
    if isinstance(settings, OwnSettings) and not path.startswith(("arguments.", "supervisor.")):
        path = f"arguments.{path}"
    if not -np.inf < low < high < np.inf:
        raise SettingsError(
            f"The range for tuning {path} is [{low}, {high}]. Give two finite numbers, the lower first."
        )
    for end in low, high:
        changed(settings, {path: end})
    given = value_at(settings, path)
    knob = Knob(path, low, high, low)
    return knob._replace(start=given if isinstance(given, int | float) else knob.value(0.5))
