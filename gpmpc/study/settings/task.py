"""The task that a study sets every controller."""

from collections.abc import Collection
from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from gpmpc.control.chance import Chance, Constraint, Joint
from gpmpc.control.objective import Maximize, Minimize, Move, Term, Track, Variance
from gpmpc.data.schema import Section
from gpmpc.data.sensors import Sensor, Sensors
from gpmpc.limits import HORIZON

Ranges = dict[str, tuple[float, float]]
TERMS: dict[str, Any] = {term.__name__.lower(): term for term in (Track, Move, Maximize, Minimize, Variance)}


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


class NMPCOptions(Section):
    """The options of `NMPC` that one controller may set for itself."""

    horizon: int | None = Field(None, ge=1, le=HORIZON.most)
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


class SensorSettings(Section):
    """The options of `Sensor`."""

    range: tuple[float, float] | None = None
    resolution: float | None = None
    codes: list[float] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        Sensor(**self.options())
        return self


class ControlSettings(NMPCOptions):
    """The task that every controller is judged on, and the tuning that the NMPCs share."""

    objective: list[TermSettings]
    constraints: list[ConstraintSettings] = []
    bounds: Ranges = {}
    rate_limits: dict[str, float] = {}
    sensors: bool | dict[str, SensorSettings] | None = None

    def sensors_of(self, signals: Collection[str]) -> Sensors:
        """The `sensors` option for a fit or a controller that reads these signals."""
        if not isinstance(self.sensors, dict):
            return self.sensors is not False
        return {name: Sensor(**own.options()) for name, own in self.sensors.items() if name in signals}
