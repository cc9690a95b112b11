"""What a plant meets during a run: the course of each disturbance, and the sensors' noise."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.signal import lfilter

from gpmpc.arguments import checked
from gpmpc.errors import SettingsError, require_at_least, require_count
from gpmpc.simulation.faults import Fault
from gpmpc.symbolic import Array

Course = Callable[[Array, np.random.Generator], Array]
"""From a run's evenly spaced times, to a disturbance's value at each."""


@checked
@dataclass(frozen=True)
class Drift:
    """A first-order autoregressive wander about `mean`, cut off at `clip` standard deviations.

    A `time_constant` of zero gives white noise.
    """

    mean: float
    std: float
    time_constant: float
    clip: float = 2.5

    def __call__(self, times: Array, rng: np.random.Generator) -> Array:
        memory = math.exp(-(times[1] - times[0]) / self.time_constant) if self.time_constant else 0.0
        shocks = rng.standard_normal(len(times))
        # The first shock keeps its full size, so that the wander is stationary from the start.
        shocks[1:] *= math.sqrt(1 - memory**2)
        return self.mean + self.std * np.clip(lfilter([1], [1, -memory], shocks), -self.clip, self.clip)


@checked
@dataclass(frozen=True)
class Steps:
    """`first`, and then each value of `changes` from its time on."""

    first: float
    changes: Mapping[float, float]

    def __call__(self, times: Array, rng: np.random.Generator) -> Array:
        values = np.full(len(times), float(self.first))
        for time, value in sorted(self.changes.items()):
            values[times >= time] = value
        return values


@checked
@dataclass(frozen=True)
class Ramp:
    """A straight line from `first` at the time `start` to `last` at the time `end`, and level outside."""

    first: float
    last: float
    start: float
    end: float

    def __post_init__(self) -> None:
        if not self.start < self.end:
            raise SettingsError(f"{self} does not end after its start. Swap the times.")

    def __call__(self, times: Array, rng: np.random.Generator) -> Array:
        return np.interp(times, [self.start, self.end], [self.first, self.last])


@checked
@dataclass(frozen=True, eq=False)
class Replay:
    """Recorded values, one per step. A longer run goes back through them, so that it meets no jump."""

    values: Array

    def __call__(self, times: Array, rng: np.random.Generator) -> Array:
        return np.pad(self.values, (0, len(times)), mode="symmetric")[: len(times)]


@checked
@dataclass(frozen=True)
class Assay:
    """A sample is taken every `period`, and its reading arrives `delay` later. Both are in the plant's time."""

    period: float
    delay: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.period < math.inf and 0 <= self.delay < math.inf):
            raise SettingsError(f"{self} cannot be. Give a positive period, and a delay of zero or more.")

    def in_steps(self, dt: float) -> tuple[int, int]:
        """The period and the delay, to the nearest step."""
        return max(round(self.period / dt), 1), round(self.delay / dt)


@checked
@dataclass(frozen=True)
class Scenario:
    """The conditions of a run.

    Attributes:
        disturbances: Their courses. Any other stays at its nominal value.
        noise_scale: Multiplies every sensor's noise.
        noise_dof: Gives the noise heavy tails: Student's t with these degrees of freedom, and the same variance.
        assays: The outputs that are read seldom or late.
        input_gains: By input, the course of the factor between what is asked for and what reaches the plant.
        targets: The courses of set points. A controller gets their present values as `targets`, and as readings.
        parameters: Other values for the plant's own. No controller but the oracle is told.
        faults: Of sensors and actuators.
    """

    disturbances: Mapping[str, Course] = field(default_factory=dict)
    noise_scale: float = 1.0
    noise_dof: float | None = None
    assays: Mapping[str, Assay] = field(default_factory=dict)
    input_gains: Mapping[str, Course] = field(default_factory=dict)
    targets: Mapping[str, Course] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    faults: Sequence[Fault] = ()

    def __post_init__(self) -> None:
        require_at_least(self.noise_scale, "noise_scale", 0)
        if self.noise_dof is not None and not 2 < self.noise_dof < math.inf:
            raise SettingsError(f"noise_dof is {self.noise_dof}. Noise has a variance only above 2, so choose more.")

    def noise(self, std: float, count: int, rng: np.random.Generator) -> Array:
        """The errors of a sensor whose nominal noise is `std`."""
        if (dof := self.noise_dof) is None:
            return rng.normal(0, self.noise_scale * std, count)
        return self.noise_scale * std * math.sqrt(1 - 2 / dof) * rng.standard_t(dof, count)


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers that depend on the seed and the purpose alone, so that all controllers meet the same."""
    require_count(seed, "The seed", least=0)
    return np.random.default_rng([seed, *purpose.encode()])
