"""Running every controller of a study on every scenario and seed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from gpmpc import arguments
from gpmpc.data.files import PathLike, Scratch
from gpmpc.errors import SettingsError, require_count
from gpmpc.limits import RUNS
from gpmpc.progress import Progress
from gpmpc.study.cases import Case, all_tuned, cases_of, checked
from gpmpc.study.execution.attempt import Attempt
from gpmpc.study.execution.lab import Lab
from gpmpc.study.execution.pools import cluster_pool, local_pool
from gpmpc.study.findings import Findings
from gpmpc.study.preparation import check_names, curve_materials, materials, trials
from gpmpc.study.provenance import versions
from gpmpc.study.settings.paths import changed, plain
from gpmpc.study.settings.study import Study
from gpmpc.study.sources import Sources
from gpmpc.study.spelling import with_true_names
from gpmpc.study.tables import Runs

PRICED_SEEDS = 5
"""The price of safety is measured on at most this many seeds."""

RESUMING = (
    "Resuming an unfinished study, with the runs of your own code that it had made. "
    "If anything that your code reads has changed since, run it with --no-reuse (in Python, reuse=False)."
)


@arguments.checked
def run_study(
    study: Study,
    *,
    seeds: int | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    cache: PathLike | None = None,
    reuse: bool | None = None,
    retry_failed: bool = False,
    progress: Progress | Literal[False] | None = None,
) -> Findings:
    """Fit each model once, tune the controllers, and run them on the same disturbances and noise.

    The results do not depend on where the runs are made, apart from timings.

    Args:
        study: A `Study`, or one from `read_study`.
        seeds: How many, counted from 0, in place of the study's own number.
        jobs: How many processes of this machine share the work.
        scheduler: The address of a Dask scheduler, whose workers then do it.
        cache: A folder that keeps each finished fit and run, so that a later call need not repeat it.
        reuse: Whether to take the runs of your own code from the cache's last study. By default they are taken only
            if that was this same study, and it was interrupted.
        retry_failed: Make the cache's failed runs again.
        progress: Called as the study advances.
    """
    with running_study(
        study,
        seeds=seeds,
        jobs=jobs,
        scheduler=scheduler,
        cache=cache,
        reuse=reuse,
        retry_failed=retry_failed,
        progress=progress or None,
    ) as findings:
        return findings


@contextmanager
def running_study(
    study: Study,
    *,
    seeds: int | None,
    jobs: int,
    scheduler: str | None,
    cache: PathLike | None,
    reuse: bool | None,
    retry_failed: bool,
    progress: Progress | None,
) -> Iterator[Findings]:
    """`run_study`, but the study counts as unfinished until the block ends, so that saving it can be resumed too."""
    if not isinstance(study, Study):
        raise SettingsError(f"Expected a Study, but got {study!r}. For a file or a plant's name, use read_study.")
    if not isinstance(reuse, bool | None):
        raise SettingsError(f"reuse must be True, False or None, but is {reuse!r}.")
    require_count(seeds := study.seeds if seeds is None else seeds, "The number of seeds")
    require_count(jobs, "The number of jobs")
    study, tell = study.model_copy(update={"seeds": seeds}), progress or (lambda *_: None)
    RUNS.require(study.runs)
    points, variants = map(list, zip(*study.variants(), strict=True))
    # Where the sweep changes the model, all its points are judged by the study's own, whatever their order.
    refitting = any(path.startswith(("log", "excitation", "model")) for path in study.sweep)
    judges = [changed(study, {"sweep": {}})] if refitting else []
    scratch = None if cache else Scratch()
    folder = scratch.path if scratch else Path(str(cache)).absolute()
    sources = Sources.of(*judges, *variants)
    settings = plain(study.options("folder"))
    attempt = Attempt.of(folder, sources.key([settings, list(sources.hashes.values()), versions()]), reuse)
    if attempt.resumed and sources.has_own_code(settings):
        logging.getLogger(__name__).warning(RESUMING)
    sources = replace(sources, attempt=attempt.token)
    judges, variants = ([with_true_names(each, sources) for each in group] for group in (judges, variants))
    for variant in variants:
        check_names(variant, sources)

    with cluster_pool(scheduler) if scheduler else local_pool(jobs) as pool:
        lab, own = Lab(pool, folder, tell, retry_failed=retry_failed), materials([*judges, *variants], sources)
        lessons = curve_materials(own[len(judges)], sources)
        made = trials([*own, *lessons.values()], sources, lab)[len(judges) :]
        cases = [case for trial, point in zip(made, points, strict=False) for case in cases_of(trial, point)]
        cases = checked(cases, lab)
        # Not sooner, or a study with a mistake in it would displace one that could still be resumed.
        attempt.begin()
        cases = all_tuned(cases, lab, tell)

        first = [case for case in cases if case.trial is made[0]]
        risks = sorted(set(study.risks)) if study.control.constraints else []
        priced = [case.moved_to(made[0], risk) for case in first if case.controller == study.ours for risk in risks]
        taught = {
            case.moved_to(trial): lesson
            for lesson, trial in zip(lessons, made[len(variants) :], strict=True)
            for case in first
            if case.controller in trial.study.controllers and case.scenario == first[0].scenario
        }
        others = checked([*priced, *taught], lab)
        plans = [
            {case: range(seeds) for case in cases},
            {case: range(min(seeds, PRICED_SEEDS)) for case in others[: len(priced)]},
            {
                case: range(repeat, repeat + 1)
                for case, (_, repeat) in zip(others[len(priced) :], taught.values(), strict=True)
            },
        ]
        scored, prices, curve = _run(plans, lab)
        slots = pool.slots()
    yield Findings.of(with_true_names(study, sources), scored, prices, curve, lab, slots, scratch)
    attempt.finish()


def _run(plans: list[dict[Case, range]], lab: Lab) -> list[Runs]:
    """All in one go, so that no process waits between them. Only the first plan's trajectories are kept."""
    jobs = (case.job(seed, traced=plan is plans[0]) for plan in plans for case, seeds in plan.items() for seed in seeds)
    outcomes = iter(lab.results(jobs, "Running the controllers"))
    return [{case: {seed: next(outcomes) for seed in seeds} for case, seeds in plan.items()} for plan in plans]
