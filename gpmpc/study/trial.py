"""A study with its model fitted: everything that one run needs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from gpmpc.control.actuators import Bounds, checked_bounds
from gpmpc.control.chance import Constraint, limits_in
from gpmpc.control.formulas import Formula, Quantity
from gpmpc.control.guidance import Guidance
from gpmpc.control.objective import Term, weighted_terms
from gpmpc.data.records import time_unit
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.validation import Validation
from gpmpc.errors import SettingsError, require_known
from gpmpc.rules.ruleset import Rules
from gpmpc.simulation.loop import simulate
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.run import Run
from gpmpc.simulation.surrogate import HISTORY_ROWS, plant_from_model
from gpmpc.study.controllers import build_controller
from gpmpc.study.holdout import validated
from gpmpc.study.provenance import table_digest, versions
from gpmpc.study.settings.controllers import ControllerSettings, OwnSettings
from gpmpc.study.settings.learning import RuleSettings, StructureSettings
from gpmpc.study.settings.paths import plain
from gpmpc.study.settings.scenarios import ScenarioSettings
from gpmpc.study.settings.study import Study
from gpmpc.study.sources import Sources
from gpmpc.study.spelling import with_true_names
from gpmpc.study.subjects import collected, model_options, own_plant, scenario_names, with_scenarios


def fit_options(study: Study, sources: Sources, structure: StructureSettings | None) -> dict[str, Any]:
    """The arguments of `fit_dynamics`, for the study's own model or for one of this structure."""
    options = model_options(study, sources)
    if structure is None:
        return options
    return {
        key: value for key, value in options.items() if key not in StructureSettings.model_fields
    } | structure.options()


def fitted(log: pd.DataFrame, options: dict[str, Any]) -> LearnedModel:
    """`fit_dynamics`, imported only by the process that fits."""
    from gpmpc.dynamics.fitting.identification import fit_dynamics

    return fit_dynamics(log, **options, progress=False)


@dataclass(frozen=True, eq=False)
class Trial:
    """The study, its log, and the model that was fitted on the first `training_rows` of that log.

    Attributes:
        reference: The trial whose model weighs the objective and, for a log, stands in for the plant. So trials with
            other models are judged alike.
        others: The models that single controllers asked for, by their structure.
        rule_sets: Likewise, those of the supervisors.
    """

    study: Study
    log: pd.DataFrame
    training_rows: int
    model: LearnedModel
    sources: Sources = field(default_factory=Sources)
    reference: "Trial | None" = None
    others: dict[str, LearnedModel] = field(default_factory=dict)
    rule_sets: dict[str, Rules] = field(default_factory=dict)

    @classmethod
    def prepare(cls, study: Study) -> "Trial":
        """Read or collect the log, and fit the model, all in this process."""
        study = with_true_names(study, sources := Sources.of(study))
        log, rows = collected(study, sources)
        return cls(study, log, rows, fitted(log.iloc[:rows], model_options(study, sources)), sources)

    def __getstate__(self) -> dict[str, Any]:
        # A user's plant is made anew from its file, wherever it is needed.
        return {name: value for name, value in vars(self).items() if name != "_plants"}

    @cached_property
    def identity(self) -> str:
        """A hash of all that every one of its runs depends on."""
        shared = {key: getattr(self.study, key) for key in ("plant", "steps", "model", "control", "files")}
        data = table_digest(self.log), self.training_rows, self.reference and self.reference.identity
        return self.sources.key([plain(shared), data, versions()])

    @cached_property
    def objective(self) -> tuple[Term, ...]:
        """The terms, weighted once, so that every controller is given and judged by the same."""
        return weighted_terms([term.build() for term in self.study.control.objective], self._judge.model)

    def constraints(self, risk: float | None = None, measure: str | None = None) -> tuple[Constraint, ...]:
        """The limits, with their own risks and measures or with these."""
        return tuple(each.build(risk=risk, measure=measure) for each in self.study.control.constraints)

    @cached_property
    def bounds(self) -> Bounds:
        """The study's bounds; where it gives none, the plant's, or for a log the range of the training rows."""
        given = self.study.control.bounds
        require_known(given, self.model.inputs.names, "input")
        own = {} if self.study.log else own_plant(self.study, self.sources).bounds
        return {
            name: checked_bounds(name, ends) for name, ends in self._judge.model.inputs.ranges({**own, **given}).items()
        }

    @property
    def training_log(self) -> pd.DataFrame:
        """The rows that the model was fitted on."""
        return self.log.iloc[: self.training_rows]

    def model_with(self, structure: StructureSettings | None) -> LearnedModel:
        """The study's own model, or one of this structure with the same signals."""
        if structure is None:
            return self.model
        if (key := structure.model_dump_json()) not in self.others:
            self.others[key] = fitted(self.training_log, fit_options(self.study, self.sources, structure))
        return self.others[key]

    def rules_with(self, settings: RuleSettings | None = None) -> Rules:
        """The study's own rules or these, from their file or from the training log."""
        if (settings := settings or self.study.rules) is None:
            raise SettingsError("The study has no [rules] table. Add one.")
        if (key := settings.model_dump_json()) in self.rule_sets:
            return self.rule_sets[key]
        # Importing scikit-learn takes a while, and the processes that only run need neither it nor the tree.
        from gpmpc.rules.induction import extract_rules

        if settings.path:
            return self.rule_sets.setdefault(key, Rules.load(self.sources.file(settings.path)))
        return self.rule_sets.setdefault(
            key, replace(extract_rules(self.training_log, **settings.options()), tree=None)
        )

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
        """Those to run."""
        return scenario_names(self.study, self.plant(0))

    def unmet_events(self) -> list[str]:
        """A warning for each of the study's scenarios in which something is to happen after the runs have ended."""
        end, defined = self.study.steps * self.plant(0).physics.dt, self.study.scenario
        return [
            f"The scenario {name} has an event at the time {latest:g}, but the runs end at {end:g}."
            for name in self.scenarios()
            if isinstance(own := defined.get(name), ScenarioSettings) and (latest := own.latest_event) >= end
        ]

    def validate(self) -> Validation:
        """The model's forecasts of the rows after those that it was fitted on."""
        return validated(self.model, self.log, self.training_rows, self.study.control.horizon or 20)

    def plant(self, seed: int) -> Plant:
        """The simulated plant, or for a log, this seed's draw from the model's posterior."""
        seed, judge, kept = seed if self.study.log else 0, self._judge, self._plants
        if seed in kept:
            return kept[seed]
        if self.study.log:
            later = judge.log.iloc[judge.training_rows :]
            plant = plant_from_model(judge.model.draw(seed), judge.history, later, self.bounds)
            plant = replace(plant, units={"time": time_unit(self.log)})
        else:
            plant = own_plant(self.study, self.sources)
        plant = with_scenarios(plant, self.study, self.sources)
        return plant if seed else kept.setdefault(0, plant)

    @property
    def history(self) -> pd.DataFrame:
        """The rows after which a log's model takes over."""
        return self.training_log.iloc[-HISTORY_ROWS:]

    def run(
        self,
        controller: ControllerSettings,
        scenario: str,
        seed: int,
        risk: float | None = None,
        steps: int | None = None,
        each_step: Callable[[], None] | None = None,
    ) -> Run:
        """One controller in one scenario, asked for the study's risks or for this one."""
        # gpmpc's controllers keep to the task's hard limits by themselves. A user's must not gain by ignoring them.
        enforced = isinstance(controller, OwnSettings)
        return simulate(
            self.plant(seed),
            build_controller(self, controller, risk, seed, scenario),
            steps=steps or self.study.steps,
            seed=seed,
            scenario=scenario,
            objective=self.objective,
            constraints=self.constraints(risk),
            bounds=self.bounds if enforced else None,
            rate_limits=self.study.control.rate_limits if enforced else None,
            history=self._judge.history if self.study.log else None,
            reveal=controller.kind == "oracle",
            each_step=each_step,
        )

    @cached_property
    def _plants(self) -> dict[int, Plant]:
        return {}

    @property
    def _judge(self) -> "Trial":
        return self.reference or self

    def _outputs_in(self, quantities: list[Quantity]) -> list[str]:
        named = {name for each in quantities for name in Formula.compile(each, self.model.signals.names).signals}
        return [name for name in self.model.outputs.names if name in named]
