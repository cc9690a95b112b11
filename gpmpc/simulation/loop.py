"""The closed loop."""

import time
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import Bounds, checked_bounds, checked_rate, within_limits
from gpmpc.control.chance import Constraint
from gpmpc.control.objective import Term
from gpmpc.control.protocol import Controller, Decision, Policy, as_controller
from gpmpc.control.readings import by_name, merged_inputs
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError, require_count, require_known
from gpmpc.limits import STEPS
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.process import Process
from gpmpc.simulation.run import Run, predicted_names
from gpmpc.simulation.scenarios import Scenario


@checked
def simulate(
    plant: Plant,
    controller: Controller | Policy,
    *,
    steps: int,
    seed: int = 0,
    scenario: str | Scenario | None = None,
    objective: Iterable[Term] | None = None,
    constraints: Iterable[Constraint] | None = None,
    bounds: Bounds | None = None,
    rate_limits: Mapping[str, float] | None = None,
    history: pd.DataFrame | None = None,
    reveal: bool = False,
    each_step: Callable[[], None] | None = None,
) -> Run:
    """Reset the controller, and run it on the plant, to the end or until the plant trips.

    Args:
        plant: What is controlled.
        controller: A controller, or a function from readings to inputs. An input that it omits is held.
        steps: The length of the run.
        seed: Fixes the disturbances and the noise, whatever the controller does.
        scenario: One of the plant's by name, or a new one. By default the plant's first.
        objective: What the run's `cost` sums. By default the controller's own, if it has one.
        constraints: What the run's violation rates count. By default the controller's own.
        bounds: By input, where it saturates, within the plant's own bounds. The controller is told what was applied.
        rate_limits: Likewise, its largest change in a step.
        history: The log before the run, for the controller's `reset`.
        reveal: Tell the controller every disturbance, the true state and each assay at once, as `oracle_model` needs.
        each_step: Called before every step.
    """
    require_count(steps, "steps")
    STEPS.require(steps)
    physics, controller = plant.physics, as_controller(controller)
    _require_same_step(controller, physics.dt)
    process = Process(plant, plant.scenario(scenario), steps, seed, reveal)
    names, inputs = list(physics.inputs), list(physics.inputs.values())
    hard = _hard_limits(plant, by_name(bounds), by_name(rate_limits))
    controller.reset(dict(physics.inputs), history)

    applied, rows = None, []
    predictions: list[dict[str, float]] = [{}]
    for _ in range(steps):
        if each_step:
            each_step()
        readings = process.read()
        aims: dict = {"targets": process.targets} if process.targets else {}
        started = time.perf_counter()
        decision = controller.step(readings, applied=applied, **aims)
        milliseconds = 1e3 * (time.perf_counter() - started)
        if not isinstance(decision, Decision):
            raise SettingsError(f"The controller's step returned {decision!r}. Return gpmpc.Decision(inputs).")
        wanted = merged_inputs(names, inputs, decision.inputs)
        inputs = [within_limits(value, last, *own) for value, last, own in zip(wanted, inputs, hard, strict=True)]
        applied = None if inputs == wanted else dict(zip(names, inputs, strict=True))
        process.advance(inputs)
        rows.append([*inputs, decision.ok, decision.status, milliseconds])
        predictions.append(_prediction(decision))
        if process.trip:
            break

    steps = len(rows)
    read, others = process.record()
    decided = pd.DataFrame(rows, columns=[*names, "ok", "status", "step_ms"])
    parts = [read, decided, others, pd.DataFrame(predictions[:steps])]
    frame = pd.concat(parts, axis=1).set_axis(pd.Index(physics.dt * np.arange(float(steps)), name="time"))
    if frame.columns.has_duplicates:
        taken = frame.columns[frame.columns.duplicated()][0]
        raise SettingsError(f"A run's own record has a column {taken!r}, so no signal may be named so. Rename it.")
    return Run(
        plant,
        frame,
        tuple(getattr(controller, "objective", ()) if objective is None else objective),
        tuple(getattr(controller, "constraints", ()) if constraints is None else constraints),
        process.trip,
    )


def _hard_limits(plant: Plant, bounds: Bounds, rates: Mapping[str, float]) -> list[tuple[float, float, float]]:
    require_known([*bounds, *rates], plant.physics.inputs, "input")
    hard = []
    for name in plant.physics.inputs:
        low, high = np.clip(checked_bounds(name, bounds.get(name, plant.bounds[name])), *plant.bounds[name]).tolist()
        hard.append((low, high, checked_rate(name, rates.get(name, np.inf))))
    return hard


def _require_same_step(controller: Controller, dt: float) -> None:
    model = getattr(controller, "model", None)
    # A model of a log without a clock has a step of 1, whatever the plant's.
    if isinstance(model, Model) and model.dt != 1 and abs(model.dt / dt - 1) > 0.05:
        raise SettingsError(
            f"The model's step is {model.dt:g}, but the plant's is {dt:g}. Fit on a log at the plant's rate."
        )


def _prediction(decision: Decision) -> dict[str, float]:
    """What the decision expects of the next readings."""
    if decision.outlook is None:
        return {}
    by_output = zip(decision.outlook.outputs.names, *decision.outlook.next_reading(), strict=True)
    return {
        column: value
        for name, *moments in by_output
        for column, value in zip(predicted_names(name), moments, strict=True)
    }
