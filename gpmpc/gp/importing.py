"""Taking over a GP that a user trained with GPyTorch."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import gpytorch
import numpy as np
import pandas as pd
import torch
from gpytorch import kernels, likelihoods, means

from gpmpc.arguments import checked
from gpmpc.data.signals import Signals, distinct_names
from gpmpc.errors import DataError, SettingsError, require_count
from gpmpc.gp.conditioning import condition_compressed, condition_exactly
from gpmpc.gp.kernels import Combination, Kernel, Linear, Stationary
from gpmpc.gp.regression import GP
from gpmpc.symbolic import Array

UNUSED = 1e100
"""The length scale of an input that a kernel does not look at."""

SUPPORTED = "RBFKernel, MaternKernel with nu 1.5 or 2.5, RQKernel and LinearKernel, scaled, added or multiplied"

COMPARED_ROWS = 500
"""Predictions are compared on at most this many training rows, so that a large GP is as quick to check."""


@checked
def from_gpytorch(model: Any, *, inputs: Sequence[str], target: str = "target", max_basis: int | None = None) -> GP:
    """The same GP as `fit_gp` returns, from a user's exact GP. The user's object is left as it was.

    It is accepted only if it predicts as the user's does: at the data, between them and beyond them.

    Args:
        model: An `ExactGP` with a Gaussian likelihood, one zero or constant mean, and one supported kernel.
            A BoTorch model may also have `Normalize` and `Standardize`, or other transforms that only scale and shift.
        inputs: A name for each column of its training inputs. They keep the units in which it takes them.
        target: A name for what it predicts.
        max_basis: Compress it to at most this many points, as `fit_gp` does. By default it stays exact.
    """
    names, _ = distinct_names(inputs=inputs, target=target)
    if not isinstance(model, gpytorch.models.ExactGP):
        raise SettingsError(f"{type(model).__name__} is not supported. Give a gpytorch.models.ExactGP.")
    _require_type(model.likelihood, [likelihoods.GaussianLikelihood])
    with _DetachedCopies():
        model = copy.deepcopy(model)
    # In this mode, BoTorch holds the training data as its transforms leave them.
    model = model.cpu().double().eval()
    points, targets = _training_data(model, names)
    mean = _only_child(model, means.Mean)
    _require_type(mean, [means.ConstantMean, means.ZeroMean])
    offset = _array(mean.constant).item() if isinstance(mean, means.ConstantMean) else 0.0
    kernel = _kernel(_only_child(model, kernels.Kernel), np.arange(len(names)), len(names))
    noise = _array(model.likelihood.noise).item()

    # Distances lose their digits far from the origin, but a linear kernel depends on where that is.
    center = np.zeros(len(names)) if "linear" in str(kernel) else points.mean(axis=0)
    signals = _signals(names, points, center, getattr(model, "input_transform", None))
    predicted = _signals((target,), targets[:, None], np.array([offset]), getattr(model, "outcome_transform", None))
    centred = points - center
    residuals = targets - offset

    rows = np.random.default_rng(0).permutation(len(points))[:COMPARED_ROWS]
    model.set_train_data(model.train_inputs[0][rows], model.train_targets[rows], strict=False)
    sample = GP(signals, predicted, condition_exactly(kernel, noise, centred[rows], residuals[rows]))
    _require_same_predictions(model, sample, _test_points(signals, signals.unscale(centred[rows])))

    if max_basis is None:
        return GP(signals, predicted, condition_exactly(kernel, noise, centred, residuals))
    require_count(max_basis, "max_basis")
    return GP(signals, predicted, condition_compressed(kernel, noise, centred, residuals, max_basis))


class _DetachedCopies(torch.overrides.TorchFunctionMode):
    """Lets `deepcopy` take the values of non-leaf tensors, which it refuses, wherever a model keeps them."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def _signals(names: tuple[str, ...], values: Array, center: Array, transform: Any) -> Signals:
    """Signals whose internal units are those of the kernel, less `center`. `transform` is BoTorch's."""
    if transform is None:
        return Signals(names, center, np.ones(len(names)), values.min(axis=0), values.max(axis=0))
    unsupported = SettingsError(
        f"{type(transform).__name__} is not supported. Use Normalize and Standardize, which only scale and shift."
    )
    internal = np.vstack([center, center + 1, values])
    try:
        physical = transform.untransform(torch.tensor(internal))
    except (AttributeError, NotImplementedError):
        raise unsupported from None
    # An outcome's transform also returns a variance.
    physical = _array(physical[0] if isinstance(physical, tuple) else physical)
    signals = Signals(names, physical[0], physical[1] - physical[0], physical[2:].min(axis=0), physical[2:].max(axis=0))
    if not (np.abs(signals.unscale(internal - center) - physical) <= 1e-6 * np.ptp(physical, axis=0)).all():
        raise unsupported
    return signals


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


def _kernel(module: Any, active: np.ndarray, count: int, *, selects: bool = True) -> Kernel:
    """`active` are the columns that reach this module. If it `selects`, it takes its `active_dims` of them."""
    if selects and module.active_dims is not None:
        active = active[_array(module.active_dims).astype(int)]
    if type(module) is kernels.ScaleKernel and module.outputscale.numel() == 1:
        # It calls its base's `forward`, which selects no columns.
        return _scaled(_kernel(module.base_kernel, active, count, selects=False), _array(module.outputscale).item())
    if len(module.batch_shape):
        raise SettingsError(f"A batch of {type(module).__name__} is not supported. Give one GP for each target.")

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


def _test_points(signals: Signals, rows: Array) -> Array:
    """Some training rows, points within their ranges, and points up to twice those ranges' widths beyond them."""
    rng = np.random.default_rng(0)
    widths = np.where(signals.high > signals.low, signals.high - signals.low, signals.spread)
    shares = np.vstack([rng.uniform(-reach, 1 + reach, (60, len(signals))) for reach in (0, 0.3, 2)])
    # A length scale can be far shorter than the data's spacing.
    near = rows[:60] + 10 ** rng.uniform(-4, -1, (len(rows[:60]), 1)) * widths * rng.normal(size=rows[:60].shape)
    return np.vstack([rows[:100], near, signals.low + shares * widths])


def _require_same_predictions(model: Any, gp: GP, points: Array) -> None:
    """Whatever else the model does, in its `forward` or in a transform, would be lost without a word."""
    # By default GPyTorch approximates the solves of larger GPs.
    with torch.no_grad(), gpytorch.settings.fast_computations(False, False, False):
        given = torch.tensor(points)
        theirs = model.posterior(given) if hasattr(model, "posterior") else model(given)
        mean = _array(theirs.mean).ravel()
        variance = _array(theirs.variance).ravel()
    ours = gp.predict(pd.DataFrame(points, columns=list(gp.inputs.names)))
    stds = np.sqrt(variance + gp.noise_std**2)
    # The second term allows for rounding, where the noise is tiny.
    tolerance = 1e-3 * stds + 1e-4 * np.ptp(mean)
    difference = np.maximum(np.abs(ours["mean"].to_numpy() - mean), np.abs(ours["std"].to_numpy() - stds))
    if not (difference <= tolerance).all():
        worst = np.argmax(difference / tolerance)
        raise SettingsError(
            f"{type(model).__name__}.forward does more than apply its mean and its kernel, which is not supported. "
            f"It predicts {mean[worst]:.4g} ± {stds[worst]:.3g} where "
            f"those alone give {ours['mean'].iloc[worst]:.4g} ± {ours['std'].iloc[worst]:.3g}. "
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
