import gpytorch
import numpy as np
import pandas as pd
import pytest
import torch
from gpytorch import kernels, likelihoods, means
from numpy.testing import assert_allclose
from systems import free_run_error, heater, surface

import gpmpc

LOG, NEW, INPUTS = surface(60), surface(9, seed=1), ["a", "b", "c"]


class Exact(gpytorch.models.ExactGP):
    def __init__(self, kernel, mean=None, likelihood=None, x=LOG[INPUTS], y=LOG["y"]):
        super().__init__(
            torch.tensor(x.to_numpy()), torch.tensor(y.to_numpy()), likelihood or likelihoods.GaussianLikelihood()
        )
        self.covariance, self.level = kernel, mean or means.ConstantMean()
        self.double()

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.level(x), self.covariance(x))


class Warped(Exact):
    def forward(self, x):
        return super().forward(2 * x)


class Clamped(Exact):
    """Plain at every training row."""

    def forward(self, x):
        return super().forward(x.clamp(self.train_inputs[0].min(), self.train_inputs[0].max()))


class Offset(Exact):
    def __call__(self, x):
        return super().__call__(x) + 1.0


class Recording(Exact):
    def forward(self, x):
        self.last = self.level(x)
        self.kept = {"priors": [super().forward(x)]}
        return self.kept["priors"][0]


class Affine(torch.nn.Module):
    def __init__(self, offset, scale):
        super().__init__()
        self.offset = torch.tensor(offset, dtype=torch.float64)
        self.scale = torch.tensor(scale, dtype=torch.float64)

    def untransform(self, values):
        return self.offset + self.scale * values


class Exponential(torch.nn.Module):
    def untransform(self, values):
        return values.exp(), None


class Transformed(Exact):
    """Has what BoTorch's models have: transformed training data, the transforms, and `posterior`."""

    def __init__(self, kernel, outcome_transform):
        super().__init__(kernel)
        self.input_transform = Affine([30.0, 0.0, -5.0], [40.0, 1.0, 0.01])
        self.outcome_transform = outcome_transform

    def posterior(self, x):
        latent = self.eval()((x - self.input_transform.offset) / self.input_transform.scale)
        return latent * self.outcome_transform.scale.item() + self.outcome_transform.offset.item()


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.ScaleKernel(kernels.RBFKernel(ard_num_dims=3)),
        kernels.MaternKernel(nu=1.5),
        kernels.ScaleKernel(kernels.MaternKernel(nu=2.5, active_dims=[2, 0], ard_num_dims=2)),
        kernels.ScaleKernel(kernels.RQKernel() + kernels.LinearKernel(active_dims=[1])),
        kernels.ScaleKernel(kernels.RBFKernel(active_dims=[0]) * kernels.LinearKernel(ard_num_dims=3))
        + kernels.RBFKernel(),
        kernels.ScaleKernel(kernels.RBFKernel(ard_num_dims=2), active_dims=[2, 0]),
        kernels.ScaleKernel(kernels.RBFKernel(active_dims=[1]) + kernels.LinearKernel(), active_dims=[2, 0]),
    ],
)
def test_imported_gp_predicts_as_gpytorch_does(kernel):
    model, generator = Exact(kernel), torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data += torch.randn(parameter.shape, generator=generator)
    predicted = gpmpc.from_gpytorch(model, inputs=INPUTS).predict(NEW)
    assert model.training
    theirs = model.eval().likelihood(model(torch.tensor(NEW[INPUTS].to_numpy())))
    assert_allclose(predicted["mean"], theirs.mean.detach(), atol=1e-8)
    assert_allclose(predicted["std"], theirs.stddev.detach(), atol=1e-8)


def test_a_model_that_keeps_non_leaf_tensors_is_imported_and_left_as_it_was():
    model = Recording(kernels.ScaleKernel(kernels.RBFKernel()))
    model(*model.train_inputs)
    last = model.last
    predicted = gpmpc.from_gpytorch(model, inputs=INPUTS).predict(NEW)
    assert model.training
    assert model.last is last
    assert last.grad_fn is not None
    theirs = model.eval().likelihood(model(torch.tensor(NEW[INPUTS].to_numpy())))
    assert_allclose(predicted["mean"], theirs.mean.detach(), atol=1e-8)
    assert_allclose(predicted["std"], theirs.stddev.detach(), atol=1e-8)


@pytest.mark.parametrize("kernel", [kernels.RBFKernel(), kernels.RBFKernel() + kernels.LinearKernel()])
def test_transforms_that_scale_and_shift_are_taken_over(kernel):
    model = Transformed(kernel, Affine(68.0, 7.0))
    points = model.input_transform.untransform(torch.tensor(NEW[INPUTS].to_numpy()))
    predicted = gpmpc.from_gpytorch(model, inputs=INPUTS).predict(pd.DataFrame(points.numpy(), columns=INPUTS))
    assert_allclose(predicted["mean"], model.posterior(points).mean.detach(), atol=1e-7)
    assert_allclose(predicted["latent_std"], model.posterior(points).stddev.detach(), atol=1e-7)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Exact(kernels.PeriodicKernel() + kernels.RBFKernel()), "PeriodicKernel is not supported"),
        (Exact(kernels.MaternKernel(nu=0.5)), "MaternKernel with nu 0.5"),
        (Exact(kernels.RBFKernel(), means.LinearMean(3)), "LinearMean"),
        (Exact(kernels.RBFKernel(), likelihood=likelihoods.FixedNoiseGaussianLikelihood(torch.ones(60))), "FixedNoise"),
        (Exact(kernels.RBFKernel(batch_shape=torch.Size([2]))), "batch of RBFKernel"),
        (Exact(kernels.RBFKernel(), x=LOG[["a", "b"]]), "3 are named"),
        (Warped(kernels.RBFKernel()), "Warped.forward does more"),
        (Warped(kernels.RBFKernel(), x=LOG[INPUTS][:3].iloc[np.arange(60) // 20]), "Warped.forward does more"),
        (Clamped(kernels.RBFKernel()), "Clamped.forward does more"),
        (Offset(kernels.RBFKernel()), "Offset.forward does more"),
        (Transformed(kernels.RBFKernel(), Exponential()), "Exponential is not supported"),
        (kernels.RBFKernel(), "RBFKernel is not supported. Give a gpytorch.models.ExactGP"),
    ],
)
def test_unsupported_part_is_refused_by_name(model, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        gpmpc.from_gpytorch(model, inputs=INPUTS)


@pytest.mark.parametrize("predicts", ["next", "change"])
def test_imported_gp_forms_a_model_that_forecasts_saves_and_controls(predicts, tmp_path):
    log = gpmpc.excite(heater(noise=0.0), rows=300, hold=(1, 8))
    rows = pd.DataFrame({"u[-1]": log["u"].shift(), "y": log["y"], "y[-1]": log["y"].shift()})
    target = log["y"].shift(-1) - (predicts == "change") * log["y"]
    quiet = likelihoods.GaussianLikelihood(noise_constraint=gpytorch.constraints.GreaterThan(1e-9))
    theirs = Exact(
        kernels.LinearKernel() + kernels.RBFKernel(active_dims=[0]), likelihood=quiet, x=rows[1:-1], y=target[1:-1]
    )
    theirs.likelihood.noise = 1e-7
    gp = gpmpc.from_gpytorch(theirs, inputs=list(rows.columns))
    gpmpc.dynamics_from_gps({"y": gp}, inputs=["u"], predicts=predicts).save(tmp_path / "model.gpmpc")
    model = gpmpc.load(tmp_path / "model.gpmpc")
    assert free_run_error(model, gpmpc.excite(heater(noise=0.0), rows=150, seed=4)) < 0.002
    mpc = gpmpc.NMPC(model, objective=[gpmpc.Track("y", 0.5), gpmpc.Move("u")])
    assert gpmpc.simulate(heater(noise=0.0), mpc, steps=80).log["u"].iloc[-1] == pytest.approx(
        np.arctanh(0.5), abs=0.01
    )
    with pytest.raises(gpmpc.GpmpcError, match="Unknown signal among the GPs' inputs 'u'"):
        gpmpc.dynamics_from_gps({"y": gp}, inputs=["valve"], predicts=predicts)
