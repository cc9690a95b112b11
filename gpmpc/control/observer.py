"""A controller's view of the plant: readings screened, put in their place in time, and filtered."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.control.screening import LEAST_DISTURBANCE_JUMP, LEAST_OUTPUT_JUMP, Screen
from gpmpc.dynamics.estimator import Estimator, Screening, drift_for_gain
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.learning import Learner
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError
from gpmpc.symbolic import Array

RECALL = 1000
"""A reading may be this many steps late."""

CHECKPOINT = 10
"""The estimate is stored once in this many steps. A late reading makes the filter run again from there."""

FIRST_STEP, STEP_MEMORY = 0.1, 200
"""A disturbance's change in a step is first taken as this many spreads, and then measured over so many steps."""


@dataclass(slots=True)
class Row:
    """One step's readings and disturbances, and the inputs that led up to it.

    Attributes:
        first: Whether the estimator started here.
        checkpoint: The estimator's own copy of itself before this row, if one was kept.
    """

    outputs: list[float]
    inputs: list[float]
    disturbances: list[float]
    first: bool = False
    checkpoint: dict[str, Array] | None = None


class News(NamedTuple):
    """A row of `age` steps ago that has gained a reading, and the outputs that it had before."""

    row: Row
    age: int
    known: list[float] | None


class Observer:
    """Follows the plant from step to step, and learns on line if it is given a `forgetting`.

    Attributes:
        disturbances: The latest sound ones.
        disturbance_steps: The mean square of their recent changes in a step, in internal units.
        doubted: Set it after a failure, which the estimate may have caused. The filter then starts afresh, as soon as
            that loses nothing: with a full set of readings, or if the estimate is not finite.
        notes: What was wrong with the last step's readings, for the status.
    """

    def __init__(self, model: Model, drift: Array, bias_gain: float, forgetting: float | None) -> None:
        self.estimator, self._drift, self._forgetting = Estimator(model, sensitive=True), drift, forgetting
        self._gp_drift = drift_for_gain(bias_gain, np.ones(1))
        self._rows: deque[Row] = deque(maxlen=RECALL + CHECKPOINT)
        self.notes, self._count = "", 0

    @property
    def model(self) -> Model:
        """With all that was learned on line."""
        return self.estimator.model if self.learner is None else self.learner.model

    def use(self, model: Model) -> None:
        """Go on with a model of the same structure."""
        self.estimator.use(model)
        self.learner: Learner | None = None
        if self._forgetting is not None:
            if not isinstance(model, LearnedModel):
                raise SettingsError(
                    "A PhysicsModel has nothing to learn. Use fit_dynamics(..., physics=) for a hybrid."
                )
            self.learner = Learner(model, self.estimator, self._forgetting)

    def reset(self, history: pd.DataFrame | None) -> Array | None:
        """Start afresh, after the `history` if there is one. Returns its last inputs."""
        estimator, model = self.estimator, self.estimator.model
        inputs, disturbances, estimator.mean[:] = None, model.disturbances.center, 0
        if history is not None:
            # The same filter as `model.forecast`, so that the two agree on the state.
            estimator.drift[:], estimator.gp_drift[:] = model.bias_drift, 0
            inputs, disturbances = estimator.replay(history)
        estimator.drift[:], estimator.gp_drift[:] = self._drift, self._gp_drift
        self.disturbances: list[float] = disturbances.tolist()
        self._running, self._count = history is not None, 0
        self.disturbance_steps, self.doubted = np.full(len(disturbances), FIRST_STEP**2), False
        self._rows.clear()
        self._output_screen = Screen(model.outputs, LEAST_OUTPUT_JUMP, model.held)
        self._disturbance_screen = Screen(model.disturbances, LEAST_DISTURBANCE_JUMP)
        return inputs

    def take(self, outputs: list[float], ages: list[int], inputs: list[float], disturbances: list[float]) -> list[News]:
        """Take in a step, during which the `inputs` were applied. The news end with the present row."""
        self._take_disturbances(disturbances)
        news: list[News] = []
        if self.doubted:
            complete = math.isfinite(sum(outputs)) and not any(ages)
            self._running &= not complete and math.isfinite(self.estimator.mean.sum() + self.estimator.covariance.sum())
        if not self._running:
            self._rows.clear()
        elif any(ages):
            for age in sorted(set(ages) - {0}, reverse=True):
                news += self._take_late(_of_age(outputs, ages, age), age)
            outputs = _of_age(outputs, ages, 0)
        row = Row([math.nan] * len(outputs), inputs, self.disturbances, first=not self._running)
        self._filter(row, outputs, checkpoint=self._count % CHECKPOINT == 0)
        self._rows.append(row)
        self._running, self._count = True, self._count + 1
        return [*news, News(row, 0, None)]

    def _take_disturbances(self, read: list[float]) -> None:
        """A faulty one is held at its last value."""
        before, screen = self.disturbances, self._disturbance_screen
        kept = screen.sound(read, before if self._count else [math.nan] * len(read), [0.0] * len(read))
        self.disturbances = [old if math.isnan(new) else new for old, new in zip(before, kept, strict=True)]
        self.notes = screen.notes
        if self._count and read:
            changes = np.subtract(self.disturbances, before) / self.estimator.model.disturbances.spread
            self.disturbance_steps += (changes**2 - self.disturbance_steps) / min(self._count + 10, STEP_MEMORY)

    def _take_late(self, outputs: list[float], age: int) -> Iterator[News]:
        rows, place = self._rows, len(self._rows) - age
        start = next((at for at in range(place, -1, -1) if rows[at].first or rows[at].checkpoint), None)
        if start is None:
            late = [
                name for name, value in zip(self.estimator.model.outputs.names, outputs, strict=True) if value == value
            ]
            self.notes += "".join(f"; ignored a reading of {name} from before what is remembered" for name in late)
            return
        known = rows[place].outputs
        new = [math.nan if math.isfinite(old) else value for old, value in zip(known, outputs, strict=True)]
        if any(map(math.isfinite, new)):
            if saved := rows[start].checkpoint:
                self.estimator.restore(saved)
            for at in range(start, len(rows)):
                self._filter(rows[at], new if at == place else None, checkpoint=bool(rows[at].checkpoint))
            yield News(rows[place], age, known)

    def _filter(self, row: Row, new: list[float] | None, checkpoint: bool) -> None:
        """Take in a row, and add to it what is sound of these `new` readings."""
        estimator, screen = self.estimator, None if new is None else self._screen(row, new)
        if row.first:
            unknown = [math.nan] * len(row.outputs)
            row.outputs = screen(row.outputs, unknown, unknown) if screen else row.outputs
            estimator.start(np.array([row.outputs + row.inputs + row.disturbances]))
            return
        if checkpoint:
            row.checkpoint = estimator.copy()
        hoped = row.outputs if new is None else _merged(row.outputs, new)
        row.outputs = list(estimator.update(hoped, row.inputs, row.disturbances, screen))
        if self.learner and new is not None:
            self.learner.observe(np.isfinite(new))

    def _screen(self, row: Row, new: list[float]) -> Screening:
        def sound(_: list[float], expected: list[float], stds: list[float]) -> list[float]:
            kept = self._output_screen.sound(new, expected, stds)
            self.notes += self._output_screen.notes
            return _merged(row.outputs, kept)

        return sound


def _of_age(outputs: list[float], ages: list[int], age: int) -> list[float]:
    return [value if own == age else math.nan for value, own in zip(outputs, ages, strict=True)]


def _merged(known: list[float], new: list[float]) -> list[float]:
    return [value if math.isnan(old) else old for old, value in zip(known, new, strict=True)]
