"""What a study learns from, and what it learns: the log, the model and the rules."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from gpmpc.data.schema import Section
from gpmpc.study.settings.task import Ranges


class LogSettings(Section):
    """A user's log, and the options of `read_table`."""

    path: Path
    holdout: float = Field(0.25, gt=0, lt=1)
    time: str | Literal[False] | None = None
    dayfirst: bool | None = None
    year: PositiveInt | None = None
    decimal: str | None = None
    header: Literal[False] | PositiveInt | None = None
    tag: str | Literal[False] | None = None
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
    """The options of `fit_dynamics`. For a plant, the signals default to those that the task and the plant name."""

    outputs: list[str] | None = None
    inputs: list[str] | None = None
    disturbances: list[str] | None = None
    dt: float | None = None
    smoothing: PositiveInt | None = None
    clean: bool | None = None
    device: str | None = None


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
