"""A study with its model fitted: everything that one run needs."""

import math
import re
from dataclasses import dataclass, replace

import pandas as pd

from gpmpc.control.actuators import Bounds
from gpmpc.control.baselines import PI, Fixed
from gpmpc.control.chance import Chance
from gpmpc.control.nmpc import NMPC
from gpmpc.control.objective import Term, weighted_terms
from gpmpc.control.protocol import Controller
from gpmpc.data.signals import signal_values
from gpmpc.data.tables import read_table
from gpmpc.dynamics.identification import fit_dynamics
from gpmpc.dynamics.lagged import LaggedModel
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.validation import Validation, validate
from gpmpc.errors import SettingsError, require_known
from gpmpc.simulation.excitation import excite
from gpmpc.simulation.loop import simulate
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.registry import load_plant
from gpmpc.simulation.run import Run
from gpmpc.simulation.surrogate import plant_from_model
from gpmpc.study.settings import FixedSettings, NMPCSettings, PISettings, Study

HISTORY_ROWS = 100
"""How much of the log a controller sees before it takes over the log's model."""


@dataclass(frozen=True, eq=False)
class Trial:
    """The study, its log, and the model that was fitted on the first `training_rows` of that log."""

    study: Study
    log: pd.DataFrame
    training_rows: int
    model: LaggedModel

    @classmethod
    def prepare(cls, study: Study) -> "Trial":
        """Read or collect the log, and fit the model."""
        if study.log is not None:
            log = read_table(**study.log.options("holdout"))
            # The later rows drive the closed loop, so a flaw there should show before the fit.
            signal_values(log, study.model.inputs + study.model.disturbances)
            rows = round(len(log) * (1 - study.log.holdout))
        else:
            plant, rows = load_plant(str(study.plant)), study.excitation.rows
            scenario = study.scenarios[0] if study.scenarios else None
            # A third more is collected, to validate the model on.
            log = excite(plant, rows=rows + rows // 3, scenario=scenario, **study.excitation.options("rows"))
        return cls(study, log, rows, fit_dynamics(log.iloc[:rows], **study.model.options()))

    @property
    def objective(self) -> tuple[Term, ...]:
        """The terms, weighted once, so that every controller is given and judged by the same."""
        return weighted_terms([term.build() for term in self.study.control.objective], self.model)

    @property
    def constraints(self) -> tuple[Chance, ...]:
        """The limits on outputs."""
        return tuple(chance.build() for chance in self.study.control.constraints)

    @property
    def bounds(self) -> Bounds:
        """The study's bounds; where it gives none, the plant's, or for a log the range of the training rows."""
        given = self.study.control.bounds
        require_known(given, self.model.inputs.names, "input")
        own = {} if self.study.plant is None else load_plant(self.study.plant).bounds
        return self.model.inputs.ranges({**own, **given})

    def scenarios(self) -> list[str]:
        """Those of the study, or else the plant's first."""
        available = list(self.plant(0).scenarios)
        require_known(self.study.scenarios or (), available, "scenario")
        return self.study.scenarios or available[:1]

    def validate(self) -> Validation:
        """The model's forecasts of the rows after those that it was fitted on."""
        horizon = min(self.study.control.horizon or 20, max((len(self.log) - self.training_rows) // 2, 1))
        return validate(self.model, self.log, start=self.training_rows, horizon=horizon)

    def plant(self, seed: int) -> Plant:
        """The simulated plant, or for a log, this seed's draw from the model's posterior."""
        if self.study.plant is not None:
            return load_plant(self.study.plant)
        plant = plant_from_model(self.model.draw(seed), self._history, self.log.iloc[self.training_rows :], self.bounds)
        return replace(plant, units={"time": self.time_unit})

    @property
    def time_unit(self) -> str:
        """What the model's `dt` is counted in."""
        if self.study.plant is not None:
            return load_plant(self.study.plant).units.get("time", "")
        if isinstance(self.log.index, pd.DatetimeIndex):
            return "s"
        heading = self.log.index.name
        bracketed = re.search(r"[(\[](.+)[)\]]", str(heading))
        return bracketed[1] if bracketed else f"units of {heading}" if heading else "row"

    def controller(self, name: str) -> Controller:
        """A new controller of this name."""
        settings, inputs, control = self.study.controllers[name], self.model.inputs, self.study.control
        require_known(control.rate_limits, inputs.names, "input")
        match settings:
            case FixedSettings():
                return Fixed(self._held(settings.inputs))
            case PISettings():
                require_known([settings.output], self.plant(0).noise, "output")
                require_known([settings.input], inputs.names, "input")
                return PI(
                    **settings.options("kind", "hold"),
                    hold=self._held(settings.hold),
                    bounds=self.bounds[settings.input],
                    rate_limit=control.rate_limits.get(settings.input, math.inf),
                )
            case NMPCSettings():
                model: Model = self.model
                options, bounds = control.options("objective", "constraints", "bounds"), self.bounds
                if settings.kind == "oracle":
                    plant = self.plant(0)
                    model = plant.oracle_model(self.model.outputs.names)
                    # True equations have no bias to estimate, and inputs that the study leaves out stay put.
                    options["bias_gain"] = 0.0
                    bounds = {name: bounds.get(name, (value, value)) for name, value in plant.physics.inputs.items()}
                options |= settings.options("kind")
                return NMPC(model, objective=self.objective, constraints=self.constraints, bounds=bounds, **options)

    def run(self, name: str, scenario: str, seed: int) -> Run:
        """One controller in one scenario."""
        return simulate(
            self.plant(seed),
            self.controller(name),
            steps=self.study.steps,
            seed=seed,
            scenario=scenario,
            objective=self.objective,
            constraints=self.constraints,
            history=self._history if self.study.log else None,
            reveal=self.study.controllers[name].kind == "oracle",
        )

    @property
    def _history(self) -> pd.DataFrame:
        return self.log.iloc[: self.training_rows].iloc[-HISTORY_ROWS:]

    def _held(self, given: dict[str, float]) -> dict[str, float]:
        inputs, bounds = self.model.inputs, self.bounds
        require_known(given, inputs.names, "input")
        for name, value in given.items():
            if not bounds[name][0] <= value <= bounds[name][1]:
                raise SettingsError(
                    f"A controller holds {name!r} at {value}, outside its bounds {bounds[name]}. Change one."
                )
        means = zip(inputs.names, inputs.center.tolist(), strict=True)
        return {name: min(max(mean, bounds[name][0]), bounds[name][1]) for name, mean in means} | given
