"""The controllers that a study may name."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Discriminator,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from gpmpc.data.schema import Section
from gpmpc.rules.actions import Action
from gpmpc.study.settings.learning import RuleSettings, StructureSettings
from gpmpc.study.settings.task import NMPCOptions, Ranges, TermSettings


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
    """A controller, which may be supervised, and may have other settings in some scenarios.

    Attributes:
        tune: Whether to search for its usual settings, or (lower, upper) for each setting to search for.
    """

    tune: bool | dict[str, tuple[int | float, int | float]] | None = None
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


class NMPCSettings(NMPCOptions, Retunable):
    """An NMPC on the fitted model, or on the plant's true equations and state.

    Attributes:
        measure: Of risk, in place of each limit's own.
        extra_objective: Terms that it plans with, but is not judged on.
        guidance: Whether to derive it from the model, or the file that holds it.
        model: Options of `fit_dynamics` for a model of its own, such as a linear one. It is fitted on the same log.
        move_scale: Multiplies the weights of the moves in its plans. It is still judged by the task's.
        margins: For each limit, how far inside it the controller aims.
    """

    kind: Literal["gp-nmpc", "oracle"]
    measure: str | None = None
    extra_objective: list[TermSettings] = []
    guidance: bool | Path = False
    model: StructureSettings | None = None
    move_scale: PositiveFloat | None = None
    margins: list[float] | None = None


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


class LoopSettings(Section):
    """The options of `Loop`. What is left out is derived from the model, and then tuned."""

    output: str
    input: str
    side: Literal["lower", "upper"] | None = None
    target: float | None = None
    gain: float | None = None
    integral_time: float | None = None
    derivative_time: NonNegativeFloat | None = None


class PIDSettings(Retunable):
    """The options of `PID`. Without `loops`, there is one for each tracked output and each limit."""

    kind: Literal["pid"]
    loops: list[LoopSettings] | None = None
    hold: dict[str, float] = {}


class OwnSettings(Retunable):
    """A user's controller: `file.py:object`, `module:object`, or in Python the object itself."""

    kind: Any
    arguments: dict[str, Any] = {}


def _tag(given: Any) -> str | None:
    kind = given.get("kind") if isinstance(given, dict) else given.kind
    if isinstance(kind, str) and ":" not in kind:
        return kind
    return OWN if callable(kind) or hasattr(kind, "step") or isinstance(kind, str) else None


OWN = "file.py:object"
ControllerSettings = Annotated[
    Annotated[NMPCSettings, Tag("gp-nmpc")]
    | Annotated[NMPCSettings, Tag("oracle")]
    | Annotated[FixedSettings, Tag("fixed")]
    | Annotated[PISettings, Tag("pi")]
    | Annotated[PIDSettings, Tag("pid")]
    | Annotated[SeekingSettings, Tag("extremum-seeking")]
    | Annotated[OperatorSettings, Tag("operator")]
    | Annotated[OwnSettings, Tag(OWN)],
    Discriminator(_tag),
]

BASELINES: dict[str, dict[str, Any]] = {
    "pid": {"kind": "pid"},
    "linear-mpc": {"kind": "gp-nmpc", "model": {"kind": "linear"}},
    "mean-only": {"kind": "gp-nmpc", "propagation": "mean"},
    "oracle": {"kind": "oracle"},
}
