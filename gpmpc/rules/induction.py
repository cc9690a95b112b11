"""From a log to rules, by CART."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data.preparation import as_logs
from gpmpc.data.signals import distinct_names
from gpmpc.errors import DataError, SettingsError
from gpmpc.rules.coding import Coding
from gpmpc.rules.examples import Examples
from gpmpc.rules.learners import Fitted, Learner, cost_matrix, standardised
from gpmpc.rules.rule import Box, Interval, Label, Rule
from gpmpc.rules.ruleset import Recipe, Rules
from gpmpc.rules.target import Target
from gpmpc.symbolic import Array


class Node(NamedTuple):
    """A place in a tree: the `test` that leads there from its parent, and the `box` that all tests so far leave."""

    number: int
    parent: int | None
    test: str
    box: Box
    leaf: bool


@dataclass(frozen=True, eq=False)
class Tree:
    """A fitted scikit-learn tree, with the coding of its inputs."""

    fitted: Fitted
    coding: Coding
    inputs: tuple[str, ...]

    def apply(self, values: Array) -> np.ndarray:
        """The number of the leaf that scikit-learn sends each row of the inputs to."""
        return self.fitted.estimator.apply(self.coding(values))

    def nodes(self) -> Iterator[Node]:
        """Depth first, and the lower side first."""
        tree = self.fitted.estimator.tree_
        waiting = [Node(0, None, "", {}, tree.node_count == 1)]
        while waiting:
            yield (node := waiting.pop())
            if node.leaf:
                continue
            name = self.inputs[tree.feature[node.number]]
            cut, before = (
                self.coding.threshold(tree.feature[node.number], tree.threshold[node.number]),
                node.box.get(name, Interval()),
            )
            for children, side in (tree.children_right, {"above": cut}), (tree.children_left, {"at_most": cut}):
                child, box = int(children[node.number]), {**node.box, name: before._replace(**side)}
                waiting.append(Node(child, node.number, Interval(**side).describe(name), box, children[child] < 0))


@checked
def extract_rules(
    log: pd.DataFrame | Sequence[pd.DataFrame],
    *,
    target: str,
    inputs: Sequence[str] | None = None,
    max_splits: int = 10,
    cost: float | Sequence[Sequence[float]] | None = None,
    event: Label | None = None,
    above: float | None = None,
    below: float | None = None,
    ahead: int = 0,
    kind: str | None = None,
    min_parent: int = 10,
    min_leaf: int = 1,
    holdout: float = 0.2,
    shuffle: bool = False,
    seed: int = 0,
) -> Rules:
    """Grow a small tree, and return a rule for each of its leaves, the one with the most events first.

    Args:
        log: One table or several. Rows that lack the target or an input are left out.
        target: A column of classes or of a quantity.
        inputs: The signals that rules may test. By default the other numeric columns that are mostly filled.
        max_splits: The budget. It gives at most one more rule than this.
        cost: That of a missed event, where a false alarm costs 1. By default the ratio of other rows to events. Or a
            matrix, with a row for each true class and a column for each predicted one, both sorted.
        event: The class to warn of. Of two classes it is by default the larger number, or the rarer text.
        above: Makes the event that the target lies above this value.
        below: Likewise.
        ahead: Predict that the event begins within this many steps, or the target's value that much later.
        kind: `"classification"` or `"regression"`. By default text and up to ten whole numbers are classes.
        min_parent: The fewest rows that may be split.
        min_leaf: The fewest rows that a rule may cover.
        holdout: The last share of the rows. They judge the rules and do not shape them.
        shuffle: Hold out rows at random. That flatters the rules, since neighbouring rows are alike.
        seed: Settles ties between equally good splits, and the shuffle.
    """
    logs = as_logs(log)
    (inputs,) = distinct_names(inputs=_usable_inputs(logs[0], target, ahead) if inputs is None else inputs)
    if not inputs:
        raise DataError(f"There is no signal to predict {target!r} from. Name some numeric inputs.")
    if target in inputs and not ahead:
        raise SettingsError(f"{target!r} is both the target and an input, which only makes sense with ahead.")
    recipe = Recipe(inputs, max_splits, min_parent, min_leaf, holdout, shuffle, seed)
    examples = Examples.of(logs, Target(target, event, above, below, ahead).settled(pd.concat(logs), kind), inputs)
    training, held_out = recipe.split(examples)
    examples.require_learnable(training)
    costs = cost_matrix(cost, examples, training)
    recipe = replace(recipe, cost=tuple(map(tuple, costs.tolist())))

    coding = Coding.of(examples.values[training])
    codes, truth = coding(examples.values[training]), examples.truth[training]
    fitted = Learner(recipe, costs).tree(codes, standardised(examples)[training], max_splits)
    _round_thresholds(fitted.estimator, coding, codes)
    tree = Tree(fitted, coding, inputs)
    if examples.target.regression:
        otherwise: Label = float(truth.mean())
    else:
        otherwise = examples.classes[np.bincount(truth[truth != examples.event]).argmax()]
    leaves = _leaf_rules(tree, examples, codes, truth)
    rules = Rules(leaves, examples.target, otherwise, recipe=recipe, classes=examples.classes, tree=tree)
    return rules.counted_on(examples, training, held_out)


def _usable_inputs(log: pd.DataFrame, target: str, ahead: int) -> list[str]:
    """A rare laboratory assay would cost all the rows in between."""
    numeric = (log.dropna(subset=[target]) if target in log else log).select_dtypes(["number", "bool"])
    usable = (numeric.nunique() > 1) & (numeric.notna().mean() > 0.5)
    return [name for name in numeric.columns[usable] if name != target or ahead]


def _round_thresholds(estimator: Any, coding: Coding, codes: np.ndarray) -> None:
    """Any threshold between a node's two sides fits as well, so the tree is given the most readable."""
    tree, paths = estimator.tree_, estimator.decision_path(codes).tocsc()
    for node in np.flatnonzero(tree.children_left >= 0):
        signal, children = tree.feature[node], (tree.children_left[node], tree.children_right[node])
        lower, upper = (codes[paths[:, [child]].indices, signal] for child in children)
        tree.threshold[node] = coding.roundest(signal, int(lower.max()), int(upper.min()))


def _leaf_rules(tree: Tree, examples: Examples, codes: np.ndarray, truth: np.ndarray) -> list[Rule]:
    estimator = tree.fitted.estimator
    rows = pd.Series(truth if examples.event is None else truth == examples.event)
    means = rows.groupby(estimator.apply(codes)).mean().to_dict()
    decided = tree.fitted.decide(estimator.tree_.value[:, 0])
    leaves = sorted((node for node in tree.nodes() if node.leaf), key=lambda node: -means[node.number])
    return [
        Rule(f"R{rank}", leaf.box, examples.classes[decided[leaf.number]] if examples.classes else means[leaf.number])
        for rank, leaf in enumerate(leaves, 1)
    ]
