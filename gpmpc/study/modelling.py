"""Fitting a model to a log, and reporting how it does on the rows that were kept back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gpmpc.dynamics.fitting.identification import fit_dynamics
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.steps import step_responses
from gpmpc.dynamics.validation import Validation
from gpmpc.errors import SettingsError, require_count
from gpmpc.progress import Progress
from gpmpc.study import model_figures
from gpmpc.study.folder import delivered
from gpmpc.study.holdout import training_rows, validated
from gpmpc.study.templating import TEMPLATES
from gpmpc.style import embedded

SHARED_OPTIONS = ("outputs", "inputs", "disturbances", "dt", "smoothing", "clean")
"""Those of `fit_dynamics` that the linear model is given too."""


def required_roles(
    log: pd.DataFrame, outputs: Sequence[str] | None, inputs: Sequence[str] | None
) -> tuple[Sequence[str], Sequence[str]]:
    """A command's outputs and inputs, of which a model needs both."""
    if not (outputs and inputs):
        raise SettingsError(f"Name at least one --output and one --input, from {', '.join(map(repr, log.columns))}.")
    return outputs, inputs


@dataclass(frozen=True, eq=False)
class Modelling:
    """A model and the best linear one, both fitted on the log's first `rows` and validated on the rest."""

    rows: int
    later_rows: int
    model: LearnedModel
    validation: Validation
    linear: Validation

    @classmethod
    def run(
        cls, log: pd.DataFrame, options: dict[str, Any], holdout: float, horizon: int, tell: Progress
    ) -> "Modelling":
        """`options` are those of `fit_dynamics`."""
        require_count(horizon, "The horizon")
        rows = training_rows(len(log), holdout)
        model = linear = fit_dynamics(log.iloc[:rows], **options, progress=tell)
        if model.kind not in ("arx", "linear"):
            tell("Fitting a linear model to compare with", 0, 0)
            errors = model.account.kinds
            kind = "arx" if errors.get("arx", 1e9) < errors.get("linear", 0) else "linear"
            shared = {name: value for name, value in options.items() if name in SHARED_OPTIONS}
            linear = fit_dynamics(log.iloc[:rows], **shared, kind=kind, progress=False)
        tell("Validating", 0, 0)
        return cls(rows, len(log) - rows, model, *(validated(each, log, rows, horizon) for each in (model, linear)))

    def table(self) -> pd.DataFrame:
        """The errors and the coverage at the first, the middle and the last step."""
        own = self.validation
        parts = {
            "model": own.rmse,
            "linear": self.linear.rmse,
            "held value": own.held_rmse,
            "in 90 % band": own.coverage,
        }
        return pd.concat({name: part.loc[own.steps_shown].T.stack() for name, part in parts.items()}, axis=1)

    def save(self, folder: Path, name: str) -> Path | None:
        """Write `report.html` and `model.gpmpc`. Returns where earlier files of those names have gone."""
        responses = step_responses(self.model, max(2 * len(self.validation.rmse), 2 * self.model.lead))
        report = TEMPLATES.get_template("model.html").render(
            name=name,
            fit=self,
            model_figure=embedded(model_figures.model_against_data(self.validation, {}, self.linear)),
            coverage_figure=embedded(model_figures.coverage_by_step(self.validation)),
            residual_figure=embedded(model_figures.residuals(self.validation)),
            response_figure=embedded(model_figures.responses(responses)),
        )
        with delivered(folder) as delivery:
            (delivery.draft / "report.html").write_text(report, encoding="utf-8")
            self.model.save(delivery.draft / "model.gpmpc")
        return delivery.earlier
