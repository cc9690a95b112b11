import casadi as ca
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from systems import A, B, exact_model, linear_plant, scalar_plant

import gpmpc
from gpmpc.dynamics.propagation.matching import moment_matching
from gpmpc.dynamics.propagation.unscented import unscented

METHODS = ["taylor", "unscented", "moment-matching"]


def test_monte_carlo_of_a_linear_plant_is_met_by_every_method():
    model, rng, runs = exact_model(linear_plant(noise=0.05), process_noise=0.1), np.random.default_rng(0), 200_000
    past = pd.DataFrame({"x0": [1.0], "x1": np.nan, "x2": 0.5, "u0": 0.3, "u1": -0.2})
    future = pd.DataFrame({"u0": 0.3, "u1": -0.2}, range(1, 9))
    # The prior is standard normal, and two states have been read.
    kept = 1 / (1 + 0.05**2)
    states = rng.normal([kept, 0, 0.5 * kept], [0.05 * kept**0.5, 1, 0.05 * kept**0.5], (runs, 3))
    for _ in future.index:
        states = states @ A.T + B @ [0.3, -0.2] + rng.normal(0, 0.1, states.shape)
    for method in METHODS:
        forecast = model.forecast(past, future, propagation=method)
        assert_allclose(forecast.mean.iloc[-1], states.mean(axis=0), atol=0.005)
        assert_allclose(forecast.std.iloc[-1], np.sqrt(states.var(axis=0) + 0.05**2), rtol=0.006)
    assert (model.forecast(past, future, propagation="mean").std == 0).all(axis=None)


def test_unscented_is_exact_for_a_square():
    model = exact_model(scalar_plant(lambda y, u: y**2 + u), process_noise=0.0)
    past, future = pd.DataFrame({"y": [np.nan], "u": 0.5}), pd.DataFrame({"u": [0.0]}, [1])
    forecast = model.forecast(past, future, propagation="unscented")
    assert_allclose([forecast.mean.iat[0, 0], forecast.std.iat[0, 0]], [1.5, np.sqrt(2)], rtol=1e-6)


@pytest.mark.parametrize("kernel", ["se", "linear + se"])
def test_moment_matching_is_exact_where_states_and_weights_err_together(kernel):
    physics = gpmpc.Physics.from_equations(
        lambda v: {"a": 0.6 * v["a"] + ca.sin(2 * v["b"]) * v["u"], "b": 0.5 * ca.cos(2 * v["a"]) + 0.5 * v["u"]},
        lambda v: {"a": v["a"], "b": v["b"]},
        states={"a": 0.0, "b": 0.0},
        inputs={"u": 0.0},
        dt=1.0,
    )
    log = gpmpc.excite(gpmpc.Plant("two", physics, {"a": 0.1, "b": 0.1}, {"u": (-1, 1)}), rows=50, hold=(1, 2))
    step = gpmpc.Transition(gpmpc.fit_dynamics(log, outputs=["a", "b"], inputs=["u"], lags=1, kernel=kernel))
    rng, mean, runs = np.random.default_rng(0), np.array([0.3, -0.4, 0.0, 0.0]), 60_000
    step.plan(mean, np.array([0.5]), np.zeros((2, 0)), np.array([[-0.4, 0.3, 0, 0]]), np.zeros(2))
    stds, lasting = np.array([0.6, 0.5, 0.0, 0.02]), np.zeros((4, len(step.root)))
    if kernel == "se":
        lasting[:2] = 3 * step(mean).by_weights[:2]
    now = gpmpc.Moments(mean, np.diag(stds**2), lasting)

    errors = rng.standard_normal((runs, len(step.root))) * (kernel == "se")
    points = list(map(step, mean + errors @ lasting.T + stds * rng.standard_normal((runs, 4)), errors))
    values = np.array([point.value for point in points])
    covariance = np.cov(values.T) + np.mean([point.noise for point in points], axis=0)
    found = moment_matching(step, now)
    assert_allclose(found.mean, values.mean(axis=0), atol=0.012)
    assert np.abs(step(mean).value - values.mean(axis=0)).max() > 0.05
    if kernel == "se":
        assert_allclose(found.covariance, covariance, atol=0.015)
        assert_allclose(found.lasting, (values - found.mean).T @ errors / runs, atol=0.015)
    else:
        assert_allclose(found.fresh, covariance, atol=0.015)
    assert_allclose(unscented(step, now).mean, values.mean(axis=0), atol=0.06)


def test_spread_of_the_weights_is_that_of_drawn_models_and_far_above_fresh_errors():
    log = gpmpc.excite(scalar_plant(lambda y, u: 0.9 * y + 0.2 * ca.tanh(u), noise=0.02), rows=80, hold=(2, 6))
    model = gpmpc.fit_dynamics(log, outputs=["y"], inputs=["u"], lags=1)
    past, future = pd.DataFrame({"y": [0.0], "u": 0.5}), pd.DataFrame({"u": 0.5}, range(1, 11))
    drawn = np.var([model.draw(seed).forecast(past, future).mean.iat[-1, 0] for seed in range(400)])

    def variance(with_weights):
        def method(step, now):
            at = step(now.mean)
            fresh = at.by_state @ now.fresh @ at.by_state.T + at.noise + with_weights * at.by_weights @ at.by_weights.T
            return gpmpc.Moments(at.value, fresh, 0 * at.by_weights)

        return model.forecast(past, future, propagation=method).model_std.iat[-1, 0] ** 2

    for method in METHODS:
        whole = model.forecast(past, future, propagation=method).model_std.iat[-1, 0] ** 2
        assert whole - variance(False) == pytest.approx(drawn, rel=0.2)
    assert variance(True) - variance(False) < drawn / 3


@pytest.mark.parametrize("method", METHODS[1:])
def test_methods_agree_on_every_kind_where_the_spread_is_small(any_model, heater_log, method):
    past, future = heater_log.iloc[500:600], heater_log.iloc[600:610]
    first, other = any_model.forecast(past, future), any_model.forecast(past, future, propagation=method)
    assert ((other.mean - first.mean).abs() < 0.3 * first.model_std).all(axis=None)
    assert_allclose(other.model_std, first.model_std, rtol=0.1)


def test_first_estimate_allows_for_the_weights_that_placed_it(heater_model):
    forecast = heater_model.forecast(pd.DataFrame({"y": [np.tanh(0.6)], "u": 0.6}), pd.DataFrame({"u": [0.6]}, [1]))
    step = gpmpc.Transition(heater_model)
    start = heater_model.initial_state(heater_model.signals.scale(np.array([[np.tanh(0.6), 0.6]])))
    state = np.r_[start.mean, 0]
    step.plan(state, heater_model.inputs.scale(np.array([0.6])), np.zeros((2, 0)), 0 * state[None], np.zeros(1))
    at = step(state)
    alone, placed = at.by_weights[-2], at.by_weights[-2] + step.root @ start.sensitivity @ at.by_state[-2, :-1]
    assert np.linalg.norm(placed) < 0.2 * np.linalg.norm(alone)
    assert forecast.mean.iat[0, 0] == pytest.approx(np.tanh(0.6), abs=0.02)


@pytest.mark.parametrize(
    ("propagation", "message"),
    [("tailor", "Did you mean 'taylor'"), ("moment-matching", "no closed form"), (lambda *_: 3, "must return Moments")],
)
def test_unusable_method_is_refused(heater_log, propagation, message):
    model = gpmpc.fit_dynamics(heater_log.iloc[:60], outputs=["y"], inputs=["u"], lags=1, kernel="matern52")
    with pytest.raises(gpmpc.GpmpcError, match=message):
        model.forecast(heater_log.iloc[:60], heater_log.iloc[60:62], propagation=propagation)
