"""What every kind of fit is given, and what it gives back."""

from dataclasses import dataclass, field, replace
from typing import Protocol

from gpmpc.data.archive import Tree
from gpmpc.data.signals import Signals
from gpmpc.data.support import Support
from gpmpc.dynamics.fitting.series import Series
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.symbolic import Array


@dataclass(frozen=True, eq=False)
class Task:
    """The rows to learn from.

    Attributes:
        common: The fields that the model has whatever its kind.
        smoothing: The weights are fitted on means over this many rows. Noise and intervals are those of raw readings.
        support: What the rows show of the inputs' effects. A user's equations need none.
    """

    series: Series
    common: Tree
    smoothing: int = 1
    support: Support = field(default_factory=Support)

    @property
    def signals(self) -> Signals:
        """The scaling of the series' columns."""
        return Signals.join([self.common[role] for role in ("outputs", "inputs", "disturbances")])

    @property
    def smoothed(self) -> Series:
        """The series for the weights."""
        return self.series.smoothed(self.smoothing)

    @property
    def records(self) -> list[Array]:
        """The raw records in physical units."""
        return [self.signals.unscale(record) for record in self.series.records]

    def of_output(self, output: int) -> Series:
        """The raw series for one output's response."""
        closed_loop = self.common["outputs"].names[output] in self.support.fed_back
        return self.series.of_output(output, closed_loop=closed_loop)

    def sample(self, most_readings: int) -> "Task":
        """The same task on a bounded part of the rows, or this one if it is no longer."""
        series = self.series.sample(most_readings)
        return self if series is self.series else replace(self, series=series)


class Fit(Protocol):
    """A model with what it takes to fit it again."""

    @property
    def model(self) -> LearnedModel:
        """As fitted on the whole task."""

    @property
    def fitted_rows(self) -> int:
        """How many rows have all that the fit needs before them."""

    def without(self, fold: int) -> LearnedModel:
        """The model whose weights are fitted without the readings in this one of the series' folds."""

    def on(self, task: Task) -> "Fit":
        """The same structure, fitted on more rows."""
