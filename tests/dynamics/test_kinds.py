"""What every kind of model must do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from systems import free_run_error, heater, heater_physics

import gpmpc

OBJECTIVE = [gpmpc.Track("y", 0.5, weight=1.0), gpmpc.Move("u", weight=0.1)]


def test_interval_covers_what_it_promises(any_model, heater_log):
    assert 0.83 <= gpmpc.validate(any_model, heater_log, start=500).coverage.mean(axis=None) <= 0.96
    forecast = any_model.forecast(heater_log.iloc[:500], heater_log.iloc[500:700])
    widths = [np.subtract(*forecast.interval(coverage)[::-1]).to_numpy() for coverage in (0.1, 0.5, 0.9, 0.9999)]
    assert (np.diff(widths, axis=0) > 0).all()


def test_controller_reaches_its_target_and_plans_the_models_forecast(any_model, heater_log):
    run = gpmpc.simulate(heater(), gpmpc.NMPC(any_model, objective=OBJECTIVE), steps=200, seed=0)
    assert run.metrics["failed_steps"] == 0
    assert run.log["y"].iloc[-50:].mean() == pytest.approx(0.5, abs=0.01)

    mpc = gpmpc.NMPC(any_model, objective=OBJECTIVE, bias_gain=0.0)
    mpc.reset(history=heater_log.iloc[:60])
    plan = mpc.step(heater_log.iloc[60]).plan
    past = heater_log.iloc[:61].assign(u=np.r_[heater_log["u"].iloc[:60], plan["u"].iloc[0]])
    assert_allclose(plan["y"].iloc[1:], any_model.forecast(past, plan.iloc[1:].ffill()).mean["y"], atol=1e-3)


def test_sqp_and_ipopt_agree(any_model):
    limit = [gpmpc.Chance("y", upper=0.4)]
    controllers = (
        gpmpc.NMPC(any_model, objective=OBJECTIVE, constraints=limit, solver=name) for name in ("sqp", "ipopt")
    )
    sqp, ipopt = (mpc.step({"y": 0.2, "u": 0.2}).inputs["u"] for mpc in controllers)
    assert sqp == pytest.approx(ipopt, abs=5e-3)


def test_saved_model_is_the_same_in_a_process_without_torch_or_numba(any_model, heater_log, tmp_path, python):
    any_model.save(tmp_path / "model.gpmpc")
    (tmp_path / "given.pickle").write_bytes(pickle.dumps((heater_log, heater_physics())))
    printed = python("""
import pickle, sys, gpmpc
log, physics = pickle.load(open("given.pickle", "rb"))
model = gpmpc.load("model.gpmpc", physics=physics)
assert gpmpc.NMPC(model, objective=[gpmpc.Track("y", 0.5)], forgetting=0.99).step(log.iloc[0]).ok
assert not {"torch", "numba", "shap"} & set(sys.modules)
print(model, [end["y"].round(9).tolist() for end in model.forecast(log.iloc[:50], log.iloc[50:60]).interval(0.8)])
""")
    ends = any_model.forecast(heater_log.iloc[:50], heater_log.iloc[50:60]).interval(0.8)
    assert printed.strip() == f"{any_model} {[end['y'].round(9).tolist() for end in ends]}"


@pytest.mark.parametrize("solver", ["sqp", "ipopt"])
def test_running_controller_takes_up_an_update_like_a_new_one(any_model, solver):
    log = gpmpc.excite(heater(gain=1.6), rows=700, seed=3)
    updated = any_model.update(log.iloc[:500], forgetting=0.98)
    assert free_run_error(updated, log.iloc[500:]) < 0.7 * free_run_error(any_model, log.iloc[500:])
    assert updated.weights.shape == any_model.weights.shape

    options = {"objective": OBJECTIVE, "terminal_cost": False, "bias_gain": 0.0, "feedback_delay": 2, "solver": solver}
    old, taken_up, new = (gpmpc.NMPC(model, **options) for model in (any_model, any_model, updated))
    taken_up.use(updated)
    before, after, fresh = (mpc.step({"y": 0.1, "u": 0.1}).plan for mpc in (old, taken_up, new))
    assert_allclose(after, fresh, atol=1e-6)
    assert (after["u"] - before["u"]).abs().max() > 0.05


def test_controller_refuses_another_fit(heater_model, tank_model):
    with pytest.raises(gpmpc.GpmpcError, match="not an update"):
        gpmpc.NMPC(heater_model, objective=OBJECTIVE).use(tank_model)


def test_step_responses_reach_the_valves_local_gain(heater_model):
    table, valve = gpmpc.step_responses(heater_model, 60)["y"], heater_model.inputs
    for start, level in {"low": -1.0, "middle": -0.25, "high": 0.5}.items():
        ends = valve.unscale(np.array([level, level + 0.5]))
        assert table["u", start, 0] == 0
        assert table["u", start, 60] == pytest.approx((np.diff(np.tanh(ends)) / np.diff(ends)).item(), rel=0.06)


def test_real_moves_after_a_quiet_past_are_kept_and_faults_are_counted(heater_model):
    quiet = 0.001 * np.random.default_rng(0).normal(size=110)
    inputs = iter(np.r_[np.zeros(96), np.ones(14)] + quiet)
    log = gpmpc.simulate(heater(), lambda _: {"u": next(inputs)}, steps=110).log
    assert_allclose(heater_model.forecast(log.iloc[:100], log.iloc[100:]).mean["y"], log["y"].iloc[100:], atol=0.04)

    log.iloc[40:50, 0] += 0.8
    log.iloc[70, 0] = -9999
    validation = gpmpc.validate(heater_model, log, horizon=3)
    assert validation.counts == {"y: dead-sensor codes, taken as missing": 1}
    assert validation.rmse["y"].min() > 0.05
    assert "in updates, y: dead-sensor codes" in heater_model.update(log).summary()
    with pytest.raises(gpmpc.GpmpcError, match="nothing to learn"):
        heater_model.update(log.assign(u=np.nan))


def test_faults_in_the_past_do_not_reach_the_forecast(heater_model, heater_log):
    past, future = heater_log.iloc[:100].copy(), heater_log.iloc[100:120]
    clean = heater_model.forecast(past, future).mean
    past.iloc[[90, 99], 0], past.iloc[95, 0], past.iloc[97, 1] = -9999, 3.0, np.nan
    assert_allclose(heater_model.forecast(pd.concat([past, past.iloc[-1:]]), future).mean, clean, atol=0.01)
