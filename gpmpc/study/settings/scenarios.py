"""The scenarios that a study may define."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from gpmpc.data.schema import Section
from gpmpc.simulation.faults import Fault
from gpmpc.simulation.scenarios import Assay, Course, Drift, Ramp, Scenario, Steps

Replayer = Callable[[Path, str], Course]
"""From a log and one of its columns, to that column's course."""


class CourseSettings(Section):
    """A number, `Steps`, a `Ramp`, a `Drift`, or a `column` to `replay` from a log."""

    first: float | None = None
    changes: list[tuple[float, float]] | None = None
    last: float | None = None
    start: float | None = None
    end: float | None = None
    mean: float | None = None
    std: NonNegativeFloat | None = None
    time_constant: NonNegativeFloat | None = None
    replay: Path | None = None
    column: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _take_a_number(cls, given: Any) -> Any:
        return {"first": given} if isinstance(given, int | float) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.build("", lambda *_: Steps(0.0, {}))
        return self

    def build(self, signal: str, replayed: Replayer) -> Course:
        """The course itself."""
        given = self.options()
        if self.replay and set(given) <= {"replay", "column"}:
            return replayed(self.replay, self.column or signal)
        if self.first is not None and set(given) <= {"first", "changes"}:
            return Steps(self.first, dict(self.changes or ()))
        if set(given) == {"first", "last", "start", "end"}:
            return Ramp(**given)
        if set(given) == {"mean", "std", "time_constant"}:
            return Drift(**given)
        raise ValueError(
            "A course is a number, { first, changes }, { first, last, start, end }, { mean, std, time_constant } or "
            "{ replay, column }."
        )


class AssaySettings(Section):
    """The options of `Assay`."""

    period: PositiveFloat
    delay: NonNegativeFloat = 0.0


class FaultSettings(Section):
    """The options of `Fault`."""

    signal: str
    kind: str
    size: float | None = None
    start: float = 0.0
    end: float = math.inf

    @model_validator(mode="after")
    def _check(self) -> Self:
        Fault(**self.options())
        return self


class ScenarioSettings(Section):
    """The options of `Scenario`, laid over the plant's scenario `base`, or over its nominal conditions."""

    base: str | None = None
    disturbances: dict[str, CourseSettings] = {}
    targets: dict[str, CourseSettings] = {}
    input_gains: dict[str, CourseSettings] = {}
    parameters: dict[str, float] = {}
    noise_scale: NonNegativeFloat | None = None
    noise_dof: float | None = None
    assays: dict[str, AssaySettings] = {}
    faults: list[FaultSettings] = []

    @property
    def latest_event(self) -> float:
        """When its last step, ramp or fault begins."""
        courses = [*self.disturbances.values(), *self.targets.values(), *self.input_gains.values()]
        steps = [time for course in courses for time, _ in course.changes or ()]
        return max([0.0, *steps, *(course.start or 0.0 for course in courses), *(fault.start for fault in self.faults)])

    def build(self, base: Scenario, replayed: Replayer) -> Scenario:
        """The scenario itself."""
        tables: dict[str, Any] = {
            part: {name: course.build(name, replayed) for name, course in getattr(self, part).items()}
            for part in ("disturbances", "targets", "input_gains")
        }
        tables |= {"parameters": self.parameters}
        tables |= {"assays": {name: Assay(**assay.options()) for name, assay in self.assays.items()}}
        merged: dict[str, Any] = {part: {**getattr(base, part), **own} for part, own in tables.items()}
        merged["faults"] = (*base.faults, *(Fault(**fault.options()) for fault in self.faults))
        return replace(base, **self.options("base") | merged)
