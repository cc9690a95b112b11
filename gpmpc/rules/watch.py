"""Deciding, from noisy readings, when a rule's conditions hold."""

import math
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from gpmpc.control.protocol import Readings
from gpmpc.errors import require_at_least, require_count
from gpmpc.rules.actions import Action
from gpmpc.rules.rule import Box
from gpmpc.rules.ruleset import Rules
from gpmpc.symbolic import Array

REMEMBERED, LEAST_REMEMBERED = 60, 6
"""The noise is measured on so many readings."""

UPPER_QUARTILE = 1.15 * math.sqrt(6)
"""That of the size of white noise's second differences. Unlike a mean, it takes no step or ramp for noise."""

HYSTERESIS, LARGEST_LAG = 2.5, 3.0
"""In standard deviations of the noise."""

COARSEST = 0.25
"""A sensor's smallest change is its resolution if it is under this share of the signal's spread."""


class Gauge:
    """One signal, with its noise filtered out.

    Attributes:
        value: NaN before the first reading. It never lags a reading by more than noise could explain.
    """

    def __init__(self, smoothing: float, hysteresis: float | None, spread: float) -> None:
        self._smoothing, self._hysteresis, self._coarsest = smoothing, hysteresis, COARSEST * spread
        self.value, self._noise, self._resolution = math.nan, 0.0, 0.0
        self._recent: deque[float] = deque(maxlen=2)
        self._bends: deque[float] = deque(maxlen=REMEMBERED)

    @property
    def hysteresis(self) -> float:
        """How far the value must be back across a threshold to release a rule."""
        return max(HYSTERESIS * self._noise, 1.01 * self._resolution) if self._hysteresis is None else self._hysteresis

    def take(self, reading: float, *, exact: bool) -> None:
        """An `exact` one, such as an input's, is not filtered."""
        if len(self._recent) == 2:
            self._bends.append(abs(reading - 2 * self._recent[1] + self._recent[0]))
        if self._recent and not exact and 0 < (change := abs(reading - self._recent[-1])) < self._coarsest:
            self._resolution = min(self._resolution or change, change)
        self._recent.append(reading)
        if len(self._bends) >= LEAST_REMEMBERED:
            self._noise = sorted(self._bends)[3 * (len(self._bends) - 1) // 4] / UPPER_QUARTILE
        if exact or math.isnan(self.value):
            self.value = reading
            return
        lag, most = (self.value - reading) * (1 - 1 / self._smoothing), LARGEST_LAG * self._noise
        self.value = reading + min(max(lag, -most), most)


@dataclass
class Latch:
    """Comes on once its conditions have held for `delay` steps before this one, and stays on for `dwell` at least."""

    when: Box
    delay: int
    dwell: int
    on: bool = False
    _steps: int = 0

    def update(self, gauges: Mapping[str, Gauge], unread: Collection[str]) -> None:
        """A signal that is `unread` meets no condition."""
        holds = all(
            name not in unread and interval.holds(gauges[name].value, gauges[name].hysteresis if self.on else 0.0)
            for name, interval in self.when.items()
        )
        self._steps = self._steps + 1 if holds or self.on else 0
        if self.on and not holds and self._steps >= self.dwell:
            self.on, self._steps = False, 0
        elif not self.on and self._steps > self.delay:
            self.on, self._steps = True, 0


@dataclass(frozen=True)
class Debounce:
    """The settings that keep rules from chattering, as `Supervisor` describes them."""

    smoothing: float
    hysteresis: Mapping[str, float]
    delay: int
    dwell: int

    def __post_init__(self) -> None:
        require_count(self.delay, "delay", least=0)
        require_count(self.dwell, "dwell")
        require_at_least(self.smoothing, "smoothing", 1)
        for name, size in self.hysteresis.items():
            require_at_least(size, f"The hysteresis of {name!r}", 0)


class Watch:
    """Follows a rule set's signals through one run.

    Attributes:
        unread: The signals that had no reading in this step.
    """

    def __init__(
        self,
        rules: Rules,
        actions: Mapping[str, Action],
        adjustable: Collection[str],
        debounce: Debounce,
        fallback: str,
    ) -> None:
        self._fallback, times = fallback, (debounce.delay, debounce.dwell)
        self._gauges = {
            name: Gauge(debounce.smoothing, debounce.hysteresis.get(name), rules.scale(name)) for name in rules.signals
        }
        self._latches = {name: Latch(rules[name].when, *times) for name in actions}
        # A region must be avoided before the plant is in it: as soon as all holds that the inputs cannot change.
        self._threats = {
            name: Latch({signal: ends for signal, ends in rules[name].when.items() if signal not in adjustable}, *times)
            for name, action in actions.items()
            if action.avoid
        }
        self.unread: list[str] = []

    def take(self, values: list[float], given: Collection[str], inputs: Collection[str], withdrawn: Readings) -> None:
        """One step's values of the rules' signals.

        Args:
            given: The names that the step had.
            inputs: Those of them that are inputs.
            withdrawn: The signals whose last value has proved false, each with the one to go back to.
        """
        for name, value in withdrawn.items():
            self._gauges[name].value = value
        self.unread = []
        for (name, gauge), value in zip(self._gauges.items(), values, strict=True):
            if not math.isnan(value):
                gauge.take(value, exact=name in inputs)
            # A signal that has never been given is an input that has yet to be decided.
            elif name in given or not math.isnan(gauge.value):
                self.unread.append(name)
        for latch in (*self._latches.values(), *self._threats.values()):
            latch.update(self._gauges, self._unknown)

    def in_force(self) -> list[str]:
        """The rules' names, in the order of their actions."""
        return [name for name, latch in self._latches.items() if latch.on or self.falls_back_on(name)]

    def threatens(self, rule: str) -> bool:
        """Whether all of an avoided rule holds, apart from its conditions on the adjustable inputs."""
        return self._threats[rule].on or self.falls_back_on(rule)

    def falls_back_on(self, fallback: str) -> bool:
        """Whether a reading is missing, and selects this."""
        return bool(self.unread) and fallback == self._fallback

    def point(self, inputs: Readings) -> Array:
        """The rules' signals with these inputs. While a threat is latched, its signals count as inside its region."""
        values = {name: math.nan if name in self._unknown else gauge.value for name, gauge in self._gauges.items()}
        for rule, latch in reversed(self._threats.items()):
            for name, (above, at_most) in latch.when.items() if self.threatens(rule) else ():
                known = 0.0 if math.isnan(values[name]) else values[name]
                values[name] = min(max(known, math.nextafter(above, math.inf)), at_most)
        return np.array([inputs.get(name, value) for name, value in values.items()])

    @property
    def _unknown(self) -> list[str]:
        return [] if self._fallback == "keep" else self.unread
