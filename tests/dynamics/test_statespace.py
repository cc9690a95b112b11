import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from systems import free_run_error, heater, scalar_plant

import gpmpc
from gpmpc.dynamics.fitting.draft import Design, Draft
from gpmpc.dynamics.fitting.series import Series

QUICK = {"outputs": ["y"], "inputs": ["u"], "order": 2, "gps": ["inputs"]}
TEST = gpmpc.excite(heater(), rows=400, seed=7)


def test_default_fit_finds_the_hidden_state_and_simulates_to_the_noise(heater_model):
    assert heater_model.kind == "state-space"
    assert free_run_error(heater_model, TEST) < 0.0125
    errors = heater_model.account.kinds
    assert errors["state-space"] < 0.3 * min(errors["arx"], errors["linear"])
    assert all(f"{kind} {error:.3g}" in heater_model.summary() for kind, error in errors.items())
    assert not heater_model.account.warnings


def test_sensitivities_equal_finite_differences():
    rng = np.random.default_rng(0)
    records = [
        np.c_[np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)), rng.normal(size=(rows, 3))]
        for rows in (40, 25)
    ]
    update = np.c_[[[0.8, 0.1], [-0.2, 0.6]], rng.normal(size=(2, 4))]
    draft = Draft.linear(Series.join(records, 1), (0, 0, 0), update, np.array([0.5, -0.3, 0.1]))
    draft = draft.redesigned(Design("xu", inputs=True, output=True, limits=(-1.0, 1.5), most_weights=20)).observed(0.3)
    weights = draft.weights + 0.03 * rng.normal(size=len(draft.weights))
    jacobian = draft.jacobian(draft.roll_out(weights, draft.first_states))[:, 0]
    for _ in range(3):
        step = 1e-6 * rng.normal(size=jacobian.shape[1])
        ahead, behind = (
            draft.roll_out(weights + s * step[:-2], draft.first_states + s * step[-2:]).predictions for s in (1, -1)
        )
        assert_allclose(jacobian @ step, (ahead - behind)[:, 0] / 2, atol=1e-11)


def test_forecast_spread_is_that_of_joint_draws_and_widens_away_from_the_data():
    log = gpmpc.excite(heater(), rows=300, seed=2, ranges={"u": (-0.5, 0.5)})
    model = gpmpc.fit_dynamics(log, **QUICK)
    past, near = log.iloc[:200], pd.DataFrame({"u": np.full(40, 0.2)})
    far = near.assign(u=0.75)
    spread = np.std([model.draw(seed).forecast(past, far).mean["y"].iloc[-1] for seed in range(150)])
    inside, outside, beyond = (model.forecast(past, future).model_std["y"].iloc[-1] for future in (near, far, far * 2))
    assert outside == pytest.approx(np.hypot(spread, inside), rel=0.3)
    assert beyond > 2 * outside > 2.4 * inside


def test_linear_plant_gets_a_linear_model_with_its_dead_times():
    u, w = np.random.default_rng(0).normal(size=(2, 250)).repeat(3, axis=1)
    true = lfilter(np.eye(9)[8], [1, -1.3, 0.5], u) + lfilter([0, 0.5], [1, -1.3, 0.5], w)
    log = pd.DataFrame({"y": true + 0.3 * np.random.default_rng(1).normal(size=750), "u": u, "w": w})
    model = gpmpc.fit_dynamics(log[:500], outputs=["y"], inputs=["u"], disturbances=["w"])
    assert model.kind in ("arx", "linear")
    assert model.delays.loc["y", "u"] in (6, 7)
    assert free_run_error(model, log.assign(y=np.r_[log["y"][:550], true[550:]])[500:]) < 0.1


def test_integrator_is_controlled_without_offset_under_a_new_load():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=50), 4)
    log = pd.DataFrame({"u": np.r_[u, -u]}).assign(
        y=lambda log: lfilter([0, 0.2], [1, -1], log["u"]) + 0.01 * rng.normal(size=400)
    )
    model = gpmpc.fit_dynamics(log, outputs=["y"], inputs=["u"], kind="linear")
    mpc = gpmpc.NMPC(model, objective=[gpmpc.Track("y", 1.0), gpmpc.Move("u")])
    run = gpmpc.simulate(scalar_plant(lambda y, u: y + 0.2 * u - 0.1), mpc, steps=300, seed=0)
    assert run.log["y"].iloc[-1] == pytest.approx(1.0, abs=1e-3)


def test_model_says_when_the_inputs_explain_nothing():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"y": lfilter([1], [1, -0.9], rng.normal(size=500)), "u": np.repeat(rng.normal(size=100), 5)})
    model = gpmpc.fit_dynamics(log, outputs=["y"], inputs=["u"])
    assert model.kind in ("arx", "linear")
    assert "explain little of y" in model.summary()


def dirty(log):
    rng, log = np.random.default_rng(0), log.copy()
    rows = rng.permutation(len(log))
    log.iloc[rows[:15], 0] += rng.choice([-1.5, 1.5], 15)
    log.iloc[rows[15:30], 0], log.iloc[rows[30:80], 0] = -9999, np.nan
    log.iloc[200:240] = 0.0, -9999
    log.index += rng.uniform(-0.2, 0.2, len(log))
    return pd.concat([log.iloc[:400], log.iloc[399:500], log.iloc[530:]])


@pytest.mark.parametrize(
    ("spoil", "options", "counted"),
    [
        (dirty, {}, ["spikes", "dead-sensor codes", "missing readings", "same time", "gaps", "missing for long"]),
        (lambda log: log.assign(y=log["y"].where(log.index % 5 == 0)), {}, ["missing readings: 800"]),
        (
            lambda log: log.assign(y=log["y"].where(log.index % 5 == 0).ffill()),
            {},
            ["held assay, taken as missing: 800"],
        ),
        (lambda log: [log.iloc[start : start + 40] for start in range(950, 0, -50)], {}, ["19 records"]),
        (lambda log: log, {"smoothing": 3}, []),
    ],
    ids=["dirty", "absent assays", "held assays", "short records", "smoothed"],
)
def test_log_as_a_plant_keeps_it_gives_as_good_a_model(heater_log, spoil, options, counted):
    model = gpmpc.fit_dynamics(spoil(heater_log), **QUICK | options)
    assert free_run_error(model, TEST) < (0.03 if options else 0.013)
    for words in counted:
        assert words in model.summary()


def test_resampled_model_forecasts_from_a_raw_past():
    slow = gpmpc.excite(heater(), rows=1500, seed=1, hold=(12, 40))
    model = gpmpc.fit_dynamics(slow.iloc[:1200], **QUICK, dt=3.0)
    future = slow.iloc[1302::3].assign(u=slow["u"].rolling(3).mean().shift(-2)).dropna()
    assert model.dt == 3
    # Most of the error is that of input changes within a step.
    assert (model.forecast(slow.iloc[:1300], future).mean["y"] - future["y"]).std() < 0.05 * future["y"].std()


def test_long_log_is_searched_in_part_and_fitted_in_whole():
    log, told = gpmpc.excite(heater(noise=0.3), rows=20_000, seed=1), []
    model = gpmpc.fit_dynamics(log, **QUICK, progress=lambda activity, *_: told.append(activity))
    assert told[-1] == "Fitting all 20000 rows"
    future = TEST.iloc[50:].set_axis(20_000 + np.arange(350.0))
    # 2,500 rows alone leave an error of about 0.025.
    assert np.sqrt(((model.forecast(log, future).mean["y"] - future["y"])[50:] ** 2).mean()) < 0.018


def test_other_units_give_the_same_model(heater_log):
    def forecast(factor, offset):
        log = heater_log.iloc[:400] * factor + offset
        return (
            gpmpc.fit_dynamics(log.iloc[:350], **QUICK).forecast(log.iloc[:350], log.iloc[350:]).mean - offset
        ) / factor

    assert_allclose(forecast(1e-4, 3.0), forecast(1e4, 0.0), atol=1e-3)
