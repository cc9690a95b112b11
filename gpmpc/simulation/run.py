"""The record of one closed-loop run, and its metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.chance import Constraint, limits_in
from gpmpc.control.formulas import Formula, Quantity, quantity_names
from gpmpc.control.objective import Term, Track
from gpmpc.data.signals import signal_values
from gpmpc.errors import SettingsError
from gpmpc.simulation.plant import Plant
from gpmpc.symbolic import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def true_name(output: str) -> str:
    """The column that holds an output without its sensor's noise."""
    return f"true_{output}"


def sampled_name(output: str) -> str:
    """The column that marks the steps at which an assay's sample was taken."""
    return f"sampled_{output}"


def faulty_name(signal: str) -> str:
    """The column that holds what a faulty sensor showed."""
    return f"faulty_{signal}"


def target_name(signal: str) -> str:
    """The column, and the reading, that holds a set point that a scenario moves."""
    return f"target_{signal}"


def predicted_names(output: str) -> tuple[str, str]:
    """The columns that hold the mean and spread that the controller predicted one step earlier."""
    return f"predicted_{output}", f"predicted_{output}_std"


@dataclass(frozen=True, eq=False)
class Run:
    """What `simulate` returns.

    Attributes:
        frame: A row per step: readings, inputs, all disturbances, `true_<output>`, `ok`, `status`, `step_ms`
            and, if the controller predicts, `predicted_<output>` and `predicted_<output>_std`.
            An assay has the reading that a sample would give at every step, and `sampled_<output>` for those taken.
            A faulty sensor has the reading of a healthy one, and `faulty_<signal>` for what it showed. A faulty
            actuator has `true_<input>`, and a set point that moves has `target_<signal>`.
        failure: The trip that stopped the run early, if one did.
    """

    plant: Plant
    frame: pd.DataFrame
    objective: tuple[Term, ...]
    constraints: tuple[Constraint, ...]
    failure: str | None = None

    @property
    def log(self) -> pd.DataFrame:
        """Only what a real plant would record: readings, inputs and measured disturbances.

        An assay stands in the row of its sample, and is missing from the others.
        """
        log = self.frame[[*self.plant.noise, *self.plant.physics.inputs, *self.plant.measured]].copy()
        for name in log.columns:
            if faulty_name(name) in self.frame:
                log[name] = self.frame[faulty_name(name)]
            if sampled_name(name) in self.frame:
                log[name] = log[name].where(self.frame[sampled_name(name)])
        return log

    @staticmethod
    def metric_names(plant: Plant) -> list[str]:
        """The keys of `metrics` for a run on this plant."""
        return [*_METRICS, *plant.scores]

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The standard metrics, then the plant's own. One that has nothing to measure is NaN."""
        own = {name: float(score(self.frame)) for name, score in self.plant.scores.items()}
        return {name: measure(self) for name, measure in _METRICS.items()} | own

    @cached_property
    def names(self) -> dict[Quantity, str]:
        """What each quantity of the objective and the constraints is called."""
        return quantity_names(part.signal for part in (*limits_in(self.constraints), *self.objective))

    @checked
    def values(self, quantity: Quantity, *, true: bool = False) -> Array:
        """A signal or a formula at each step, as read or `true`. A formula takes the inputs that led up to a step."""
        physics = self.plant.physics
        if isinstance(quantity, str) and quantity in self.frame:
            noise_free = true and quantity in physics.outputs
            return signal_values(self.frame, [true_name(quantity) if noise_free else quantity])[:, 0]
        formula = Formula.compile(quantity, [*self.plant.noise, *physics.inputs, *physics.disturbances])
        columns = {name: self.values(name, true=true) for name in formula.signals}
        columns |= {name: np.r_[first, columns[name][:-1]] for name, first in physics.inputs.items() if name in columns}
        return formula(np.column_stack(list(columns.values())))

    def targets(self, term: Track) -> Array:
        """A term's set point at each step."""
        moved = self.frame.get(target_name(self.names[term.signal]))
        return np.full(len(self.frame), term.target) if moved is None else moved.to_numpy()

    @checked
    def crossings(self, constraint: Constraint, *, true: bool = False) -> np.ndarray:
        """Whether the event that a constraint risks happened: in each step, or in each of a `Joint`'s stretches."""
        crossed = np.any([each.violated(self.values(each.signal, true=true)) for each in constraint.members], axis=0)
        if len(crossed) < constraint.steps:
            raise SettingsError(
                f"A run of {len(crossed)} steps has no whole stretch of {constraint.steps}. Lengthen it."
            )
        return crossed[: len(crossed) // constraint.steps * constraint.steps].reshape(-1, constraint.steps).any(axis=1)

    def plot(self) -> "Figure":
        """Outputs with their predicted bands, limits and targets, and the inputs below them."""
        # Importing matplotlib takes longer than many a run.
        from gpmpc.simulation.plots import plot_run

        return plot_run(self)

    def __repr__(self) -> str:
        metrics = "".join(f"\n  {name}: {value:.4g}" for name, value in self.metrics.items())
        ending = f", stopped by {self.failure}" if self.failure else ""
        return f"Run of {len(self.frame)} steps on {self.plant.name}{ending}{metrics}"

    def _cost(self) -> float:
        costs = []
        for term in self.objective:
            if term.weight is None:
                raise SettingsError(f"A run's cost needs a weight on {term}. Give one, or pass an NMPC's objective.")
            values = self.values(term.signal, true=True)
            if isinstance(term, Track):
                values = values - (self.targets(term) - term.target)
            costs.append(term.weight * term.unweighted(values).mean())
        return float(sum(costs)) if costs else np.nan

    def _violation_rate(self, *, true: bool) -> float:
        rates = [self.crossings(constraint, true=true).mean() for constraint in self.constraints]
        return float(max(rates, default=np.nan))

    def _input_travel(self) -> float:
        inputs = self.plant.physics.inputs
        moves = np.abs(np.diff(signal_values(self.frame, list(inputs)), axis=0, prepend=[list(inputs.values())]))
        ranges = np.array([np.ptp(self.plant.bounds[name]) for name in inputs])
        return float((moves / np.where((ranges > 0) & np.isfinite(ranges), ranges, 1.0)).sum())


_METRICS: dict[str, Callable[[Run], float]] = {
    "cost": Run._cost,
    "violation_rate": lambda run: run._violation_rate(true=False),
    "true_violation_rate": lambda run: run._violation_rate(true=True),
    "failed_steps": lambda run: int((~run.frame["ok"]).sum()),
    "input_travel": Run._input_travel,
    "step_ms_median": lambda run: float(run.frame["step_ms"].median()),
    "step_ms_p99": lambda run: float(run.frame["step_ms"].quantile(0.99)),
}
