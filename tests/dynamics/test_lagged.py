import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import gpmpc
from gpmpc.dynamics.fitting.lags import choose_lags
from gpmpc.dynamics.fitting.series import Series


def arx_log(rows=500, seed=0, process=0.02, sensor=0.0, poles=(1, -1.3, 0.5)):
    """y[k+1] = 1.3 y[k] − 0.5 y[k−1] + 0.4 u[k] + 0.2 w[k] − 0.3 d[k], with noise."""
    rng = np.random.default_rng(seed)
    u, w, d = np.repeat(rng.normal(size=(3, rows)), 3, axis=1)[:, :rows]
    y = lfilter([0, 1], poles, 0.4 * u + 0.2 * w - 0.3 * d + process * rng.normal(size=rows))
    return pd.DataFrame({"y": y + sensor * rng.normal(size=rows), "u": u, "w": w, "d": d})


def fit(log, **options):
    return gpmpc.fit_dynamics(
        log, **{"outputs": ["y"], "inputs": ["u", "w"], "disturbances": ["d"], "kind": "lagged"} | options
    )


def test_order_response_and_spread_of_a_linear_plant_are_recovered():
    model, new = fit(arx_log(1000)), arx_log(80, seed=1, process=0.0)
    assert model.lags == 2
    forecast = model.forecast(new.iloc[:50], new.iloc[50:].drop(columns="y"))
    assert forecast.mean.index.equals(new.index[50:])
    assert_allclose(forecast.mean["y"], new["y"].iloc[50:], atol=0.04)
    analytic = 0.02 * np.sqrt(np.cumsum(lfilter([1], [1, -1.3, 0.5], np.eye(30)[0]) ** 2))
    assert_allclose(forecast.std["y"], analytic, rtol=0.2)
    lower, upper = forecast.interval(0.9)
    assert_allclose(upper - lower, 2 * 1.644854 * forecast.std, rtol=1e-6)


def test_dead_times_are_found_for_each_output_and_used_in_forecasts():
    def delayed(seed):
        u, w = np.random.default_rng(seed).normal(size=(2, 400)).repeat(2, axis=1)[:, :400]
        late = pd.DataFrame({"u": u, "w": w}).shift
        y = lfilter([0, 1], [1, -0.8], late(11, fill_value=0.0)["u"] + 0.5 * w)
        z = lfilter([0, 1], [1, -0.5], u - late(6, fill_value=0.0)["w"])
        return pd.DataFrame({"y": y, "z": z, "u": u, "w": w})

    log = delayed(0) + [0.01, 0.01, 0, 0] * np.random.default_rng(2).normal(size=(400, 4))
    model = gpmpc.fit_dynamics(log, outputs=["y", "z"], inputs=["u"], disturbances=["w"], kind="lagged")
    assert model.delays.to_numpy().tolist() == [[11, 0], [0, 6]]
    assert "dead time from u to y: 11 steps" in model.summary()
    new = delayed(1)
    assert_allclose(model.forecast(new.iloc[:50], new.iloc[50:90]).mean, new[["y", "z"]].iloc[50:90], atol=0.05)
    fixed = gpmpc.fit_dynamics(log, outputs=["y"], inputs=["u", "w"], lags=1, delays={"u": 11})
    assert fixed.changes[0].noise_std < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_no_dead_time_is_invented_for_a_nonlinear_plant_without_one(tank, seed):
    log = gpmpc.excite(tank, rows=200, seed=seed)
    assert not np.any(choose_lags(Series.join([((log - log.mean()) / log.std()).to_numpy()], 4), None).delays)


def test_sensor_noise_is_told_from_process_noise():
    def sensor_share(**noise):
        model = fit(arx_log(poles=(1, -0.9), **noise), lags=1)
        return (model.sensor_noise / (model.sensor_noise + model.process_noise)).item()

    assert sensor_share(process=0.05, sensor=0.0) < 0.3
    assert sensor_share(process=0.0, sensor=0.05) > 0.7


@pytest.mark.parametrize("as_list", [False, True])
def test_no_lag_spans_a_gap_or_two_logs(as_list):
    parts = [arx_log(40, seed=seed).set_axis(1000.0 * seed + np.arange(40.0)) for seed in range(8)]
    model = fit(parts if as_list else pd.concat(parts), lags=2)
    assert model.changes[0].noise_std == pytest.approx(0.02, rel=0.2)
    assert (model.dt, model.account.rows, model.account.records) == (1.0, 320, 8)


def test_forecast_spread_is_that_of_posterior_draws():
    model = fit(arx_log(60, process=0.1), lags=1, kernel="linear")
    past, future = pd.DataFrame({"y": [0.0], "u": 0.0, "w": 0.0, "d": 0.0}), arx_log(8).assign(u=3.0, w=-6.0, d=0.0)
    runs = [model.draw(seed).forecast(past, future).mean["y"] for seed in range(300)]
    noise_only = model.forecast(past, 0 * future).model_std["y"]
    assert_allclose(model.forecast(past, future).model_std["y"], np.hypot(np.std(runs, axis=0), noise_only), rtol=0.15)


def test_flotation_model_beats_holding_the_last_value_with_honest_bands(cell):
    log = gpmpc.excite(cell, rows=2100, seed=5, ranges={"jg": (0.55, 1.0), "depth": (8.0, 12.0)})
    model = fit(log.iloc[:1500], outputs=["grade", "recovery"], inputs=["jg", "depth"], disturbances=["feed"])
    validation = gpmpc.validate(model, log, start=1500, horizon=10)
    assert (validation.rmse < 0.6 * validation.held_rmse).all(axis=None)
    assert validation.coverage.mean().between(0.8, 0.97).all()


def test_validation_scores_what_forecast_returns(cell_model, cell_log):
    log, outputs = cell_log.iloc[:40], ["grade", "recovery"]
    errors = [
        cell_model.forecast(log.iloc[:row], log.iloc[row : row + 3]).mean.iloc[2] - log[outputs].iloc[row + 2]
        for row in range(30, 38)
    ]
    validation = gpmpc.validate(cell_model, log, start=30, horizon=3)
    assert_allclose(validation.rmse.loc[3], np.sqrt(np.mean(np.square(errors), axis=0)))
    assert_allclose(validation.held_rmse.loc[3], np.sqrt((log[outputs].diff(3).iloc[32:] ** 2).mean()))


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (arx_log(), {"outputs": ["yy"]}, "Unknown signal 'yy'. Did you mean 'y'"),
        (arx_log(), {"inputs": ["u", "y"]}, "'y' is named twice"),
        (arx_log(), {"inputs": []}, "at least one output and one input"),
        (arx_log(), {"lags": 0}, "lags must be a whole number"),
        (arx_log(), {"delays": {"y": 1}}, "Unknown input or disturbance 'y'"),
        (arx_log(), {"delays": {"u": -1}}, "dead time of 'u' must be"),
        (arx_log().assign(w=2.0), {}, "'w' is constant"),
        (arx_log().assign(d=-9999.0), {}, "(?s)Too few rows.*d: dead-sensor codes, taken as missing: 500"),
        (arx_log(12), {}, "Too few rows.*need 30.*has 12"),
        (arx_log(50), {"lags": 3}, "Too few rows.*need 60.*has 47"),
        (arx_log(), {"kind": "statespace"}, "Did you mean 'state-space'"),
        (arx_log(), {"kind": None, "order": 2, "lags": 2}, "No kind of model takes lags with order"),
        (arx_log(), {"kind": "linear", "kernel": "se"}, "kernel suits lagged"),
        (arx_log(), {"kind": None, "gps": ["input"]}, "Did you mean 'inputs'"),
        (arx_log(), {"kind": "hybrid"}, "needs its equations"),
        (arx_log(), {"smoothing": 0}, "smoothing must be"),
        (arx_log().set_axis(np.arange(500.0)), {"dt": 0.5}, "1 apart, but the model's step is 0.5"),
        (arx_log().assign(when=pd.Timestamp("2024")), {}, "set_index"),
        (arx_log().sample(frac=1, random_state=0), {}, "Sort it"),
        (arx_log(12).head(0), {}, "two rows"),
        ([], {}, "empty"),
    ],
)
def test_bad_log_is_refused_by_name(log, options, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        fit(log, **options)


def test_forecast_refuses_rows_that_are_not_one_step_apart(cell_model, cell_log):
    with pytest.raises(gpmpc.GpmpcError, match="60 apart, but the model's step is 30"):
        cell_model.forecast(cell_log.iloc[:20:2], cell_log.iloc[20:25])
    with pytest.raises(gpmpc.GpmpcError, match="future has a gap"):
        cell_model.forecast(cell_log.iloc[:20], cell_log.iloc[[20, 21, 25]])
    with pytest.raises(gpmpc.GpmpcError, match="or after the past"):
        cell_model.forecast(cell_log.iloc[:20], cell_log.iloc[50:55])
