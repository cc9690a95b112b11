"""A whole study."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, WrapValidator, field_validator, model_validator

from gpmpc.data.schema import Section, problems_in
from gpmpc.errors import SettingsError, require_known
from gpmpc.limits import STEPS, SWEEP
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.scenarios import Scenario
from gpmpc.study.settings.controllers import BASELINES, ControllerSettings, OwnSettings
from gpmpc.study.settings.learning import ExcitationSettings, LogSettings, ModelSettings, RuleSettings
from gpmpc.study.settings.paths import changed, flattened
from gpmpc.study.settings.scenarios import ScenarioSettings
from gpmpc.study.settings.task import ControlSettings

DEFAULT_CONTROLLERS = {"fixed": {"kind": "fixed"}, "gp-nmpc": {"kind": "gp-nmpc"}}
UNSWEPT = ("title", "seeds", "scenarios", "sweep", "verdict", "risks", "learning_curve", "timeout", "folder", "plant")


def _or_ready(given: Any, validate: Callable[[Any], Any]) -> Any:
    return given if isinstance(given, Scenario) else validate(given)


class VerdictSettings(Section):
    """The metric that ranks and tunes the controllers, the gap below which two are tied, and whom to tell of."""

    metric: str = "cost"
    better: Literal["lower", "higher"] = "lower"
    tie: float = Field(default=0.0, ge=0)
    subject: str | None = None

    @property
    def sign(self) -> int:
        """Times the metric, it gives a loss."""
        return 1 if self.better == "lower" else -1


class TuningSettings(Section):
    """What each controller may spend in each scenario: so many trials of settings, each on so many seeds."""

    trials: PositiveInt = 40
    seeds: int = Field(default=3, ge=1, le=1000)


class CurveSettings(Section):
    """Each number of `rows` is collected, fitted and run anew in each of the `repeats`."""

    rows: list[PositiveInt] = Field(min_length=1)
    repeats: PositiveInt = 5


class Study(Section):
    """A plant or a log, the model to fit, the task, and the controllers to compare. Tables are given as dicts.

    Attributes:
        plant: An installed plant's name, `file.py:object`, or a `Plant`.
        scenarios: The names of those to run. By default those that `scenario` defines, or else the plant's first.
        baselines: Adds `pid`, `linear-mpc`, `mean-only` and `oracle` to the controllers, and tunes all.
        rules: For the supervisors that have none of their own.
        risks: The first GP-NMPC is also run at each of these, to show the price of safety.
        sweep: By a setting's path, its values. The study is run at every combination.
        timeout: In seconds. A run fails if one step takes longer.
        files: Those that a user's code reads. They go to a cluster's workers, and a change in one is noticed.
        folder: Where the files that it names lie.
    """

    title: str = "Study"
    plant: Any = None
    log: LogSettings | None = None
    scenarios: list[str] | None = Field(None, min_length=1)
    scenario: dict[str, Annotated[ScenarioSettings, WrapValidator(_or_ready)]] = {}
    steps: int = Field(300, ge=2, le=STEPS.most)
    seeds: PositiveInt = 3
    excitation: ExcitationSettings = ExcitationSettings()
    model: ModelSettings = ModelSettings()
    control: ControlSettings
    rules: RuleSettings | None = None
    baselines: bool = False
    controllers: dict[str, ControllerSettings] = Field(min_length=1)
    tuning: TuningSettings | None = None
    verdict: VerdictSettings = VerdictSettings()
    risks: list[Annotated[float, Field(gt=0, lt=1)]] = [0.01, 0.05, 0.1, 0.2]
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    learning_curve: CurveSettings | None = None
    timeout: PositiveFloat = Field(30.0, allow_inf_nan=False)
    files: list[Path] = []
    folder: Path = Path()

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise SettingsError("\n  ".join(["The study cannot be run:", *problems_in(error)])) from None

    @property
    def ours(self) -> str | None:
        """The first GP-NMPC."""
        return next((name for name, settings in self.controllers.items() if settings.kind == "gp-nmpc"), None)

    @property
    def subject(self) -> str:
        """The controller that the verdicts tell of: the user's own, or else the first GP-NMPC."""
        own = (name for name, settings in self.controllers.items() if isinstance(settings, OwnSettings))
        return self.verdict.subject or next(own, self.ours) or next(iter(self.controllers))

    @property
    def runs(self) -> int:
        """How many are scored, at most."""
        scenarios = len(self.scenarios or self.scenario) or 1
        lessons = self.learning_curve.repeats * len(self.learning_curve.rows) if self.learning_curve else 0
        return len(self.controllers) * (self.seeds * scenarios * math.prod(map(len, self.sweep.values())) + lessons)

    def variants(self) -> Iterator[tuple[dict[str, Any], "Study"]]:
        """Each combination of the swept values, and the study with those."""
        if not self.sweep:
            yield {}, self
            return
        for values in product(*self.sweep.values()):
            point = dict(zip(self.sweep, values, strict=True))
            yield point, changed(self, {"sweep": {}, **point})

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: Any) -> Any:
        controllers = given.get("controllers", DEFAULT_CONTROLLERS)
        if not isinstance(controllers, dict):
            return given
        controllers = {
            name: own if isinstance(own, dict | Section) else {"kind": own} for name, own in controllers.items()
        }
        if given.get("baselines") is not True:
            return given | {"controllers": controllers}
        added = {name: own for name, own in BASELINES.items() if not (name == "oracle" and given.get("log"))}
        return {"tuning": {}} | given | {"controllers": controllers | added | controllers}

    @field_validator("sweep", mode="before")
    @classmethod
    def _flatten(cls, given: Any) -> Any:
        return flattened(given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.plant is None) == (self.log is None):
            raise ValueError('Give either plant = "name" or a [log] table, and not both.')
        if not (self.log or isinstance(self.plant, str | Plant)):
            raise ValueError(f'plant is {self.plant!r}. Give a name, "file.py:object" or a Plant.')
        if self.log and self.excitation != ExcitationSettings():
            raise ValueError("Only a simulated plant can be excited. Remove the [excitation] table.")
        if self.log and not (self.model.outputs and self.model.inputs):
            raise ValueError("A log does not say which signals are which. Give model.outputs and model.inputs.")
        for name, own in self.controllers.items():
            if self.log and own.kind == "oracle":
                raise ValueError("An oracle needs true equations, which a log does not have. Remove that controller.")
            if own.supervisor and not (own.supervisor.rules or self.rules):
                raise ValueError(f"The supervisor of {name!r} has no rules. Add a [rules] table.")
        if self.verdict.metric.endswith("violation_rate") and not self.control.constraints:
            raise ValueError("The verdict counts violations, but there is no constraint. Choose another metric.")
        if self.scenarios and len(set(self.scenarios)) < len(self.scenarios):
            raise ValueError("A scenario is listed twice. List it once.")
        require_known([self.subject], self.controllers, "controller as the verdict's subject,")
        SWEEP.require(math.prod(map(len, self.sweep.values())))
        for path, values in self.sweep.items():
            self._check_sweep(path, values)
        return self

    def _check_sweep(self, path: str, values: list[Any]) -> None:
        if path.partition(".")[0] in UNSWEPT or path in ("controllers", "baselines"):
            raise ValueError(f"The sweep names {path}, which is the same throughout a study. Run one study for each.")
        if any(values.count(value) > 1 for value in values):
            raise ValueError(f"The sweep of {path} has a value twice. List it once.")
        for value in values:
            try:
                changed(self, {"sweep": {}, path: value})
            except ValueError as error:
                causes = problems_in(error) if isinstance(error, ValidationError) else [str(error)]
                raise ValueError(
                    f"The sweep cannot set {path} to {value!r}. {causes[0].splitlines()[-1].strip()}"
                ) from None
