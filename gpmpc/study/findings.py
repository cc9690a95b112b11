"""The results of a study that has just run, with all that its report needs."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from gpmpc.data.files import PathLike, Scratch
from gpmpc.simulation.run import Run
from gpmpc.study import tables
from gpmpc.study.cases import Case
from gpmpc.study.controllers import refusal_for
from gpmpc.study.execution.lab import Lab
from gpmpc.study.execution.outcome import TIME, trajectory_in
from gpmpc.study.exports import write_csv, write_latex
from gpmpc.study.file import located
from gpmpc.study.folder import delivered
from gpmpc.study.provenance import digest, table_digest, versions
from gpmpc.study.results import FORMAT, RECORD, TABLES, TRAJECTORIES, VERSION, Results, written_in
from gpmpc.study.settings.paths import plain
from gpmpc.study.settings.study import Study, TuningSettings
from gpmpc.study.trajectories import join_trajectories
from gpmpc.study.trial import Trial
from gpmpc.study.tuning import FIRST_SEED
from gpmpc.study.verdicts import Standing, standings

MOST_PRINTED = 12
FOR_PAPERS = ("ranking", "comparisons", "risks", "prices", "tuning")


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Results):
    """What `run_study` returns. Its `folder` is the cache.

    Attributes:
        slots: How many processes ran at once, which bears on the step times.
        counts: How many runs were `made` now, and how many were `reused` from the cache.
    """

    study: Study
    cases: list[Case]
    standings: list[Standing]
    slots: int
    counts: dict[str, int]
    _scratch: Scratch | None

    @classmethod
    def of(
        cls,
        study: Study,
        scored: tables.Runs,
        prices: tables.Runs,
        curve: tables.Runs,
        lab: Lab,
        slots: int,
        scratch: Scratch | None,
    ) -> "Findings":
        """From the runs of the study itself, of its other risks and of its learning curve."""
        metrics, risks, cases = tables.metric_table(scored), tables.rate_table(scored), list(scored)
        groups = standings(study, metrics, risks)
        return cls(
            metrics=metrics,
            ranking=pd.DataFrame(each.labels | row for each in groups for row in each.ranking.to_dict("records")),
            comparisons=pd.DataFrame(each.labels | row for each in groups for row in each.comparisons()),
            risks=risks,
            prices=tables.rate_table(prices, study.verdict.metric),
            failures=tables.failure_table(scored),
            tuning=tables.tuning_table(scored),
            learning_curve=tables.curve_table(curve),
            record=_record(study, cases),
            folder=lab.cache,
            study=study,
            cases=cases,
            standings=groups,
            slots=slots,
            counts={"made": len(lab.done), "reused": len(lab.reused)},
            _scratch=scratch,
        )

    @property
    def trial(self) -> Trial:
        """With the log and the model, at the sweep's first point."""
        return self.cases[0].trial

    @property
    def caution(self) -> list[str]:
        """What the log fails to show, which a reader must know before any verdict."""
        trial = self.trial
        if not (cause := refusal_for(trial, trial.model)):
            return trial.model.account.support.warnings
        consequence = "So GP-NMPC holds its inputs in this study."
        if self.study.log:
            consequence += " The plant below is that same model, so no ranking says anything about the real process."
        return [f"This log cannot support a controller. {cause}", consequence]

    def summary(self) -> str:
        """The means, the verdicts, why runs failed, and how many runs there were."""
        lines = [repr(self), "", *(f"{each.title}: {each.headline()}" for each in self.standings[:MOST_PRINTED])]
        if len(self.failures):
            causes = self.failures[["controller", "failure"]].drop_duplicates().groupby("controller").head(3)
            lines += [f"{name} failed with {cause}" for name, cause in causes.itertuples(index=False)]
            lines.append("failures.csv tells where. Failed runs are cached too, and --retry-failed makes them again.")
        return "\n".join(
            [
                *self.caution,
                *lines,
                *self.trial.unmet_events(),
                "Runs: {made} made, and {reused} taken from the cache.".format(**self.counts),
            ]
        )

    def example(self, case: Case) -> Run | None:
        """The run of seed 0, unless it crashed."""
        frame = trajectory_in(self.folder / case.job(0, traced=True).name()).to_pandas()
        trial = case.trial
        return Run(trial.plant(0), frame.set_index(TIME), trial.objective, trial.constraints()) if len(frame) else None

    def save(self, folder: PathLike) -> Path | None:
        """Write the report, the tables, the figures, the trajectories and the model.

        Results that are already there move to `earlier/<number>`, which is then returned.
        """
        # Only the process that reports needs matplotlib.
        from gpmpc.study.report import render_report

        with delivered(Path(folder), written_in(Path(folder))) as delivery:
            draft = delivery.draft
            (draft / "report.html").write_text(render_report(self, draft / "figures"), encoding="utf-8")
            for name in TABLES:
                if len(table := getattr(self, name)):
                    write_csv(table, draft / f"{name}.csv")
                    if name in FOR_PAPERS:
                        write_latex(table, draft / "tables" / f"{name}.tex")
            self._join(draft / TRAJECTORIES)
            self.trial.model.save(draft / "model.gpmpc")
            if self.study.rules and not self.study.rules.path:
                self.trial.rules_with().save(draft / "rules.json")
            record = self.record | {
                "written": delivery.files(),
                "rows": {name: len(getattr(self, name)) for name in TABLES},
            }
            (draft / RECORD).write_text(json.dumps(record, indent=2, ensure_ascii=False), encoding="utf-8")
        return delivery.earlier

    def _join(self, path: Path) -> None:
        names = [case.job(seed, traced=True).name() for case in self.cases for seed in range(self.study.seeds)]
        join_trajectories(self.metrics[self._labels], [self.folder / name for name in names], path)

    def _trajectory_file(self) -> Path:
        path = self.folder / "joined" / f"{digest(self.record)[:32]}.parquet"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            self._join(path)
        return path


def _record(study: Study, cases: list[Case]) -> dict[str, Any]:
    settings, trials = plain(study.options("folder")), dict.fromkeys(case.trial for case in cases)
    sources = cases[0].trial.sources
    files = {name: sources.hashes[str(paths[0])] for name, paths in sources.places.items()}
    for log in filter(None, (trial.study.log for trial in trials)):
        files[log.path.name] = sources.hashes[str(located(log.path, study.folder))]
    if study.log:
        settings["log"]["path"] = study.log.path.name
    tuning_seeds = (study.tuning or TuningSettings()).seeds * any(case.tuning for case in cases)
    record = {
        "format": FORMAT,
        "version": VERSION,
        "finished": datetime.now(UTC).isoformat(),
        "study": settings,
        "seeds": {"first": 0, "count": study.seeds},
        "tuning_seeds": {"first": FIRST_SEED, "count": tuning_seeds},
        "versions": versions(),
        "files": files,
        "code": {name: value for name, value in sources.digests.items() if ":" in name},
        "logs": list(map(table_digest, {id(trial.log): trial.log for trial in trials}.values())),
    }
    return json.loads(json.dumps(record, default=_described), parse_constant=str)


def _described(value: Any) -> str:
    return str(value) if isinstance(value, Path) else f"<{getattr(value, '__qualname__', type(value).__name__)}>"
