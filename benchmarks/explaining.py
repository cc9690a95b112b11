"""SHAP values, Sobol indices and the importance of rules' inputs, beside the tools that a user would take."""

import numpy as np
import pandas as pd
import shap
from SALib.analyze.sobol import analyze
from SALib.sample.sobol import sample
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.inspection import permutation_importance
from sklearn.tree import DecisionTreeClassifier
from timing import Ratio, timed

import gpmpc


def warm(job):
    """The first call may import or compile."""
    job()
    return timed(job)


def friedman(inputs, noise, rows=1000):
    rng = np.random.default_rng(inputs)
    x = rng.random((rows, inputs))
    y = (
        10 * np.sin(np.pi * x[:, 0] * x[:, 1])
        + 20 * (x[:, 2] - 0.5) ** 2
        + 10 * x[:, 3]
        + np.sin(3 * x[:, 4:]).sum(axis=1)
    )
    log = pd.DataFrame(x).add_prefix("x").assign(y=y + noise * rng.standard_normal(rows))
    return gpmpc.fit_gp(log, target="y", inputs=list(log.columns[:-1])), log


def shap_values(inputs, noise):
    gp, log = friedman(inputs, noise)
    rows, background = log.iloc[:200, :-1], log.iloc[200:300, :-1]
    ours, seconds = warm(lambda: gpmpc.shapley(gp, rows, background=background))

    def mean(values):
        # The mean alone, so that shap is not charged for a variance that it does not need.
        posterior = gp.posterior
        return gp.target.unscale(posterior.weights @ posterior.kernel(posterior.basis, gp.inputs.scale(values).T))

    explainer = shap.ExactExplainer(mean, shap.maskers.Independent(background.to_numpy(), max_samples=100))
    exact, theirs = warm(lambda: explainer(rows.to_numpy(), silent=True))
    error = np.abs(ours.values - exact.values).max() / log["y"].std()
    return Ratio(f"shapley, {inputs} inputs", "shap, exact", seconds, theirs, 2, f"{error:.0e} apart", error < 1e-6)


def sobol_indices(inputs, rows):
    gp, log = friedman(inputs, 1.0, rows)
    problem = {"num_vars": inputs, "names": list(log.columns[:-1]), "bounds": list(gp.inputs.ranges({}).values())}
    kernel = RBF(gp.posterior.kernel.lengthscales * gp.inputs.spread) * gp.posterior.kernel.variance
    peer = GaussianProcessRegressor(kernel + WhiteKernel(gp.posterior.noise), optimizer=None, normalize_y=True)
    peer.fit(log.iloc[:, :-1].to_numpy(), log["y"])

    def by_hand():
        points = np.array_split(sample(problem, 8192, seed=0), 20)
        return analyze(problem, np.concatenate([peer.predict(block) for block in points]), seed=1)

    (ours, seconds), (found, theirs) = warm(lambda: gpmpc.sobol(gp)), warm(by_hand)
    gap = np.abs(ours.total["value"] - found["ST"]).max()
    work = f"sobol, {inputs} inputs, {rows} rows"
    return Ratio(work, "SALib on scikit-learn", seconds, theirs, 5, f"{gap:.0e} apart", gap < 0.01)


def rule_importance(rows):
    """Both measures, for a 50-tree forest and a ten-split tree, with five shuffles of each input."""
    log = gpmpc.excite(gpmpc.load_plant("grinding"), rows=rows, signal="operator", seed=77)
    inputs, rng = ["power", "feed", "pebbles", "water", "pressure"], np.random.default_rng(0)
    rules = gpmpc.extract_rules(log, target="bypass", inputs=inputs, cost=20)

    def by_hand():
        found = []
        for repeat in range(30):
            x, y = np.column_stack([log[inputs], rng.random(rows)]), log["bypass"].to_numpy()
            held = rng.random(rows) < 0.2
            tree = DecisionTreeClassifier(max_leaf_nodes=11, min_samples_split=10, class_weight={0: 1, 1: 20})
            for model in RandomForestClassifier(50, random_state=repeat), tree:
                model.fit(x[~held], y[~held])
                found += [model.feature_importances_, permutation_importance(model, x[held], y[held], n_repeats=5)]
        return found

    ours = timed(lambda: gpmpc.check_rules(rules, log, repeats=30).importance)[1]
    return Ratio(f"rule importance, {rows} rows", "a scikit-learn loop", ours, timed(by_hand)[1], 2)


def ratios():
    yield shap_values(6, 1.0)
    yield from (sobol_indices(*size) for size in ((4, 300), (6, 1000), (12, 3000)))
    yield from map(rule_importance, (2000, 9500))
