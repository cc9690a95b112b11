import casadi as ca
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from gpmpc.errors import SettingsError
from gpmpc.gp.conditioning import condition_exactly
from gpmpc.gp.kernels import Combination, Linear, Stationary, parse_kernel
from gpmpc.gp.training import to_gpytorch

SCALES = np.array([0.7, 1.3, 2.1])
SE, LINEAR = Stationary("se", SCALES, 1.7), Linear(np.array([0.1, 0.5, 2.0]))
KERNELS = [
    SE,
    Stationary("matern32", SCALES, 0.1),
    Stationary("matern52", SCALES, 3.0),
    Stationary("rq", SCALES, 1.2, alpha=0.6),
    LINEAR,
    Combination("+", LINEAR, SE),
    Combination("*", Combination("+", LINEAR, SE), Stationary("matern52", SCALES[::-1], 0.4)),
]
BASIS, POINTS = np.random.default_rng(0).normal(size=(7, 3)), np.random.default_rng(1).normal(size=(3, 5))


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_kernel_equals_gpytorchs(kernel):
    module = to_gpytorch(kernel)
    assert {parameter.dtype for parameter in module.parameters()} == {torch.float64}
    points = torch.tensor(POINTS.T)
    assert_allclose(kernel(BASIS, POINTS), module(torch.tensor(BASIS), points).to_dense().detach(), atol=1e-10)
    assert_allclose(kernel.diagonal(POINTS)[0], module(points, diag=True).detach(), atol=1e-10)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_written_gradient_equals_automatic_differentiation(kernel):
    posterior = condition_exactly(kernel, 0.1, BASIS, np.arange(7.0))
    symbol = ca.MX.sym("points", 3, 6)
    mean, _ = posterior.moments(symbol)
    gradient = kernel.with_gradient(BASIS, symbol)[1](ca.repmat(ca.DM(posterior.weights), 1, 6))
    compare = ca.Function("compare", [symbol], [gradient, ca.gradient(ca.sum2(mean), symbol)])
    written, automatic = compare(np.c_[POINTS, BASIS[0]])
    assert_allclose(written.full(), automatic.full(), atol=1e-8)


@pytest.mark.parametrize(("profile", "curvature"), [("se", -1), ("rq", -1), ("matern52", -5 / 3), ("matern32", -3)])
def test_curvature_on_a_basis_point_is_the_analytic_one(profile, curvature):
    point = ca.MX.sym("point", 3)
    hessian, _ = ca.hessian(Stationary(profile, SCALES)(BASIS[:1], point), point)
    value = ca.Function("hessian", [point], [hessian])(BASIS[0]).full()
    assert_allclose(value, np.diag(curvature / SCALES**2), atol=1e-4)


def test_formula_keeps_its_brackets():
    assert str(parse_kernel(" (se + rq) * linear", 2)) == "(se + rq) * linear"
    assert str(parse_kernel("se + rq * linear", 2)) == "se + (rq * linear)"


@pytest.mark.parametrize(
    ("formula", "message"),
    [("matern12", "no derivative"), ("matern25", "Did you mean"), ("se +", "Cannot read"), ("se - rq", "Cannot read")],
)
def test_bad_formula_is_refused(formula, message):
    with pytest.raises(SettingsError, match=message):
        parse_kernel(formula, 2)
