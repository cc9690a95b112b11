"""PID loops as a plant's control system runs them, with overrides that keep limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import Bounds, checked_bounds, checked_rate, overridden, within_limits
from gpmpc.control.baselines import Fixed, starting_value
from gpmpc.control.formulas import Formula
from gpmpc.control.protocol import Decision, Limits, Readings, Schedules, plain_handles
from gpmpc.control.readings import applied_inputs, by_name, read_values
from gpmpc.control.screen import Screen
from gpmpc.data.sensors import Sensor, Sensors, declared
from gpmpc.errors import SettingsError, require_at_least, require_finite, require_known

DERIVATIVE_FILTER = 5.0
"""The derivative is smoothed over its own time divided by this."""

STALE = 30
"""A loop holds its input once its last reading is older than this many steps."""


@checked
@dataclass(frozen=True)
class Loop:
    """input = gain × (error + derivative_time × its slope) + the input's own lagged value, which integrates.

    The error is `target − output`, so the gain is negative where the input lowers the output. Times are in steps.

    Attributes:
        output: A reading, or a formula of readings and inputs.
        side: With `"lower"` or `"upper"`, the target is a limit, and the loop takes over only to keep it.
    """

    output: str
    input: str
    target: float
    gain: float
    integral_time: float = 1.0
    derivative_time: float = 0.0
    side: str | None = None

    def __post_init__(self) -> None:
        for name in "target", "gain":
            require_finite(getattr(self, name), f"The {name} of the loop on {self.output!r}")
        require_at_least(self.integral_time, "A loop's integral_time", 1)
        require_at_least(self.derivative_time, "A loop's derivative_time", 0)
        require_known([self.side] if self.side else [], ["lower", "upper"], "side")


class _Running:
    """One loop's memory."""

    def __init__(self, loop: Loop, formula: Formula | None, start: float) -> None:
        self.loop, self._formula, self._lagged = loop, formula, start
        self._reading, self._slope, self._age = math.nan, 0.0, 1
        self.signals = formula.signals if formula else (loop.output,)

    def value(self, signals: Readings) -> float:
        """What the loop controls, or NaN if it lacks a reading."""
        values, missing = read_values(signals, self.signals)
        if missing:
            return math.nan
        return float(self._formula.function(values)) if self._formula else values[0]

    def is_beyond(self, signals: Readings) -> bool:
        """Whether it keeps a limit, and these readings cross it."""
        sign = {None: 0, "lower": -1, "upper": 1}[self.loop.side]
        return bool(sign) and sign * (self.value(signals) - self.loop.target) > 0

    def demand(self, signals: Readings, last: float, target: float) -> float:
        """The input that it asks for. Between readings it acts on the last one, and before the first not at all."""
        loop = self.loop
        # The lag follows what was applied, so the loop cannot wind up at a bound, or behind another loop.
        self._lagged += (last - self._lagged) / loop.integral_time
        if math.isnan(reading := self.value(signals)):
            self._age += 1
        else:
            slope = 0.0 if math.isnan(self._reading) else (reading - self._reading) / self._age
            self._slope += (slope - self._slope) / (1 + loop.derivative_time / DERIVATIVE_FILTER)
            self._reading, self._age = reading, 1
        if math.isnan(self._reading) or self._age > STALE:
            return last
        return self._lagged + loop.gain * (target - self._reading - loop.derivative_time * self._slope)


@checked
class PID:
    """Each input follows its loop, or its `hold` value, unless a loop on a limit asks for more caution.

    Args:
        loops: An input has at most one that tracks, and any number that keep limits.
        bounds: (lower, upper) for each input that has a loop.
        rate_limits: The largest change per step, by input.
        hold: For the inputs without a tracking loop: where they go while no limit is near.
        sensors: As for `NMPC`.
    """

    def __init__(
        self,
        loops: Sequence[Loop],
        *,
        bounds: Bounds,
        rate_limits: Mapping[str, float] | None = None,
        hold: Readings | None = None,
        sensors: Sensors = True,
    ) -> None:
        self.loops, self.hold = sorted(loops, key=lambda loop: loop.side is not None), Fixed(by_name(hold)).inputs
        led = [loop.input for loop in self.loops if not loop.side]
        names, rates = dict.fromkeys([*(loop.input for loop in self.loops), *self.hold]), by_name(rate_limits)
        for name in names:
            if led.count(name) > 1 or not (name in led or name in self.hold):
                raise SettingsError(f"The input {name!r} needs one loop without a side, or else a value to hold.")
        limits = {
            name: (*checked_bounds(name, bounds.get(name)), checked_rate(name, rates.get(name, math.inf)))
            for name in names
        }
        self._sensors = sensors
        validated = {} if sensors is False else {loop.output: Sensor() for loop in self.loops} | declared(sensors)
        self.handles = plain_handles(limits, [loop.output for loop in self.loops if not loop.side], validated)
        self.reset()

    @checked
    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """Start from the inputs now applied, or else from the middle of their bounds."""
        self._inputs = {
            name: starting_value(name, ends[:2], inputs, history) for name, ends in self.handles.inputs.items()
        }
        self._running: list[_Running] = []

    def step(
        self,
        readings: Readings,
        *,
        applied: Readings | None = None,
        targets: Schedules | None = None,
        limits: Limits | None = None,
        preview: Schedules | None = None,
    ) -> Decision:
        """Run every loop, and select among those on one input."""
        last = {name: applied_inputs(applied).get(name, value) for name, value in self._inputs.items()}
        signals, wanted, targets, overriding = {**last, **readings}, dict(self.hold), by_name(targets), {}
        if not self._running:
            self._start(signals, last)
        aims = [
            loop.target if loop.side else float(np.ravel(targets.get(loop.output, loop.target))[0])
            for loop in self.loops
        ]
        tracked = {loop.output: aim for loop, aim in zip(self.loops, aims, strict=True) if not loop.side}
        alarming = [name for running in self._running if running.is_beyond(signals) for name in running.signals]
        signals |= self._screen.read(readings, tracked, alarming)
        for running, target in zip(self._running, aims, strict=True):
            loop = running.loop
            demand = running.demand(signals, last[loop.input], target)
            caps = (loop.side == "upper") == (loop.gain > 0)
            if not loop.side or (demand < wanted[loop.input]) == caps:
                wanted[loop.input], overriding[loop.input] = demand, loop.side and loop.output
        for name, (*own, rate) in self.handles.inputs.items():
            low, high = checked_bounds(name, overridden(name, limits, own)) if limits else own
            self._inputs[name] = within_limits(wanted[name], last[name], low, high, rate)
        notes = [f"the limit on {output} sets {name}" for name, output in overriding.items() if output]
        return self._screen.decision(dict(self._inputs), notes)

    def __repr__(self) -> str:
        return "\n  ".join([f"PID(hold={self.hold})", *map(repr, self.loops)])

    def _start(self, signals: Readings, inputs: Readings) -> None:
        """Only the first readings tell a signal's name from a formula."""
        loops = []
        for loop in self.loops:
            formula = None if loop.output in signals else Formula.compile(loop.output, list(signals))
            loops.append(_Running(loop, formula, inputs[loop.input]))
        levels = {loop.output: loop.target for loop in reversed(self.loops)}
        read = {name: levels.get(name, math.nan) for loop in loops for name in loop.signals if name not in inputs}
        declared(self._sensors, signals)
        self._screen = Screen(read, self._sensors, disturbances=[name for name in read if name not in levels])
        self._running = loops
