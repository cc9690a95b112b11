"""SHAP values as shap's own `Explanation`."""

import numpy as np
import pandas as pd
import shap

from gpmpc.arguments import checked
from gpmpc.data.signals import signal_values
from gpmpc.dynamics.logs import latest_record
from gpmpc.dynamics.model import Model
from gpmpc.errors import DataError, SettingsError
from gpmpc.explain.attribution import attributions
from gpmpc.explain.horizon import HorizonSurface
from gpmpc.explain.subjects import Subject, surface_of
from gpmpc.explain.surface import Logs, Surface
from gpmpc.gp.conditioning import spread_rows
from gpmpc.symbolic import Array

DYNAMIC_BACKGROUND = 100
"""A dynamic model's background is a whole log, which the estimator needs. So many of its rows are then used."""


@checked
def shapley(
    subject: Subject,
    frame: pd.DataFrame,
    background: pd.DataFrame | None = None,
    *,
    interactions: bool = False,
    output: str | None = None,
    horizon: int = 20,
    seed: int = 0,
) -> shap.Explanation:
    """How far each input moves each row's prediction from the background's mean.

    The values are interventional: they describe the model, and an input that it does not use gets zero.

    Args:
        subject: A GP, a dynamic model, or a function from a DataFrame with `frame`'s columns to a value for each row.
        frame: The rows to explain. For a dynamic model, a stretch of log.
        background: What they are compared with. By default `frame` itself.
        interactions: Give a matrix of interaction values for each row.
        output: Which of a dynamic model's.
        horizon: For how many steps a dynamic model's inputs and disturbances are held.
        seed: Matters only where the values are sampled: above ten inputs, without a closed form.
    """
    background = frame if background is None else background
    for table in (frame, background):
        signal_values(table, [])
        if not len(table):
            raise DataError("There are no rows to explain, or none in the background.")
    surface = surface_of(subject, background, horizon, list(frame.columns))
    if isinstance(surface, HorizonSurface):
        return _explained(surface, *surface.take_in(frame), _sample(surface), output, interactions, seed)
    rows, others = (signal_values(table, surface.factors) for table in (frame, background))
    return _explained(surface, rows, frame.index, others, output, interactions, seed)


@checked
def explain_forecast(
    model: Model, past: pd.DataFrame, background: Logs, *, output: str | None = None, horizon: int = 20
) -> shap.Explanation:
    """Why an output is heading where it is, if the last row's inputs and disturbances are held.

    Args:
        model: A dynamic one.
        past: The log up to now.
        background: A log of usual operation, to compare with.
        output: Which of the model's.
        horizon: How many steps ahead.
    """
    if not isinstance(model, Model):
        raise SettingsError(f"A forecast needs a dynamic model, not a {type(model).__name__}. For a GP, use shapley.")
    latest_record(model, past)
    surface = HorizonSurface(model, background, horizon)
    points, labels = surface.take_in(past)
    return _explained(surface, points[-1:], labels[-1:], _sample(surface), output, False, 0)[0]


def _sample(surface: Surface) -> Array:
    assert surface.data is not None
    return surface.data[spread_rows(len(surface.data), DYNAMIC_BACKGROUND)]


def _explained(
    surface: Surface, rows: Array, labels: pd.Index, background: Array, output: str | None, pairs: bool, seed: int
) -> shap.Explanation:
    position = surface.output(output)
    (found,) = attributions(surface, rows, background, [position], pairs, seed)
    return shap.Explanation(
        found.interaction_values() if pairs else found.values,
        base_values=np.full(len(rows), found.base),
        data=surface.shown(rows, position),
        feature_names=list(surface.factors),
        instance_names=list(map(str, labels)),
    )
