"""The rules that turn an analysis into priorities, couplings and envelopes."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import Bounds
from gpmpc.control.guidance import Coupling, Envelope, Guidance
from gpmpc.data.signals import distinct_names
from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError, require_finite, require_known
from gpmpc.explain.analysis import Analysis
from gpmpc.explain.interactions import Interaction, corners_of, mixed_differences
from gpmpc.explain.surface import Logs, Surface
from gpmpc.gp.regression import GP

TOGETHER, UNVISITED = 0.7, 0.15
"""Inputs that are so correlated get an envelope. A side of it must cut so much off the box's diagonal."""


@checked
def guidance(
    model: GP | Model,
    log: Logs | None = None,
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
        bounds: Where the inputs will move. Only the part that lies within the data is analysed, and equal
            ends hold an input still.
        tolerance: How much a joint move's interaction may change an output in one step, as a share of its spread.
        coordinate: Make couplings a cost on joint moves, in place of a limit.
        seed: Fixes the samples and the draws.
    """
    (constrained,) = distinct_names(constrained=constrained)
    if outputs is not None:
        outputs = list(dict.fromkeys([*distinct_names(outputs=outputs)[0], *constrained]))
    analysis = Analysis.run(model, log, outputs=outputs, horizon=horizon, bounds=bounds, seed=seed)
    require_known(constrained, analysis.surface.outputs, "output")
    return advise(analysis, constrained, tolerance, coordinate)


def advise(
    analysis: Analysis, constrained: Sequence[str] = (), tolerance: float = 0.05, coordinate: bool = False
) -> Guidance:
    """The arguments are those of `guidance`."""
    require_finite(tolerance, "The tolerance")
    if tolerance <= 0:
        raise SettingsError(f"The tolerance is {tolerance}. Make it positive.")
    surface, names = analysis.surface, [each.output for each in analysis.sobol.values()]
    trusted = [name for name in names if name not in analysis.unpredictable]
    notes = next(iter(analysis.sobol.values())).warnings
    notes += [
        f"The model explains little of {name}, so {'it does not count' if trusted else 'this guidance says little'}."
        for name in analysis.unpredictable
    ]
    # Shares among the inputs alone: a lever is no weaker for a disturbance that moves its output more.
    credited = analysis.influences["credited"].unstack(sort=False).loc[trusted or names]
    shares = credited.div(credited.sum(axis=1), axis=0).fillna(0.0)
    priority = pd.Series(shares.mean())
    for output in shares.index.intersection(list(constrained)):
        if shares.loc[output].any() and priority[lever := shares.loc[output].idxmax()] < priority.max():
            priority[lever] = priority.max()
            notes.append(f"{lever} is the main lever on {output}, which is limited, so it has the top priority.")

    real = [each for each in analysis.interactions if each.is_real and surface.outputs[each.output] in trusted]
    strongest = {each.pair: each for each in sorted(real, key=lambda each: each.share)}
    couplings = [_coupling(analysis, each, tolerance, coordinate) for each in strongest.values()]
    pairs = combinations(analysis.movable, 2)
    envelopes = [each for pair in pairs for each in _envelopes(surface, pair, pair in strongest)]
    analysed = [surface.factors[each] for each in analysis.movable]
    return Guidance(priority, sorted(couplings, key=lambda each: -each.share), envelopes, notes, analysed)


def _coupling(analysis: Analysis, interaction: Interaction, tolerance: float, coordinate: bool) -> Coupling:
    """If the interaction were c × a × b, then |Δa| / A + |Δb| / B ≤ 1 would keep its change within c A B / 4."""
    surface, rows, pair, output = analysis.surface, analysis.rows, list(interaction.pair), interaction.output
    stds = np.ptp(analysis.box[pair], axis=1) / np.sqrt(12)
    strength = np.sqrt(interaction.share) * analysis.sobol[output].std
    largest = (2 * np.sqrt(tolerance * surface.spreads[output] / strength) * stds).tolist()
    # The pair's interaction value in each row, against their typical values and with the rest of the row as it is.
    typical = rows.mean(axis=0)
    mixed = mixed_differences(surface(np.concatenate(corners_of(interaction.pair, rows, typical))))[:, output]
    place = rows[int(np.abs(mixed).argmax()), pair].tolist()
    return Coupling(
        signals=(surface.factors[pair[0]], surface.factors[pair[1]]),
        largest_moves=(largest[0], largest[1]),
        direction=1 if mixed @ np.prod((rows - typical)[:, pair], axis=1) >= 0 else -1,
        cost=1.0 if coordinate else None,
        output=surface.outputs[output],
        share=interaction.share,
        place=(place[0], place[1]),
    )


def _envelopes(surface: Surface, pair: tuple[int, int], coupled: bool) -> list[Envelope]:
    """The corners of the pair's ranges that the data never came near are cut off."""
    if surface.data is None or not np.ptp(data := surface.data[:, pair], axis=0).all():
        return []
    if not coupled and np.abs(np.corrcoef(data.T)).min() < TOGETHER:
        return []
    envelopes, names = [], [surface.factors[each] for each in pair]
    for sign in (1, -1):
        coefficients = np.array([1, sign]) / np.ptp(data, axis=0)
        along, corner = data @ coefficients, np.min(data * coefficients, axis=0).sum()
        lower = float(along.min()) if along.min() - corner > 2 * UNVISITED else None
        upper = float(along.max()) if corner + 2 - along.max() > 2 * UNVISITED else None
        if (lower, upper) != (None, None):
            envelopes.append(Envelope(dict(zip(names, coefficients.tolist(), strict=True)), lower, upper))
    return envelopes
