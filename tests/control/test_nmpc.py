import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from systems import LEVELS, PUMPS, exact_model, scalar_plant, tank_controller

import gpmpc
from gpmpc import Chance, Maximize, Move, Track

RESTING = dict(zip(LEVELS, [12.3, 12.8, 1.6, 1.4], strict=True))


def learned(plant, rows=300, **options):
    return gpmpc.fit_dynamics(
        gpmpc.excite(plant, rows=rows, hold=(1, 6), seed=77), outputs=["y"], inputs=["u"], **options
    )


def test_plan_is_the_models_own_forecast(cell_model, cell_log):
    history, now = cell_log.iloc[:60], cell_log.iloc[60]
    objective = [Track("grade", 21.0), Track("depth", 10.0), Move("jg"), Move("depth")]
    mpc = gpmpc.NMPC(cell_model, horizon=8, objective=objective, bias_gain=0.0, feedback_delay=8)
    mpc.reset(history=history)
    feed = np.linspace(10, 12, 8)
    plan = mpc.step(now[["grade", "recovery", "feed"]], preview={"feed": feed}).plan
    past = cell_log.iloc[:61].copy()
    past.loc[past.index[-1], ["jg", "depth"]] = plan.loc[0, ["jg", "depth"]]
    forecast = cell_model.forecast(past, plan.iloc[1:].assign(feed=feed))
    assert_allclose(plan[["grade", "recovery"]].iloc[1:], forecast.mean, atol=1e-4)
    # A forecast is widened by the latest surprises, where a controller has its calibration.
    widened = plan[["grade_std", "recovery_std"]].iloc[1:] * np.sqrt(mpc._observer.estimator.mismatch)
    assert_allclose(widened, forecast.model_std, rtol=1e-3)


@pytest.mark.parametrize("delay", [1, 3, 10])
def test_spread_is_the_analytic_one_over_the_feedback_delay(delay):
    model = exact_model(scalar_plant(lambda y, u: 0.8 * y + u, noise=0.0), process_noise=0.1)
    mpc = gpmpc.NMPC(model, horizon=10, objective=[Track("y", 1.0)], feedback_delay=delay)
    steps = np.minimum(np.arange(11), delay)
    drift = (0.1 * 1.1 / (1.1 - 0.8)) ** 2 * 0.1**2 / 0.9
    expected = np.sqrt(0.1**2 * (1 - 0.64**steps) / (1 - 0.64) + drift * np.maximum(steps - 1, 0))
    assert_allclose(mpc.step({"y": 0.0}).plan["y_std"], expected, atol=1e-5)


@pytest.mark.parametrize("pole", [0.8, 1.0], ids=["stable", "integrating"])
def test_unmeasured_load_and_wrong_gain_leave_no_offset(pole):
    model = learned(scalar_plant(lambda y, u: pole * y + 0.3 * u, noise=0.01))
    plant = scalar_plant(lambda y, u: pole * y + 0.4 * u - 0.15)
    mpc = gpmpc.NMPC(model, objective=[Track("y", 0.5), Move("u")])
    assert gpmpc.simulate(plant, mpc, steps=300).frame["y"].iloc[-1] == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("risk", [0.02, 0.1])
@pytest.mark.parametrize("noise", [0.02, 0.04], ids=["as fitted", "twice as noisy"])
def test_realised_risk_is_the_risk_asked_for(risk, noise):
    def update(y, u):
        return 0.8 * y + 0.3 * u + 0.03 * u**2

    model = learned(scalar_plant(update, noise=0.02))
    mpc = gpmpc.NMPC(
        model, horizon=8, objective=[Maximize("y"), Move("u")], constraints=[Chance("y", upper=1.0, risk=risk)]
    )
    run = gpmpc.simulate(scalar_plant(update, noise=noise), mpc, steps=4000)
    assert run.metrics["violation_rate"] == pytest.approx(risk, rel=0.2)


def test_risk_comes_true_through_a_dead_time():
    physics = gpmpc.Physics.from_equations(
        lambda v: {"y": 0.9 * v["y"] + 0.3 * v["late"] + v["load"], "late": v["queued"], "queued": v["u"]},
        lambda v: {"y": v["y"]},
        states={"y": 0.0, "late": 0.0, "queued": 0.0},
        inputs={"u": 0.0},
        disturbances={"load": 0.0},
        dt=1.0,
    )
    noisy = {"white": gpmpc.Scenario({"load": gpmpc.Drift(0.0, 0.03, time_constant=0.0, clip=9.0)})}
    plant = gpmpc.Plant("delayed", physics, {"y": 0.0}, {"u": (-2.0, 2.0)}, scenarios=noisy)
    options = {"objective": [Maximize("y"), Move("u")], "constraints": [Chance("y", upper=1.0)], "calibration": "off"}
    run = gpmpc.simulate(plant, gpmpc.NMPC(learned(plant, rows=600), horizon=10, **options), steps=3000)
    assert run.metrics["violation_rate"] == pytest.approx(0.05, abs=0.02)
    assert run.frame["u"].iloc[50:].std() < 0.4
    assert set(run.frame["status"]) == {"converged"}


@pytest.mark.parametrize(
    "weak", [{"rate_limits": {"u": 0.001}}, {"bounds": {"u": (0.46, 0.52)}}], ids=["slow", "narrow"]
)
def test_risk_comes_true_when_the_input_can_do_little(weak):
    plant = scalar_plant(lambda y, u: 0.8 * y + 0.2 * u, noise=0.02)
    mpc = gpmpc.NMPC(learned(plant), objective=[Maximize("y"), Move("u")], constraints=[Chance("y", upper=0.5)], **weak)
    assert (gpmpc.simulate(plant, mpc, steps=6000).frame["y"].iloc[2000:] > 0.5).mean() == pytest.approx(
        0.05, abs=0.008
    )


def test_one_deep_upset_does_not_wind_the_back_off_up():
    model = learned(scalar_plant(lambda y, u: 0.8 * y + 0.2 * u, noise=0.02))
    mpc = gpmpc.NMPC(model, objective=[Maximize("y"), Move("u")], constraints=[Chance("y", upper=0.5)])
    level = 0.5
    for _ in range(200):
        level = 0.8 * level + 0.2 * (mpc.step({"y": level}).inputs["u"] + 3.0)
    assert level > 0.9
    assert mpc.back_offs[0].factor < 4.0
    rng, levels = np.random.default_rng(0), []
    for _ in range(400):
        levels.append(level := 0.8 * level + 0.2 * mpc.step({"y": level + 0.02 * rng.normal()}).inputs["u"])
    assert np.mean(levels[-100:]) == pytest.approx(0.5 - 1.645 * 0.02, abs=0.015)


def test_load_that_takes_the_plant_far_from_the_data_is_rejected_like_a_small_one():
    model = learned(scalar_plant(lambda y, u: 0.8 * y + 0.2 * u, noise=0.02), kind="arx", lags=4)

    def left(load):
        mpc = gpmpc.NMPC(model, objective=[Track("y", 0.0), Move("u")], bounds={"u": (-9, 9)})
        plant = scalar_plant(lambda y, u: 0.8 * y + 0.2 * (u + load), bounds=(-9, 9))
        return gpmpc.simulate(plant, mpc, steps=40).frame["y"].iloc[-1] / load

    assert abs(left(4.0)) < 0.05
    assert abs(left(0.1)) < 0.05


def test_pandas_and_numpy_arguments_act_like_plain_ones(cell_model, cell_log):
    def decide(ends, named, missing):
        mpc = gpmpc.NMPC(cell_model, objective=[Track("grade", 20.0), Move("depth")], bounds={"jg": ends([0.6, 0.9])})
        mpc.reset(named(cell_log.iloc[9].to_dict()), history=cell_log.iloc[:10])
        readings = {"grade": 20.0, "recovery": missing, "feed": 10}
        return mpc.step(readings, targets=named({"grade": 21.0}), applied=named({"jg": 0.7}))

    assert decide(np.array, pd.Series, pd.NA) == decide(tuple, dict, None)


@pytest.mark.parametrize("limit", [50.0, -50.0], ids=["slack", "unattainable"])
def test_back_off_does_not_wind_up(limit):
    plant = scalar_plant(lambda y, u: 0.8 * y + 0.3 * u, noise=0.02)
    options = {"objective": [Track("y", 0.0)], "constraints": [Chance("y", upper=limit)], "bounds": plant.bounds}
    mpc = gpmpc.NMPC(exact_model(plant), **options)
    run = gpmpc.simulate(plant, mpc, steps=200)
    assert mpc.back_offs[0].quantile == pytest.approx(1.644854)
    assert run.metrics["failed_steps"] == 0


@pytest.mark.parametrize(("solver", "horizon"), [("sqp", 6), ("rti", 6), ("rti", 60), ("ipopt", 6)])
def test_bounds_and_rates_hold_without_tolerance_whatever_is_read(tank_model, solver, horizon):
    mpc = tank_controller(tank_model, horizon=horizon, solver=solver, rate_limits={"v1": 0.1, "v2": 0.7})
    mpc.reset({"v1": 3.0, "v2": 3.0})
    rng, last = np.random.default_rng(0), np.array([3.0, 3.0])
    for step in range(150):
        readings = {name: value * rng.uniform(0.5, 1.4) for name, value in RESTING.items()}
        if step % 7 == 0:
            readings[rng.choice(LEVELS)] = rng.choice([np.nan, np.inf, -9999.0, 1e12, 1e200])
        inputs = np.array(list(mpc.step(readings).inputs.values()))
        assert (inputs >= 1.0).all()
        assert (inputs <= [5.0, 3.8]).all()
        assert (np.abs(inputs - last) <= [0.1, 0.7]).all()
        last = inputs


def test_blocked_inputs_are_held_in_the_plan(tank_model):
    plan = tank_controller(tank_model, horizon=10, blocks={"v1": [1, 2, 3], "v2": [4]}).step(RESTING).plan
    assert np.flatnonzero(plan["v1"].diff().abs() > 1e-9).tolist() == [1, 3]
    assert np.ptp(plan["v2"]) < 1e-9


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_other_units_give_the_same_closed_loop(unit, tank):
    log = gpmpc.excite(tank, rows=150, seed=3)

    def pumps(scale, offset):
        model = gpmpc.fit_dynamics(log * scale + offset, outputs=LEVELS, inputs=PUMPS, lags=1)
        mpc = gpmpc.NMPC(
            model,
            objective=[Track("h1", 15 * scale + offset), Maximize("h2"), Move("v1"), Move("v2", 2 / scale**2)],
            constraints=[Chance("h2", upper=13.5 * scale + offset)],
            rate_limits={"v1": 0.3 * scale},
        )

        def policy(readings):
            inputs = mpc.step({name: value * scale + offset for name, value in readings.items()}).inputs
            return {name: (value - offset) / scale for name, value in inputs.items()}

        return gpmpc.simulate(tank, policy, steps=50).frame[PUMPS]

    assert_allclose(pumps(unit, 273 * unit), pumps(1.0, 0.0), atol=2e-3)


@pytest.mark.parametrize("solver", ["sqp", "ipopt"])
def test_controller_survives_pickling_in_mid_run(tank_model, solver):
    mpc = tank_controller(tank_model, solver=solver)
    mpc.step(RESTING)
    copy = pickle.loads(pickle.dumps(mpc))
    gc.collect()
    for level in (12.5, 12.9, 13.4):
        assert copy.step(RESTING | {"h1": level}) == mpc.step(RESTING | {"h1": level})


def test_reset_repeats_a_run(tank, tank_model):
    mpc = tank_controller(tank_model)
    first, second = (gpmpc.simulate(tank, mpc, steps=60).frame[PUMPS] for _ in range(2))
    assert first.equals(second)


def test_options_of_a_step_equal_a_controller_built_with_them_and_last_one_step(tank_model):
    objective = [Track("h1", 12.0, 1.0), Track("h2", 15.0, 1.0), Move("v1", 1.0), Move("v2", 1.0)]
    built = tank_controller(
        tank_model,
        objective=objective,
        constraints=[Chance("h1", upper=13.5), Chance("h4", upper=1.45)],
        bounds={"v1": (2.9, 5.0), "v2": (1.0, 3.8)},
    )
    built.reset({"v1": 3.3, "v2": 2.5})
    mpc = tank_controller(tank_model)
    options = {
        "applied": {"v1": 3.3, "v2": 2.5},
        "targets": {"h1": 12.0},
        "limits": {"h4": (None, 1.45), "v1": (2.9, None)},
    }
    assert mpc.step(RESTING, **options).inputs == pytest.approx(built.step(RESTING).inputs)
    assert mpc.step(RESTING).plan["h1"].iloc[-1] > 13.0


def test_missing_reading_is_skipped_and_named(tank_model):
    mpc = tank_controller(tank_model)
    mpc.step(RESTING)
    decision = mpc.step(RESTING | {"h2": np.nan})
    assert decision.ok
    assert decision.status.endswith("no reading of h2")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: {"objective": [Track("H1", 1.0)]}, "Unknown signal 'H1'. Did you mean 'h1'"),
        (lambda: {"objective": [Move("h1")]}, "Unknown input 'h1'"),
        (lambda: {"objective": Track("h1", 1.0)}, "in brackets"),
        (lambda: {"objective": []}, "objective is empty"),
        (lambda: {"objective": [Track("h1", np.nan)]}, "target for 'h1' must be a finite"),
        (lambda: {"objective": [Track("h1", 1.0, weight=-1)]}, "zero or more"),
        (lambda: {"objective": [Chance("h1", upper=1.0)]}, "must be a list of Track or Move"),
        (lambda: {"constraints": [Chance("h1", upper=1.0, risk=5)]}, "between 0 and 1"),
        (lambda: {"constraints": [Chance("h1", upper=1.0, risk=0)]}, "between 0 and 1"),
        (lambda: {"constraints": [Chance("h1", lower=2.0, upper=1.0)]}, "crossed"),
        (lambda: {"constraints": [Chance("h1")]}, "no limit"),
        (lambda: {"constraints": [Chance("v1", upper=1.0)]}, "Give it bounds"),
        (lambda: {"bounds": {"v1": (5.0, 1.0)}}, "bounds of 'v1' are crossed"),
        (lambda: {"bounds": {"v1": (np.nan, 1.0)}}, "two numbers"),
        (lambda: {"bounds": {"v3": (0.0, 1.0)}}, "Unknown input 'v3'"),
        (lambda: {"rate_limits": {"v1": 0}}, "positive number"),
        (lambda: {"blocks": [10, 20]}, "cover 30 steps"),
        (lambda: {"horizon": 0}, "horizon must be a whole number"),
        (lambda: {"solver": "spq"}, "Did you mean 'sqp'"),
    ],
)
def test_bad_settings_are_refused_by_name(tank_model, build, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        tank_controller(tank_model, **build())


@pytest.mark.parametrize(
    ("readings", "options", "message"),
    [
        ({"h_1": 1.0, "h2": 1.0, "h3": 1.0, "h4": 1.0}, {}, "no 'h1', only 'h_1'"),
        (RESTING | {"h1": "Bad"}, {}, "reading of 'h1' is 'Bad'"),
        (RESTING | {"h1": [1.0, 2.0]}, {}, "reading of 'h1'"),
        ([12.3, 12.8, 1.6, 1.4], {}, "by name"),
        (RESTING, {"applied": {"V1": 3.0}}, "Unknown input 'V1'"),
        (RESTING, {"targets": {"h3": 1.0}}, "Unknown tracked signal"),
        (RESTING, {"targets": {"h1": [1.0, np.nan]}}, "finite"),
        (RESTING, {"targets": {"h1": "high"}}, "finite"),
        (RESTING, {"limits": {"h1": (1.0, None)}}, "not add or remove"),
        (RESTING, {"limits": {"v1": (6.0, None)}}, "crossed"),
        (RESTING, {"preview": {"feed": 1.0}}, "Unknown disturbance"),
    ],
)
def test_bad_step_is_refused_and_changes_nothing(tank_model, readings, options, message):
    mpc = tank_controller(tank_model)
    with pytest.raises(gpmpc.GpmpcError, match=message):
        mpc.step(readings, **options)
    assert mpc.step(RESTING) == tank_controller(tank_model).step(RESTING)


@pytest.mark.parametrize("seed", range(25))
def test_any_bounds_rates_blocks_and_limits_of_a_step_hold_exactly(tank_model, seed):
    rng, names = np.random.default_rng(seed), ["v1", "v2"]
    ends, rates = np.sort(rng.uniform(0, 8, (2, 2))), 10 ** rng.uniform(-4, 1, 2)
    horizon = int(rng.choice([3, 10, 45]))
    mpc = gpmpc.NMPC(
        tank_model,
        horizon=horizon,
        objective=[gpmpc.Track("h1", rng.uniform(-50, 50)), gpmpc.Maximize("h2", weight=10 ** rng.uniform(-3, 3))],
        constraints=[gpmpc.Chance("h2", upper=rng.uniform(0, 30))],
        bounds=dict(zip(names, ends, strict=True)),
        rate_limits=dict(zip(names, rates, strict=True)),
        blocks=[1, 2] if seed % 3 == 0 else None,
        solver=["sqp", "rti"][seed % 2],
    )
    mpc.reset(dict(zip(names, last := rng.uniform(*ends.T), strict=True)))
    for _ in range(12):
        now = np.sort(rng.uniform(0, 8, (2, 2))) if rng.random() < 0.2 else ends
        readings = {name: value * rng.choice([1, 1.3, 0, np.nan, -1e9]) for name, value in RESTING.items()}
        inputs = np.array(list(mpc.step(readings, limits=dict(zip(names, now, strict=True))).inputs.values()))
        assert (inputs == np.clip(inputs, *now.T)).all()
        # Where the last value lies further outside the bounds than the rate allows, the bounds win.
        assert ((np.abs(inputs - last) <= rates) | (inputs == np.clip(last, *now.T))).all()
        last = inputs
