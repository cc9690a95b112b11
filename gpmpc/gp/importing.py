"""Taking over a GP that a user trained with GPyTorch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import gpytorch
import numpy as np
from gpytorch import kernels, likelihoods, means

from gpmpc.data.signals import Signals, distinct_names
from gpmpc.errors import DataError, SettingsError, require_count
from gpmpc.gp.conditioning import condition_compressed, condition_exactly
from gpmpc.gp.kernels import Combination, Kernel, Linear, Stationary
from gpmpc.gp.regression import GP
from gpmpc.symbolic import Array

UNUSED = 1e100
"""The length scale of an input that a kernel does not look at."""

SUPPORTED = "RBFKernel, MaternKernel with nu 1.5 or 2.5, RQKernel and LinearKernel, scaled, added or multiplied"


def from_gpytorch(model: Any, *, inputs: Sequence[str], target: str = "target", max_basis: int | None = None) -> GP:
    """The same GP as `fit_gp` returns, from a user's exact GP. The user's object is left as it was.

    Args:
        model: An `ExactGP` with a Gaussian likelihood, one zero or constant mean, and one supported kernel.
        inputs: A name for each column of its training inputs. They keep the units that it was trained in.
        target: A name for what it predicts.
        max_basis: Compress it to at most this many points, as `fit_gp` does. By default it stays exact.
    """
    names, _ = distinct_names(inputs=inputs, target=target)
    if not isinstance(model, gpytorch.models.ExactGP):
        raise SettingsError(f"{type(model).__name__} is not supported. Give a gpytorch.models.ExactGP.")
    _require_type(model.likelihood, [likelihoods.GaussianLikelihood])
    points, targets = _training_data(model, names)
    mean = _only_child(model, means.Mean)
    _require_type(mean, [means.ConstantMean, means.ZeroMean])
    offset = _array(mean.constant).item() if isinstance(mean, means.ConstantMean) else 0.0
    kernel = _kernel(_only_child(model, kernels.Kernel), np.arange(len(names)), len(names))
    _require_plain_forward(model, kernel, offset, points)

    # Distances lose their digits far from the origin, but a linear kernel depends on where that is.
    center = np.zeros(len(names)) if "linear" in str(kernel) else points.mean(axis=0)
    signals = Signals(names, center, np.ones(len(names)), points.min(axis=0), points.max(axis=0))
    predicted = Signals((target,), *np.array([[offset], [1.0], [targets.min()], [targets.max()]]))
    arguments = kernel, _array(model.likelihood.noise).item(), points - center, targets - offset
    if max_basis is None:
        return GP(signals, predicted, condition_exactly(*arguments))
    require_count(max_basis, "max_basis")
    return GP(signals, predicted, condition_compressed(*arguments, max_basis))


def _training_data(model: Any, names: Sequence[str]) -> tuple[Array, Array]:
    if not model.train_inputs or len(model.train_inputs) != 1 or model.train_targets.ndim != 1:
        raise SettingsError(
            "The GP needs one tensor of training inputs and one target. Batches and tasks are not supported."
        )
    points, targets = _array(model.train_inputs[0]), _array(model.train_targets)
    if points.shape != (len(targets), len(names)):
        raise SettingsError(
            f"The GP was trained on inputs of shape {points.shape}, but {len(names)} are named. Name each column."
        )
    if not (np.isfinite(points).all() and np.isfinite(targets).all()):
        raise DataError("The GP's training data hold missing or infinite values. Remove those rows.")
    return points, targets


def _kernel(module: Any, active: np.ndarray, count: int) -> Kernel:
    """`active` are the columns that reach this module."""
    # A scaled kernel copies its base's columns, and calls it without selecting them again.
    if type(module) is kernels.ScaleKernel:
        return _scaled(_kernel(module.base_kernel, active, count), _array(module.outputscale).item())
    if len(module.batch_shape):
        raise SettingsError(f"A batch of {type(module).__name__} is not supported. Give one GP for each target.")
    active = active if module.active_dims is None else active[_array(module.active_dims).astype(int)]

    def by_input(values: Any, otherwise: float) -> Array:
        spread = np.full(count, otherwise)
        spread[active] = _array(values).ravel()
        return spread

    # Exact types, since a subclass may compute anything.
    match type(module):
        case kernels.AdditiveKernel | kernels.ProductKernel as combination:
            sign = "+" if combination is kernels.AdditiveKernel else "*"
            return reduce(partial(Combination, sign), [_kernel(part, active, count) for part in module.kernels])
        case kernels.LinearKernel:
            return Linear(by_input(module.variance, 0.0))
        case kernels.RBFKernel:
            return Stationary("se", by_input(module.lengthscale, UNUSED))
        case kernels.RQKernel:
            return Stationary("rq", by_input(module.lengthscale, UNUSED), alpha=_array(module.alpha).item())
        case kernels.MaternKernel if module.nu > 1:
            return Stationary(f"matern{int(2 * module.nu)}2", by_input(module.lengthscale, UNUSED))
    name = type(module).__name__ + (f" with nu {module.nu}" if hasattr(module, "nu") else "")
    raise SettingsError(f"{name} is not supported. Use {SUPPORTED}.")


def _scaled(kernel: Kernel, factor: float) -> Kernel:
    match kernel:
        case Combination(sign, left, right):
            return Combination(sign, _scaled(left, factor), _scaled(right, factor) if sign == "+" else right)
        case Linear(variances):
            return Linear(factor * variances)
        case Stationary():
            return replace(kernel, variance=factor * kernel.variance)


def _require_plain_forward(model: Any, kernel: Kernel, offset: float, points: Array) -> None:
    """A `forward` that transforms its inputs or its output would be lost without a word."""
    prior, ours = model.forward(model.train_inputs[0][:20]), kernel(points[:20], points[:20].T)
    # The tolerance allows for a model in float32.
    same_covariance = np.allclose(_array(prior.covariance_matrix), ours, rtol=0, atol=1e-3 * ours.max())
    if not (same_covariance and np.allclose(_array(prior.mean), offset)):
        raise SettingsError(
            f"{type(model).__name__}.forward does more than apply its mean and its kernel, which is not supported. "
            "Transform the data before training instead."
        )


def _only_child(model: Any, kind: type) -> Any:
    found = [child for child in model.children() if isinstance(child, kind)]
    if len(found) != 1:
        raise SettingsError(f"{type(model).__name__} holds {len(found)} {kind.__name__} modules. It must hold one.")
    return found[0]


def _require_type(module: object, supported: list[type]) -> None:
    if type(module) not in supported:
        names = " or ".join(kind.__name__ for kind in supported)
        raise SettingsError(f"{type(module).__name__} is not supported. Use {names}.")


def _array(tensor: Any) -> Array:
    return tensor.detach().cpu().double().numpy().copy()
