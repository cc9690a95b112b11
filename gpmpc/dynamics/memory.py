"""Past values of signals, kept in a model's state.

Signals are numbered: first the outputs, then the inputs and the disturbances, which are called given.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np

from gpmpc.symbolic import Array

Tap = tuple[int, int]
"""A signal, and how many steps old its value is."""


def tap_name(signal: str, age: int) -> str:
    """`"level"` for the latest value, and `"level[-2]"` for the one two steps before."""
    return f"{signal}[-{age}]" if age else signal


@dataclass(frozen=True)
class Memory:
    """Shift registers. The latest outputs come first. A given signal's latest value is no state, and is left out.

    Attributes:
        depths: How many values of each signal are looked at.
        outputs: How many of the signals are outputs.
    """

    depths: tuple[int, ...]
    outputs: int

    @classmethod
    def holding(cls, taps: Iterable[Tap], outputs: int, signals: int) -> "Memory":
        """The smallest memory with these taps."""
        depths = [0] * signals
        for signal, age in taps:
            depths[signal] = max(depths[signal], age + 1)
        return cls(tuple(depths), outputs)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def lead(self) -> int:
        """The greatest age."""
        return max(self.depths) - 1

    def positions(self, taps: Iterable[Tap]) -> list[int]:
        """Where these taps lie in the memory followed by the given signals."""
        layout = self._kept + [(signal, 0) for signal in range(self.outputs, len(self.depths))]
        return [layout.index(tap) for tap in taps]

    def shifted(self, memory: ca.SX, given: ca.SX, outputs: ca.SX) -> ca.SX:
        """The memory one step on, given the signals of this step and the outputs of the next."""
        values = ca.vertcat(memory, given)
        entries = [
            values[self.positions([(signal, age - 1)])] if age else outputs[signal] for signal, age in self._kept
        ]
        return ca.vertcat(ca.SX(0, 1), *entries)

    def cells(self, rows: Array) -> np.ndarray:
        """The flat position in `rows` of each entry, at the last row. The first row stands in for older ones."""
        signals, ages = np.reshape(np.array(self._kept, dtype=int), (-1, 2)).T
        return np.ravel_multi_index((np.maximum(len(rows) - 1 - ages, 0), signals), rows.shape)

    @cached_property
    def _kept(self) -> list[Tap]:
        return [
            (signal, age)
            for age in range(max(self.depths))
            for signal, depth in enumerate(self.depths)
            if age < depth and (age or signal < self.outputs)
        ]
