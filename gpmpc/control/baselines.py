"""Simple controllers to compare against."""

import math

import numpy as np
import pandas as pd

from gpmpc.control.actuators import checked_bounds, checked_rate, overridden, within_limits
from gpmpc.control.protocol import Decision, Limits, Readings, Schedules
from gpmpc.control.readings import by_name, read_values, require_readings
from gpmpc.errors import require_finite


class Fixed:
    """Holds the inputs at the given values."""

    def __init__(self, inputs: Readings) -> None:
        for name, value in inputs.items():
            require_finite(value, f"The value of {name!r}")
        self.inputs = dict(inputs)

    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """There is nothing to forget."""

    def step(self, readings: Readings, **_: object) -> Decision:
        """The same inputs at every step."""
        return Decision(dict(self.inputs))


class PI:
    """One loop in velocity form, which cannot wind up: Δinput = proportional × Δerror + integral × error.

    The error is `target − output`, and the gains are per step, so both are negative where the input lowers
    the output. `hold` gives the values of any other inputs. `feedforward` adds gain × Δsignal for each of the
    measured signals that it names.
    """

    def __init__(
        self,
        *,
        output: str,
        input: str,
        target: float,
        proportional: float,
        integral: float,
        bounds: tuple[float, float],
        rate_limit: float = math.inf,
        hold: Readings | None = None,
        feedforward: Readings | None = None,
    ) -> None:
        for what, value in {"target": target, "proportional gain": proportional, "integral gain": integral}.items():
            require_finite(value, f"The PI's {what}")
        self.output, self.input, self.target = output, input, target
        self.proportional, self.integral = proportional, integral
        self.bounds, self.rate_limit = checked_bounds(input, bounds), checked_rate(input, rate_limit)
        self.hold = Fixed(by_name(hold)).inputs
        self.feedforward = by_name(feedforward)
        for name, gain in self.feedforward.items():
            require_finite(gain, f"The feedforward gain of {name!r}")
        self.reset()

    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """Start without a bump from the input now applied, or else from the middle of its bounds."""
        middle = sum(self.bounds) / 2
        self._value = middle if math.isfinite(middle) else float(np.clip(0.0, *self.bounds))
        if history is not None:
            self._value = float(history[self.input].iloc[-1])
        self._value = by_name(inputs).get(self.input, self._value)
        self._error: float | None = None
        self._fed = [math.nan] * len(self.feedforward)

    def step(
        self,
        readings: Readings,
        *,
        applied: Readings | None = None,
        targets: Schedules | None = None,
        limits: Limits | None = None,
        preview: Schedules | None = None,
    ) -> Decision:
        """Move the input by one increment. Without a reading, only feedforward moves it."""
        if self._error is None:
            require_readings(readings, [self.output, *self.feedforward])
        (reading,), missing = read_values(readings, [self.output])
        last = wanted = by_name(applied).get(self.input, self._value)
        if not missing:
            error = float(np.ravel(by_name(targets).get(self.output, self.target))[0]) - reading
            change = 0.0 if self._error is None else error - self._error
            wanted, self._error = last + self.proportional * change + self.integral * error, error
        before, (self._fed, _) = self._fed, read_values(readings, list(self.feedforward), self._fed)
        changes = zip(self.feedforward.values(), before, self._fed, strict=True)
        wanted += sum(gain * (new - old) for gain, old, new in changes if not math.isnan(old))
        low, high = checked_bounds(self.input, overridden(self.input, by_name(limits), self.bounds))
        self._value = within_limits(wanted, last, low, high, self.rate_limit)
        status = f"no reading of {self.output}" if missing else "ok"
        return Decision({**self.hold, self.input: self._value}, status=status)
