"""What is explained: some outputs as a function of named factors, with the model's doubt about that function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpmpc.control.actuators import Bounds, checked_bounds
from gpmpc.data.faults import sound_values
from gpmpc.data.preparation import as_logs
from gpmpc.errors import DataError, SettingsError, require_known
from gpmpc.gp.belief import square_root, whitening
from gpmpc.gp.regression import GP
from gpmpc.symbolic import Array

ANCHORS = 256
"""A draw is made at this many of the points asked for, beside the GP's basis, to be free where the data end."""

Logs = pd.DataFrame | Sequence[pd.DataFrame]

Function = Callable[[pd.DataFrame], ArrayLike]
"""From a table with a column per factor, to a value for each row."""


class Surface(ABC):
    """Points have a row each, and a column per factor. Values have a column per output. All are in physical units.

    Attributes:
        ranges: Of each factor, as far as the model knows them.
        spreads: Of each output in the data, or NaN.
        data: The factors' values where the model was fitted, if they are known.
    """

    factors: tuple[str, ...]
    outputs: tuple[str, ...]
    ranges: Bounds
    spreads: Array
    data: Array | None

    @abstractmethod
    def _mean(self, points: Array) -> Array: ...

    def deviations(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        """By draw from the posterior: its values less the mean's. A function that is certain has none."""
        return np.zeros((0, len(points), len(self.outputs)))

    def __call__(self, points: Array) -> Array:
        values = self._mean(points)
        if not np.isfinite(values).all():
            row = points[np.argwhere(~np.isfinite(values))[0, 0]]
            place = ", ".join(f"{name} = {value:.4g}" for name, value in zip(self.factors, row, strict=True))
            raise DataError(f"The prediction is not finite at {place}. Narrow the bounds, or mend the function.")
        return values

    def box(self, bounds: Bounds | None) -> Array:
        """A row of (low, high) for each factor: those given, or else its own range."""
        require_known(bounds or {}, self.factors, "input")
        box = {name: checked_bounds(name, {**self.ranges, **(bounds or {})}.get(name)) for name in self.factors}
        for name, (low, high) in box.items():
            if not 0 < high - low < np.inf:
                raise SettingsError(f"The bounds of {name!r} are {low:g} to {high:g}. Give them a finite width.")
        return np.array(list(box.values()))

    def shown(self, points: Array, output: int) -> Array:
        """The points as a user would read them."""
        return points

    def output(self, name: str | None) -> int:
        """The position of this output, which need not be named if it is the only one."""
        if name is None and len(self.outputs) > 1:
            raise SettingsError(f"Say which output to explain: output= one of {', '.join(map(repr, self.outputs))}.")
        require_known([] if name is None else [name], self.outputs, "output")
        return 0 if name is None else self.outputs.index(name)


class FunctionSurface(Surface):
    """A user's own function."""

    def __init__(self, function: Function, factors: Sequence[str], log: Logs | None) -> None:
        self._function, self.factors, self.outputs, self.spreads = (
            function,
            tuple(factors),
            ("value",),
            np.full(1, np.nan),
        )
        self.data = None if log is None else sound_rows(log, self.factors)
        ends = [] if self.data is None else zip(self.data.min(axis=0), self.data.max(axis=0), strict=True)
        self.ranges = dict(zip(self.factors, ends, strict=False))

    def _mean(self, points: Array) -> Array:
        values = np.asarray(self._function(pd.DataFrame(points, columns=list(self.factors))), dtype=float)
        if values.shape not in ((len(points),), (len(points), 1)):
            raise SettingsError(f"The function must give one value for each of {len(points)} rows, not {values.shape}.")
        return values.reshape(-1, 1)


class GPSurface(Surface):
    """A static GP. Without a log, its basis points stand for the data."""

    def __init__(self, gp: GP, log: Logs | None) -> None:
        self.gp, self.factors, self.outputs, self.spreads = gp, gp.inputs.names, gp.target.names, gp.target.spread
        self.ranges = gp.inputs.ranges({})
        self.data = gp.inputs.unscale(gp.posterior.basis) if log is None else sound_rows(log, self.factors)

    def _mean(self, points: Array) -> Array:
        posterior = self.gp.posterior
        return self.gp.target.unscale(self._weighed(posterior.basis, posterior.weights[None], points).T)

    def deviations(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        posterior, kernel = self.gp.posterior, self.gp.posterior.kernel
        anchors = np.vstack([posterior.basis, self.gp.inputs.scale(rng.permutation(points)[:ANCHORS])])
        white, _ = whitening(kernel(anchors, anchors.T))
        explained = posterior.factor @ kernel(posterior.basis, anchors.T) @ white.T
        root = square_root(np.eye(len(white)) - explained.T @ explained)
        weights = rng.standard_normal((count, len(white))) @ root @ white
        return self._weighed(anchors, weights, points)[..., None] * self.spreads

    def _weighed(self, basis: Array, weights: Array, points: Array) -> Array:
        # Blocks of this size keep the covariances in the processor's cache.
        blocks = np.array_split(self.gp.inputs.scale(points), 1 + len(points) * len(basis) // 2**16)
        return np.hstack([weights @ self.gp.posterior.kernel(basis, block.T) for block in blocks])


def sound_rows(log: Logs, names: Sequence[str]) -> Array:
    """The rows that have all of these signals, and no dead sensor's code."""
    values = np.vstack([sound_values(each, names) for each in as_logs(log)])
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        raise DataError(f"No row has a usable value for all of {', '.join(map(repr, names))}.")
    return values
