"""From the outcomes of runs to tables."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from gpmpc.simulation.run import Run
from gpmpc.study.cases import Case
from gpmpc.study.execution.outcome import Outcome
from gpmpc.study.rates import risk_table
from gpmpc.study.statistics import mean_interval

Runs = Mapping[Case, Mapping[int, Outcome]]
"""By case and seed."""


def metric_table(runs: Runs) -> pd.DataFrame:
    """A row for each run. A failed one has `failed` set, and no metrics."""
    names = Run.metric_names(next(iter(runs)).trial.plant(0))
    labels = pd.DataFrame([case.labels for case in runs]).iloc[
        np.repeat(range(len(runs)), [len(each) for each in runs.values()])
    ]
    rows = (
        (seed, *(outcome.metrics.get(name, math.nan) for name in names), int(bool(outcome.failure)))
        for by_seed in runs.values()
        for seed, outcome in by_seed.items()
    )
    return pd.concat([labels.reset_index(drop=True), pd.DataFrame(rows, columns=["seed", *names, "failed"])], axis=1)


def failure_table(runs: Runs) -> pd.DataFrame:
    """A row for each failed run, with its cause."""
    return pd.DataFrame(
        case.labels | {"seed": seed, "failure": outcome.failure, "detail": outcome.detail}
        for case, by_seed in runs.items()
        for seed, outcome in by_seed.items()
        if outcome.failure
    )


def rate_table(runs: Runs, metric: str | None = None) -> pd.DataFrame:
    """A row for each case and constraint, from the runs that finished, and with the mean of any `metric`."""
    rows = []
    for case, by_seed in runs.items():
        finished = [outcome for outcome in by_seed.values() if not outcome.failure]
        constraints = case.trial.constraints(case.risk, getattr(case.settings, "measure", None))
        mean = {metric: pd.Series([each.metrics[metric] for each in finished], dtype=float).mean()} if metric else {}
        rows += [{**row, **mean} for row in risk_table(constraints, [each.batches for each in finished], **case.labels)]
    return pd.DataFrame(rows)


def tuning_table(runs: Runs) -> pd.DataFrame:
    """A row for each setting that was tuned."""
    return pd.DataFrame(
        case.labels | {"setting": path, "value": value, "trials": case.tuning.trials}
        for case in runs
        if case.tuning and case.tuning.found
        for path, value in case.tuning.values.items()
    )


def curve_table(runs: Runs) -> pd.DataFrame:
    """A row for each run of the learning curve, with the `rows` that its model was fitted on."""
    if not runs:
        return pd.DataFrame()
    table = metric_table(runs).rename(columns={"seed": "repeat"})
    table.insert(2, "rows", [case.trial.training_rows for case in runs])
    return table


def means_by(table: pd.DataFrame, keys: list[str], metric: str, within: str) -> pd.DataFrame:
    """The metric's mean and interval for each group. Rows that share a value of `within` count as one."""
    by_seed = table.groupby([*keys, within], sort=False)[metric].mean()
    groups = by_seed.groupby(keys, sort=False)
    return pd.DataFrame(
        [(*key, *mean_interval(own.to_numpy())) for key, own in groups], columns=[*keys, "mean", "low", "high"]
    )
