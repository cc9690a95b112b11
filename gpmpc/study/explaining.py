"""From a log or a saved model, to a report of what moves its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gpmpc.control.guidance import Guidance
from gpmpc.dynamics.fitting.identification import fit_dynamics
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.errors import SettingsError
from gpmpc.explain.advice import advise
from gpmpc.explain.analysis import Analysis
from gpmpc.explain.surface import sound_rows
from gpmpc.gp.regression import GP, fit_gp
from gpmpc.progress import Progress
from gpmpc.study import explain_figures
from gpmpc.study.folder import delivered
from gpmpc.study.modelling import required_roles
from gpmpc.study.templating import TEMPLATES
from gpmpc.style import embedded

Names = Sequence[str] | None


def model_of(
    log: pd.DataFrame, outputs: Names, inputs: Names, disturbances: Names, static: bool, tell: Progress
) -> GP | LearnedModel:
    """A dynamic model, or a static GP on the rows that have every signal and no dead sensor's code."""
    outputs, inputs = required_roles(log, outputs, inputs)
    if not static:
        return fit_dynamics(log, outputs=outputs, inputs=inputs, disturbances=disturbances or (), progress=tell)
    if len(outputs) > 1 or disturbances:
        raise SettingsError("A static GP has one --output, and all its other signals are given as --input.")
    names = list(dict.fromkeys([*outputs, *inputs]))
    return fit_gp(pd.DataFrame(sound_rows(log, names), columns=names), target=outputs[0], inputs=inputs)


@dataclass(frozen=True, eq=False)
class Explaining:
    """A model with its analysis, and the guidance that follows."""

    model: GP | LearnedModel
    log: pd.DataFrame | None
    horizon: int
    analysis: Analysis
    guide: Guidance

    @classmethod
    def run(cls, model: GP | LearnedModel, log: pd.DataFrame | None, outputs: Names, horizon: int) -> "Explaining":
        """For these outputs, or for all."""
        analysis = Analysis.run(model, log, outputs=outputs, horizon=horizon)
        return cls(model, log, horizon, analysis, advise(analysis))

    @property
    def findings(self) -> list[str]:
        """How much there is to explain. Shares of a response say nothing of how small that response is."""
        if isinstance(self.model, GP):
            explained = max(1 - (self.model.noise_std / self.model.target.spread.item()) ** 2, 0)
            names = self.model.target.names + self.model.inputs.names
            lost = 0 if self.log is None else len(self.log) - len(sound_rows(self.log, names))
            counted = [f"Rows left out, for a missing value or a dead sensor's code: {lost}."] * bool(lost)
            return [f"The inputs explain about {explained:.0%} of the variance of {names[0]}.", *counted]
        shares, shown = self.model.account.explained, [each.output for each in self.analysis.sobol.values()]
        return [
            f"The inputs and disturbances explain {max(shares[name], 0):.0%} of what the past of {name} leaves "
            "unexplained, on held-out rows."
            for name in shown
            if name in shares
        ]

    def save(self, folder: Path, name: str) -> Path | None:
        """Write `report.html`, `guidance.json` and `model.gpmpc`. Returns where earlier files of those names went."""
        report = TEMPLATES.get_template("explanation.html").render(
            name=name,
            explaining=self,
            account=getattr(self.model, "account", None),
            outputs=[self._section(output) for output in self.analysis.sobol],
        )
        with delivered(folder) as delivery:
            (delivery.draft / "report.html").write_text(report, encoding="utf-8")
            self.guide.save(delivery.draft / "guidance.json")
            self.model.save(delivery.draft / "model.gpmpc")
        return delivery.earlier

    def __str__(self) -> str:
        table = self.analysis.influences.rename(columns={"value": "total index"}).round(3).to_string()
        return "\n".join([table, *self.findings, repr(self.guide)])

    def _section(self, output: int) -> dict[str, Any]:
        analysis, surface = self.analysis, self.analysis.surface
        indices, shap = analysis.sobol[output], (analysis.shap[output].values, surface.shown(analysis.rows, output))
        return {
            "indices": indices,
            "spread": surface.spreads[output],
            "sobol": embedded(explain_figures.sobol_bars(indices.first, indices.total, indices.second)),
            "summary": embedded(explain_figures.shap_summary(*shap, surface.factors, indices.output)),
            "dependence": embedded(explain_figures.shap_dependence(*shap, surface.factors)),
        }
