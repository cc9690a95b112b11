"""Interventional SHAP values of any surface, by the cheapest way that is exact."""

import numpy as np

from gpmpc.errors import SettingsError
from gpmpc.explain.closed_form import closed_form, has_closed_form
from gpmpc.explain.coalitions import Attribution, from_worths, memberships
from gpmpc.explain.surface import GPSurface, Surface
from gpmpc.symbolic import Array

MOST_ENUMERATED = 10
PERMUTATIONS = 20


def attributions(
    surface: Surface, rows: Array, background: Array, outputs: list[int], pairs: bool = False, seed: int = 0
) -> list[Attribution]:
    """One for each of the outputs."""
    if isinstance(surface, GPSurface) and has_closed_form(surface.gp):
        return [closed_form(surface.gp, rows, background, pairs)]
    factors = len(surface.factors)
    if factors <= MOST_ENUMERATED:
        members, worths = memberships(factors)[:, None], []
        for row in rows:
            values = surface(np.where(members, row, background).reshape(-1, factors))
            worths.append(values.reshape(len(members), len(background), -1).mean(axis=1))
        return [from_worths(np.array(worths)[..., output], pairs) for output in outputs]
    if pairs:
        raise SettingsError(
            f"Interaction values of {factors} inputs need a GP whose kernel is a sum of 'se' and 'linear'. "
            f"Anything else may have up to {MOST_ENUMERATED}."
        )
    return _sampled(surface, rows, background, outputs, seed)


def _sampled(surface: Surface, rows: Array, background: Array, outputs: list[int], seed: int) -> list[Attribution]:
    """By shap's permutation explainer. The values still add up exactly."""
    import shap

    # shap takes a value that is close to the background's for the same, so it must not see small units.
    center, spread = background.mean(axis=0), np.ptp(np.vstack([rows, background]), axis=0)
    spread = np.where(spread > 0, spread, 1.0)
    masker = shap.maskers.Independent((background - center) / spread, max_samples=len(background))
    # The explainer seeds NumPy's global generator, which is the user's.
    state = np.random.get_state()  # noqa: NPY002
    try:
        explainer = shap.PermutationExplainer(lambda scaled: surface(center + spread * scaled), masker, seed=seed)
        found = explainer((rows - center) / spread, max_evals=PERMUTATIONS * (2 * len(center) + 1), silent=True)
    finally:
        np.random.set_state(state)  # noqa: NPY002
    values, bases = found.values.reshape(*rows.shape, -1), found.base_values.reshape(len(rows), -1)
    return [Attribution(float(bases[0, output]), values[..., output], None) for output in outputs]
