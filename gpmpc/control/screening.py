"""Keeping faulty readings out of the estimator, one step at a time."""

import math
from collections.abc import Sequence

from gpmpc.data.faults import is_code
from gpmpc.data.signals import Signals

GATE = 8.0
"""A reading this many standard deviations from its prediction is suspect."""

LEAST_OUTPUT_JUMP, LEAST_DISTURBANCE_JUMP = 0.25, 6.0
"""In the signal's spreads. An output's prediction may be very sure, and a disturbance has none but its last value."""

ABSURD = 1e5
"""A jump of this many times the gate is never believed."""

FROZEN_STEPS = 5
PATIENCE = 10
"""After this many suspect readings that all differ, the prediction is more likely at fault than the sensor."""


class Sensor:
    """Judges one signal's readings. A jump is believed once the next reading bears it out."""

    def __init__(self, name: str, ends: tuple[float, float], least_jump: float, held: bool) -> None:
        low, high = ends
        self.name, self._least_jump, self._held = name, least_jump, held
        self._ends, self._plausible = (low, high), (low - 2 * (high - low), high + 2 * (high - low))
        self._reaches_zero = low <= 0 <= high
        self._last = self._trusted = self._doubted = math.nan
        self._last_change = 0.0
        self._repeats = self._doubts = self._moves = self._rests = 0

    def fault(self, reading: float, expected: float, std: float) -> str | None:
        """`"wild"`, `"frozen"`, `"old"` for a held assay's repeat, or `None`. `expected` is NaN at the start."""
        if not math.isfinite(reading):
            return None
        repeated, change, self._last = reading == self._last, abs(reading - self._last), reading
        if repeated and self._held:
            return "old"
        self._repeats = self._repeats + 1 if repeated else 0
        # Only a sensor that is hardly ever still can be known to have frozen.
        restless = self._moves > 4 * self._rests
        deviation = reading - expected
        gate = max(GATE * std, self._least_jump)
        if math.isnan(expected):
            return None if self._plausible[0] <= reading <= self._plausible[1] and not is_code(reading) else "wild"
        if abs(deviation) > gate:
            borne_out = not (repeated and restless) and self._is_borne_out(deviation, gate)
            self._doubted, self._doubts = deviation, self._doubts + (not repeated)
            dead = is_code(reading) or abs(deviation) > ABSURD * gate or (reading == 0 and not self._reaches_zero)
            if dead or not (borne_out or (self._doubts > PATIENCE and not repeated)):
                return "wild"
        # A signal that has settled, or that sits at the end of its range, repeats for good reason.
        elif (
            restless
            and self._repeats >= FROZEN_STEPS
            and self._last_change > std / 100 > 0
            and reading not in self._ends
        ):
            return "frozen"
        self._trusted, self._doubted, self._doubts = deviation, math.nan, 0
        if change > 0:
            self._moves, self._last_change = self._moves + 1, change
        self._rests += self._repeats == 1
        return None

    def _is_borne_out(self, deviation: float, gate: float) -> bool:
        return any(abs(deviation - before) < max(gate, abs(before)) / 2 for before in (self._doubted, self._trusted))


class Screen:
    """The sensors of a group of signals.

    Attributes:
        notes: What was wrong at the last step, for the status.
    """

    def __init__(self, signals: Signals, least_jump: float, held: Sequence[str] = ()) -> None:
        columns = zip(signals.ranges({}).items(), signals.spread.tolist(), strict=True)
        self._sensors = [Sensor(name, ends, least_jump * spread, name in held) for (name, ends), spread in columns]
        self.notes = ""

    def sound(self, readings: Sequence[float], expected: Sequence[float], stds: Sequence[float]) -> list[float]:
        """The readings, with NaN for the faulty ones."""
        kept, self.notes = list(readings), ""
        for position, sensor in enumerate(self._sensors):
            if fault := sensor.fault(readings[position], expected[position], stds[position]):
                kept[position] = math.nan
                self.notes += f"; ignored a {fault} reading of {sensor.name}" * (fault != "old")
        return kept
