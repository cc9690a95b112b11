"""All that Sobol and SHAP say about a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from gpmpc.control.actuators import Bounds, checked_bounds
from gpmpc.data.signals import distinct_names
from gpmpc.dynamics.account import LITTLE
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError, require_known
from gpmpc.explain.attribution import attributions
from gpmpc.explain.coalitions import Attribution
from gpmpc.explain.indices import Sobol, sobol_of
from gpmpc.explain.interactions import Interaction, interactions
from gpmpc.explain.subjects import surface_of
from gpmpc.explain.surface import Logs, Surface
from gpmpc.gp.regression import GP
from gpmpc.symbolic import Array

EVALUATIONS = 2**15
"""About as many as the SHAP values may take. It sets how many background rows each of the explained ones meets."""

ROWS = 64
DISAGREEMENT = 4.0
"""A Sobol index may be this many times what SHAP finds among the logged rows. The rest is put down to the box."""

PINNED = 1e-9
"""The width that an input without any gets, as a share of its range, so that it can be sampled."""


@dataclass(frozen=True, eq=False)
class Analysis:
    """The evidence on some outputs of a surface, by their position.

    Attributes:
        movable: The factors that a controller can move.
        rows: Those that the SHAP values explain.
        unpredictable: The outputs of which the model explains little on held-out rows.
    """

    surface: Surface
    box: Array
    movable: list[int]
    sobol: dict[int, Sobol]
    rows: Array
    shap: dict[int, Attribution]
    interactions: list[Interaction]
    unpredictable: list[str]

    @classmethod
    def run(
        cls,
        model: GP | Model,
        log: Logs | None,
        *,
        outputs: Sequence[str] | None = None,
        horizon: int = 20,
        bounds: Bounds | None = None,
        seed: int = 0,
    ) -> "Analysis":
        """The arguments are those of `guidance`."""
        if not isinstance(model, GP | Model):
            raise SettingsError(f"Guidance needs a GP or a dynamic model, not a {type(model).__name__}.")
        surface, rng = surface_of(model, log, horizon), np.random.default_rng(seed)
        positions = list(map(surface.output, distinct_names(outputs=outputs or surface.outputs)[0]))
        asked = [surface.outputs[at] for at in positions]
        if isinstance(model, LearnedModel) and not len(model.disturbances):
            # An output that no input moves may be constant in the model, with no variance to share out.
            moved = [at for at in positions if model.account.support.covers([surface.outputs[at]])]
            positions = moved or positions
        box, movable = surface.box(_within_data(surface, bounds or {})), list(range(len(model.inputs)))
        data = rng.uniform(box[:, 0], box[:, 1], (1000, len(box))) if surface.data is None else surface.data
        rows = rng.permutation(data)[:ROWS]
        background = _typical_rows(data, int(np.clip(EVALUATIONS // (ROWS * 2 ** len(box)), 8, ROWS)), rng)
        explained = model.account.explained if isinstance(model, LearnedModel) else {}
        return cls(
            surface,
            box,
            movable,
            dict(zip(positions, sobol_of(surface, box, positions, None, seed), strict=True)),
            rows,
            dict(zip(positions, attributions(surface, rows, background, positions, seed=seed), strict=True)),
            interactions(surface, box, list(combinations(movable, 2)), positions, seed),
            [name for name, share in explained.items() if share < LITTLE and name in asked],
        )

    @cached_property
    def influences(self) -> pd.DataFrame:
        """By output and input: the total index with its interval, SHAP's share, and the share that is `credited`."""
        tables = {}
        for output, indices in self.sobol.items():
            sizes = np.abs(self.shap[output].values).mean(axis=0) ** 2
            table = indices.total.assign(shap=sizes / (sizes.sum() + 1e-300)).iloc[self.movable]
            # An index whose interval reaches zero may be the model's ignorance, and earns little.
            credited = np.minimum(table["value"], np.minimum(2 * table["low"], DISAGREEMENT * table["shap"]))
            tables[indices.output] = table.assign(credited=credited)
        return pd.concat(tables, names=["output"])


def _typical_rows(data: Array, count: int, rng: np.random.Generator) -> Array:
    """Of many random choices, the one whose mean is nearest the data's. A lopsided one would shift every SHAP value."""
    choices = data[rng.integers(len(data), size=(1000, count))]
    offsets = (choices.mean(axis=1) - data.mean(axis=0)) / (data.std(axis=0) + 1e-300)
    return choices[np.abs(offsets).max(axis=1).argmin()]


def _within_data(surface: Surface, bounds: Bounds) -> Bounds:
    require_known(bounds, surface.factors, "input")
    narrowed = {}
    for name, ends in bounds.items():
        (low, high), (least, most) = checked_bounds(name, ends), surface.ranges[name]
        overlap = max(low, least), min(high, most)
        pinned = low, low + PINNED * max(abs(low), min(most - least, 1e9))
        narrowed[name] = overlap if overlap[0] < overlap[1] else (low, high) if low < high else pinned
    return narrowed
