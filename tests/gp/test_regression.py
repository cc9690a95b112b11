import casadi as ca
import gpytorch
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from systems import surface

import gpmpc
from gpmpc.gp.kernels import parse_kernel
from gpmpc.gp.training import negative_log_likelihood, to_gpytorch

INPUTS = ["a", "b", "c"]
NEW = surface(50, seed=9)


def fit(log, **options):
    return gpmpc.fit_gp(log, target="y", inputs=INPUTS, **options)


def dense_covariance(gp):
    """The fitted squared exponential in physical units, written without the package's kernel code."""
    kernel = gp.posterior.kernel
    scales, variance = kernel.lengthscales * gp.inputs.spread, kernel.variance * gp.target.spread[0] ** 2
    return lambda a, b: variance * np.exp(-0.5 * cdist(a / scales, b / scales, "sqeuclidean"))


@pytest.mark.parametrize("rows", [800, 801])
@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e5])
def test_exact_predictor_equals_dense_algebra_and_casadi_equals_the_predictor(rows, unit):
    log, new = (surface(rows) + 3) * unit, (NEW + 3) * unit
    gp = fit(log, max_basis=None)
    k, x, z = dense_covariance(gp), log[INPUTS].to_numpy(), new[INPUTS].to_numpy()
    solved = np.linalg.solve(k(x, x) + gp.noise_std**2 * np.eye(rows), k(x, z))
    predicted = gp.predict(new)
    assert_allclose(predicted["mean"], log.y.mean() + (log.y - log.y.mean()) @ solved, rtol=0, atol=1e-8 * unit)
    variance = np.diag(k(z, z) - k(z, x) @ solved)
    assert_allclose(predicted["latent_std"] ** 2, variance, rtol=0, atol=1e-10 * unit**2)

    for model in (gp, fit(log)):
        mean, latent = model.to_casadi()(z.T)
        assert_allclose(mean.full()[0], model.predict(new)["mean"], rtol=0, atol=1e-8 * unit)
        assert_allclose(latent.full()[0], model.predict(new)["latent_std"] ** 2, rtol=0, atol=1e-10 * unit**2)


@pytest.mark.parametrize("kernel", ["se", "matern32", "matern52", "rq", "linear + se", "linear * se + matern52"])
def test_each_kernel_learns_the_surface_and_survives_saving(kernel, tmp_path):
    gp = fit(surface(300), kernel=kernel)
    predicted = gp.predict(NEW)
    assert (predicted["mean"] - NEW["true"]).std() < 0.04
    assert gp.noise_std == pytest.approx(0.05, rel=0.25)
    assert_allclose(gp.to_casadi()(NEW[INPUTS].to_numpy().T)[0].full()[0], predicted["mean"], atol=1e-8)
    gp.save(tmp_path / "gp.gpmpc")
    pd.testing.assert_frame_equal(gpmpc.load(tmp_path / "gp.gpmpc").predict(NEW), predicted, check_exact=True)


def test_compressed_posterior_is_titsiass_and_returns_to_the_prior_far_away():
    log = surface(400)
    gp = fit(log, max_basis=15)
    k, x, z = dense_covariance(gp), log[INPUTS].to_numpy(), NEW[INPUTS].to_numpy()
    basis, noise = gp.inputs.unscale(gp.posterior.basis), gp.noise_std**2
    precision = k(basis, basis) + k(basis, x) @ k(x, basis) / noise
    mean = k(z, basis) @ np.linalg.solve(precision, k(basis, x) @ (log.y - log.y.mean())) / noise + log.y.mean()
    lost = np.linalg.inv(k(basis, basis)) - np.linalg.inv(precision)
    predicted = gp.predict(NEW)
    assert_allclose(predicted["mean"], mean, atol=1e-7)
    assert_allclose(predicted["latent_std"] ** 2, np.diag(k(z, z) - k(z, basis) @ lost @ k(basis, z)), atol=1e-8)
    assert_allclose(gp.predict(NEW + 1e3)["latent_std"] ** 2, k(z, z)[0, 0])


@pytest.mark.parametrize("max_basis", [20, 1000])
def test_reported_compression_error_is_the_error_made(max_basis):
    log = surface(600)
    small = fit(log, max_basis=max_basis)
    ours, exact = small.predict(log), fit(log, max_basis=None).predict(log)
    made = ((ours["mean"] - exact["mean"]).abs() / ours["std"]).max()
    assert small.posterior.compression_error == pytest.approx(made, rel=1e-3)
    if max_basis == 1000:
        assert len(small.posterior.basis) < 150
        assert made < 0.02


@pytest.mark.parametrize("rows", [800, 801])
def test_loss_is_gpytorchs_exact_marginal_likelihood(rows):
    log = surface(rows)
    x, y = torch.tensor(log[INPUTS].to_numpy()), torch.tensor(log.y.to_numpy())
    module = to_gpytorch(parse_kernel("linear + se", 3))
    log_noise = torch.tensor([-4.0], dtype=torch.float64, requires_grad=True)
    parameters = [*module.parameters(), log_noise]
    value, gradient = negative_log_likelihood(module, log_noise, x, y, parameters)
    assert negative_log_likelihood(module, log_noise, x, y, parameters)[0] == value
    with gpytorch.settings.max_cholesky_size(2000):
        marginal = gpytorch.distributions.MultivariateNormal(0 * y, module(x).add_diagonal(log_noise.exp()))
        reference = -marginal.log_prob(y)
    assert value == pytest.approx(reference.item(), rel=1e-10)
    assert_allclose(gradient, torch.cat([g.ravel() for g in torch.autograd.grad(reference, parameters)]), atol=1e-6)


def test_fit_ignores_and_keeps_the_callers_settings_and_data():
    log = surface(801)
    untouched, plain = log.copy(), fit(log).predict(NEW)
    with gpytorch.settings.fast_pred_var(), gpytorch.settings.max_cholesky_size(10), torch.no_grad():
        pd.testing.assert_frame_equal(fit(log).predict(NEW), plain)
    pd.testing.assert_frame_equal(log, untouched, check_exact=True)
    assert torch.get_default_dtype() == torch.float32


def test_fitted_gp_is_immutable():
    gp = fit(surface(40))
    for array in (gp.posterior.basis, gp.posterior.weights, gp.posterior.kernel.lengthscales, gp.inputs.center):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    with pytest.raises(AttributeError):
        gp.posterior.noise = 1.0


def test_target_units_scale_the_prediction_and_noise_is_the_only_difference_between_spreads():
    log = surface(200)
    gp = fit(log)
    predicted = gp.predict(NEW)
    assert_allclose(fit(log.assign(y=1000 * log.y)).predict(NEW), 1000 * predicted, rtol=1e-4, atol=1e-3)
    assert_allclose(predicted["std"] ** 2 - predicted["latent_std"] ** 2, gp.noise_std**2)


@pytest.mark.parametrize("max_basis", [None, 1000])
def test_duplicated_noise_free_rows_fit_export_and_name_the_floor(max_basis):
    log = pd.concat([surface(120, noise=0.0)] * 2)
    gp = fit(log, max_basis=max_basis)
    assert "at its floor" in gp.summary()
    assert_allclose(gp.predict(log)["mean"], log.y, atol=3e-3)
    assert_allclose(gp.to_casadi()(NEW[INPUTS].to_numpy().T)[0].full()[0], gp.predict(NEW)["mean"], atol=1e-7)


def test_draws_have_the_posteriors_mean_and_variance():
    posterior, points = fit(surface(100)).posterior, np.random.default_rng(0).normal(size=(3, 4))
    rng = np.random.default_rng(1)
    weights = posterior.weights + rng.standard_normal((2000, len(posterior.belief.root))) @ posterior.belief.root
    draws = weights @ posterior.kernel(posterior.basis, points)
    mean, variance = posterior.moments(points)
    assert_allclose((draws.mean(axis=0) - mean) / np.sqrt(variance), 0, atol=0.1)
    assert_allclose(draws.var(axis=0), variance[0], rtol=0.15)


def test_graph_does_not_grow_with_the_data_and_passes_nan_on():
    small, large = (fit(surface(rows), max_basis=None).to_casadi() for rows in (25, 200))
    assert large.is_a("MXFunction")
    assert large.n_nodes() == small.n_nodes()
    assert all(np.isnan(result.full()).all() for result in large(ca.DM([np.nan, 0, 0])))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log.assign(y=log.y.mask(log.index == 7)), {}, "'y' holds nan at row 7"),
        (lambda log: log.assign(b=log.b.mask(log.index == 3, np.inf)), {}, "'b' holds inf at row 3"),
        (lambda log: log.assign(c=0.1), {}, "'c' is constant"),
        (lambda log: log.assign(a="open"), {}, "'a' is not numeric"),
        (lambda log: log.rename(columns={"y": "Y"}), {}, "Unknown signal 'y'. Did you mean 'Y'"),
        (lambda log: log.head(4), {}, "4 rows are too few"),
        (lambda log: log.to_numpy(), {}, "log must be a DataFrame"),
        (lambda log: log, {"max_basis": 0}, "max_basis must be a whole number"),
    ],
)
def test_bad_data_are_refused_by_name(change, options, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        fit(change(surface(30)), **options)


def test_training_on_a_gpu_gives_the_same_gp_or_says_that_there_is_none():
    x = np.random.default_rng(0).random((300, 2))
    log = pd.DataFrame(x[:, :1], columns=["a"]).assign(y=np.sin(5 * x[:, 0]) + 0.1 * x[:, 1])
    options = {"target": "y", "inputs": ["a"], "kernel": "linear + matern52"}
    if torch.cuda.is_available():
        first, second = (gpmpc.fit_gp(log, **options, device=device).predict(log) for device in ("cpu", "cuda"))
        assert_allclose(first, second, atol=1e-5)
    else:
        with pytest.raises(ValueError, match="Cannot train on device='cuda'"):
            gpmpc.fit_gp(log, **options, device="cuda")
