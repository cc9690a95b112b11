"""scikit-learn's tree and forest, with costs for their mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from gpmpc.errors import SettingsError
from gpmpc.rules.examples import Examples
from gpmpc.rules.ruleset import Recipe
from gpmpc.symbolic import Array

TREES = 50

MOST_ROWS = 20_000
"""Each of a forest's trees draws no more rows than this."""


def cost_matrix(cost: Any, examples: Examples, training: np.ndarray) -> Array:
    """The cost of giving a row of each true class (rows) each class (columns). It is empty for regression."""
    size, event = len(examples.classes), examples.event
    if cost is None:
        cost = 1 - np.eye(size) if event is None else max(1 / np.mean(examples.truth[training] == event) - 1, 1)
    elif not size:
        raise SettingsError("Regression has no classes to put a cost on. Name an event with above or below.")
    try:
        costs = np.array(cost, dtype=float)
    except (TypeError, ValueError):
        costs = np.array([np.nan])
    if not costs.ndim:
        if event is None:
            raise SettingsError(f"cost is that of a missed event. Say which of {examples.classes} is the event.")
        costs = np.where(np.arange(size)[:, None] == event, costs, 1.0) * (1 - np.eye(size))
    if costs.shape != (size, size) or not (
        np.isfinite(costs).all() and (costs >= 0).all() and all(_weights(costs) > 0)
    ):
        raise SettingsError(
            f"cost is {cost!r}. Give a positive number, or {size} rows of {size} costs for the true and the predicted "
            f"classes {examples.classes}, in which a mistake costs more than the right answer."
        )
    return costs


class Fitted(NamedTuple):
    """A tree or a forest, with the `weights` that its classes were given."""

    estimator: Any
    costs: Array
    weights: Array

    def predict(self, codes: np.ndarray, members: Sequence[Any] = ()) -> np.ndarray:
        """The cheapest class, or the mean, by all its trees or by these."""
        trees = members or getattr(self.estimator, "estimators_", [self.estimator])
        # An estimator's own `predict` checks and rescales its input for longer than a tree takes.
        total = sum(tree.tree_.value[:, 0].take(tree.tree_.apply(codes), axis=0) for tree in trees)
        return self.decide(np.divide(total, len(trees)))

    def decide(self, values: Array) -> np.ndarray:
        """From scikit-learn's means or weighted shares."""
        if not self.costs.size:
            return values[:, 0]
        present = self.estimator.classes_
        return np.argmin(values / self.weights[present] @ self.costs[present], axis=1)


@dataclass(frozen=True, eq=False)
class Learner:
    """Fits to coded rows and their truth."""

    recipe: Recipe
    costs: Array

    def tree(self, codes: np.ndarray, truth: np.ndarray, splits: int | None) -> Fitted:
        """With at most this many splits, the most useful first. Costs become class weights (Breiman et al., 1984)."""
        recipe, weights = self.recipe, _weights(self.costs)
        tree = (DecisionTreeClassifier if self.costs.size else DecisionTreeRegressor)(
            max_leaf_nodes=splits and splits + 1,
            min_samples_split=recipe.min_parent,
            min_samples_leaf=recipe.min_leaf,
            # With weights, rounding can make a pure node look worth splitting.
            min_impurity_decrease=1e-12,
            random_state=recipe.seed,
        )
        return Fitted(
            tree.fit(codes, truth, sample_weight=weights[truth] if weights.size else None), self.costs, weights
        )

    def forest(self, codes: np.ndarray, truth: np.ndarray, seed: int) -> Fitted:
        """Weights barely move fully grown trees, so the costs act on the forest's probabilities alone."""
        forest = (RandomForestClassifier if self.costs.size else RandomForestRegressor)(
            TREES, max_features="sqrt", max_samples=min(len(truth), MOST_ROWS), random_state=seed
        )
        return Fitted(forest.fit(codes, truth), self.costs, np.ones(len(self.costs)))

    def loss(self, truth: np.ndarray, predicted: np.ndarray) -> Array:
        """Each row's cost, or its squared error."""
        return self.costs[truth, predicted] if self.costs.size else (truth - predicted) ** 2


def standardised(examples: Examples) -> np.ndarray:
    """The truth to fit. A tree takes a variance below 1e-16 as none, and loses a small one beside a large mean."""
    truth = examples.truth
    return (truth - truth.mean()) / truth.std() if examples.target.regression else truth


def _weights(costs: Array) -> Array:
    return (costs - costs.diagonal()[:, None]).sum(axis=1)
