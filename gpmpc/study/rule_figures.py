"""The figures of a tree and of its checks."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gpmpc.rules.checks import Checks
from gpmpc.rules.importance import DUMMY
from gpmpc.rules.induction import Tree
from gpmpc.rules.ruleset import Rules
from gpmpc.style import BLUE, GREY, ORANGE, RED, label, panels, shared_legend

MOST_MARKS = 20_000


def tree_diagram(rules: Rules, tree: Tree) -> Figure:
    """An outline: each test is indented below the one before it, and each leaf names its rule."""
    nodes, by_box = list(tree.nodes()), {frozenset(rule.when.items()): rule for rule in rules}
    places = {0: (0, 0)}
    for row, node in enumerate(nodes[1:], 1):
        places[node.number] = places[node.parent or 0][0] + 1, row
    with panels(1, height=0.21 * len(nodes) - 0.5) as (figure, ((axes,),)):
        for node in nodes:
            depth, row = places[node.number]
            text = axes.text(depth, row, textwrap.shorten(node.test, 80) or "all rows", va="center")
            if node.parent is not None:
                left, top = places[node.parent]
                axes.plot([left + 0.2, left + 0.2, depth - 0.15], [top + 0.5, row, row], color="#aab2ba", linewidth=0.9)
            if node.leaf and (rule := by_box.get(frozenset(node.box.items()))):
                alarm = rules.is_alarm(rule)
                words = f"  →  {rule.name}: {'alarm' if alarm else rules.outcome_of(rule)} {rules.counts_of(rule)}"
                style = {"color": RED if alarm else BLUE, "fontweight": "bold" if alarm else "normal"}
                axes.annotate(words, (1, 0.5), xycoords=text, va="center", **style)
        axes.set(xlim=(0, max(30, 2.5 * max(depth for depth, _ in places.values()))), ylim=(len(nodes) - 0.5, -0.5))
        axes.set_axis_off()
    return figure


def score_curves(checks: Checks) -> Figure:
    """The score against the forest's trees, and against one tree's splits."""
    with panels(1, 2, height=2.6, sharey=True) as (figure, ((trees, splits),)):
        trees.plot(checks.by_trees, color=BLUE, label="held-out rows")
        trees.set(xlabel="trees in the forest", ylabel=checks.score_name)
        splits.plot(checks.by_splits["held_out"], "o-", color=BLUE, markersize=3)
        splits.plot(checks.by_splits["training"], "o-", color=ORANGE, markersize=3, label="training rows")
        splits.axvline(checks.recipe.max_splits, color=GREY, linestyle=":", label="these rules")
        splits.set(xlabel="splits in one tree", xscale="log")
        splits.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200], map(str, ticks))
        shared_legend(figure)
    return figure


def importance_boxes(importance: pd.DataFrame, model: str) -> Figure:
    """Notched boxes over the repeats, for both measures, with the most important input first."""
    rows = importance.xs(model)
    order = rows.xs("permutation").median().sort_values().index
    titles = {"permutation": "permutation importance (rise of the cost)", "gini": "Gini importance (share)"}
    with panels(1, 2, height=0.3 + 0.3 * len(order), sharey=True) as (figure, (grid,)):
        for axes, (measure, title) in zip(grid, titles.items(), strict=True):
            boxes = axes.boxplot(
                rows.xs(measure)[order],
                notch=True,
                orientation="horizontal",
                patch_artist=True,
                manage_ticks=False,
                widths=0.6,
                sym="+",
                medianprops={"color": RED},
            )
            for box, name in zip(boxes["boxes"], order, strict=True):
                box.set(facecolor="#d5d9dd" if name == DUMMY else "#b7dcf3", linewidth=0.7)
            axes.set_xlabel(title)
        grid[0].set_yticks(1 + np.arange(len(order)), [label(name, {}, 34) for name in order])
    return figure


def principal_view(checks: Checks) -> Figure:
    """The rows on pairs of principal axes, with the events on top, or coloured by the target."""
    examples, stride = checks.examples, 1 + len(checks.components) // MOST_MARKS
    scores, truth = checks.components.iloc[::stride], examples.truth[::stride]
    others = scores.columns[1:] if scores.shape[1] > 1 else scores.columns
    with panels(1, len(others), height=3.0) as (figure, (grid,)):
        for axes, other in zip(grid, others, strict=True):
            if examples.event is None:
                marks = axes.scatter(scores.iloc[:, 0], scores[other], 3, truth, linewidths=0)
            else:
                for is_event, colour, name in (False, BLUE, "other rows"), (True, RED, "event"):
                    own, alpha = scores[(truth == examples.event) == is_event], 0.75 if is_event else 0.25
                    axes.scatter(own.iloc[:, 0], own[other], 5, colour, alpha=alpha, linewidths=0, label=name)
            axes.set(xlabel=scores.columns[0], ylabel=other)
        if examples.event is not None:
            shared_legend(figure, markerscale=3)
            return figure
        bar = figure.colorbar(marks, ax=grid, label=str(examples.target))
        if examples.classes:
            bar.set_ticks(range(len(examples.classes)), labels=list(map(str, examples.classes)))
    return figure
