"""Running every controller of a study on every scenario and seed."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import pandas as pd

from gpmpc.errors import require_count, require_known
from gpmpc.progress import Progress
from gpmpc.simulation.run import Run
from gpmpc.study.controllers import build_controller
from gpmpc.study.results import Results
from gpmpc.study.settings import Study
from gpmpc.study.trial import Trial

Case = tuple[str, str, int]
"""A scenario, a controller and a seed."""

Finished = tuple[dict[str, float], pd.DataFrame | None]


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
    # A mistake in any controller or metric should show now, and not after the runs before it.
    for name in study.controllers:
        build_controller(trial, name)
    require_known([study.verdict.metric], Run.metric_names(trial.plant(0)), "metric")
    cases: list[Case] = list(product(trial.scenarios(), study.controllers, range(seeds)))
    tell("Validating the model", 0, len(cases))
    validation = trial.validate()

    rows, examples = [], {}
    tell("Running the controllers", 0, len(cases))
    for (scenario, name, seed), (metrics, frame) in zip(cases, _run_all(trial, cases, jobs), strict=True):
        rows.append({"controller": name, "scenario": scenario, "seed": seed, **metrics})
        if frame is not None:
            examples[scenario, name] = Run(trial.plant(seed), frame, trial.objective, trial.constraints)
        tell(f"Ran {name}, seed {seed}", len(rows), len(cases))
    return Results(trial, validation, pd.DataFrame(rows), examples, jobs)


def _run_all(trial: Trial, cases: list[Case], jobs: int) -> Iterator[Finished]:
    if jobs == 1:
        yield from map(partial(_run_case, trial), cases)
        return
    # Forking is unsafe once torch has started its threads.
    pool = ProcessPoolExecutor(min(jobs, len(cases)), multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(partial(_run_case, trial), cases)
    finally:
        pool.shutdown(cancel_futures=True)


def _run_case(trial: Trial, case: Case) -> Finished:
    scenario, name, seed = case
    run = trial.run(name, scenario, seed)
    return run.metrics, run.frame if seed == 0 else None
