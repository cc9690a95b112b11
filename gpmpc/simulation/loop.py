"""The closed loop."""

import time
from collections.abc import Iterable

import numpy as np
import pandas as pd

from gpmpc.control.chance import Chance
from gpmpc.control.objective import Term
from gpmpc.control.protocol import Controller, Decision, Policy, as_controller
from gpmpc.control.readings import merged_inputs
from gpmpc.errors import require_count
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.process import Process
from gpmpc.simulation.run import Run, predicted_names, true_name
from gpmpc.simulation.scenarios import Scenario


def simulate(
    plant: Plant,
    controller: Controller | Policy,
    *,
    steps: int,
    seed: int = 0,
    scenario: str | Scenario | None = None,
    objective: Iterable[Term] | None = None,
    constraints: Iterable[Chance] | None = None,
    history: pd.DataFrame | None = None,
    reveal: bool = False,
) -> Run:
    """Reset the controller, and run it on the plant.

    Args:
        plant: What is controlled.
        controller: A controller, or a function from readings to inputs. An input that it omits is held.
        steps: The length of the run.
        seed: Fixes the disturbances and the noise, whatever the controller does.
        scenario: One of the plant's by name, or a new one. By default the plant's first.
        objective: What the run's `cost` sums. By default the controller's own, if it has one.
        constraints: What the run's violation rates count. By default the controller's own.
        history: The log before the run, for the controller's `reset`.
        reveal: Also tell the controller every disturbance and the true state, as `oracle_model` needs.
    """
    require_count(steps, "steps")
    physics, controller = plant.physics, as_controller(controller)
    process = Process(plant, plant.scenario(scenario), steps, seed, reveal)
    names, inputs = list(physics.inputs), list(physics.inputs.values())
    bounds = [plant.bounds[name] for name in names]
    controller.reset(dict(physics.inputs), history)

    applied, rows = None, []
    predictions: list[dict[str, float]] = [{}]
    for _ in range(steps):
        readings = process.read()
        started = time.perf_counter()
        decision = controller.step(readings, applied=applied)
        milliseconds = 1e3 * (time.perf_counter() - started)
        wanted = merged_inputs(names, inputs, decision.inputs)
        inputs = [min(max(value, low), high) for value, (low, high) in zip(wanted, bounds, strict=True)]
        applied = None if inputs == wanted else dict(zip(names, inputs, strict=True))
        process.advance(inputs)
        rows.append([*inputs, decision.ok, decision.status, milliseconds])
        predictions.append(_prediction(decision))

    true = pd.DataFrame(process.outputs, columns=list(physics.outputs))
    parts = [
        true[list(plant.noise)] + process.noise,
        pd.DataFrame(rows, columns=[*names, "ok", "status", "step_ms"]),
        pd.DataFrame(process.disturbances[:steps], columns=list(physics.disturbances)),
        true.rename(columns=true_name),
        pd.DataFrame(predictions[:steps]),
    ]
    return Run(
        plant,
        pd.concat(parts, axis=1).set_axis(pd.Index(physics.dt * np.arange(float(steps)), name="time")),
        tuple(getattr(controller, "objective", ()) if objective is None else objective),
        tuple(getattr(controller, "constraints", ()) if constraints is None else constraints),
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
