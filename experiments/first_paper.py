"""The study "From data to decisions: Bayesian modelling and global sensitivity analysis for flotation control", redone
on the simulated cell. Run: python experiments/first_paper.py [FOLDER]

The paper's data are not public, and this cell is synthetic. Nothing here was tuned to agree with the paper.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import gpmpc
from gpmpc.study import explain_figures
from gpmpc.style import BLUE, RED, panels, shared_legend

INPUTS, TARGET = ["jg", "vf", "h_over", "level", "d32", "tailings"], "air_recovery"
CONDITIONS = list(product([0.6, 0.75, 0.9, 1.05], [8.0, 10.0, 12.0]))
ROWS, SMOOTHING = 60, 5


def series(seed):
    """Half an hour at each of twelve conditions, in a random order and with the transients, as a moving mean."""
    order = np.repeat(np.random.default_rng(seed).permutation(len(CONDITIONS)), ROWS)
    settings = (dict(zip(["jg", "depth"], CONDITIONS[each], strict=True)) for each in order)
    log = gpmpc.simulate(gpmpc.load_plant("flotation"), lambda _: next(settings), steps=len(order), seed=seed).log
    # A row's readings follow from the air rate that was applied before it.
    log["jg"] = log["jg"].shift()
    return log[[*INPUTS, TARGET]].rolling(SMOOTHING).mean().assign(condition=order).dropna()


def by_condition(test, draw):
    with panels(4, 3, height=1.4) as (figure, grid):
        for axes, (condition, rows) in zip(grid.flat, test.groupby("condition"), strict=True):
            draw(axes, (rows.index - rows.index[0]) / 60, rows)
            axes.set_title("jg {:g} cm/s, depth {:g} cm".format(*CONDITIONS[condition]), fontsize=9)
        figure.supxlabel("time (min)", fontsize=9)
        shared_legend(figure)
    return figure


def draw_prediction(axes, minutes, rows):
    low, high = rows["mean"] - 1.96 * rows["std"], rows["mean"] + 1.96 * rows["std"]
    axes.fill_between(minutes, low, high, color=BLUE, alpha=0.25, linewidth=0, label="95 % band")
    axes.plot(minutes, rows[TARGET], color="black", label="measured air recovery (%)")
    axes.plot(minutes, rows["mean"], color=RED, label="predicted")


def draw_error(axes, minutes, rows):
    axes.axhline(0, color="black", linewidth=0.8)
    axes.plot(minutes, rows["error"], color=BLUE, label="predicted less measured (points)")


def histogram(errors):
    with panels(1, height=2.4) as (figure, ((axes,),)):
        axes.hist(errors, bins=40, color=BLUE)
        axes.set(xlabel="predicted less measured air recovery (points)", ylabel="rows")
    return figure


def main(folder="results/first-paper"):
    train, test = series(seed=1), series(seed=3)
    # Overlapping means share their noise, which a GP would take for signal.
    gp = gpmpc.fit_gp(train.iloc[::SMOOTHING], target=TARGET, inputs=INPUTS)
    test = test.join(gp.predict(test))
    test["error"] = test["mean"] - test[TARGET]
    errors = test["error"].abs().groupby(test["condition"]).mean()
    print(f"Mean absolute error by condition: {errors.round(2).tolist()}; under 0.5 in {(errors < 0.5).sum()} of 12")
    print(test["error"].agg(["mean", "std", "kurt"]).round(3).to_dict())
    print(f"The 95 % band holds {(test['error'].abs() < 1.96 * test['std']).mean():.1%} of the held-out series")
    moving = test.groupby("condition").cumcount() < 8
    print("The band's half width, by whether the cell is in a transient:", 1.96 * test["std"].groupby(moving).mean())

    indices = gpmpc.sobol(gp, log=train, samples=10_000, seed=0)
    found = gpmpc.shapley(gp, test, background=train)
    slopes = [np.corrcoef(values, data)[0, 1] for values, data in zip(found.values.T, found.data.T, strict=True)]
    table = pd.DataFrame({"mean |SHAP|": np.abs(found.values).mean(axis=0), "its correlation": slopes}, INPUTS)
    print(indices, indices.second.loc[[("jg", "d32"), ("vf", "h_over")]].round(3), table.round(2), sep="\n")
    print(gpmpc.guidance(gp, train))

    figures = {
        "predictions": by_condition(test, draw_prediction),
        "errors": by_condition(test, draw_error),
        "histogram": histogram(test["error"]),
        "sobol": explain_figures.sobol_bars(indices.first, indices.total, indices.second),
        "shap": explain_figures.shap_summary(found.values, found.data, INPUTS, "air recovery (points)"),
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(Path(folder, f"{name}.png"), dpi=140)


if __name__ == "__main__":
    main(*sys.argv[1:])
