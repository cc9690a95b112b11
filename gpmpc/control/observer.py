"""A controller's view of the plant: readings validated, put in their place in time, and filtered."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.control.disturbances import Disturbances
from gpmpc.data.sensors import Sensor, Sensors, Verdict, declared
from gpmpc.data.validation.state import Prior
from gpmpc.data.validation.validator import Validator
from gpmpc.dynamics.estimator import Estimator, Screening, drift_for_gain
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.learning import Learner
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError
from gpmpc.symbolic import Array

RECALL = 1000
"""A reading may be this many steps late."""

CHECKPOINT = 10
"""The estimate is stored once in this many steps. A late or revised reading makes the filter run again from there."""

Crossings = Callable[[list[float], list[float], list[float]], list[bool]]
"""From the outputs, inputs and disturbances of a step, to which outputs show a limit being crossed."""


@dataclass(slots=True)
class Row:
    """One step's outputs and disturbances as the filter takes them, and the inputs that led up to it.

    Attributes:
        read: The outputs and the disturbances as they were read, in case a verdict is revised.
        first: Whether the estimator started here.
        checkpoint: The estimator's own copy of itself before this row, if one was kept.
    """

    outputs: list[float]
    inputs: list[float]
    disturbances: list[float]
    read: list[float]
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
        doubted: Set it after a failure, which the estimate may have caused. The filter then starts afresh, as soon as
            that loses nothing: with a full set of readings, or if the estimate is not finite.
        sensors: The signals that it validates, with what is declared of each.
        verdicts: By signal, on those of the last step's readings that were not taken at face value.
        notes: What else was wrong with them, for the status.
    """

    def __init__(
        self,
        model: Model,
        drift: Array,
        bias_gain: float,
        forgetting: float | None,
        sensors: Sensors,
        crossings: Crossings,
    ) -> None:
        self.estimator = Estimator(model, sensitive=True)
        self._drift, self._forgetting, self._crossings = drift, forgetting, crossings
        self._gp_drift = drift_for_gain(bias_gain, np.ones(1))
        self._rows: deque[Row] = deque(maxlen=RECALL + CHECKPOINT)
        outputs = model.outputs
        known = {**model.sensors, **declared(sensors, model.signals.names)}
        validated = () if sensors is False else outputs.names + model.disturbances.names
        self.sensors = {name: known.get(name, Sensor()) for name in validated}
        prior = Prior.of(outputs)._replace(
            noise=np.sqrt(model.sensor_variances) * outputs.spread,
            held=[name in model.held for name in outputs.names],
            unvalidated=sensors is False,
        )
        self._validator = Validator(outputs.names, prior, known)
        self.disturbances = Disturbances(self.estimator, known, unvalidated=sensors is False)
        self.verdicts: dict[str, Verdict] = {}
        self.notes = ""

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
        inputs = disturbances = None
        estimator.mean[:] = 0
        if history is not None:
            # The same filter as `model.forecast`, so that the two agree on the state.
            estimator.drift[:], estimator.gp_drift[:] = model.bias_drift, 0
            inputs, disturbances = estimator.replay(history)
        estimator.drift[:], estimator.gp_drift[:] = self._drift, self._gp_drift
        self._running, self._count, self.doubted = history is not None, 0, False
        self._rows.clear()
        self._validator.reset()
        self.disturbances.reset(disturbances)
        return inputs

    def take(
        self,
        outputs: list[float],
        ages: list[int],
        inputs: list[float],
        disturbances: list[float],
        previewed: Mapping[int, float],
    ) -> list[News]:
        """Take in a step, during which the `inputs` were applied. The news end with the present row.

        `previewed` has the disturbances that are announced for the next step, by position.
        """
        self.verdicts, self.notes = {}, ""
        if self.doubted:
            complete = math.isfinite(sum(outputs)) and not any(ages)
            self._running &= not complete and math.isfinite(self.estimator.mean.sum() + self.estimator.covariance.sum())
        if not self._running:
            self._rows.clear()
        if disturbances:
            self.disturbances.take(disturbances, previewed, partial(self._fresh, outputs), ages, inputs, self._running)
            self.verdicts = self.disturbances.validator.findings()
            if any(self.disturbances.revisions):
                self._revise_disturbances()
        news: list[News] = []
        if self._running and any(ages):
            for age in sorted(set(ages) - {0}, reverse=True):
                news += self._take_late(_of_age(outputs, ages, age), age)
            outputs = _of_age(outputs, ages, 0)
        unread = [math.nan] * len(outputs)
        row = Row(unread, inputs, self.disturbances.values, unread + disturbances, first=not self._running)
        self._filter(row, outputs, checkpoint=self._count % CHECKPOINT == 0)
        self._rows.append(row)
        self._revise_outputs(len(self._rows) - 1)
        self._running, self._count = True, self._count + 1
        return [*news, News(row, 0, None)]

    def _fresh(self, outputs: list[float]) -> list[float]:
        """The readings, without the repeats of a held assay or of a sensor that is not to be taken at face value."""
        model, validator = self.estimator.model, self._validator
        last = zip(model.outputs.names, validator.remembered("reading"), validator.remembered("verdict"), strict=True)
        stale = [reading if verdict or name in model.held else math.nan for name, reading, verdict in last]
        return [math.nan if new == old else new for new, old in zip(outputs, stale, strict=True)]

    def _take_late(self, outputs: list[float], age: int) -> Iterator[News]:
        place = len(self._rows) - age
        if self._checkpoint_for(place) is None:
            names = self.estimator.model.outputs.names
            late = [name for name, value in zip(names, outputs, strict=True) if not math.isnan(value)]
            self.notes += "".join(f"; ignored a reading of {name} from before what is remembered" for name in late)
            return
        known = self._rows[place].outputs
        new = [math.nan if math.isfinite(old) else value for old, value in zip(known, outputs, strict=True)]
        if any(map(math.isfinite, new)):
            self._filter_again(place, new)
            self._revise_outputs(place)
            yield News(self._rows[place], age, known)

    def _revise_outputs(self, place: int) -> None:
        """Take in earlier readings that the one in this place has confirmed, or take out those of a frozen sensor."""
        if not any(self._validator.revisions):
            return
        earliest = place
        for output, verdict in enumerate(self._validator.verdicts):
            for at in self._places_read(output, before=place)[: self._validator.revisions[output]]:
                row, earliest = self._rows[at], min(earliest, at)
                row.outputs = row.outputs.copy()
                row.outputs[output] = math.nan if verdict.distrusted else row.read[output]
        self._filter_again(earliest)

    def _revise_disturbances(self) -> None:
        """Likewise for disturbances, which are held where they have no believed reading."""
        disturbances, earliest = self.disturbances, len(self._rows)
        for position, count in enumerate(disturbances.revisions):
            column = len(self._validator.names) + position
            places = self._places_read(column, before=len(self._rows))[:count]
            value, refuted = disturbances.values[position], disturbances.validator.verdicts[position].distrusted
            for at in range(min(places, default=len(self._rows)), len(self._rows)):
                row, earliest = self._rows[at], min(earliest, at)
                value = row.read[column] if at in places and not refuted else value
                row.disturbances = row.disturbances.copy()
                row.disturbances[position] = value
        if earliest < len(self._rows):
            self._filter_again(earliest)

    def _places_read(self, column: int, before: int) -> list[int]:
        """The rows with a reading of this signal that can be filtered again, the latest first."""
        oldest = next((at for at, row in enumerate(self._rows) if row.first or row.checkpoint), before)
        return [at for at in range(before - 1, oldest - 1, -1) if not math.isnan(self._rows[at].read[column])]

    def _checkpoint_for(self, place: int) -> int | None:
        return next((at for at in range(place, -1, -1) if self._rows[at].first or self._rows[at].checkpoint), None)

    def _filter_again(self, place: int, new: list[float] | None = None) -> None:
        """Run the filter over the row in this place, which may have `new` readings, and all later rows."""
        rows, start = self._rows, self._checkpoint_for(place)
        if start is None:
            return
        if saved := rows[start].checkpoint:
            self.estimator.restore(saved)
        for at in range(start, len(rows)):
            self._filter(rows[at], new if at == place else None, checkpoint=bool(rows[at].checkpoint))

    def _filter(self, row: Row, new: list[float] | None, checkpoint: bool) -> None:
        """Take in a row, and add to it what is believed of these `new` readings."""
        estimator, screen = self.estimator, None if new is None else self._screen(row, new)
        readings = row.outputs if new is None else _merged(row.outputs, new)
        if row.first:
            if screen:
                row.outputs = screen(readings, [math.nan] * len(row.outputs), [0.0] * len(row.outputs))
            estimator.start(np.array([row.outputs + row.inputs + row.disturbances]))
            return
        if checkpoint:
            row.checkpoint = estimator.copy()
        row.outputs = list(estimator.update(readings, row.inputs, row.disturbances, screen))
        if self.learner and new is not None:
            self.learner.observe(np.isfinite(new))

    def _screen(self, row: Row, new: list[float]) -> Screening:
        def validated(readings: list[float], expected: list[float], stds: list[float]) -> list[float]:
            validator = self._validator
            alarming = validator.heeds_limits(new) and self._crossings(new, row.inputs, row.disturbances)
            validator.tell(expected=expected, std=stds, alarming=alarming)
            verdicts = validator.judge(new)
            row.read[: len(new)] = _merged(row.read[: len(new)], new)
            if not any(verdicts):
                return readings
            self.verdicts |= validator.findings()
            for output, verdict in enumerate(verdicts):
                if verdict is Verdict.INVALID:
                    row.read[output] = math.nan
            return _merged(row.outputs, list(map(Verdict.usable, verdicts, new, expected)))

        return validated


def _of_age(outputs: list[float], ages: list[int], age: int) -> list[float]:
    return [value if own == age else math.nan for value, own in zip(outputs, ages, strict=True)]


def _merged(known: list[float], new: list[float]) -> list[float]:
    return [old if old == old else value for old, value in zip(known, new, strict=True)]
