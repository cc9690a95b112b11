"""From a study to its trials: checking what can be checked at once, collecting logs, and fitting each model once."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from gpmpc.errors import SettingsError, require_known
from gpmpc.simulation.run import Run
from gpmpc.study.controllers import guidance_for
from gpmpc.study.execution.lab import Lab
from gpmpc.study.execution.tasks import Fit
from gpmpc.study.own_controllers import check_arguments, learns
from gpmpc.study.provenance import digest
from gpmpc.study.settings.controllers import ControllerSettings, NMPCSettings, OwnSettings
from gpmpc.study.settings.paths import changed, plain
from gpmpc.study.settings.study import Study
from gpmpc.study.sources import Sources
from gpmpc.study.subjects import collected, model_options, own_plant, scenario_names, with_scenarios
from gpmpc.study.trial import Trial, fit_options


class Material(NamedTuple):
    """A trial before its fits."""

    study: Study
    log: pd.DataFrame
    rows: int


def check_names(study: Study, sources: Sources) -> None:
    """Refuse what needs no model to be found wrong."""
    for name, settings in study.controllers.items():
        for own in _versions(settings):
            if isinstance(own, OwnSettings):
                tuned = {
                    path.removeprefix("arguments."): 0 for path in (own.tune if isinstance(own.tune, dict) else ())
                }
                given = own.arguments | {path: 0 for path in tuned if "." not in path and "[" not in path}
                check_arguments(name, sources.resolved(own.kind), given)
    if study.log is None:
        plant = with_scenarios(own_plant(study, sources), study, sources)
        scenario_names(study, plant)
        require_known([study.verdict.metric], Run.metric_names(plant), "metric")
        require_known([*study.control.bounds, *study.control.rate_limits], plant.physics.inputs, "input")
        model_options(study, sources)


def materials(studies: Sequence[Study], sources: Sources) -> list[Material]:
    """Each study with its log. Studies that would collect the same one share it."""
    logs: dict[str, tuple[pd.DataFrame, int]] = {}
    keys = [digest(plain([each.log, each.excitation, _training_conditions(each)])) for each in studies]
    for study, key in zip(studies, keys, strict=True):
        if key not in logs:
            logs[key] = collected(study, sources)
    return [Material(study, *logs[key]) for study, key in zip(studies, keys, strict=True)]


def curve_materials(base: Material, sources: Sources) -> dict[tuple[int, int], Material]:
    """By rows and repeat. A plant gives a new log each time, and a user's log another stretch of its training rows."""
    study, found = base.study, {}
    if (curve := study.learning_curve) is None:
        return {}
    learners = {name: own for name, own in study.controllers.items() if _learns(own, sources)}
    if not learners:
        raise SettingsError(
            "A learning curve needs a controller that learns: a gp-nmpc, or your own that takes the model or log."
        )
    study = study.model_copy(
        update={
            "controllers": learners,
            "baselines": False,
            "verdict": study.verdict.model_copy(update={"subject": None}),
        }
    )
    if study.log and max(curve.rows) > base.rows:
        raise SettingsError(f"The learning curve asks for {max(curve.rows)} rows, but {base.rows} are fitted on.")
    for rows in sorted(set(curve.rows)):
        for repeat in range(curve.repeats):
            if study.log:
                start = (base.rows - rows) * repeat // max(curve.repeats - 1, 1)
                found[rows, repeat] = Material(study, base.log.iloc[start : start + rows], rows)
            else:
                own = changed(study, {"excitation.rows": rows, "excitation.seed": study.excitation.seed + 1 + repeat})
                found[rows, repeat] = Material(own, *collected(own, sources))
    return found


def trials(materials: Sequence[Material], sources: Sources, lab: Lab) -> list[Trial]:
    """With all that their controllers need. The first is the others' reference, where they have its signals."""
    wanted = [
        (at, structure)
        for at, (study, _, _) in enumerate(materials)
        for structure in [None, *(own.model for own in _nmpcs(study) if own.model)]
    ]
    fits = (
        Fit(materials[at].log.iloc[: materials[at].rows], fit_options(materials[at].study, sources, structure))
        for at, structure in wanted
    )
    made: list[Trial] = []
    for (at, structure), model in zip(wanted, lab.results(fits, "Fitting the models"), strict=True):
        if structure is None:
            alike = (
                made
                and made[0].model is not model
                and made[0].model.roles == model.roles
                and made[0].model.dt == model.dt
            )
            made.append(Trial(*materials[at], model, sources, made[0] if alike else None))
        else:
            made[at].others[structure.model_dump_json()] = model
    for trial in made:
        require_known([trial.study.verdict.metric], Run.metric_names(trial.plant(0)), "metric")
        for nmpc in _nmpcs(trial.study):
            guidance_for(trial, nmpc)
        for own in _all_versions(trial.study):
            if own.supervisor:
                trial.rules_with(own.supervisor.rules)
    return made


def _training_conditions(study: Study) -> object:
    named = study.scenario.get(study.excitation.scenario or "")
    return [named, *(getattr(own, "base", None) for own in study.scenario.values())]


def _learns(own: ControllerSettings, sources: Sources) -> bool:
    return own.kind == "gp-nmpc" or (isinstance(own, OwnSettings) and learns(sources.resolved(own.kind)))


def _versions(settings: ControllerSettings) -> list[ControllerSettings]:
    return [settings, *(settings.within(scenario) for scenario in settings.retuned or ())]


def _all_versions(study: Study) -> list[ControllerSettings]:
    return [own for settings in study.controllers.values() for own in _versions(settings)]


def _nmpcs(study: Study) -> list[NMPCSettings]:
    return [own for own in _all_versions(study) if isinstance(own, NMPCSettings)]
