"""What a study file may say."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from gpmpc.control.chance import Chance, Constraint, Joint
from gpmpc.control.objective import Maximize, Minimize, Move, Term, Track, Variance
from gpmpc.data.schema import Section
from gpmpc.rules.actions import Action

SWEPT_SEEDS = 5
"""The price of safety is measured on at most this many seeds."""

Ranges = dict[str, tuple[float, float]]
TERMS: dict[str, Any] = {term.__name__.lower(): term for term in (Track, Move, Maximize, Minimize, Variance)}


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
    scenario: str | None = None


class StructureSettings(Section):
    """The options of `fit_dynamics` that fix a model's structure."""

    kind: str | None = None
    order: PositiveInt | None = None
    gps: list[str] | None = None
    lags: PositiveInt | None = None
    delays: dict[str, NonNegativeInt] | None = None
    kernel: str | None = None
    max_basis: PositiveInt | None = None


class ModelSettings(StructureSettings):
    """The options of `fit_dynamics`."""

    outputs: list[str]
    inputs: list[str]
    disturbances: list[str] = []
    dt: float | None = None
    smoothing: PositiveInt | None = None
    clean: bool | None = None


class TermSettings(Section):
    """One objective term, such as `{ track = "depth", target = 10.0, weight = 1.0 }`."""

    track: str | None = None
    move: str | None = None
    maximize: str | None = None
    minimize: str | None = None
    variance: str | None = None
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
            raise ValueError("A term takes exactly one of track, move, maximize, minimize and variance.")
        if (self.track is None) != (self.target is None):
            raise ValueError("A track term needs a target, and no other term takes one.")
        ((kind, signal),) = kinds.items()
        return TERMS[kind](signal, **self.options(kind))


class ConstraintSettings(Section):
    """The options of `Chance`, or those of `Joint` with its members as `joint`."""

    signal: str | dict[str, float] | None = None
    lower: float | None = None
    upper: float | None = None
    risk: float | None = None
    measure: str | None = None
    joint: list["ConstraintSettings"] | None = None
    steps: PositiveInt | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.build()
        return self

    def build(self, *, risk: float | None = None, measure: str | None = None) -> Constraint:
        """The constraint itself, or the same with another risk or measure."""
        options: dict[str, Any] = self.options("joint") | ({"risk": risk} if risk else {})
        if self.joint is not None and set(options) <= {"risk", "steps"}:
            members: Any = [member.build(measure=measure) for member in self.joint]
            return Joint(members, **options)
        if self.joint is not None or self.signal is None or self.steps:
            raise ValueError("A constraint has a signal and its limits, or else joint = [...] with risk and steps.")
        options |= {"measure": measure} if measure else {}
        return Chance(**options)


class Tuning(Section):
    """The options of `NMPC` that one controller may set for itself."""

    horizon: PositiveInt | None = None
    blocks: list[PositiveInt] | dict[str, list[PositiveInt]] | None = None
    terminal_cost: bool | None = None
    propagation: str | None = None
    feedback_delay: PositiveInt | None = None
    lqr: bool | dict[str, float] | None = None
    calibration: str | list[float] | None = None
    bias_gain: float | None = None
    forgetting: float | None = None
    solver: str | None = None
    time_budget: PositiveFloat | None = None


class ControlSettings(Tuning):
    """The task that every controller is judged on, and the tuning that the NMPCs share."""

    objective: list[TermSettings]
    constraints: list[ConstraintSettings] = []
    bounds: Ranges = {}
    rate_limits: dict[str, float] = {}


class RuleSettings(Section):
    """The options of `extract_rules` for the study's log, or the `path` of saved rules."""

    path: Path | None = None
    target: str | None = None
    inputs: list[str] | None = None
    max_splits: PositiveInt | None = None
    cost: float | list[list[float]] | None = None
    event: int | str | None = None
    above: float | None = None
    below: float | None = None
    ahead: NonNegativeInt | None = None
    min_parent: PositiveInt | None = None
    min_leaf: PositiveInt | None = None
    holdout: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.options()) > 1 if self.path else self.target is None:
            raise ValueError("Give a target with the options of extract_rules, or else a path alone.")
        return self


class ActionSettings(Section):
    """The options of `Action`. `inf` leaves a side of a limit as it is."""

    alarm: str | None = None
    targets: dict[str, float] | None = None
    limits: Ranges = {}
    override: dict[str, float] | None = None
    avoid: bool | None = None
    priority: float | None = None

    def build(self) -> Action:
        """The action itself."""
        limits: Any = {name: [None if math.isinf(end) else end for end in ends] for name, ends in self.limits.items()}
        return Action(**self.options("limits"), limits=limits)


class SupervisorSettings(Section):
    """The options of `Supervisor`: one `action` for every alarm rule, or `actions` by the rules' names."""

    rules: RuleSettings | None = None
    action: ActionSettings | None = None
    actions: dict[str, ActionSettings] | None = None
    authority: Ranges | None = None
    smoothing: float | None = None
    hysteresis: dict[str, float] | None = None
    delay: NonNegativeInt | None = None
    dwell: PositiveInt | None = None
    fallback: str | None = None
    clearance: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.action and self.actions:
            raise ValueError("Give action for every alarm rule, or actions by name, and not both.")
        return self


class Retunable(Section):
    """A controller, which may be supervised, and may have other settings in some scenarios."""

    supervisor: SupervisorSettings | None = None
    retuned: dict[str, dict[str, Any]] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for scenario in self.retuned or ():
            self.within(scenario)
        return self

    def within(self, scenario: str) -> Self:
        """The settings for this scenario."""
        changes = (self.retuned or {}).get(scenario, {})
        return self.model_validate(self.options("retuned") | changes)


class NMPCSettings(Tuning, Retunable):
    """An NMPC on the fitted model, or on the plant's true equations and state.

    Attributes:
        measure: Of risk, in place of each limit's own.
        extra_objective: Terms that it plans with, but is not judged on.
        guidance: Whether to derive it from the model, or the file that holds it.
        model: Options of `fit_dynamics` for a model of its own, such as a linear one. It is fitted on the same log.
    """

    kind: Literal["gp-nmpc", "oracle"]
    measure: str | None = None
    extra_objective: list[TermSettings] = []
    guidance: bool | Path = False
    model: StructureSettings | None = None


class FixedSettings(Retunable):
    """Constant inputs. One that is left out stays at its mean in the training log."""

    kind: Literal["fixed"]
    inputs: dict[str, float] = {}


class PISettings(Retunable):
    """The options of `PI`."""

    kind: Literal["pi"]
    output: str
    input: str
    target: float
    proportional: float = 0.0
    integral: float
    hold: dict[str, float] = {}
    feedforward: dict[str, float] = {}


class SeekingSettings(Retunable):
    """The options of `ExtremumSeeking`."""

    kind: Literal["extremum-seeking"]
    output: str
    input: str
    amplitude: float
    period: int
    gain: float
    lag: float | None = None
    hold: dict[str, float] = {}


class OperatorSettings(Retunable):
    """The plant's own operator, with any of its `habits` changed."""

    kind: Literal["operator"]
    habits: dict[str, float] = {}


ControllerSettings = Annotated[
    NMPCSettings | FixedSettings | PISettings | SeekingSettings | OperatorSettings, Field(discriminator="kind")
]


class VerdictSettings(Section):
    """The metric that the report compares controllers by, and the gap below which two are tied."""

    metric: str = "cost"
    better: Literal["lower", "higher"] = "lower"
    tie: float = Field(default=0.0, ge=0)


class Study(Section):
    """A whole study: a plant or a log, the model to fit, the task, and the controllers to compare.

    Attributes:
        rules: For the supervisors that have none of their own.
        risks: The first GP-NMPC is also run at each of these, to show the price of safety.
        folder: Where the files that it names lie.
    """

    title: str = "Study"
    plant: str | None = None
    log: LogSettings | None = None
    scenarios: list[str] | None = Field(None, min_length=1)
    steps: int = Field(300, ge=2)
    seeds: PositiveInt = 3
    excitation: ExcitationSettings = ExcitationSettings()
    model: ModelSettings
    control: ControlSettings
    rules: RuleSettings | None = None
    controllers: dict[str, ControllerSettings] = Field(
        {"fixed": FixedSettings(kind="fixed"), "gp-nmpc": NMPCSettings(kind="gp-nmpc")}, min_length=1
    )
    verdict: VerdictSettings = VerdictSettings()
    risks: list[Annotated[float, Field(gt=0, lt=1)]] = [0.01, 0.05, 0.1, 0.2]
    folder: Path = Field(Path(), exclude=True)

    @property
    def ours(self) -> str | None:
        """The first GP-NMPC."""
        return next((name for name, settings in self.controllers.items() if settings.kind == "gp-nmpc"), None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.plant is None) == (self.log is None):
            raise ValueError('Give either plant = "name" or a [log] table, and not both.')
        if self.log and "excitation" in self.model_fields_set:
            raise ValueError("Only a simulated plant can be excited. Remove the [excitation] table.")
        if self.log and any(settings.kind == "oracle" for settings in self.controllers.values()):
            raise ValueError("An oracle needs true equations, which a log does not have. Remove that controller.")
        for name, own in self.controllers.items():
            if own.supervisor and not (own.supervisor.rules or self.rules):
                raise ValueError(f"The supervisor of {name!r} has no rules. Add a [rules] table.")
        if self.verdict.metric.endswith("violation_rate") and not self.control.constraints:
            raise ValueError("The verdict counts violations, but there is no constraint. Choose another metric.")
        if self.scenarios and len(set(self.scenarios)) < len(self.scenarios):
            raise ValueError("A scenario is listed twice. List it once.")
        return self
