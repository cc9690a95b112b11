"""SHAP values and Sobol indices beside the tools that a user would take. Run: python benchmarks/explaining.py"""

import time
import warnings

import numpy as np
import pandas as pd
import shap
from machine import describe_machine
from SALib.analyze.sobol import analyze
from SALib.sample.sobol import sample
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

import gpmpc


def timed(job, repeats=1):
    """The result and the least time, after one call that may compile."""
    job()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - started)
    return result, min(times)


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
    ours, seconds = timed(lambda: gpmpc.shapley(gp, rows, background=background), 3)
    row = {"inputs": inputs, "basis": len(gp.posterior.basis), "gpmpc_s": seconds}
    if inputs > 8:
        return row | {"with_interactions_s": timed(lambda: gpmpc.shapley(gp, rows, background, interactions=True))[1]}

    def mean(values):
        # The mean alone, so that shap is not charged for a variance that it does not need.
        posterior = gp.posterior
        return gp.target.unscale(posterior.weights @ posterior.kernel(posterior.basis, gp.inputs.scale(values).T))

    explainer = shap.ExactExplainer(mean, shap.maskers.Independent(background.to_numpy(), max_samples=100))
    exact, theirs = timed(lambda: explainer(rows.to_numpy(), silent=True))
    error = np.abs(ours.values - exact.values).max() / log["y"].std()
    return row | {"shap_s": theirs, "times_faster": theirs / seconds, "error": error}


def sobol_indices():
    gp, log = friedman(6, 1.0)
    problem = {"num_vars": 6, "names": list(log.columns[:-1]), "bounds": list(gp.inputs.ranges({}).values())}
    kernel = RBF(gp.posterior.kernel.lengthscales * gp.inputs.spread) * gp.posterior.kernel.variance
    peer = GaussianProcessRegressor(kernel + WhiteKernel(gp.posterior.noise), optimizer=None, normalize_y=True)
    peer.fit(log.iloc[:, :-1].to_numpy(), log["y"])

    def by_hand():
        points = np.array_split(sample(problem, 8192, seed=0), 20)
        return analyze(problem, np.concatenate([peer.predict(block) for block in points]), seed=1)

    (ours, seconds), (found, theirs) = timed(lambda: gpmpc.sobol(gp)), timed(by_hand)
    gap = np.abs(ours.total["value"] - found["ST"]).max()
    return f"Sobol: {seconds:.2f} s, and {theirs:.2f} s by SALib on scikit-learn. The indices differ by {gap:.1g}."


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = pd.DataFrame([shap_values(6, 1.0), shap_values(6, 0.1), shap_values(20, 1.0)])
    print(describe_machine(), table.to_string(float_format="{:.3g}".format, index=False), sobol_indices(), sep="\n")
