"""All that Sobol and SHAP say about a model, and the guidance that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from gpmpc.control.actuators import Bounds, checked_bounds
from gpmpc.control.guidance import Coupling, Envelope, Guidance
from gpmpc.data.signals import distinct_names
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError, require_finite, require_known
from gpmpc.explain.attribution import attributions
from gpmpc.explain.coalitions import Attribution
from gpmpc.explain.indices import Sobol, sobol_of
from gpmpc.explain.interactions import Interaction, interactions
from gpmpc.explain.subjects import surface_of
from gpmpc.explain.surface import Surface
from gpmpc.gp.regression import GP
from gpmpc.symbolic import Array

EVALUATIONS = 2**15
"""About as many as the SHAP values may take. It sets how many background rows each of the explained ones meets."""

ROWS = 64
DISAGREEMENT = 4.0
"""A Sobol index may be this many times what SHAP finds among the logged rows. The rest is put down to the box."""

TOGETHER, UNVISITED = 0.7, 0.15
"""Inputs that are so correlated get an envelope. A side of it must cut so much off the box's diagonal."""


@dataclass(frozen=True, eq=False)
class Analysis:
    """The evidence on some outputs of a surface, by their position.

    Attributes:
        movable: The factors that a controller can move.
        rows: Those that the SHAP values explain.
    """

    surface: Surface
    box: Array
    movable: list[int]
    sobol: dict[int, Sobol]
    rows: Array
    shap: dict[int, Attribution]
    interactions: list[Interaction]

    @classmethod
    def run(
        cls,
        model: GP | Model,
        log: pd.DataFrame | None,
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
        box, movable = surface.box(_within_data(surface, bounds or {})), list(range(len(model.inputs)))
        data = rng.uniform(box[:, 0], box[:, 1], (1000, len(box))) if surface.data is None else surface.data
        rows = rng.permutation(data)[:ROWS]
        background = _typical_rows(data, int(np.clip(EVALUATIONS // (ROWS * 2 ** len(box)), 8, ROWS)), rng)
        return cls(
            surface,
            box,
            movable,
            dict(zip(positions, sobol_of(surface, box, positions, None, seed), strict=True)),
            rows,
            dict(zip(positions, attributions(surface, rows, background, positions, seed=seed), strict=True)),
            interactions(surface, box, list(combinations(movable, 2)), positions, seed),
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

    def guidance(self, constrained: Sequence[str] = (), tolerance: float = 0.05, coordinate: bool = False) -> Guidance:
        """The arguments are those of `guidance`."""
        require_finite(tolerance, "The tolerance")
        if tolerance <= 0:
            raise SettingsError(f"The tolerance is {tolerance}. Make it positive.")
        credited = self.influences["credited"]
        priority = credited.groupby("input", sort=False).mean().rename("priority")
        notes = next(iter(self.sobol.values())).warnings
        for output in constrained:
            if (own := credited[output]).max() > 0 and priority[lever := own.idxmax()] < priority.max():
                priority[lever] = priority.max()
                notes.append(f"{lever} is the main lever on {output}, which is limited, so it has the top priority.")
        strongest = {each.pair: each for each in sorted(self.interactions, key=lambda each: each.share) if each.is_real}
        couplings = [self._coupling(each, tolerance, coordinate) for each in strongest.values()]
        envelopes = [
            each for pair in combinations(self.movable, 2) for each in self._envelopes(pair, pair in strongest)
        ]
        return Guidance(priority, sorted(couplings, key=lambda each: -each.share), envelopes, notes)

    def _coupling(self, interaction: Interaction, tolerance: float, coordinate: bool) -> Coupling:
        """If the interaction were c × a × b, then |Δa| / A + |Δb| / B ≤ 1 would keep its change within c A B / 4."""
        surface, pair, output = self.surface, list(interaction.pair), interaction.output
        stds = np.ptp(self.box[pair], axis=1) / np.sqrt(12)
        strength = np.sqrt(interaction.share) * self.sobol[output].std
        largest = (2 * np.sqrt(tolerance * surface.spreads[output] / strength) * stds).tolist()
        # SHAP's interaction values of the pair, with the other factors as they are in each row.
        typical: Array = self.rows[:, pair].mean(axis=0)
        mixed = np.zeros(len(self.rows))
        for sign, kept in (1, [True, True]), (-1, [True, False]), (-1, [False, True]), (1, [False, False]):
            points = self.rows.copy()
            points[:, pair] = np.where(kept, points[:, pair], typical)
            mixed += sign * surface(points)[:, output]
        place = self.rows[int(np.abs(mixed).argmax()), pair].tolist()
        return Coupling(
            signals=(surface.factors[pair[0]], surface.factors[pair[1]]),
            largest_moves=(largest[0], largest[1]),
            direction=1 if mixed @ np.prod(self.rows[:, pair] - typical, axis=1) >= 0 else -1,
            cost=1.0 if coordinate else None,
            output=surface.outputs[output],
            share=interaction.share,
            place=(place[0], place[1]),
        )

    def _envelopes(self, pair: tuple[int, int], coupled: bool) -> list[Envelope]:
        """The corners of the pair's ranges that the data never came near are cut off."""
        if self.surface.data is None or not np.ptp(data := self.surface.data[:, pair], axis=0).all():
            return []
        if not coupled and np.abs(np.corrcoef(data.T)).min() < TOGETHER:
            return []
        envelopes, names = [], [self.surface.factors[each] for each in pair]
        for sign in (1, -1):
            coefficients = np.array([1, sign]) / np.ptp(data, axis=0)
            along, corner = data @ coefficients, np.min(data * coefficients, axis=0).sum()
            lower = float(along.min()) if along.min() - corner > 2 * UNVISITED else None
            upper = float(along.max()) if corner + 2 - along.max() > 2 * UNVISITED else None
            if (lower, upper) != (None, None):
                envelopes.append(Envelope(dict(zip(names, coefficients.tolist(), strict=True)), lower, upper))
        return envelopes


def guidance(
    model: GP | Model,
    log: pd.DataFrame | None = None,
    *,
    outputs: Sequence[str] | None = None,
    constrained: Sequence[str] = (),
    horizon: int = 20,
    bounds: Bounds | None = None,
    tolerance: float = 0.05,
    coordinate: bool = False,
    seed: int = 0,
) -> Guidance:
    """A priority for each input, and a coupling for each pair whose interaction is real, for `NMPC(guidance=...)`.

    Args:
        model: A dynamic model, or a static GP whose inputs are inputs or outputs of the controller's model.
        log: The data that it was fitted on.
        outputs: Those that the controller cares about. By default all.
        constrained: Those with a limit. The main lever on each gets the top priority.
        horizon: For how many steps a dynamic model's inputs are held.
        bounds: Where the inputs will move. Only the part that lies within the data is analysed.
        tolerance: How much a joint move's interaction may change an output in one step, as a share of its spread.
        coordinate: Make couplings a cost on joint moves, in place of a limit.
        seed: Fixes the samples and the draws.
    """
    (constrained,) = distinct_names(constrained=constrained)
    if outputs is not None:
        outputs = list(dict.fromkeys([*distinct_names(outputs=outputs)[0], *constrained]))
    analysis = Analysis.run(model, log, outputs=outputs, horizon=horizon, bounds=bounds, seed=seed)
    require_known(constrained, analysis.surface.outputs, "output")
    return analysis.guidance(constrained, tolerance, coordinate)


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
        narrowed[name] = overlap if overlap[0] < overlap[1] else (low, high)
    return narrowed
