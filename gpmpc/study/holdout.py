"""Keeping a log's last rows back, to validate a model on."""

import pandas as pd

from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.validation import Validation, validate
from gpmpc.errors import SettingsError


def training_rows(rows: int, holdout: float) -> int:
    """How many of a log's rows are fitted on, if this share is kept back."""
    kept = round(rows * (1 - holdout))
    if min(kept, rows - kept) < 4:
        raise SettingsError(
            f"Too few rows: holdout = {holdout} leaves {kept} to fit on and {rows - kept} to validate on. "
            "Change it, or use a longer log."
        )
    return kept


def validated(model: LearnedModel, log: pd.DataFrame, rows: int, horizon: int) -> Validation:
    """On the log's rows after the first `rows`, over a horizon of at most half of them."""
    later = (len(log) - rows) * min(model.account.rows / rows, 1)
    return validate(model, log, start=rows, horizon=min(horizon, max(int(later) // 2, 1)))
