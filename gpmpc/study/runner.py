"""Running every controller of a study on every scenario and seed."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.dynamics.validation import Validation
from gpmpc.errors import require_count, require_known
from gpmpc.progress import Progress
from gpmpc.simulation.run import Run
from gpmpc.study.controllers import build_controller
from gpmpc.study.rates import risk_table
from gpmpc.study.results import Results
from gpmpc.study.settings import SWEPT_SEEDS, Study
from gpmpc.study.trial import Trial


class Case(NamedTuple):
    """A controller in a scenario, asked for the study's own risks or for another `risk`."""

    scenario: str
    controller: str
    risk: float | None = None


class Finished(NamedTuple):
    """What is kept of a run: its crossings of each constraint, and for an example its frame."""

    metrics: dict[str, float]
    crossings: list[np.ndarray]
    frame: pd.DataFrame | None


def run_study(study: Study, *, seeds: int | None = None, jobs: int = 1, progress: Progress | None = None) -> Results:
    """Fit the model once, validate it, and run the controllers on the same disturbances and noise.

    Args:
        study: From `read_study`.
        seeds: How many, counted from 0, in place of the study's own number.
        jobs: How many processes share the runs. The results do not depend on it, apart from timings.
        progress: Called as the study advances.
    """
    seeds = study.seeds if seeds is None else seeds
    require_count(seeds, "The number of seeds")
    require_count(jobs, "The number of jobs")
    tell = progress or (lambda *_: None)
    tell("Fitting the model", 0, 0)
    trial = Trial.prepare(study, tell)
    cases = [Case(*pair) for pair in product(trial.scenarios(), study.controllers)]
    if study.ours and study.control.constraints:
        cases += [
            Case(scenario, study.ours, risk) for scenario in trial.scenarios() for risk in sorted(set(study.risks))
        ]
    # A mistake in any controller or metric should show now, and not after the runs before it.
    tell("Building the controllers", 0, 0)
    require_known([study.verdict.metric], Run.metric_names(trial.plant(0)), "metric")
    for case in cases:
        build_controller(trial, case.controller, case.scenario, case.risk)
    alike = {case: case._replace(scenario=trial.first_alike(case.controller, case.scenario)) for case in cases}
    runs = [
        (case, seed)
        for case in cases
        if alike[case] == case
        for seed in range(min(seeds, SWEPT_SEEDS) if case.risk else seeds)
    ]
    tell("Validating the model", 0, len(runs))
    validation = trial.validate()

    finished: dict[Case, list[Finished]] = {case: [] for case in cases}
    tell("Running the controllers", 0, len(runs))
    for done, ((case, seed), run) in enumerate(zip(runs, _run_all(trial, runs, jobs), strict=True), 1):
        finished[case].append(run)
        tell(f"Ran {case.controller}, seed {seed}", done, len(runs))
    return _results(trial, validation, {case: finished[alike[case]] for case in cases}, jobs)


def _results(trial: Trial, validation: Validation, finished: dict[Case, list[Finished]], jobs: int) -> Results:
    metrics, risks, prices, examples = [], [], [], {}
    for (scenario, name, risk), runs in finished.items():
        measure = getattr(trial.study.controllers[name].within(scenario), "measure", None)
        labels, constraints = {"controller": name, "scenario": scenario}, trial.constraints(risk, measure)
        rows = [labels | {"seed": seed} | run.metrics for seed, run in enumerate(runs)]
        rates = risk_table(constraints, [run.crossings for run in runs], **labels)
        if risk:
            metric = trial.study.verdict.metric
            prices += [{**rate, metric: np.mean([run.metrics[metric] for run in runs])} for rate in rates]
        else:
            metrics += rows
            risks += rates
        if runs[0].frame is not None:
            examples[scenario, name] = Run(trial.plant(0), runs[0].frame, trial.objective, constraints)
    return Results(trial, validation, pd.DataFrame(metrics), pd.DataFrame(risks), pd.DataFrame(prices), examples, jobs)


def _run_all(trial: Trial, runs: list[tuple[Case, int]], jobs: int) -> Iterator[Finished]:
    if jobs == 1:
        yield from map(partial(_run_one, trial), runs)
        return
    # Forking is unsafe once torch has started its threads.
    pool = ProcessPoolExecutor(min(jobs, len(runs)), multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(partial(_run_one, trial), runs)
    finally:
        pool.shutdown(cancel_futures=True)


def _run_one(trial: Trial, which: tuple[Case, int]) -> Finished:
    case, seed = which
    run = trial.run(case.controller, case.scenario, seed, case.risk)
    example = seed == 0 and case.risk is None
    return Finished(run.metrics, list(map(run.crossings, run.constraints)), run.frame if example else None)
