"""A set of rules."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data.faults import far_outside, is_code
from gpmpc.data.files import PathLike
from gpmpc.data.preparation import as_logs
from gpmpc.data.signals import signal_values
from gpmpc.errors import DataError, SettingsError, require_count, require_finite, require_known, unknown
from gpmpc.rules.examples import Examples
from gpmpc.rules.rule import Evidence, Label, Rule
from gpmpc.rules.target import Target
from gpmpc.symbolic import Array

if TYPE_CHECKING:
    from gpmpc.rules.induction import Tree

OTHERWISE, UNDECIDED = -1, -2
"""In place of a rule's position: no rule covers the row, or a missing value leaves it open which does."""


@dataclass(frozen=True)
class Recipe:
    """The settings that rules were extracted with. `cost` is the whole matrix."""

    inputs: tuple[str, ...]
    max_splits: int
    min_parent: int
    min_leaf: int
    holdout: float
    shuffle: bool
    seed: int
    cost: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        for name, least in {"max_splits": 1, "min_parent": 2, "min_leaf": 1, "seed": 0}.items():
            require_count(getattr(self, name), name, least)
        require_finite(self.holdout, "holdout")
        if not 0 <= self.holdout < 1:
            raise SettingsError(f"holdout is {self.holdout}. Give a share from 0 up to, but not including, 1.")

    def split(self, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on, and those held out."""
        return examples.split(self.holdout, np.random.default_rng(self.seed) if self.shuffle else None)


@checked
@dataclass(frozen=True, repr=False)
class Rules:
    """A row gets the outcome of the first rule that holds, or else `otherwise`. Rules for the event come first.

    Attributes:
        target: What they predict. A name alone stands for a column whose class 1 is the event.
        classes: The outcomes that a rule may have. By default the event and `otherwise`, or without an event any.
        spreads: By signal, the standard deviation in training, by which changes are compared.
        tree: Where they came from, unless they were loaded or written by hand.
    """

    rules: Sequence[Rule]
    target: Annotated[Target, str]
    otherwise: Label = 0
    spreads: Mapping[str, float] = field(default_factory=dict)
    recipe: Recipe | None = None
    classes: Sequence[Label] = ()
    tree: "Tree | None" = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.target, str):
            object.__setattr__(self, "target", Target(self.target, event=1))
        if not (isinstance(self.rules, Sequence) and self.rules and all(isinstance(each, Rule) for each in self.rules)):
            raise SettingsError(f"A rule set needs a list of at least one Rule, but got {self.rules!r}.")
        object.__setattr__(self, "rules", tuple(sorted(self.rules, key=lambda rule: not self.is_alarm(rule))))
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise SettingsError(f"Two rules are named {twice[0]}. Rename one.")
        if self.otherwise == self.target.event:
            raise SettingsError(f"otherwise is {self.otherwise!r}, the event. Only a rule can raise an alarm.")
        object.__setattr__(self, "classes", tuple(self.classes))
        classes = self.classes or (() if self.target.event is None else (self.target.event, self.otherwise))
        textual = isinstance(self.otherwise if self.target.event is None else self.target.event, str)
        for name, outcome in [*((f"Rule {rule.name}", rule.outcome) for rule in self), ("otherwise", self.otherwise)]:
            if isinstance(outcome, str) != (textual and not self.target.regression):
                kind = "text in quotes" if textual else "a number"
                raise SettingsError(f"{name} has the outcome {outcome!r}, but that of {self.target} is {kind}.")
            # A misspelt event would be a rule that never raises its alarm.
            if classes and outcome not in classes:
                raise SettingsError(f"{name}: {unknown(outcome, classes, 'outcome')}")

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def __len__(self) -> int:
        return len(self.rules)

    def __getitem__(self, name: str) -> Rule:
        require_known([name], self.names, "rule")
        return self.rules[self.names.index(name)]

    @property
    def names(self) -> list[str]:
        """Those of the rules."""
        return [rule.name for rule in self]

    @cached_property
    def signals(self) -> list[str]:
        """Those that any rule tests."""
        return list(dict.fromkeys(name for rule in self for name in rule.when))

    def is_alarm(self, rule: Rule) -> bool:
        """Whether its outcome is the event."""
        return rule.outcome == self.target.event

    def scale(self, signal: str) -> float:
        """A typical change of a signal: its spread, or for rules written by hand a tenth of its thresholds."""
        ends = [abs(end) for rule in self for end in rule.when.get(signal, ()) if np.isfinite(end)]
        return self.spreads.get(signal) or max(ends, default=0.0) / 10 or 1.0

    def values_in(self, frame: pd.DataFrame) -> Array:
        """A table's columns of the rules' signals, `screened`."""
        return self.screened(signal_values(frame, self.signals, allow_missing=True))

    def screened(self, values: Array) -> Array:
        """Rows of the rules' signals, with NaN for what is infinite or a dead sensor's code."""
        values = np.where(np.isinf(values), np.nan, values)
        if (far := far_outside(values, *self._known_ranges)).any():
            values[far & is_code(values)] = np.nan
        return values

    def positions(self, values: Array, signals: Sequence[str]) -> np.ndarray:
        """That of the rule in force in each row of these signals, or `OTHERWISE`, or `UNDECIDED`."""
        found, columns = np.full(len(values), OTHERWISE), dict(zip(signals, values.T.copy(), strict=True))
        missing = {name: np.isnan(column) for name, column in columns.items()}
        for position, rule in enumerate(self):
            possible, unread = found == OTHERWISE, np.zeros(len(values), dtype=bool)
            for name, interval in rule.when.items():
                possible &= interval.holds(columns[name]) | missing[name]
                unread |= missing[name]
            found[possible] = np.where(unread[possible], UNDECIDED, position)
        return found

    @checked
    def match(self, frame: pd.DataFrame) -> pd.Series:
        """The name of the rule in force in each row. It is missing where none is, or where a reading is."""
        names = np.array([*self.names, None, None], dtype=object)
        return pd.Series(names[self.positions(self.values_in(frame), self.signals)], frame.index, name="rule")

    @checked
    def predict(self, frame: pd.DataFrame, *, fallback: Label | None = None) -> pd.Series:
        """Each row's outcome. A row that lacks a reading that it needs is refused, unless `fallback` is given."""
        values = self.values_in(frame)
        positions = self.positions(values, self.signals)
        outcomes = pd.Series([*(rule.outcome for rule in self), self.otherwise]).to_numpy()
        predicted = pd.Series(outcomes[positions], frame.index, name=self.target.column)
        if not (undecided := positions == UNDECIDED).any():
            return predicted
        if fallback is None:
            row = undecided.argmax()
            raise DataError(
                f"Row {frame.index[row]} has no usable value of {self.signals[np.isnan(values[row]).argmax()]!r}, and "
                f"{undecided.sum()} rows cannot be decided in all. Give them an outcome with fallback=, or remove them."
            )
        return predicted.astype(object).mask(undecided, fallback).infer_objects()

    def table(self) -> pd.DataFrame:
        """A row for each rule, with its evidence on the training rows and on the held-out ones."""
        names = {"support": "support", "accuracy": "accuracy", "rows": "rows"}
        names |= {} if self.target.event is None else {"event_rate": "mean"}
        rows = [
            {"rule": rule.condition, "outcome": rule.outcome, "splits": rule.splits, "utility": rule.training.utility}
            | {column: getattr(rule.training, name) for column, name in names.items()}
            | {f"held_out_{column}": getattr(rule.held_out, name) for column, name in names.items()}
            for rule in self
        ]
        table, first = pd.DataFrame(rows, pd.Index(self.names, name="name")), ["rule", "outcome", "support", "accuracy"]
        table = table.astype({name: float for name in table.columns[3:] if not name.endswith("rows")})
        return table[[*first, *table.columns.drop(first)]]

    @checked
    def ranked(self, utility: Callable[[pd.DataFrame], Any] | None = None) -> pd.DataFrame:
        """The table with the most useful rule first, by `Evidence.utility` or by your own function of the table."""
        table = self.table()
        return (table.assign(utility=utility) if utility else table).sort_values("utility", ascending=False)

    @checked
    def recounted(self, log: pd.DataFrame | Sequence[pd.DataFrame]) -> "Rules":
        """The same rules with their evidence counted on this log, as is due after an edit."""
        inputs = list(dict.fromkeys([*(self.recipe.inputs if self.recipe else ()), *self.signals]))
        examples = Examples.of(as_logs(log), self.target, inputs)
        return self.counted_on(examples, *(self.recipe.split(examples) if self.recipe else examples.split(0, None)))

    def counted_on(self, examples: Examples, training: np.ndarray, held_out: np.ndarray) -> "Rules":
        """The same rules, with the evidence of these rows."""
        positions, counted = self.positions(examples.values, examples.inputs), []
        for position, rule in enumerate(self):
            covered = positions == position
            own = zip(examples.inputs, examples.values[training[covered[training]]].T, strict=True)
            seen = {name: (float(at.min()), float(at.max())) for name, at in own if len(at) and name in self.signals}
            first, second = (_evidence(rule, examples, rows, covered[rows]) for rows in (training, held_out))
            counted.append(replace(rule, training=first, held_out=second, seen=seen))
        spreads = dict(zip(examples.inputs, examples.values[training].std(axis=0).tolist(), strict=True))
        return replace(self, rules=counted, spreads=spreads)

    @checked
    def save(self, path: PathLike) -> None:
        """Write them as JSON, which a text editor can change."""
        from gpmpc.rules.storage import write_rules

        write_rules(self, path)

    @staticmethod
    @checked
    def load(path: PathLike) -> "Rules":
        """The inverse of `save`. A rule that was edited loses its evidence, until it is `recounted`."""
        from gpmpc.rules.storage import read_rules

        return read_rules(path)

    def describe(self, rule: Rule) -> str:
        """A rule as a sentence."""
        return f"IF {rule.condition} THEN {self.outcome_of(rule)}"

    def outcome_of(self, rule: Rule) -> str:
        """A rule's outcome in words."""
        if self.target.event is not None:
            return str(self.target) if self.is_alarm(rule) else "no alarm"
        return f"{self.target} = {rule.outcome:{'.4g' if self.target.regression else ''}}"

    def counts_of(self, rule: Rule) -> str:
        """A rule's evidence in training, in brackets, or nothing if it has none."""
        if not (counts := rule.training).rows:
            return ""
        if self.target.regression:
            return f"({counts.support:.1%} of rows, standard deviation {counts.accuracy:.2g})"
        share = f"{counts.accuracy:.1%} right" if self.target.event is None else f"event rate {counts.mean:.1%}"
        return f"({counts.support:.1%} of rows, {share})"

    def __repr__(self) -> str:
        return "\n".join(f"{rule.name}: {self.describe(rule)} {self.counts_of(rule)}".strip() for rule in self)

    @cached_property
    def _known_ranges(self) -> Array:
        known = [
            [end for rule in self for end in (*rule.when.get(name, ()), *rule.seen.get(name, ())) if np.isfinite(end)]
            for name in self.signals
        ]
        return np.array([list(map(min, known)), list(map(max, known))])


def _evidence(rule: Rule, examples: Examples, rows: np.ndarray, covered: np.ndarray) -> Evidence:
    if not covered.any():
        return Evidence(0, 0.0 if len(rows) else None)
    truth, support = examples.truth[rows], float(covered.mean())
    if examples.target.regression:
        accuracy, mean = float(truth[covered].std()), float(truth[covered].mean())
        gain = 1 - accuracy**2 / (float(truth.var()) or 1.0)
    else:
        right = np.array([label == rule.outcome for label in examples.classes])[truth]
        accuracy, mean = float(right[covered].mean()), float(np.mean(truth[covered] == examples.event))
        gain = accuracy - float(right.mean())
    return Evidence(int(covered.sum()), support, accuracy, mean, support * gain / (1 + rule.splits / 10))
