"""A first PID for a study's task, from its model's step responses, with the ranges in which to tune it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gpmpc.control.chance import limits_in
from gpmpc.control.formulas import Formula
from gpmpc.control.objective import Maximize, Minimize, Track
from gpmpc.dynamics.steps import step_responses
from gpmpc.errors import SettingsError, require_known
from gpmpc.study.knobs import Knob, margin_knob
from gpmpc.study.settings.controllers import LoopSettings, PIDSettings
from gpmpc.study.settings.paths import changed
from gpmpc.symbolic import Array

if TYPE_CHECKING:
    from gpmpc.study.trial import Trial

WEAK = 0.25
"""A limit gets an input to itself only if that has this share of the strongest input's effect on it."""


class Responses:
    """Of any signal or formula to each input, in physical units."""

    def __init__(self, trial: "Trial") -> None:
        self._model, self.inputs = trial.model, trial.model.inputs.names
        table = step_responses(trial.model, 4 * (trial.study.control.horizon or 20))
        self._steps: Array = np.stack([table.xs("middle", level="start").xs(name).to_numpy() for name in self.inputs])
        self._ranges = np.minimum([np.ptp(trial.bounds[name]) for name in self.inputs], 10 * self._model.inputs.spread)

    def of(self, quantity: Any) -> Array:
        """A row for each input, and a column for each step from the one in which it moves."""
        signals, formula = self._model.signals, Formula.compile(quantity, self._model.signals.names)
        own, slopes = signals.select(formula.signals), np.zeros(len(signals))
        nudges = 1e-3 * np.diag(own.spread)
        differences = formula(own.center + nudges) - formula(own.center - nudges)
        slopes[list(map(signals.names.index, own.names))] = differences / (2 * nudges.diagonal())
        by_output, by_input, _ = self._model.roles.split(slopes)
        return self._steps @ by_output + np.outer(by_input, np.arange(self._steps.shape[1]) > 0)

    def effects(self, quantity: Any) -> Array:
        """How far each input's whole range moves it in the end."""
        return self.of(quantity)[:, -1] * self._ranges


class Lag(NamedTuple):
    """A first-order response after a dead time, in steps."""

    gain: float
    time_constant: float
    dead_time: float

    @classmethod
    def fitted(cls, response: Array, waiting: float) -> "Lag":
        """By the times to 28 and 63 % (Smith, 1972). `waiting` is the age that a reading has on average."""
        shares = np.maximum.accumulate(response / response[-1])
        early, late = np.interp([0.283, 0.632], shares, np.arange(len(shares)))
        return cls(float(response[-1]), max(1.5 * (late - early), 1.0), max(1.5 * early - late / 2, 0) + 0.5 + waiting)

    def settings(self) -> tuple[float, float]:
        """The gain and the integral time by Skogestad's rule (2003), for a loop three times as fast as the plant."""
        closed = max(self.dead_time, self.time_constant / 3) + self.dead_time
        return self.time_constant / (self.gain * closed), min(self.time_constant, 4 * closed)


def designed(trial: "Trial", settings: PIDSettings, scenario: str) -> tuple[PIDSettings, list[Knob]]:
    """The settings with their loops and held inputs, and a knob for every number that the user left open."""
    responses, plant = Responses(trial), trial.plant(0)
    loops = _paired(trial, responses) if settings.loops is None else settings.loops
    require_known([*(loop.input for loop in loops), *settings.hold], responses.inputs, "input")
    knobs = []
    for number, loop in enumerate(loops, 1):
        assay = plant.scenario(scenario).assays.get(loop.output)
        waiting = (assay.period / 2 + assay.delay) / plant.physics.dt if assay else 0.0
        response = responses.of(loop.output)[responses.inputs.index(loop.input)]
        if not response[-1]:
            raise SettingsError(f"In the model, {loop.input!r} does not move {loop.output!r}. Pair the PID by hand.")
        knobs += [
            knob._replace(path=f"loops[{number}].{knob.path}")
            for knob in _loop_knobs(trial, loop, Lag.fitted(response, waiting))
            if getattr(loop, knob.path) is None
        ]
    hold = _holds(trial, responses, {loop.input for loop in loops if not loop.side}) | settings.hold
    looped = {*(loop.input for loop in loops), *settings.hold}
    knobs += [Knob(f"hold.{name}", *trial.bounds[name], value) for name, value in hold.items() if name not in looped]
    settings = settings.model_copy(update={"loops": loops, "hold": hold})
    return changed(settings, {knob.path: knob.start for knob in knobs}), knobs


def _loop_knobs(trial: "Trial", loop: LoopSettings, lag: Lag) -> list[Knob]:
    gain, integral_time = lag.settings()
    knobs = [
        Knob("gain", gain / 10, gain * 10, gain),
        Knob("integral_time", 1.0, max(20.0, 4 * integral_time), integral_time),
        Knob("derivative_time", 0.0, 1 + lag.dead_time, 0.0, minor=True),
    ]
    if loop.target is not None:
        return knobs
    if not loop.side:
        targets = {term.signal: term.target for term in trial.objective if isinstance(term, Track)}
        require_known([loop.output], targets, "tracked signal, for a loop without a target:")
        return [*knobs, Knob("target", target := targets[loop.output], target, target)]
    limits = {
        each.signal: end for each in limits_in(trial.constraints()) if (end := getattr(each, loop.side)) is not None
    }
    require_known([loop.output], limits, "signal with such a limit, for a loop without a target:")
    margin, inward = margin_knob(trial.model, loop.output), 1 if loop.side == "lower" else -1
    low, high, start = (limits[loop.output] + inward * size for size in (margin.low, margin.high, margin.start))
    return [*knobs, Knob("target", low, high, start)]


def _paired(trial: "Trial", responses: Responses) -> list[LoopSettings]:
    """Tracked outputs choose first. A limit then takes a spare input, or else overrides its strongest."""
    inputs = responses.inputs
    tracked = [str(term.signal) for term in trial.objective if isinstance(term, Track) and term.signal not in inputs]
    leading = _assigned(tracked, responses, range(len(inputs)))
    limits = [each for each in limits_in(trial.constraints()) if responses.effects(str(each.signal)).any()]
    limited = list(dict.fromkeys(str(each.signal) for each in limits))
    spare = _assigned(limited, responses, [at for at in range(len(inputs)) if at not in leading.values()])
    loops = [LoopSettings(output=name, input=inputs[at]) for name, at in leading.items()]
    for limit in limits:
        effects = np.abs(responses.effects(name := str(limit.signal)))
        at = spare[name] if name in spare and effects[spare[name]] >= WEAK * effects.max() else int(effects.argmax())
        loops += [
            LoopSettings(output=name, input=inputs[at], side="upper" if sign > 0 else "lower")
            for sign, _ in limit.sides
        ]
    return loops


def _assigned(quantities: list[str], responses: Responses, free: Any) -> dict[str, int]:
    """The pairing with the largest product of effects. What no free input moves gets none."""
    effects = np.abs([responses.effects(name)[list(free)] for name in quantities]).reshape(len(quantities), len(free))
    shares = effects / np.maximum(effects.max(axis=1, initial=0, keepdims=True), 1e-300)
    rows, columns = linear_sum_assignment(np.log(shares + 1e-12), maximize=True)
    return {quantities[row]: free[column] for row, column in zip(rows, columns, strict=True) if effects[row, column]}


def _holds(trial: "Trial", responses: Responses, led: set[str]) -> dict[str, float]:
    """An input's own set point, or else the bound towards which the economic terms improve, or else its mean."""
    priced = [term for term in trial.objective if isinstance(term, Minimize | Maximize)]
    costs = sum(
        (term.sign * (term.weight or 0) * responses.effects(term.signal) for term in priced),
        np.zeros(len(responses.inputs)),
    )
    targets = {term.signal: term.target for term in trial.objective if isinstance(term, Track)}
    model, holds = trial.model.inputs, {}
    for name, cost, mean, low, high in zip(model.names, costs, model.center, model.low, model.high, strict=True):
        bounds = trial.bounds[name]
        end = bounds[int(cost < 0)] if np.isfinite(bounds[int(cost < 0)]) else (low, high)[int(cost < 0)]
        holds[name] = float(np.clip(targets.get(name, end if cost else mean), *bounds))
    return {name: value for name, value in holds.items() if name not in led}
