"""Sensor validation for a controller that has no model. A reading is expected to be near the last believed one."""

import math
from collections.abc import Collection, Mapping, Sequence

from gpmpc.control.protocol import Decision, Readings
from gpmpc.control.readings import read_values
from gpmpc.data.sensors import Sensor, Sensors, Verdict, declared, phrases
from gpmpc.data.validation.state import Prior
from gpmpc.data.validation.validator import Validator


class Screen:
    """Validates named readings.

    Args:
        levels: The signals, each with its usual value, or NaN if that is not known.
        sensors: The controller's option of that name.
        disturbances: Those of the signals that can truly step to a value and stay there.

    Attributes:
        sensors: For the controller's `Handles`.
        missing: The signals that had no reading in the last step.
    """

    def __init__(self, levels: Mapping[str, float], sensors: Sensors, disturbances: Collection[str] = ()) -> None:
        known = declared(sensors)
        prior = Prior(
            center=list(levels.values()),
            spread=[abs(level) / 10 or math.nan for level in levels.values()],
            may_rest=[name in disturbances for name in levels],
            unvalidated=sensors is False,
        )
        self._validator = Validator(list(levels), prior, known)
        self.sensors = {} if sensors is False else {name: known.get(name, Sensor()) for name in levels}
        self.reset()

    def reset(self) -> None:
        """Forget all readings."""
        self._validator.reset()
        self._aims = [math.nan] * len(self._validator.names)
        self.missing: list[str] = []

    def read(self, readings: Readings, targets: Readings, alarming: Collection[str] = ()) -> dict[str, float]:
        """The signals' values, with NaN for those that cannot be used.

        Args:
            targets: The set points of the signals that are controlled.
            alarming: The signals whose readings are beyond a limit.
        """
        validator, names = self._validator, self._validator.names
        values, self.missing = read_values(readings, names)
        aims = [targets.get(name, math.nan) for name in names]
        # A loop can close its whole error in one step, and overshoot.
        errors = (abs(aim - last) for aim, last in zip(self._aims, validator.remembered("believed"), strict=True))
        reach = [2.5 * error if error > 0 else 0.0 for error in errors]
        validator.tell(reach=reach, alarming=[name in alarming for name in names])
        self._aims = aims
        if any(verdicts := validator.judge(values)):
            values = list(map(Verdict.usable, verdicts, values, aims))
        return dict(zip(names, values, strict=True))

    def decision(self, inputs: dict[str, float], notes: Sequence[str] = ()) -> Decision:
        """The controller's decision, with what was found of the last readings after its own `notes`."""
        verdicts = self._validator.findings()
        return Decision(inputs, status="; ".join([*notes, *phrases(verdicts)]) or "ok", verdicts=verdicts)
