"""What a study found, and the folder that it is written to."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gpmpc.data.files import PathLike
from gpmpc.dynamics.validation import Validation
from gpmpc.simulation.run import Run
from gpmpc.study.exports import write_csv
from gpmpc.study.folder import delivered
from gpmpc.study.trial import Trial


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What `run_study` returns.

    Attributes:
        metrics: One row per scenario, controller and seed.
        risks: One row per scenario, controller and constraint: the risk `asked`, and the rate `realised` with its
            95 % interval from `low` to `high`.
        prices: The same for the first GP-NMPC at each of the study's `risks`, with the verdict's metric.
        examples: The run of seed 0, by (scenario, controller).
        jobs: How many processes ran at once, which bears on the step times.
    """

    trial: Trial
    validation: Validation
    metrics: pd.DataFrame
    risks: pd.DataFrame
    prices: pd.DataFrame
    examples: dict[tuple[str, str], Run]
    jobs: int

    def save(self, folder: PathLike) -> Path | None:
        """Write `report.html`, `metrics.csv`, `risks.csv` and `model.gpmpc`.

        Files of those names that are already there move to `earlier/<number>`, which is then returned.
        """
        # Only the process that reports needs matplotlib.
        from gpmpc.study.report import render_report

        report = render_report(self)
        with delivered(Path(folder)) as delivery:
            (delivery.draft / "report.html").write_text(report, encoding="utf-8")
            write_csv(self.metrics, delivery.draft / "metrics.csv")
            if len(self.risks):
                write_csv(self.risks, delivery.draft / "risks.csv")
            self.trial.model.save(delivery.draft / "model.gpmpc")
        return delivery.earlier

    def __repr__(self) -> str:
        means = self.metrics.drop(columns="seed").groupby(["scenario", "controller"], sort=False).mean()
        return means.to_string(float_format="{:.4g}".format)
