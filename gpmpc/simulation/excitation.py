"""Moving a plant's inputs so that its log is worth learning from."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import Bounds, checked_bounds
from gpmpc.errors import SettingsError, require_count, require_known
from gpmpc.limits import STEPS
from gpmpc.simulation.loop import simulate
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.run import Run
from gpmpc.simulation.scenarios import Scenario, random_stream
from gpmpc.symbolic import Array

Hold = tuple[int, int]

SETTLING_ROWS = 200


def random_steps(rows: int, hold: Hold, rng: np.random.Generator) -> Array:
    """Random levels between 0 and 1, each held for a random time. They show a plant's curvature."""
    return np.repeat(rng.random(rows), rng.integers(*hold, size=rows, endpoint=True))[:rows]


def random_binary(rows: int, hold: Hold, rng: np.random.Generator) -> Array:
    """Switches between 0 and 1 at random times: the most power, for a plant that is nearly linear."""
    return np.repeat(np.arange(rows) % 2.0, rng.integers(*hold, size=rows, endpoint=True))[:rows]


def multisine(rows: int, hold: Hold, rng: np.random.Generator) -> Array:
    """Sines of random phase whose half periods span `hold`, scaled to 0 to 1. It has no jumps."""
    half_periods = np.exp(rng.uniform(np.log(hold[0]), np.log(hold[1]), size=12))
    wave = np.sin(np.pi * (np.arange(rows + 1)[:, None] / half_periods + rng.uniform(0, 2, 12))).sum(axis=1)
    return ((wave - wave.min()) / np.ptp(wave))[:rows]


SIGNALS: dict[str, Callable[[int, Hold, np.random.Generator], Array]] = {
    "steps": random_steps,
    "binary": random_binary,
    "multisine": multisine,
}


@checked
def excite(
    plant: Plant,
    *,
    rows: int,
    signal: str = "steps",
    hold: Hold = (3, 20),
    ranges: Bounds | None = None,
    seed: int = 0,
    scenario: str | Scenario | None = None,
) -> pd.DataFrame:
    """Move the plant's inputs, and return its noisy log.

    Args:
        plant: What is excited.
        rows: The length of the log.
        signal: `"steps"`, `"binary"` or `"multisine"`, of which each input gets its own. With `"operator"`, the
            plant's operator runs it as usual, and the first 200 rows are dropped.
        hold: The fewest and the most steps for which a level is held.
        ranges: (lower, upper) by input. By default the plant's bounds.
        seed: Fixes the signals, the disturbances and the noise.
        scenario: As in `simulate`.
    """
    require_count(rows, "rows")
    STEPS.require(rows)
    require_known([signal], [*SIGNALS, "operator"], "excitation signal")
    if signal == "operator":
        run = simulate(plant, plant.operator_for(seed), steps=SETTLING_ROWS + rows, seed=seed, scenario=scenario)
        return _whole_log(run).iloc[SETTLING_ROWS:]
    require_known(ranges or {}, plant.bounds, "input")
    if np.shape(hold) != (2,) or not 1 <= hold[0] <= hold[1]:
        raise SettingsError(f"hold is {hold}. Give the fewest steps, at least 1, and then the most.")
    table = {}
    for name, bounds in {**plant.bounds, **(ranges or {})}.items():
        low, high = checked_bounds(name, bounds)
        if not np.isfinite(high - low):
            raise SettingsError(f"The input {name!r} is unbounded. Give it a range to be excited in.")
        table[name] = low + (high - low) * SIGNALS[signal](rows, hold, random_stream(seed, f"excitation {name}"))
    schedule = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    return _whole_log(simulate(plant, lambda _: next(schedule), steps=rows, seed=seed, scenario=scenario))


def _whole_log(run: Run) -> pd.DataFrame:
    if run.failure:
        raise SettingsError(f"The log ended in {run.failure} after {len(run.frame)} rows. Give narrower ranges.")
    return run.log
