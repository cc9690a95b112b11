"""How far rules can be trusted: beside a forest, on held-out rows, and over resamples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from gpmpc.arguments import checked
from gpmpc.data.preparation import as_logs
from gpmpc.errors import SettingsError, require_count
from gpmpc.rules.coding import Coding
from gpmpc.rules.examples import Examples
from gpmpc.rules.importance import DUMMY, importances, notches
from gpmpc.rules.learners import TREES, Fitted, Learner, standardised
from gpmpc.rules.ruleset import Recipe, Rules

SPLITS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 200)
BLOCKS = 40
"""A resample draws from this many stretches of the training rows, since neighbouring rows are alike."""

GIVEAWAY = 0.95
"""An input gives the target away if two splits on it alone reach this score."""

FEW_SPELLS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Checks:
    """What `check_rules` returns. Each check is made when it is first asked for.

    A score is the event's F1, or with no event the mean F1 of the classes, or for regression R².
    """

    rules: Rules
    recipe: Recipe
    examples: Examples
    training: np.ndarray
    held_out: np.ndarray
    repeats: int

    @property
    def score_name(self) -> str:
        """F1 or R²."""
        return "R²" if self.rules.target.regression else "F1"

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Of the rules, an unrestricted tree and the forest, on the training rows and on the held-out ones."""
        return pd.DataFrame({name: self._scored(told) for name, told in self._predictions.items()}).T

    @cached_property
    def confusion(self) -> dict[str, pd.DataFrame]:
        """For the same three: the held-out rows by true class (rows) and predicted class. Regression has none."""
        classes = pd.Index(self.examples.classes, name="true"), pd.Index(self.examples.classes, name="predicted")
        return {
            name: pd.DataFrame(self.examples.confusion(self.held_out, told[self.held_out]), *classes)
            for name, told in self._predictions.items()
            if self.examples.classes
        }

    @cached_property
    def by_trees(self) -> pd.Series:
        """The forest's held-out score with its first so many trees."""
        forest, codes, scores = self._forest, self._codes[self.held_out], {}
        for count in range(1, TREES + 1):
            told = forest.predict(codes, forest.estimator.estimators_[:count])
            scores[count] = self.examples.score(self.held_out, self._in_units(told))
        return pd.Series(scores, name=self.score_name).rename_axis("trees")

    @cached_property
    def by_splits(self) -> pd.DataFrame:
        """A tree's scores for each budget of splits."""
        budgets = sorted({*SPLITS, self.recipe.max_splits})
        scores = {splits: self._scored(self._predicted(self._tree(self.training, splits))) for splits in budgets}
        return pd.DataFrame(scores).T.rename_axis("splits")

    @cached_property
    def importance(self) -> pd.DataFrame:
        """A row for each model (`forest`, `tree`), measure (`permutation`, `gini`) and repeat; a column per input."""
        return importances(self.examples, self._learner, self.repeats)

    @cached_property
    def beats_dummy(self) -> pd.DataFrame:
        """By input, and by model and measure: whether its notch lies wholly above the dummy's."""
        found = {key: notches(rows) for key, rows in self.importance.groupby(["model", "measure"])}
        return pd.DataFrame({key: ends["low"] > ends["high"][DUMMY] for key, ends in found.items()}).drop(DUMMY)

    @cached_property
    def stability(self) -> pd.DataFrame:
        """By rule, as means over trees grown on resamples.

        `overlap` is the rows that it shares with the most alike leaf, over the rows of either. `agreement` is the
        share of its rows that keep their outcome, or for regression stay within its standard deviation.
        """
        rng, blocks = np.random.default_rng(self.recipe.seed), np.array_split(self.training, BLOCKS)
        covering, own = self._positions[self.training], self._predictions["rules"][self.training]
        tolerance = np.array(
            [(rule.training.accuracy or 0) * self.rules.target.regression for rule in self.rules] + [0]
        )
        found = []
        for _ in range(self.repeats):
            tree = self._tree(
                np.concatenate([blocks[at] for at in rng.integers(BLOCKS, size=BLOCKS)]), self.recipe.max_splits
            )
            shared = pd.DataFrame(
                {"rule": covering, "leaf": tree.estimator.apply(self._codes[self.training])}
            ).value_counts()
            either = shared.groupby("rule").transform("sum") + shared.groupby("leaf").transform("sum") - shared
            gaps = np.abs(self._predicted(tree)[self.training] - own)
            kept = pd.Series(gaps <= tolerance[covering] + 1e-9 * np.std(own)).groupby(covering).mean()
            found.append(pd.DataFrame({"overlap": (shared / either).groupby("rule").max(), "agreement": kept}))
        means = pd.concat(found).groupby(level=0).mean().reindex(range(len(self.rules)))
        return means.set_axis(pd.Index(self.rules.names, name="name"))

    @cached_property
    def giveaways(self) -> dict[str, float]:
        """The inputs that give the target away, each with the score that it reaches alone on all rows."""
        rows, truth, scores = np.arange(len(self._codes)), standardised(self.examples), {}
        for at, name in enumerate(self.examples.inputs):
            codes = self._codes[:, [at]]
            # A quantity needs many steps to be followed.
            tree = self._learner.tree(
                codes[self.training],
                truth[self.training],
                20 if self.rules.target.regression else len(self.examples.classes),
            )
            scores[name] = self.examples.score(rows, self._in_units(tree.predict(codes)))
        return {name: score for name, score in scores.items() if score >= GIVEAWAY}

    @cached_property
    def components(self) -> pd.DataFrame:
        """Each row on the first three principal axes of the standardised inputs, named with their share of variance."""
        pca = PCA(min(3, *self.examples.values.shape))
        scores = pca.fit_transform(scale(self.examples.values - self.examples.values.mean(axis=0)))
        shares = enumerate(pca.explained_variance_ratio_, 1)
        return pd.DataFrame(scores, columns=[f"component {number} ({share:.0%})" for number, share in shares])

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the rules."""
        examples, name = self.examples, self.score_name
        found = [
            f"{signal} alone gives the target away ({name} {score:.2f}). If it is an effect of the target and not a "
            "cause, leave it out of the inputs."
            for signal, score in self.giveaways.items()
        ]
        if examples.left_out > len(examples.truth):
            found.append(f"{examples.left_out} rows lack the target or an input, and only {len(examples.truth)} count.")
        if self.recipe.shuffle:
            found.append(
                "The held-out rows were drawn at random. Their neighbours were trained on, which flatters scores."
            )
        if examples.event is None:
            chance = 0.0 if self.rules.target.regression else 1 / len(examples.classes)
        else:
            events = examples.truth[self.held_out] == examples.event
            if (spells := np.sum(np.diff(events.astype(int), prepend=0) > 0)) < FEW_SPELLS:
                found.append(f"The held-out rows have only {spells} spells of the event, so their scores say little.")
            chance = 2 * events.sum() / max(len(events) + events.sum(), 1)
        if self.scores["held_out"]["rules"] <= 1.1 * chance:
            blind = "a blind guess" if examples.event is None else "an alarm that is always on"
            found.append(f"On the held-out rows the rules do little or no better than {blind} ({name} {chance:.2f}).")
        return found

    def __repr__(self) -> str:
        table = self.scores.rename(columns={"held_out": "held out"}).rename_axis(columns=self.score_name)
        return "\n".join([table.to_string(float_format="{:.3f}".format), *self.warnings])

    @cached_property
    def _learner(self) -> Learner:
        size = len(self.examples.classes)
        if len(self.recipe.cost) != size:
            raise SettingsError(
                f"This log has {size} classes, and the rules' had {len(self.recipe.cost)}. Use that log."
            )
        return Learner(self.recipe, np.reshape(self.recipe.cost, (size, size)))

    @cached_property
    def _codes(self) -> np.ndarray:
        return Coding.of(self.examples.values[self.training])(self.examples.values)

    @cached_property
    def _positions(self) -> np.ndarray:
        return self.rules.positions(self.examples.values, self.examples.inputs)

    @cached_property
    def _forest(self) -> Fitted:
        rows = self.training
        return self._learner.forest(self._codes[rows], standardised(self.examples)[rows], self.recipe.seed)

    @cached_property
    def _predictions(self) -> dict[str, np.ndarray]:
        outcomes, classes = [*(rule.outcome for rule in self.rules), self.rules.otherwise], self.examples.classes
        return {
            "rules": np.array(list(map(classes.index, outcomes)) if classes else outcomes)[self._positions],
            "full tree": self._predicted(self._tree(self.training, None)),
            "forest": self._predicted(self._forest),
        }

    def _tree(self, rows: np.ndarray, splits: int | None) -> Fitted:
        return self._learner.tree(self._codes[rows], standardised(self.examples)[rows], splits)

    def _predicted(self, model: Fitted) -> np.ndarray:
        return self._in_units(model.predict(self._codes))

    def _in_units(self, told: np.ndarray) -> np.ndarray:
        truth = self.examples.truth
        return told * truth.std() + truth.mean() if self.rules.target.regression else told

    def _scored(self, told: np.ndarray) -> dict[str, float]:
        parts = {"training": self.training, "held_out": self.held_out}
        return {name: self.examples.score(rows, told[rows]) for name, rows in parts.items()}


@checked
def check_rules(rules: Rules, log: pd.DataFrame | Sequence[pd.DataFrame], *, repeats: int = 30) -> Checks:
    """Check rules on the log that they were extracted from, with the same held-out rows.

    Args:
        rules: From `extract_rules`, edited or not.
        log: That log.
        repeats: For the importances, and the resamples.
    """
    require_count(repeats, "repeats", least=2)
    if not isinstance(rules, Rules) or rules.recipe is None:
        raise SettingsError("Only rules from extract_rules can be checked. Count others on a log with recounted.")
    examples = Examples.of(as_logs(log), rules.target, list(dict.fromkeys([*rules.recipe.inputs, *rules.signals])))
    training, held_out = rules.recipe.split(examples)
    examples.require_learnable(training)
    return Checks(rules.counted_on(examples, training, held_out), rules.recipe, examples, training, held_out, repeats)
