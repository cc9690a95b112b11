"""Rules that describe what a controller does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import checked_bounds, overridden
from gpmpc.control.protocol import Decision, Limits, Readings, plain_handles
from gpmpc.control.readings import applied_inputs, by_name, last_inputs, read_values, require_readings
from gpmpc.control.screen import Screen
from gpmpc.data.preparation import as_logs
from gpmpc.data.records import stretch_numbers
from gpmpc.data.sensors import Sensors, declared
from gpmpc.data.signals import distinct_names, signal_values
from gpmpc.rules.examples import Examples
from gpmpc.rules.induction import extract_rules
from gpmpc.rules.ruleset import Rules


@dataclass(repr=False)
class Distilled:
    """What `distill` returns. It is a controller too, so that the rules can be tried in the original's place.

    Attributes:
        rules: By input, regression rules for its move. One that never moved has none.
        fidelity: By input, on the held-out rows: `r2`, the share of the moves' variance that the rules explain;
            `rmse`; and `direction`, the share of the input's travel for which they move the same way.
        bounds: The inputs' ranges in the log.
        sensors: As for `NMPC`.
    """

    rules: dict[str, Rules]
    fidelity: pd.DataFrame
    bounds: dict[str, tuple[float, float]]
    sensors: Sensors = True
    _inputs: dict[str, float] = field(init=False)

    def __post_init__(self) -> None:
        tested = (name for rules in self.rules.values() for name in rules.signals)
        self._read = dict.fromkeys((name for name in tested if name not in map(_last, self.bounds)), math.nan)
        self._screen = Screen(self._read, self.sensors)
        inputs = {name: (*ends, math.inf) for name, ends in self.bounds.items()}
        self.handles = plain_handles(inputs, (), self._screen.sensors)
        self.reset()

    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """Start from the inputs now applied, or else from the middle of their ranges."""
        known = last_inputs(self.bounds, inputs, history)
        self._inputs = {name: known.get(name, sum(ends) / 2) for name, ends in self.bounds.items()}
        self._screen.reset()

    def step(
        self, readings: Readings, *, applied: Readings | None = None, limits: Limits | None = None, **_: object
    ) -> Decision:
        """Move each input by its rule. One whose rule lacks a reading stays."""
        last = {name: applied_inputs(applied).get(name, value) for name, value in self._inputs.items()}
        require_readings(readings, list(self._read))
        row = {**self._screen.read(readings, {}), **{_last(name): value for name, value in last.items()}}
        for name, ends in self.bounds.items():
            move = _move(self.rules[name], row) if name in self.rules else 0.0
            low, high = checked_bounds(name, overridden(name, by_name(limits), ends))
            self._inputs[name] = min(max(last[name] + move, low), high)
        return self._screen.decision(dict(self._inputs))

    def __repr__(self) -> str:
        return "\n\n".join([*map(repr, self.rules.values()), self.fidelity.to_string(float_format="{:.3g}".format)])


@checked
def distill(
    log: pd.DataFrame | Sequence[pd.DataFrame],
    *,
    inputs: Sequence[str],
    signals: Sequence[str],
    max_splits: int = 8,
    holdout: float = 0.2,
    sensors: Sensors = True,
) -> Distilled:
    """Describe each input's move by rules on the readings and on the inputs before it.

    Args:
        log: Of the closed loop, such as `run.log`, or a list of such logs.
        inputs: Those that the controller set.
        signals: The readings that the rules may test.
        max_splits: For each input.
        holdout: The last share of the rows, on which the fidelity is measured.
        sensors: For when the rules control, as for `NMPC`.
    """
    inputs, signals = distinct_names(inputs=inputs, signals=signals)
    declared(sensors, signals)
    logs, rules, fidelity = [_with_moves(each, inputs) for each in as_logs(log)], {}, {}
    tested, joined = [*signals, *map(_last, inputs)], pd.concat(logs)
    bounds = {name: (float(joined[name].min()), float(joined[name].max())) for name in inputs}
    for name in (name for name, (low, high) in bounds.items() if low < high):
        options: Mapping = {"max_splits": max_splits, "holdout": holdout, "min_leaf": 10, "kind": "regression"}
        rules[name] = found = extract_rules(logs, target=f"move of {name}", inputs=tested, **options)
        examples = Examples.of(logs, found.target, tested)
        _, later = examples.split(holdout, None)
        moves = pd.Series(examples.truth[later])
        told = found.predict(pd.DataFrame(examples.values[later], columns=tested)).astype(float)
        fidelity[name] = {
            "r2": examples.score(later, told.to_numpy()),
            "rmse": ((moves - told) ** 2).mean() ** 0.5,
            "direction": (moves.abs() / moves.abs().sum())[moves * told > 0].sum(min_count=1),
        }
    return Distilled(rules, pd.DataFrame(fidelity).T.rename_axis("input"), bounds, sensors)


def _move(rules: Rules, row: Readings) -> float:
    (position,) = rules.positions(rules.screened(np.array([read_values(row, rules.signals)[0]])), rules.signals)
    return float(rules.rules[position].outcome) if position >= 0 else 0.0


def _last(name: str) -> str:
    return f"last {name}"


def _with_moves(log: pd.DataFrame, inputs: Sequence[str]) -> pd.DataFrame:
    values = pd.DataFrame(signal_values(log, inputs, allow_missing=True), log.index, list(inputs))
    last = values.groupby(stretch_numbers(log)).shift()
    return pd.concat([log, last.rename(columns=_last), (values - last).add_prefix("move of ")], axis=1)
