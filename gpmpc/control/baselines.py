"""Simple controllers to compare against."""

import inspect
import math
from collections import deque

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import checked_bounds, checked_rate, overridden, within_limits
from gpmpc.control.protocol import Decision, Limits, Readings, Schedules, plain_handles
from gpmpc.control.readings import applied_inputs, by_name, last_inputs, require_readings
from gpmpc.control.screen import Screen
from gpmpc.data.sensors import Sensors, declared
from gpmpc.errors import SettingsError, require_finite


@checked
class Fixed:
    """Holds the inputs at the given values."""

    def __init__(self, inputs: Readings) -> None:
        for name, value in inputs.items():
            require_finite(value, f"The value of {name!r}")
        self.inputs, self.handles = dict(inputs), plain_handles({})

    @checked
    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """There is nothing to forget."""

    def step(self, readings: Readings, **_: object) -> Decision:
        """The same inputs at every step."""
        return Decision(dict(self.inputs))

    def __repr__(self) -> str:
        return _as_built(self)


@checked
class PI:
    """One loop in velocity form, which cannot wind up: Δinput = proportional × Δerror + integral × error.

    The error is `target − output`, and the gains are per step, so both are negative where the input lowers
    the output. `hold` gives the values of any other inputs. `feedforward` adds gain × Δsignal for each of the
    measured signals that it names. `sensors` is as for `NMPC`.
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
        sensors: Sensors = True,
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
        self.sensors, levels = (
            sensors,
            {output: target} | {name: math.nan for name in self.feedforward if name != output},
        )
        declared(sensors, levels)
        self._screen = Screen(levels, sensors, disturbances=list(levels)[1:])
        self.handles = plain_handles({input: (*self.bounds, self.rate_limit)}, [output], self._screen.sensors)
        self.reset()

    @checked
    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """Start without a bump from the input now applied, or else from the middle of its bounds."""
        self._value = starting_value(self.input, self.bounds, inputs, history)
        self._error: float | None = None
        self._fed: dict[str, float] = {}
        self._screen.reset()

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
        last = wanted = applied_inputs(applied).get(self.input, self._value)
        target = float(np.ravel(by_name(targets).get(self.output, self.target))[0])
        low, high = checked_bounds(self.input, overridden(self.input, by_name(limits), self.bounds))
        values = self._screen.read(readings, {self.output: target})
        if not math.isnan(error := target - values[self.output]):
            change = 0.0 if self._error is None else error - self._error
            wanted += self.proportional * change + self.integral * error
            self._error = error
        for name, gain in self.feedforward.items():
            if not math.isnan(values[name]):
                wanted += gain * (values[name] - self._fed.get(name, values[name]))
                self._fed[name] = values[name]
        self._value = within_limits(wanted, last, low, high, self.rate_limit)
        notes = [f"no reading of {self.output}"] if self.output in self._screen.missing else []
        return self._screen.decision({**self.hold, self.input: self._value}, notes)

    def __repr__(self) -> str:
        return _as_built(self)


@checked
class ExtremumSeeking:
    """Climbs to an output's peak without a model, by adding a sine to one input and following the slope it reveals.

    Args:
        amplitude: The sine's, in the input's units.
        period: In steps.
        gain: The input's move in a step, per unit of slope. A negative one seeks a minimum.
        lag: By how many steps the output follows the sine.
        hold: The values of any other inputs.
        sensors: As for `NMPC`.
    """

    def __init__(
        self,
        *,
        output: str,
        input: str,
        amplitude: float,
        period: int,
        gain: float,
        lag: float = 1.0,
        bounds: tuple[float, float],
        hold: Readings | None = None,
        sensors: Sensors = True,
    ) -> None:
        for what, value in {"amplitude": amplitude, "gain": gain, "lag": lag}.items():
            require_finite(value, f"The extremum seeker's {what}")
        self.bounds, self.hold = checked_bounds(input, bounds), Fixed(by_name(hold)).inputs
        if not (isinstance(period, int) and period >= 3 and 0 < 2 * amplitude < self.bounds[1] - self.bounds[0]):
            raise SettingsError(
                "The sine needs a whole period of at least 3 steps, and an amplitude within the bounds."
            )
        self.output, self.input = output, input
        self.amplitude, self.period, self.gain, self.lag = amplitude, period, gain, lag
        declared(sensors, [output])
        self.sensors, self._screen = sensors, Screen({output: math.nan}, sensors)
        self.handles = plain_handles({input: (*self.bounds, math.inf)}, (), self._screen.sensors)
        self.reset()

    @checked
    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """Start from the input now applied, or else from the middle of its bounds."""
        self._center, self._step = starting_value(self.input, self.bounds, inputs, history), 0
        self._readings: deque[float] = deque(maxlen=self.period + 1)
        self._screen.reset()

    def step(self, readings: Readings, *, limits: Limits | None = None, **_: object) -> Decision:
        """Correlate the last period's readings with the sine. Without all of them, only the sine moves."""
        if not self._step:
            require_readings(readings, [self.output])
        self._readings += self._screen.read(readings, {}).values()
        if len(self._readings) > self.period and math.isfinite(sum(self._readings)):
            # A steady trend would pass for a slope, so the line between the period's ends is taken out.
            wave = np.array(self._readings) - np.linspace(self._readings[0], self._readings[-1], self.period + 1)
            phases = 2 * np.pi * (self._step - self.lag + np.arange(self.period)) / self.period
            self._center += self.gain * 2 * float(np.mean(wave[:-1] * np.sin(phases))) / self.amplitude
        low, high = checked_bounds(self.input, overridden(self.input, by_name(limits), self.bounds))
        self._center = min(max(self._center, low + self.amplitude), high - self.amplitude)
        value = self._center + self.amplitude * math.sin(2 * math.pi * self._step / self.period)
        self._step += 1
        return self._screen.decision({**self.hold, self.input: min(max(value, low), high)})

    def __repr__(self) -> str:
        return _as_built(self)


def _as_built(controller: object) -> str:
    arguments = (f"{name}={getattr(controller, name)!r}" for name in inspect.signature(type(controller)).parameters)
    return f"{type(controller).__name__}({', '.join(arguments)})"


def starting_value(
    name: str, bounds: tuple[float, float], inputs: Readings | None, history: pd.DataFrame | None
) -> float:
    """The input now applied, as far as a `reset` tells, or else the middle of its bounds."""
    middle = sum(bounds) / 2
    value = middle if math.isfinite(middle) else float(np.clip(0.0, *bounds))
    return last_inputs([name], inputs, history).get(name, value)
