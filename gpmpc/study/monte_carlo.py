"""Back-offs tuned off line, by closed loops on draws from a model's posterior."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpmpc.arguments import checked
from gpmpc.control.chance import limits_in
from gpmpc.control.nmpc import NMPC
from gpmpc.data.signals import signal_values
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.errors import SettingsError, require_count
from gpmpc.simulation.loop import simulate
from gpmpc.simulation.surrogate import HISTORY_ROWS, plant_from_model
from gpmpc.study.rates import constraint_names, rate_interval

ROUNDS = 8
CLOSE = 0.9
"""A bound above this share of the risk leaves too little to gain from another round."""

FIRST_SEED = 2_000_000
"""Far from the seeds that a study scores."""


@dataclass(frozen=True, eq=False)
class TunedBackOffs:
    """What `tune_back_offs` found.

    Attributes:
        factors: For `NMPC(calibration=...)`, one for each `Chance`.
        table: By constraint: the risk `asked`, the rate `realised` on the draws, and its upper confidence `bound`.
    """

    factors: list[float]
    table: pd.DataFrame


@checked
def tune_back_offs(
    mpc: NMPC, log: pd.DataFrame, *, draws: int = 30, steps: int = 300, confidence: float = 0.95
) -> TunedBackOffs:
    """About the least fixed back-offs at which each risk is kept with this confidence, if the posterior is right.

    Args:
        mpc: A controller on a learned model. It is left as it is.
        log: Gives each run its start, and its measured disturbances.
        draws: How many plants are drawn from the posterior. Each gets one run in each round.
        steps: How many are counted in a run, after two horizons in which it settles.
        confidence: Of the upper bound on each rate.
    """
    _check(mpc, draws, steps, confidence)
    signal_values(log, [])
    trial, constraints = copy.deepcopy(mpc), mpc.constraints
    starts = np.linspace(min(HISTORY_ROWS, len(log) // 2), len(log) // 2, draws).astype(int)
    pasts = [log.iloc[:start].iloc[-HISTORY_ROWS:] for start in starts]
    plants = [
        plant_from_model(mpc.model.draw(FIRST_SEED + draw), past, log.iloc[start:], mpc.bounds)  # type: ignore[attr-defined]
        for draw, (past, start) in enumerate(zip(pasts, starts, strict=True))
    ]

    def rates(factors: Sequence[float]) -> pd.DataFrame:
        trial.calibrate(factors)
        settling = 2 * mpc.horizon
        runs = [
            simulate(plant, trial, steps=settling + steps, seed=FIRST_SEED + draw, history=past)
            for draw, (plant, past) in enumerate(zip(plants, pasts, strict=True))
        ]
        found = [
            rate_interval([run.crossings(each)[-(steps // each.steps) :] for run in runs], 2 * confidence - 1)
            for each in constraints
        ]
        rows = [(each.risk, rate.value, rate.high) for each, rate in zip(constraints, found, strict=True)]
        return pd.DataFrame(rows, constraint_names(constraints), ["asked", "realised", "bound"])

    trial.calibrate("off")
    factors, kept = np.array([rule.factor for rule in trial.back_offs]), []
    members = [len(each.members) for each in constraints]
    for _ in range(ROUNDS):
        table = rates(factors.tolist())
        # A limit that is never crossed was slack, and says nothing of how little it needs.
        untold, safe = table.realised == 0, table.bound <= table.asked
        if safe.all():
            kept.append(TunedBackOffs(factors.tolist(), table))
            if (untold | (table.bound >= CLOSE * table.asked)).all():
                break
        if untold.all():
            break
        wanted = ndtri(table.bound.clip(upper=0.9)) - ndtri((1 + CLOSE) / 2 * table.asked)
        factors = factors + np.repeat(wanted.mask(untold, 0), members) * np.maximum(factors / 2, 1)
    if not kept:
        raise SettingsError(
            f"No back-off kept every risk with {confidence:.0%} confidence. Give more draws or steps, or check that "
            f"the limits can be kept. The last round had:\n{table}"
        )
    return min(kept, key=lambda tuned: sum(tuned.factors))


def _check(mpc: NMPC, draws: int, steps: int, confidence: float) -> None:
    if not (isinstance(mpc, NMPC) and isinstance(mpc.model, LearnedModel) and mpc.constraints):
        raise SettingsError("Tuning needs an NMPC that has a constraint, and a learned model to draw plants from.")
    if any(limit.measure != "gaussian" for limit in limits_in(mpc.constraints)):
        raise SettingsError("Tuning counts crossings, which is what the measure 'gaussian' limits. Use that one.")
    require_count(draws, "draws", least=2)
    require_count(steps, "steps", least=max(each.steps for each in mpc.constraints))
    if not 0.5 < confidence < 1:
        raise SettingsError(f"The confidence is {confidence}. Choose it between 0.5 and 1, such as 0.95.")
