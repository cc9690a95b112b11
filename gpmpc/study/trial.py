"""A study with its model fitted: everything that one run needs."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from gpmpc.control.actuators import Bounds
from gpmpc.control.chance import Constraint, limits_in
from gpmpc.control.formulas import Formula, Quantity
from gpmpc.control.guidance import Guidance
from gpmpc.control.objective import Term, weighted_terms
from gpmpc.data.records import time_unit
from gpmpc.data.tables import read_table
from gpmpc.dynamics.fitting.identification import fit_dynamics
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.validation import Validation
from gpmpc.errors import SettingsError, require_known
from gpmpc.progress import Progress
from gpmpc.rules.ruleset import Rules
from gpmpc.simulation.excitation import excite
from gpmpc.simulation.loop import simulate
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.registry import load_plant
from gpmpc.simulation.run import Run
from gpmpc.simulation.surrogate import HISTORY_ROWS, plant_from_model
from gpmpc.study.controllers import build_controller
from gpmpc.study.holdout import training_rows, validated
from gpmpc.study.settings import RuleSettings, StructureSettings, Study


@dataclass(frozen=True, eq=False)
class Trial:
    """The study, its log, and the model that was fitted on the first `training_rows` of that log.

    Attributes:
        tuned: The back-offs that were tuned by Monte Carlo, by a controller's settings and risk.
        others: The models that single controllers asked for, by their structure.
        rule_sets: Likewise, those of the supervisors.
    """

    study: Study
    log: pd.DataFrame
    training_rows: int
    model: LearnedModel
    tuned: dict[tuple[str, float | None], list[float]] = field(default_factory=dict)
    others: dict[str, LearnedModel] = field(default_factory=dict)
    rule_sets: dict[str, Rules] = field(default_factory=dict)

    @classmethod
    def prepare(cls, study: Study, progress: Progress | bool = False) -> "Trial":
        """Read or collect the log, and fit the model."""
        if study.log is not None:
            log = read_table(**study.log.options("holdout"))
            rows = training_rows(len(log), study.log.holdout)
        else:
            plant, rows = load_plant(str(study.plant)), study.excitation.rows
            options = study.excitation.options("rows")
            options.setdefault("scenario", study.scenarios[0] if study.scenarios else None)
            # A third more is collected, to validate the model on.
            log = excite(plant, rows=rows + rows // 3, **options)
        return cls(study, log, rows, fit_dynamics(log.iloc[:rows], **study.model.options(), progress=progress))

    @property
    def objective(self) -> tuple[Term, ...]:
        """The terms, weighted once, so that every controller is given and judged by the same."""
        return weighted_terms([term.build() for term in self.study.control.objective], self.model)

    def constraints(self, risk: float | None = None, measure: str | None = None) -> tuple[Constraint, ...]:
        """The limits, with their own risks and measures or with these."""
        return tuple(each.build(risk=risk, measure=measure) for each in self.study.control.constraints)

    @property
    def bounds(self) -> Bounds:
        """The study's bounds; where it gives none, the plant's, or for a log the range of the training rows."""
        given = self.study.control.bounds
        require_known(given, self.model.inputs.names, "input")
        own = {} if self.study.plant is None else load_plant(self.study.plant).bounds
        return self.model.inputs.ranges({**own, **given})

    @property
    def training_log(self) -> pd.DataFrame:
        """The rows that the model was fitted on."""
        return self.log.iloc[: self.training_rows]

    def model_with(self, structure: StructureSettings | None) -> LearnedModel:
        """The study's own model, or one of this structure with the same signals."""
        if structure is None:
            return self.model
        if (key := structure.model_dump_json()) not in self.others:
            shared = self.study.model.options(*StructureSettings.model_fields)
            self.others[key] = fit_dynamics(self.training_log, **shared, **structure.options(), progress=False)
        return self.others[key]

    def rules_with(self, settings: RuleSettings | None = None) -> Rules:
        """The study's own rules or these, from their file or from the training log."""
        # Importing scikit-learn takes a while, and few studies need it.
        from gpmpc.rules.induction import extract_rules

        if (settings := settings or self.study.rules) is None:
            raise SettingsError("The study has no [rules] table. Add one.")
        if (key := settings.model_dump_json()) not in self.rule_sets:
            path = settings.path and self.study.folder / settings.path
            self.rule_sets[key] = Rules.load(path) if path else extract_rules(self.training_log, **settings.options())
        return self.rule_sets[key]

    @cached_property
    def _guided(self) -> tuple[pd.DataFrame, Guidance]:
        """On the outputs that the task names, over its horizon and within its bounds."""
        # Importing SALib takes a while, and few studies need it.
        from gpmpc.explain.advice import advise
        from gpmpc.explain.analysis import Analysis

        limited, horizon = [each.signal for each in limits_in(self.constraints())], self.study.control.horizon or 20
        outputs = self._outputs_in(limited + [term.signal for term in self.objective])
        analysis = Analysis.run(self.model, self.training_log, outputs=outputs, horizon=horizon, bounds=self.bounds)
        return analysis.influences, advise(analysis, self._outputs_in(limited))

    @property
    def influences(self) -> pd.DataFrame:
        """The evidence behind the `guidance`."""
        return self._guided[0]

    @property
    def guidance(self) -> Guidance:
        """For the study's task."""
        return self._guided[1]

    def scenarios(self) -> list[str]:
        """Those of the study, or else the plant's first."""
        available = list(self.plant(0).scenarios)
        retuned = [name for settings in self.study.controllers.values() for name in settings.retuned or ()]
        require_known([*(self.study.scenarios or ()), *retuned], available, "scenario")
        return self.study.scenarios or available[:1]

    def first_alike(self, name: str, scenario: str) -> str:
        """The first scenario that is the same to this controller. An oracle, the dearest to run, waits for no assay."""
        settings, plant = self.study.controllers[name], self.plant(0)
        if settings.kind != "oracle" or settings.retuned:
            return scenario
        seen = {each: replace(plant.scenario(each), assays={}) for each in self.scenarios()}
        return next(each for each in seen if seen[each] == seen[scenario])

    def validate(self) -> Validation:
        """The model's forecasts of the rows after those that it was fitted on."""
        return validated(self.model, self.log, self.training_rows, self.study.control.horizon or 20)

    def plant(self, seed: int) -> Plant:
        """The simulated plant, or for a log, this seed's draw from the model's posterior."""
        if self.study.plant is not None:
            return load_plant(self.study.plant)
        plant = plant_from_model(self.model.draw(seed), self._history, self.log.iloc[self.training_rows :], self.bounds)
        return replace(plant, units={"time": time_unit(self.log)})

    def run(self, name: str, scenario: str, seed: int, risk: float | None = None) -> Run:
        """One controller in one scenario, asked for the study's risks or for this one."""
        return simulate(
            self.plant(seed),
            build_controller(self, name, scenario, risk, seed),
            steps=self.study.steps,
            seed=seed,
            scenario=scenario,
            objective=self.objective,
            constraints=self.constraints(risk),
            history=self._history if self.study.log else None,
            reveal=self.study.controllers[name].kind == "oracle",
        )

    @property
    def _history(self) -> pd.DataFrame:
        return self.training_log.iloc[-HISTORY_ROWS:]

    def _outputs_in(self, quantities: list[Quantity]) -> list[str]:
        named = {name for each in quantities for name in Formula.compile(each, self.model.signals.names).signals}
        return [name for name in self.model.outputs.names if name in named]
