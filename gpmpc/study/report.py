"""A study's report: one HTML file that needs nothing else."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from gpmpc.control.objective import Move
from gpmpc.control.steering import Steering
from gpmpc.study import explain_figures, figures, model_figures
from gpmpc.study.controllers import guidance_for
from gpmpc.study.rates import constraint_names
from gpmpc.study.settings import SWEPT_SEEDS, NMPCSettings
from gpmpc.study.statistics import paired_difference, verdicts
from gpmpc.study.templating import TEMPLATES
from gpmpc.style import embedded

if TYPE_CHECKING:
    from gpmpc.study.results import Results


def render_report(results: "Results") -> str:
    """The page's text."""
    trial, validation = results.trial, results.validation
    plant = trial.plant(0)
    return TEMPLATES.get_template("report.html").render(
        study=trial.study,
        trial=trial,
        plant=plant,
        seeds=results.metrics["seed"].nunique(),
        jobs=results.jobs,
        scenarios=[
            _scenario(results, str(name), rows) for name, rows in results.metrics.groupby("scenario", sort=False)
        ],
        events=list(zip(constraint_names(trial.constraints()), trial.constraints(), strict=True)),
        guided=_guided(results),
        swept_seeds=SWEPT_SEEDS,
        risks=results.risks,
        prices=results.prices,
        price_figure=len(results.prices) and embedded(figures.price_of_safety(results.prices, plant.units)),
        validation=validation,
        model_figure=embedded(model_figures.model_against_data(validation, plant.units)),
        time_figure=embedded(figures.step_times(results.metrics)),
    )


def _scenario(results: "Results", name: str, metrics: pd.DataFrame) -> dict[str, Any]:
    trial, study = results.trial, results.trial.study
    by_controller = metrics.drop(columns=["scenario", "seed"]).groupby("controller", sort=False)
    trade_off = None
    if constraints := trial.constraints():
        risk = max(each.risk for each in constraints)
        trade_off = embedded(
            figures.score_against_violations(metrics, study.verdict.metric, risk, trial.plant(0).units)
        )
    return {
        "name": name,
        "verdicts": verdicts(study, metrics),
        "means": by_controller.mean().assign(failed_steps=by_controller["failed_steps"].sum()).to_dict("index"),
        "trade_off": trade_off,
        "runs": {controller: embedded(results.examples[name, controller].plot()) for controller in study.controllers},
    }


def _guided(results: "Results") -> dict[str, Any] | None:
    """The first guided controller, beside the first GP-NMPC that has no guidance."""
    trial = results.trial
    nmpcs = {name: own for name, own in trial.study.controllers.items() if isinstance(own, NMPCSettings)}
    name = next((name for name, own in nmpcs.items() if own.guidance), None)
    plain = next((name for name, own in nmpcs.items() if own.kind == "gp-nmpc" and not own.guidance), None)
    if name is None or (guide := guidance_for(trial, nmpcs[name])) is None:
        return None
    derived, changes = nmpcs[name].guidance is True, []
    for scenario, rows in results.metrics.groupby("scenario", sort=False) if plain else ():
        for metric in dict.fromkeys([trial.study.verdict.metric, "violation_rate", "input_travel", "step_ms_median"]):
            scores = rows.pivot(index="seed", columns="controller", values=metric)
            changes.append((scenario, metric, scores[plain].mean(), paired_difference(scores[name], scores[plain])))
    return {
        "name": name,
        "plain": plain,
        "guide": guide,
        "steering": Steering.of(guide, trial.model),
        "weights": {term.signal: term.weight for term in trial.objective if isinstance(term, Move)},
        "figure": derived and embedded(explain_figures.influences(trial.influences)),
        "changes": changes,
    }
