"""Sensors and actuators that go wrong."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gpmpc.arguments import checked
from gpmpc.errors import SettingsError, require_finite, require_known

KINDS = ("bias", "drift", "gain", "stuck", "dead")


@checked
@dataclass(frozen=True)
class Fault:
    """A sensor's or an actuator's, from `start` until `end` in the plant's time.

    Attributes:
        signal: An output, a measured disturbance or an input.
        kind: `"bias"` adds `size`, `"drift"` adds it for each unit of time, and `"gain"` multiplies by it. `"stuck"`
            stays at `size`, or else at the value from before. A `"dead"` sensor gives NaN, and such an actuator zero.
    """

    signal: str
    kind: str
    size: float | None = None
    start: float = 0.0
    end: float = math.inf

    def __post_init__(self) -> None:
        require_known([self.kind], KINDS, "kind of fault")
        if self.size is not None or self.kind not in ("stuck", "dead"):
            require_finite(self.size, f"The size of the {self.kind} in {self.signal!r}")
        if not self.start < self.end:
            raise SettingsError(f"The fault in {self.signal!r} ends at {self.end}, which is not after its start.")


class Faulty:
    """Puts the faults of some signals into their values, step by step."""

    def __init__(self, faults: Sequence[Fault], before: dict[str, float], dead: float) -> None:
        self.faults, self._last, self._dead = faults, before, dead

    def __call__(self, values: dict[str, float], time: float) -> dict[str, float]:
        """The values as they come through."""
        values = dict(values)
        for fault in self.faults:
            if fault.start <= time < fault.end:
                values[fault.signal] = self._through(fault, values[fault.signal], time)
        self._last = values
        return values

    def _through(self, fault: Fault, value: float, time: float) -> float:
        if fault.kind == "dead":
            return self._dead
        if fault.size is None:
            return self._last.get(fault.signal, value)
        drifted = value + fault.size * (time - fault.start)
        return {"bias": value + fault.size, "drift": drifted, "gain": value * fault.size, "stuck": fault.size}[
            fault.kind
        ]
