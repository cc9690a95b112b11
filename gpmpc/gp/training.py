"""Learning hyperparameters with GPyTorch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from gpytorch import kernels
from gpytorch.constraints import Positive
from scipy.optimize import OptimizeResult, minimize

from gpmpc.gp.conditioning import spread_rows
from gpmpc.gp.kernels import Combination, Kernel, Linear, Stationary
from gpmpc.gp.posterior import NOISE_FLOOR
from gpmpc.symbolic import Array

SEARCH, POLISH = (250, 100), (1000, 20)
"""Rows and L-BFGS iterations: the search runs on few rows, where it is cheap, and is polished on more."""


class Prior(NamedTuple):
    """A log-normal prior about a hyperparameter's starting value, cut off so that nothing overflows."""

    log_std: float
    low: float
    high: float


PRIORS = {
    "raw_lengthscale": Prior(1.5, 1e-2, 1e3),
    "raw_outputscale": Prior(2.0, 1e-6, 1e3),
    "raw_variance": Prior(3.0, 1e-8, 1e4),
    "raw_alpha": Prior(1.5, 1e-2, 1e3),
    "noise": Prior(3.0, NOISE_FLOOR, 10.0),
}


def train(kernel: Kernel, points: Array, targets: Array, device: str) -> tuple[Kernel, float]:
    """The kernel and noise variance that maximise marginal likelihood times prior, on standardised data."""
    module = to_gpytorch(kernel).to(device)
    tensor = partial(torch.tensor, dtype=torch.float64, device=device)
    log_noise = tensor([math.log(0.1)], requires_grad=True)
    named = {**dict(module.named_parameters()), "noise": log_noise}
    parameters = list(named.values())
    priors = [PRIORS[name.rpartition(".")[2]] for name, value in named.items() for _ in range(value.numel())]
    log_std = np.array([prior.log_std for prior in priors])
    bounds = np.log([(prior.low, prior.high) for prior in priors])
    start = torch.nn.utils.parameters_to_vector(parameters).numpy(force=True)

    def loss(values: Array, x: torch.Tensor, y: torch.Tensor) -> tuple[float, Array]:
        torch.nn.utils.vector_to_parameters(tensor(values), parameters)
        misfit, slopes = negative_log_likelihood(module, log_noise, x, y, parameters)
        surprise = (values - start) / log_std
        return (misfit + surprise @ surprise / 2) / len(y), (slopes + surprise / log_std) / len(y)

    def search(origin: Array, scale: Array, most_rows: int, iterations: int) -> OptimizeResult:
        """From `origin`, in units of `scale`."""
        rows = spread_rows(len(points), most_rows)
        sample = tensor(points[rows]), tensor(targets[rows])

        def scaled(steps: Array) -> tuple[float, Array]:
            value, slopes = loss(origin + scale * steps, *sample)
            return value, scale * slopes

        options = {"maxiter": iterations, "ftol": 1e-5, "maxcor": 30}
        ends = (bounds - origin[:, None]) / scale[:, None]
        return minimize(scaled, 0 * origin, method="L-BFGS-B", jac=True, bounds=ends, options=options)

    with torch.enable_grad(), _one_thread():
        found = search(start, np.ones(len(start)), *SEARCH)
        best = start + found.x
        if len(points) > SEARCH[0]:
            # The curvature that the search has learned spares the polish most of its dear evaluations.
            scale = np.sqrt(np.diag(found.hess_inv.todense()))
            best = best + scale * search(best, scale, *POLISH).x
    torch.nn.utils.vector_to_parameters(tensor(best), parameters)
    return _trained(kernel, module), math.exp(best[-1])


@contextmanager
def _one_thread() -> Iterator[None]:
    # threadpoolctl does not reach the BLAS that is linked into torch.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def negative_log_likelihood(
    module: kernels.Kernel, log_noise: torch.Tensor, x: torch.Tensor, y: torch.Tensor, parameters: list[torch.Tensor]
) -> tuple[float, Array]:
    """The exact value and its gradient.

    GPyTorch's own turns stochastic above 800 rows, follows global settings and adds jitter unannounced.
    """
    covariance = module.forward(x, x).to_dense() + torch.diag(log_noise.exp().expand(len(y)))
    with torch.no_grad():
        root = torch.linalg.cholesky(covariance)
        precision = torch.cholesky_inverse(root)
        weights = torch.linalg.solve_triangular(root, y[:, None], upper=False)
        weights = torch.linalg.solve_triangular(root.T, weights, upper=True)[:, 0]
        value = y @ weights / 2 + root.diagonal().log().sum() + len(y) * math.log(2 * math.pi) / 2
        # The slope with respect to the covariance is known, which spares differentiating the factorisation.
        slope = precision.addr_(weights, weights, alpha=-1).mul_(0.5)
    gradients = torch.autograd.grad(covariance, parameters, slope)
    return float(value), torch.cat([gradient.ravel() for gradient in gradients]).numpy(force=True)


def to_gpytorch(kernel: Kernel) -> kernels.Kernel:
    """The same kernel in GPyTorch, in float64, with logarithms as its raw parameters."""
    match kernel:
        case Combination(sign, left, right):
            combine = kernels.AdditiveKernel if sign == "+" else kernels.ProductKernel
            return combine(to_gpytorch(left), to_gpytorch(right))
        case Linear(variances):
            linear = kernels.LinearKernel(ard_num_dims=len(variances), variance_constraint=_logarithmic())
            return linear.double().initialize(raw_variance=_log(variances))
        case Stationary():
            scaled = kernels.ScaleKernel(_profile(kernel), outputscale_constraint=_logarithmic()).double()
            return scaled.initialize(raw_outputscale=_log(kernel.variance))


def _profile(kernel: Stationary) -> kernels.Kernel:
    options = {"ard_num_dims": len(kernel.lengthscales), "lengthscale_constraint": _logarithmic()}
    if kernel.profile == "se":
        module = kernels.RBFKernel(**options)
    elif kernel.profile == "rq":
        module = kernels.RQKernel(alpha_constraint=_logarithmic(), **options).double()
        module.initialize(raw_alpha=_log(kernel.alpha))
    else:
        module = kernels.MaternKernel(nu={"matern32": 1.5, "matern52": 2.5}[kernel.profile], **options)
    return module.double().initialize(raw_lengthscale=_log(kernel.lengthscales))


def _log(value: Array | float) -> torch.Tensor:
    # A Python float would pass through float32 on its way in.
    return torch.tensor(value, dtype=torch.float64).log()


def _logarithmic() -> Positive:
    return Positive(transform=torch.exp, inv_transform=torch.log)


def _trained(kernel: Kernel, module: kernels.Kernel) -> Kernel:
    """`kernel` with the values that `module` now holds."""
    match kernel:
        case Combination(sign, left, right):
            return Combination(sign, _trained(left, module.kernels[0]), _trained(right, module.kernels[1]))
        case Linear():
            return Linear(module.variance.numpy(force=True).ravel())
        case Stationary():
            profile = module.base_kernel
            return replace(
                kernel,
                lengthscales=profile.lengthscale.numpy(force=True).ravel(),
                variance=module.outputscale.item(),
                alpha=profile.alpha.item() if kernel.profile == "rq" else kernel.alpha,
            )
