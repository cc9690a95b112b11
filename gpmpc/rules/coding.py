"""Giving scikit-learn's trees ranks in place of values.

They round their inputs to float32 and cannot split values closer than 1e-7, so thresholds read from them would depend
on the units, and disagree with the tree beside each one. Ranks have neither fault, and give the same splits.
"""

from dataclasses import dataclass

import numpy as np

from gpmpc.errors import DataError
from gpmpc.symbolic import Array

MOST_RANKS = 2**23
"""Up to here, float32 holds every rank and every half."""


def shortest_between(low: Array, high: Array) -> Array:
    """For each pair, a number with few digits from `low` up to but not including `high`, near their middle."""
    middle, gap = low / 2 + high / 2, high - low
    first = np.clip(-np.ceil(np.log10(gap)), -290, 290).astype(int)
    chosen = low.copy()
    for digits in first + 2, first + 1, first:
        power = 10.0 ** np.abs(digits)
        rounded = np.where(digits > 0, np.round(middle * power) / power, np.round(middle / power) * power)
        inside = (rounded >= low) & (rounded < high) & (np.abs(rounded - middle) <= 0.4 * gap)
        chosen = np.where(inside, rounded + 0.0, chosen)
    return chosen


@dataclass(frozen=True, eq=False)
class Coding:
    """A value's code is the number of its signal's `cuts` below it. A cut lies between any two training values."""

    cuts: list[Array]

    @classmethod
    def of(cls, values: Array) -> "Coding":
        """For training rows with a column per signal."""
        if len(values) > MOST_RANKS:
            raise DataError(f"Rules can be learned from {MOST_RANKS} rows, but there are {len(values)}. Use fewer.")
        return cls([shortest_between(levels[:-1], levels[1:]) for levels in map(np.unique, values.T)])

    def __call__(self, values: Array) -> np.ndarray:
        """The codes of any rows."""
        codes = [np.searchsorted(cuts, column) for cuts, column in zip(self.cuts, values.T, strict=True)]
        return np.column_stack(codes).astype(np.float32)

    def roundest(self, signal: int, lower: int, upper: int) -> float:
        """Of the coded thresholds that part these two codes, the one with the fewest digits, and near their middle."""
        spare = (upper - lower) // 10
        codes, middle = range(lower + spare, upper - spare), (lower + upper - 1) / 2
        digits = {code: len(np.format_float_scientific(self.cuts[signal][code]).split("e")[0]) for code in codes}
        return min(codes, key=lambda code: (digits[code], abs(code - middle))) + 0.5

    def threshold(self, signal: int, coded: float) -> float:
        """The t for which value ≤ t exactly where code ≤ `coded`."""
        return float(self.cuts[signal][int(coded)])
