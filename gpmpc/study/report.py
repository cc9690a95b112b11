"""A study's report: one HTML file that needs nothing else."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from gpmpc.control.objective import Move
from gpmpc.control.steering import Steering
from gpmpc.study import explain_figures, figures, model_figures
from gpmpc.study.controllers import guidance_for
from gpmpc.study.exports import file_stem
from gpmpc.study.rates import constraint_names
from gpmpc.study.settings.controllers import NMPCSettings
from gpmpc.study.settings.study import TuningSettings
from gpmpc.study.statistics import paired_difference
from gpmpc.study.tables import means_by
from gpmpc.study.templating import TEMPLATES
from gpmpc.study.verdicts import BROKEN, Standing
from gpmpc.style import embedded

if TYPE_CHECKING:
    from gpmpc.study.findings import Findings

MOST_GROUPS, MOST_TRAJECTORIES, MOST_ROWS = 12, 30, 200
"""So that a report stays small whatever the study. Its tables on disk have everything."""


class Gallery:
    """Embeds figures, and keeps each as a numbered PDF."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0
        folder.mkdir()

    def __call__(self, name: str, figure: Figure) -> str:
        self._count += 1
        return embedded(figure, self._folder / f"{self._count:02}-{file_stem(name)}.pdf")


def render_report(results: "Findings", figure_folder: Path) -> str:
    """The page's text."""
    study, trial, shown = results.study, results.trial, Gallery(figure_folder)
    plant, validation, metric = trial.plant(0), trial.validate(), study.verdict.metric
    groups = results.standings[:MOST_GROUPS]
    drawn = groups[: max(MOST_TRAJECTORIES // len(study.controllers), 1)]
    details = [_details(results, group, shown, traced=group in drawn) for group in groups]
    sweeps = {
        (path, scenario): figures.by_setting(means_by(rows, ["controller", path], metric, "seed"), metric, plant.units)
        for path in study.sweep
        for scenario, rows in list(results.metrics.groupby("scenario", sort=False))[:MOST_GROUPS]
    }
    curve = results.learning_curve
    curve_means = means_by(curve, ["controller", "rows"], metric, "repeat") if len(curve) else curve
    prices = results.prices.dropna() if len(results.prices) else results.prices
    return TEMPLATES.get_template("report.html").render(
        results=results,
        study=study,
        trial=trial,
        plant=plant,
        groups=list(zip(groups, details, strict=True)),
        events=list(zip(constraint_names(trial.constraints()), trial.constraints(), strict=True)),
        sweeps={key: shown(f"sweep {key}", figure) for key, figure in sweeps.items()},
        curve_figure=len(curve)
        and shown("learning curve", figures.learning_curve(curve, curve_means, metric, plant.units)),
        price_figure=len(prices) and shown("price of safety", figures.price_of_safety(prices, plant.units)),
        budget=study.tuning or TuningSettings(),
        guided=_guided(results, groups, shown),
        validation=validation,
        model_figure=shown("model against data", model_figures.model_against_data(validation, plant.units)),
        time_figure=not results.metrics["failed"].all() and shown("step times", figures.step_times(results.metrics)),
        broken=BROKEN,
        most_rows=MOST_ROWS,
    )


def _details(results: "Findings", group: Standing, shown: Gallery, *, traced: bool) -> dict[str, Any]:
    cases = [case for case in results.cases if group.labels.items() <= case.labels.items()]
    trial, metrics = cases[0].trial, group.metrics
    by_controller = metrics.drop(columns=[*group.labels, "seed"]).groupby("controller", sort=False)
    trade_off = None
    if (constraints := trial.constraints()) and not metrics["failed"].all():
        risk, metric = max(each.risk for each in constraints), results.study.verdict.metric
        figure = figures.score_against_violations(metrics, metric, risk, trial.plant(0).units)
        trade_off = shown(f"{group.title} against violations", figure)
    runs = {case.controller: run for case in cases[: MOST_TRAJECTORIES * traced] if (run := results.example(case))}
    return {
        "means": by_controller.mean().assign(failed_steps=by_controller["failed_steps"].sum()).to_dict("index"),
        "trade_off": trade_off,
        "runs": {name: shown(f"{group.title} {name}", run.plot()) for name, run in runs.items()},
    }


def _guided(results: "Findings", groups: list[Standing], shown: Gallery) -> dict[str, Any] | None:
    """The first guided controller, beside the first GP-NMPC that has no guidance."""
    trial = results.trial
    nmpcs = {name: own for name, own in trial.study.controllers.items() if isinstance(own, NMPCSettings)}
    name = next((name for name, own in nmpcs.items() if own.guidance), None)
    plain = next((name for name, own in nmpcs.items() if own.kind == "gp-nmpc" and not own.guidance), None)
    if name is None or (guide := guidance_for(trial, nmpcs[name])) is None:
        return None
    derived, changes = nmpcs[name].guidance is True, []
    for group in groups if plain else ():
        for metric in dict.fromkeys([trial.study.verdict.metric, "violation_rate", "input_travel", "step_ms_median"]):
            scores = group.metrics.pivot(index="seed", columns="controller", values=metric)
            changes.append((group.title, metric, scores[plain].mean(), paired_difference(scores[name], scores[plain])))
    return {
        "name": name,
        "plain": plain,
        "guide": guide,
        "steering": Steering.of(guide, trial.model),
        "weights": {term.signal: term.weight for term in trial.objective if isinstance(term, Move)},
        "figure": derived and shown("influences", explain_figures.influences(trial.influences)),
        "changes": changes,
    }
