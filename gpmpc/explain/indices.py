"""Sobol indices, sampled, evaluated and analysed in one place."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import Bounds
from gpmpc.errors import DataError, SettingsError, require_count
from gpmpc.explain.horizon import START, HorizonSurface
from gpmpc.explain.saltelli import design, estimates, sampling_error
from gpmpc.explain.subjects import Subject, surface_of
from gpmpc.explain.support import correlated_pairs, pair_index, unsupported
from gpmpc.explain.surface import Logs, Surface
from gpmpc.limits import EVALUATIONS
from gpmpc.symbolic import Array

DRAWS = 40
NEGLIGIBLE = 1e-6
"""An output that varies by less than this share of its spread in the data, or 1e-10 of its level, is constant."""


@dataclass(frozen=True, eq=False, repr=False)
class Sobol:
    """Shares of an output's variance over a box. Each table has a `value`, and its 95 % interval from `low` to `high`.

    Attributes:
        first: What each input explains alone.
        total: The same with all its interactions.
        second: What each pair explains beyond its two inputs.
        std: The output's standard deviation over the box, which these are shares of the square of.
        correlated: The correlation of each pair that is far from independent in the data.
        unsupported: The share of the box that the data do not reach. NaN if they are not known.
    """

    output: str
    first: pd.DataFrame
    total: pd.DataFrame
    second: pd.DataFrame
    std: float
    correlated: pd.Series
    unsupported: float

    @property
    def warnings(self) -> list[str]:
        """Why the indices may mislead."""
        found = zip(self.correlated.index, self.correlated, strict=True)
        pairs = [f"{' with '.join(pair)} ({value:.2f})" for pair, value in found]
        correlated = f"The indices take inputs as independent, but the data correlate {', '.join(pairs)}."
        beyond = f"The data do not reach {self.unsupported:.0%} of the box. There the indices rest on extrapolation."
        return [correlated] * bool(pairs) + [beyond] * (self.unsupported > 0.2)

    def __repr__(self) -> str:
        single = pd.concat({"first": self.first, "total": self.total}, axis=1)
        tables = [table.round(3).to_string() for table in (single, self.second.nlargest(5, "value")) if len(table)]
        return "\n".join([f"Sobol indices of {self.output}, which varies by {self.std:.3g}", *tables, *self.warnings])


@checked
def sobol(
    subject: Subject,
    bounds: Bounds | None = None,
    *,
    log: Logs | None = None,
    output: str | None = None,
    horizon: int = 20,
    samples: int | None = None,
    seed: int = 0,
) -> Sobol:
    """First-order, second-order and total indices, with intervals for the sampling and the model's own uncertainty.

    Args:
        subject: A GP, a dynamic model, or a function from a DataFrame of inputs to a value for each row.
        bounds: (lower, upper) by input. By default the range of the data.
        log: The data, to check the box against. A dynamic model also starts from the states in it.
        output: Which of a dynamic model's.
        horizon: For how many steps a dynamic model's inputs and disturbances are held.
        samples: Rounded up to a power of two. Each costs 2 × inputs + 2 evaluations. By default 8,192, or
            for a dynamic model 1,024.
        seed: Fixes the samples, the draws and the intervals.
    """
    if not isinstance(bounds, Mapping | None):
        raise SettingsError("sobol's second argument is the bounds, in a dict by input. Pass a log as log=.")
    surface = surface_of(subject, log, horizon, list(bounds or ()))
    position = surface.output(output)
    return sobol_of(surface, surface.box(bounds), [position], samples, seed)[0]


def sobol_of(surface: Surface, box: Array, outputs: list[int], samples: int | None, seed: int) -> list[Sobol]:
    """For several outputs at once, from the same evaluations."""
    usual, drawn = (1024, 64) if isinstance(surface, HorizonSurface) else (8192, 512)
    samples, names = usual if samples is None else samples, list(surface.factors)
    require_count(samples, "samples", least=64)
    require_count(seed, "The seed", least=0)
    samples, stride = 1 << (samples - 1).bit_length(), 2 * len(names) + 2
    EVALUATIONS.require(samples * stride)
    points = design(box, samples, seed)
    values = surface(points)
    for output in outputs:
        _require_variation(surface, values[:, output], output)
    # The sequence's first points are a design of their own, and enough to tell how far a draw shifts an index.
    few = slice(drawn * stride)
    deviations = surface.deviations(points[few], DRAWS, np.random.default_rng(seed))
    signals = [at for at, name in enumerate(names) if name != START]
    correlated, outside = correlated_pairs(pd.DataFrame()), np.nan
    if surface.data is not None:
        correlated = correlated_pairs(pd.DataFrame(surface.data, columns=names).iloc[:, signals])
        outside = float(unsupported(points[::stride, signals], surface.data[:, signals]).mean())

    def by_place(sets: Array) -> Array:
        return sets.reshape(-1, stride, sets.shape[1]).swapaxes(0, 1)

    results = []
    for output in outputs:
        whole, mean = by_place(values[:, [output]]), values[few, output]
        value, sampling = estimates(whole)[:, 0], sampling_error(whole[..., 0], np.random.default_rng(seed))
        shifts = estimates(by_place(mean[:, None] + np.vstack([0 * mean, deviations[..., output]]).T)).T
        below, above = np.quantile(shifts - shifts[0], [0.025, 0.975], axis=0)
        ends = value - np.hypot(sampling, np.minimum(below, 0)), value + np.hypot(sampling, np.maximum(above, 0))
        tables = np.split(np.clip(np.column_stack([value, *ends]), 0, 1), [len(names), 2 * len(names)])
        labels = [pd.Index(names, name="input")] * 2 + [pair_index(list(combinations(names, 2)))]
        first, total, second = (
            pd.DataFrame(*each, ["value", "low", "high"]) for each in zip(tables, labels, strict=True)
        )
        results.append(
            Sobol(surface.outputs[output], first, total, second, values[:, output].std(), correlated, outside)
        )
    return results


def _require_variation(surface: Surface, values: Array, output: int) -> None:
    if values.std() <= np.fmax(NEGLIGIBLE * surface.spreads[output], 1e-10 * abs(values.mean())):
        raise DataError(
            f"{surface.outputs[output]!r} is constant over these bounds, at {values.mean():.6g}, so it has no variance "
            "to share out. Widen the bounds, or check that the model learned anything."
        )
