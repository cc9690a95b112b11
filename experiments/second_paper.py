"""The study "Use of Decision Trees for the Development of Decision Support Systems for the Control of Grinding
Circuits", redone on the simulated circuit and its simulated operator. Run: python experiments/second_paper.py [FOLDER]

It prints each of the paper's results beside ours, and draws each figure under the paper's number. Then it repeats the
comparison with the forest and the dummy on 12 logs, with later time held out. That takes three minutes.
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn.tree import plot_tree

import gpmpc
from gpmpc.rules.importance import DUMMY, notches
from gpmpc.study import rule_figures
from gpmpc.style import BLUE, panels

SIGNALS = ["power", "feed_meter", "pebbles", "returns", "water_meter", "pressure", "bypass"]
OPTIONS = {"target": "bypass", "inputs": ["power", "feed_meter", "pebbles", "water_meter", "pressure"], "cost": 20}

PAPER_CONFUSION = {"forest": [[1805, 15], [35, 52]], "rules": [[1616, 204], [29, 58]]}
PAPER_F1 = {"rules": 0.331, "full tree": 0.422, "forest": 0.675}
PAPER_RULES = pd.DataFrame(
    {
        "outcome": [0, 1, 1, 0, 1, 1, 0, 0, 1],
        "support": [0.0145, 0.0224, 0.0048, 0.0982, 0.0579, 0.0235, 0.0621, 0.6817, 0.0349],
        "accuracy": [1.000, 0.246, 0.189, 0.988, 0.360, 0.196, 0.970, 0.989, 0.102],
        "splits": [3, 3, 2, 4, 2, 2, 2, 3, 3],
    },
    index=range(1, 10),
)


def log_of(seed):
    return gpmpc.excite(gpmpc.load_plant("grinding"), rows=9500, signal="operator", seed=seed)[SIGNALS]


def series(log):
    with panels(len(SIGNALS), height=0.8, sharex=True) as (figure, grid):
        for axes, (name, values) in zip(grid[:, 0], log.items(), strict=True):
            axes.plot(((values - values.min()) / (values.max() - values.min())).to_numpy(), color=BLUE, linewidth=0.4)
            axes.set_ylabel(name)
        grid[-1, 0].set_xlabel("row")
    return figure


def shapes(trees):
    with panels(len(trees), height=2.0) as (figure, grid):
        FigureCanvasAgg(figure)
        for axes, rules in zip(grid[:, 0], trees, strict=True):
            for box in plot_tree(rules.tree.fitted.estimator, ax=axes, fontsize=1, label="none", impurity=False):
                box.set_text(" ")
            axes.set_title(f"{len(rules) - 1} splits")
    return figure


def as_in_the_paper(folder):
    """Its shuffled split and its costs, on one log."""
    log = log_of(0)
    trees = {
        splits: gpmpc.extract_rules(log, **OPTIONS, max_splits=splits, shuffle=True) for splits in (5, 10, 20, 9500)
    }
    checks = gpmpc.check_rules(rules := trees[10], log)
    print(f"Bypass rows {log['bypass'].sum():.0f} (paper: 435), events {(log['bypass'].diff() > 0).sum()} (141)")
    print(f"The full tree has {len(trees[9500]) - 1} splits (173)")
    print("\nF1 on the held-out rows", checks.scores.assign(paper=PAPER_F1).round(3), sep="\n")
    for table, name in ("Table 6", "forest"), ("Table 8", "rules"):
        beside = pd.concat({"ours": checks.confusion[name], "paper": pd.DataFrame(PAPER_CONFUSION[name])}, axis=1)
        print(f"\n{table}: {name}", beside, sep="\n")
    print("\nTables 9 and 10", rules, rules.table()[PAPER_RULES.columns].round(3), "The paper's", PAPER_RULES, sep="\n")
    print("\nF1 by trees", checks.by_trees[[1, 10, 25, 50]].round(2), checks.by_splits.round(2), sep="\n")
    print(
        "\nMedian importances", checks.importance.groupby(["model", "measure"]).median().round(3).to_string(), sep="\n"
    )
    print(gpmpc.check_rules(gpmpc.extract_rules(log, target="bypass", cost=20), log).warnings[0])

    figures = {
        "05-series": series(log),
        "06-components": rule_figures.principal_view(checks),
        "07-11-scores": rule_figures.score_curves(checks),
        "08-09-forest-importance": rule_figures.importance_boxes(checks.importance, "forest"),
        "10-full-tree": shapes([trees[9500]]),
        "12-small-trees": shapes([trees[splits] for splits in (5, 10, 20)]),
        "13-14-tree-importance": rule_figures.importance_boxes(checks.importance, "tree"),
        "15-tree": rule_figures.tree_diagram(rules, rules.tree),
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(Path(folder, f"figure-{name}.png"), dpi=140)


def over_twelve_logs():
    checks = [gpmpc.check_rules(gpmpc.extract_rules(log, **OPTIONS), log) for log in map(log_of, range(12))]
    print("\nPooled over 12 logs, with later time held out")
    for name in PAPER_F1:
        (_, false), (missed, found) = sum(each.confusion[name] for each in checks).to_numpy()
        print(f"F1 of the {name}: {2 * found / (2 * found + false + missed):.3f}")
    print("Logs in which an input beats the dummy", sum(each.beats_dummy for each in checks), sep="\n")
    for key, rows in pd.concat([each.importance for each in checks]).groupby(["model", "measure"]):
        print(*key, notches(rows).loc[["feed_meter", "water_meter", DUMMY]].round(3), sep="\n")


if __name__ == "__main__":
    as_in_the_paper(sys.argv[1] if len(sys.argv) > 1 else "results/second-paper")
    over_twelve_logs()
