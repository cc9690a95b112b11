"""PID loops as a plant's control system runs them, with overrides that keep limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpmpc.control.actuators import Bounds, checked_bounds, checked_rate, overridden, within_limits
from gpmpc.control.baselines import Fixed, starting_value
from gpmpc.control.formulas import Formula
from gpmpc.control.protocol import Decision, Limits, Readings, Schedules, plain_handles
from gpmpc.control.readings import applied_inputs, by_name, read_values
from gpmpc.errors import SettingsError, require_at_least, require_finite, require_known

DERIVATIVE_FILTER = 5.0
"""The derivative is smoothed over its own time divided by this."""

STALE = 30
"""A loop holds its input once its last reading is older than this many steps."""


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

    def demand(self, signals: Readings, last: float, target: float) -> float:
        """The input that it asks for. Between readings it acts on the last one, and before the first not at all."""
        loop = self.loop
        # The lag follows what was applied, so the loop cannot wind up at a bound, or behind another loop.
        self._lagged += (last - self._lagged) / loop.integral_time
        values, missing = read_values(signals, self._formula.signals if self._formula else [loop.output])
        if missing:
            self._age += 1
        else:
            reading = float(self._formula.function(values)) if self._formula else values[0]
            slope = 0.0 if math.isnan(self._reading) else (reading - self._reading) / self._age
            self._slope += (slope - self._slope) / (1 + loop.derivative_time / DERIVATIVE_FILTER)
            self._reading, self._age = reading, 1
        if math.isnan(self._reading) or self._age > STALE:
            return last
        return self._lagged + loop.gain * (target - self._reading - loop.derivative_time * self._slope)


class PID:
    """Each input follows its loop, or its `hold` value, unless a loop on a limit asks for more caution.

    Args:
        loops: An input has at most one that tracks, and any number that keep limits.
        bounds: (lower, upper) for each input that has a loop.
        rate_limits: The largest change per step, by input.
        hold: For the inputs without a tracking loop: where they go while no limit is near.
    """

    def __init__(
        self,
        loops: Sequence[Loop],
        *,
        bounds: Bounds,
        rate_limits: Mapping[str, float] | None = None,
        hold: Readings | None = None,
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
        self.handles = plain_handles(limits, [loop.output for loop in self.loops if not loop.side])
        self.reset()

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
        self._running = self._running or [self._start(loop, signals, last) for loop in self.loops]
        for running in self._running:
            loop = running.loop
            target = loop.target if loop.side else float(np.ravel(targets.get(loop.output, loop.target))[0])
            demand = running.demand(signals, last[loop.input], target)
            caps = (loop.side == "upper") == (loop.gain > 0)
            if not loop.side or (demand < wanted[loop.input]) == caps:
                wanted[loop.input], overriding[loop.input] = demand, loop.side and loop.output
        for name, (*own, rate) in self.handles.inputs.items():
            low, high = checked_bounds(name, overridden(name, limits, own)) if limits else own
            self._inputs[name] = within_limits(wanted[name], last[name], low, high, rate)
        notes = (f"the limit on {output} sets {name}" for name, output in overriding.items() if output)
        return Decision(dict(self._inputs), status="; ".join(notes) or "ok")

    def __repr__(self) -> str:
        return "\n  ".join([f"PID(hold={self.hold})", *map(repr, self.loops)])

    @staticmethod
    def _start(loop: Loop, signals: Readings, inputs: Readings) -> _Running:
        formula = None if loop.output in signals else Formula.compile(loop.output, list(signals))
        return _Running(loop, formula, inputs[loop.input])
