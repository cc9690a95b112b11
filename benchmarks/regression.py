"""`fit_gp` and `predict` beside scikit-learn and plain GPyTorch.

All fit a squared exponential with ARD to a noisy function of six inputs, and are scored on 2,000 fresh rows.
"""

import warnings
from functools import partial

import gpytorch
import numpy as np
import pandas as pd
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from timing import Ratio, timed

import gpmpc

INPUTS = list("abcdef")


def friedman(rows, rng):
    x = rng.random((rows, 6))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return pd.DataFrame(x, columns=INPUTS).assign(y=y + rng.standard_normal(rows))


def fit_ours(log):
    gp = gpmpc.fit_gp(log, target="y", inputs=INPUTS)
    return lambda frame: gp.predict(frame).to_numpy().T[:2]


def fit_scikit_learn(log):
    gp = GaussianProcessRegressor(ConstantKernel() * RBF(np.ones(6)) + WhiteKernel(0.1), normalize_y=True)
    gp.fit(log[INPUTS], log["y"])

    def predict(frame):
        # In one piece, 100,000 rows would take gigabytes.
        blocks = [gp.predict(frame[start : start + 5000], return_std=True) for start in range(0, len(frame), 5000)]
        return map(np.concatenate, zip(*blocks, strict=True))

    return lambda frame: predict(frame) if len(frame) > 5000 else gp.predict(frame, return_std=True)


class ExactGP(gpytorch.models.ExactGP):
    def __init__(self, x, y):
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=6))

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


def fit_gpytorch(log):
    """The recipe of GPyTorch's tutorial: Adam at 0.1, here for 100 steps."""
    center, spread = log["y"].mean(), log["y"].std()
    x, y = torch.tensor(log[INPUTS].to_numpy()), torch.tensor((log["y"].to_numpy() - center) / spread)
    gp = ExactGP(x, y).double()
    optimiser, likelihood = (
        torch.optim.Adam(gp.parameters(), 0.1),
        gpytorch.ExactMarginalLogLikelihood(gp.likelihood, gp),
    )
    for _ in range(100):
        optimiser.zero_grad()
        (-likelihood(gp(x), y)).backward()
        optimiser.step()
    gp.eval()

    @torch.no_grad()
    def predict(frame):
        with gpytorch.settings.fast_pred_var():
            parts = [gp.likelihood(gp(block)) for block in torch.tensor(frame.to_numpy()).split(2000)]
            mean, std = (torch.cat([getattr(part, name) for part in parts]).numpy() for name in ("mean", "stddev"))
        return center + spread * mean, spread * std

    return predict


def measure(fit, log, fresh, many):
    predict, seconds = timed(partial(fit, log))
    mean, std = predict(fresh[INPUTS])
    return {
        "fit_gp": seconds,
        "rmse": np.sqrt(np.mean((mean - fresh["y"]) ** 2)),
        "log_loss": np.mean(np.log(np.sqrt(2 * np.pi) * std) + ((mean - fresh["y"]) / std) ** 2 / 2),
        "predict 1 row": timed(partial(predict, many.head(1)), 200)[1],
        "predict 100,000 rows": timed(partial(predict, many))[1],
    }


def ratios():
    rng = np.random.default_rng(0)
    fresh, many = friedman(2000, rng), friedman(100_000, rng)[INPUTS]
    fitters = {"gpmpc": fit_ours, "scikit-learn": fit_scikit_learn, "GPyTorch": fit_gpytorch}
    warnings.simplefilter("ignore")  # scikit-learn warns that the unused input's length scale is large.
    for fit in fitters.values():
        fit(friedman(30, rng))  # Imports and first calls are not timed.
    for rows in 1000, 5000:
        log = friedman(rows, rng)
        table = pd.DataFrame({name: measure(fit, log, fresh, many) for name, fit in fitters.items()})
        print(f"{rows} rows", table.to_string(float_format="{:.4g}".format), sep="\n")
        ours, peers = table["gpmpc"], table.drop(columns="gpmpc")
        error, loss = ours["rmse"] / peers.loc["rmse"].min(), ours["log_loss"] - peers.loc["log_loss"].min()
        fitted = f"RMSE {error:.3f} of the best, log loss {loss:+.3f}", error < 1.01 and loss < 0.01
        for work, times, judged in ("fit_gp", 3, fitted), ("predict 1 row", 5, ()), ("predict 100,000 rows", 5, ()):
            best = peers.loc[work].idxmin()
            yield Ratio(f"{work}, {rows} fitted", best, ours[work], peers.at[work, best], times, *judged)
