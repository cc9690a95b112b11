import itertools
import pickle
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from systems import LEVELS, PUMPS, exact_model, heater, linear_plant, scalar_plant, tank_controller

import gpmpc
from gpmpc import Assay, Chance, Late, Maximize, Move, Scenario, Track
from gpmpc.control.problem import Outcome

RESTING = dict(zip(LEVELS, [12.3, 12.8, 1.6, 1.4], strict=True))


@pytest.mark.parametrize("delay", [1, 7, 25])
@pytest.mark.parametrize("sampled", [0, 10, 13])
def test_late_reading_leaves_the_estimate_that_a_prompt_one_would(tank, tank_model, sampled, delay):
    log = gpmpc.excite(tank, rows=sampled + delay + 1, seed=5)

    def last_plan(late):
        mpc = tank_controller(tank_model, calibration="off")
        mpc.reset({"v1": 3.0, "v2": 3.0})
        for step, row in enumerate(log.to_dict("records")):
            assay = log["h1"].iloc[sampled]
            told = Late(assay, delay * late) if step == sampled + delay * late else np.nan
            applied = log[PUMPS].iloc[step - 1] if step else None
            plan = pickle.loads(pickle.dumps(mpc)).step(row | {"h1": told}, applied=applied).plan
            mpc.step(row | {"h1": told}, applied=applied)
        return plan[1:]

    assert_allclose(last_plan(late=True), last_plan(late=False), atol=5e-3)


def test_late_reading_that_cannot_be_used_is_named(tank_model):
    mpc = tank_controller(tank_model)
    for _ in range(5):
        mpc.step(RESTING | {"h1": np.nan})
    assert "reading of h1 from before" in mpc.step(RESTING | {"h1": Late(12.3, 6)}).status
    assert "wild reading of h1" in mpc.step(RESTING | {"h1": Late(1e12, 2)}).status
    assert mpc.step(RESTING | {"h1": Late(12.3, 3)}).status.startswith("converged")


@pytest.mark.parametrize("forgetting", [None, 0.99])
def test_risk_comes_true_on_slow_late_assays(heater_model, forgetting):
    options = {"objective": [Maximize("y"), Move("u")], "constraints": [Chance("y", upper=0.5, risk=0.1)]}
    mpc = gpmpc.NMPC(heater_model, horizon=10, forgetting=forgetting, **options)
    slow = Scenario(assays={"y": Assay(period=3, delay=4)}, input_gains={"u": gpmpc.Drift(1.2, 0.05, 100)})
    run = gpmpc.simulate(heater(), mpc, steps=3000, scenario=slow)
    assert run.metrics["violation_rate"] == pytest.approx(0.1, abs=0.02)
    assert run.log["y"].notna().tolist() == [True, False, False] * 1000


def test_fast_sensor_speaks_for_a_slow_assay_that_shares_its_disturbance():
    physics = gpmpc.Physics.from_equations(
        lambda v: {"x": 0.8 * v["x"] + 0.2 * v["u"], "z": 0.5 * v["z"] + 0.5 * v["u"]},
        lambda v: {"assay": v["x"] + v["ore"], "fast": v["z"] - v["ore"]},
        states={"x": 0.0, "z": 0.0},
        inputs={"u": 0.0},
        disturbances={"ore": 0.0},
        dt=1.0,
    )
    wandering = {"wandering": Scenario({"ore": gpmpc.Drift(0.0, 0.2, 50)})}
    plant = gpmpc.Plant("shared", physics, {"assay": 0.02, "fast": 0.02}, {"u": (-1, 1)}, scenarios=wandering)
    log = gpmpc.excite(plant, rows=1200)
    model = gpmpc.fit_dynamics(log.iloc[:800], outputs=["assay", "fast"], inputs=["u"], kind="linear", order=1)

    def error(unread):
        past = [log.iloc[end - 100 : end].copy() for end in range(900, 1200, 10)]
        for rows in past:
            rows.loc[rows.index[-15:], unread] = np.nan
        following = [log.iloc[end : end + 1] for end in range(900, 1200, 10)]
        return np.std(
            [(model.forecast(*pair).mean - pair[1])["assay"].item() for pair in zip(past, following, strict=True)]
        )

    assert error(["assay"]) < 0.75 * error(["assay", "fast"])


def test_input_in_manual_is_planned_around_and_returns_without_a_bump(tank, tank_model):
    objective = [Track("h1", 13.0, 1.0), Track("v2", 3.0, 0.01), Move("v1", 1.0), Move("v2", 1.0)]
    mpc, clock = gpmpc.NMPC(tank_model, objective=objective, rate_limits={"v2": 0.05}), itertools.count()

    def policy(readings):
        return mpc.step(readings, limits={"v2": (2.0, 2.0)} if next(clock) < 150 else None).inputs

    frame = gpmpc.simulate(tank, policy, steps=200).frame
    assert (frame["v2"].iloc[:150] == 2.0).all()
    assert frame["true_h1"].iloc[149] == pytest.approx(13.0, abs=0.05)
    assert 2.0 < frame["v2"].iloc[150] <= 2.05


def test_previewed_set_point_is_met_on_time(heater_model):
    mpc, clock = gpmpc.NMPC(heater_model, objective=[Track("y", 0.0, 1.0), Move("u", 0.01)]), itertools.count()
    course = np.r_[np.zeros(30), np.full(60, 0.4)]
    run = gpmpc.simulate(heater(), lambda now: mpc.step(now, targets={"y": course[next(clock) + 1 :]}).inputs, steps=40)
    assert run.frame["true_y"].iloc[20] < 0.05
    assert run.frame["true_y"].iloc[31] > 0.3


def test_time_budget_returns_a_plan_within_the_limits(tank_model, monkeypatch):
    unhurried = tank_controller(tank_model, rate_limits={"v1": 0.3}).step(RESTING)
    mpc = tank_controller(tank_model, rate_limits={"v1": 0.3}, time_budget=1.5)
    monkeypatch.setattr(time, "perf_counter", itertools.count().__next__)
    hurried = mpc.step(RESTING)
    assert hurried.ok
    assert hurried.status.startswith("time budget reached")
    assert hurried.iterations < unhurried.iterations
    assert hurried.plan["v1"].diff().abs().max() <= 0.3 + 1e-6
    assert hurried.plan["h1"].max() < 13.5


def test_start_and_failure_between_assays_do_not_jolt_the_input(monkeypatch):
    plant = scalar_plant(lambda y, u: 0.8 * y + 0.2 * u, noise=0.02)
    model = gpmpc.fit_dynamics(gpmpc.excite(plant, rows=200), outputs=["y"], inputs=["u"], lags=1)
    mpc = gpmpc.NMPC(model, objective=[Maximize("y"), Move("u")], constraints=[Chance("y", upper=1.0)])
    mpc.reset({"u": 0.9})
    level, inputs = 0.9, []
    for step in range(60):
        with monkeypatch.context() as patch:
            if step == 42:
                patch.setattr(mpc._solver, "solve", lambda deadline: Outcome(False, "forced", 1))
            inputs.append(mpc.step({"y": level if step % 5 == 4 else np.nan}).inputs["u"])
        level = 0.8 * level + 0.2 * inputs[-1]
    assert mpc.failed_steps == 1
    assert np.ptp(inputs[35:]) < 0.2
    assert min(inputs) > -1.2
    assert inputs[3] > 0.2


def test_limit_that_cannot_be_told_apart_or_reached_in_time_is_refused(tank_model):
    mpc = tank_controller(tank_model, constraints=[Chance("h1", upper=13.5), Chance("h1", upper=14.0, risk=0.001)])
    with pytest.raises(gpmpc.GpmpcError, match="not clear which"):
        mpc.step(RESTING, limits={"h1": (None, 13.0)})
    delayed = linear_plant(np.eye(3, k=1), np.eye(3)[:, 2:])
    with pytest.raises(gpmpc.GpmpcError, match="need 3 steps to move 'x0'"):
        gpmpc.NMPC(exact_model(delayed), horizon=2, objective=[Move("u0")], constraints=[Chance("x0", upper=1.0)])
