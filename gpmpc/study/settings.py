"""What a study file may say."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from gpmpc.control.chance import Chance
from gpmpc.control.objective import Maximize, Minimize, Move, Term, Track
from gpmpc.errors import unknown

Ranges = dict[str, tuple[float, float]]


class Section(BaseModel):
    """A table of a study file. Options left out keep the default of the function that they are passed to."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown(key, cls.model_fields, "key"))
        return given

    def options(self, *without: str) -> dict[str, Any]:
        """The keys that have a value, as keyword arguments."""
        return {key: value for key, value in self if value is not None and key not in without}


class LogSettings(Section):
    """A user's log, and the options of `read_table`."""

    path: Path
    holdout: float = Field(0.25, gt=0, lt=1)
    time: str | Literal[False] | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    header: Literal[False] | PositiveInt | None = None
    sheet: str | None = None
    encoding: str | None = None


class ExcitationSettings(Section):
    """The options of `excite`. The seed lies far from those that are scored."""

    rows: PositiveInt = 1000
    seed: NonNegativeInt = 1_000_000
    signal: str | None = None
    hold: tuple[PositiveInt, PositiveInt] | None = None
    ranges: Ranges | None = None


class ModelSettings(Section):
    """The options of `fit_dynamics`."""

    outputs: list[str]
    inputs: list[str]
    disturbances: list[str] = []
    kind: str | None = None
    order: PositiveInt | None = None
    gps: list[str] | None = None
    lags: PositiveInt | None = None
    delays: dict[str, NonNegativeInt] | None = None
    kernel: str | None = None
    max_basis: PositiveInt | None = None
    dt: float | None = None
    smoothing: PositiveInt | None = None
    clean: bool | None = None


class TermSettings(Section):
    """One objective term, such as `{ track = "depth", target = 10.0, weight = 1.0 }`."""

    track: str | None = None
    move: str | None = None
    maximize: str | None = None
    minimize: str | None = None
    target: float | None = None
    weight: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.build()
        return self

    def build(self) -> Term:
        """The term itself."""
        kinds = self.options("target", "weight")
        if len(kinds) != 1:
            raise ValueError("A term takes exactly one of track, move, maximize and minimize.")
        if (self.track is None) != (self.target is None):
            raise ValueError("A track term needs a target, and no other term takes one.")
        ((kind, signal),) = kinds.items()
        term: Any = {"track": Track, "move": Move, "maximize": Maximize, "minimize": Minimize}[kind]
        return term(signal, **self.options(kind))


class ChanceSettings(Section):
    """The options of `Chance`."""

    signal: str
    lower: float | None = None
    upper: float | None = None
    risk: float | None = None
    adapt: bool | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.build()
        return self

    def build(self) -> Chance:
        """The constraint itself."""
        return Chance(**self.options())


class Tuning(Section):
    """The options of `NMPC` that one controller may set for itself."""

    horizon: PositiveInt | None = None
    blocks: list[PositiveInt] | dict[str, list[PositiveInt]] | None = None
    terminal_cost: bool | None = None
    feedback_delay: PositiveInt | None = None
    bias_gain: float | None = None
    forgetting: float | None = None
    solver: str | None = None


class ControlSettings(Tuning):
    """The task that every controller is judged on, and the tuning that the NMPCs share."""

    objective: list[TermSettings]
    constraints: list[ChanceSettings] = []
    bounds: Ranges = {}
    rate_limits: dict[str, float] = {}


class NMPCSettings(Tuning):
    """An NMPC on the fitted model, or on the plant's true equations and state."""

    kind: Literal["gp-nmpc", "oracle"]


class FixedSettings(Section):
    """Constant inputs. One that is left out stays at its mean in the training log."""

    kind: Literal["fixed"]
    inputs: dict[str, float] = {}


class PISettings(Section):
    """The options of `PI`."""

    kind: Literal["pi"]
    output: str
    input: str
    target: float
    proportional: float = 0.0
    integral: float
    hold: dict[str, float] = {}


ControllerSettings = Annotated[NMPCSettings | FixedSettings | PISettings, Field(discriminator="kind")]


class VerdictSettings(Section):
    """The metric that the report compares controllers by, and the gap below which two are tied."""

    metric: str = "cost"
    better: Literal["lower", "higher"] = "lower"
    tie: float = Field(default=0.0, ge=0)


class Study(Section):
    """A whole study: a plant or a log, the model to fit, the task, and the controllers to compare."""

    title: str = "Study"
    plant: str | None = None
    log: LogSettings | None = None
    scenarios: list[str] | None = Field(None, min_length=1)
    steps: int = Field(300, ge=2)
    seeds: PositiveInt = 3
    excitation: ExcitationSettings = ExcitationSettings()
    model: ModelSettings
    control: ControlSettings
    controllers: dict[str, ControllerSettings] = Field(
        {"fixed": FixedSettings(kind="fixed"), "gp-nmpc": NMPCSettings(kind="gp-nmpc")}, min_length=1
    )
    verdict: VerdictSettings = VerdictSettings()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.plant is None) == (self.log is None):
            raise ValueError('Give either plant = "name" or a [log] table, and not both.')
        if self.log and "excitation" in self.model_fields_set:
            raise ValueError("Only a simulated plant can be excited. Remove the [excitation] table.")
        if self.log and any(settings.kind == "oracle" for settings in self.controllers.values()):
            raise ValueError("An oracle needs true equations, which a log does not have. Remove that controller.")
        if self.verdict.metric.endswith("violation_rate") and not self.control.constraints:
            raise ValueError("The verdict counts violations, but there is no constraint. Choose another metric.")
        if self.scenarios and len(set(self.scenarios)) < len(self.scenarios):
            raise ValueError("A scenario is listed twice. List it once.")
        return self
