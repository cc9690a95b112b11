import casadi as ca
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, solve_discrete_are
from systems import LEVELS, A, B, exact_model, heater, linear_plant, scalar_plant, tank_controller

import gpmpc
from gpmpc import Chance, Maximize, Minimize, Move, Track

SOLVERS = ["sqp", "rti", "ipopt"]
STATE_WEIGHTS, INPUT_WEIGHTS, MOVE_WEIGHTS = [1.0, 0.5, 2.0], [0.3, 0.1], [0.7, 2.0]
START = np.array([1.0, -2.0, 0.5])


def lqr_gain(a, b, state_weights, input_weights):
    value = solve_discrete_are(a, b, np.diag(state_weights), np.diag(input_weights))
    return np.linalg.solve(np.diag(input_weights) + b.T @ value @ b, b.T @ value @ a)


def to_zero(prefix, weights):
    return [Track(f"{prefix}{index}", 0.0, weight) for index, weight in enumerate(weights)]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("horizon", [1, 3, 20, 150])
@pytest.mark.parametrize("a", [A, 1.25 * A, np.triu(np.ones((3, 3)))], ids=["stable", "unstable", "integrators"])
def test_nmpc_without_active_limits_is_lqr(solver, horizon, a):
    plant = linear_plant(a, start=START)
    objective = to_zero("x", STATE_WEIGHTS) + to_zero("u", INPUT_WEIGHTS)
    mpc = gpmpc.NMPC(exact_model(linear_plant(a)), horizon=horizon, objective=objective, solver=solver)
    frame = gpmpc.simulate(plant, mpc, steps=10).frame
    expected = -frame[["x0", "x1", "x2"]].to_numpy() @ lqr_gain(a, B, STATE_WEIGHTS, INPUT_WEIGHTS).T
    assert_allclose(frame[["u0", "u1"]], expected, atol=1e-5)


def test_move_terms_give_lqr_on_the_augmented_state_about_the_steady_target():
    objective = [Track("x0", 2.0, 1.0), Track("x2", -1.0, 2.0), Move("u0", 0.7), Move("u1", 2.0)]
    mpc = gpmpc.NMPC(exact_model(linear_plant()), horizon=4, objective=objective)
    frame = gpmpc.simulate(linear_plant(start=START), mpc, steps=12).frame
    steady_gain = np.linalg.solve(np.eye(3) - A, B)
    steady_inputs = np.linalg.solve(steady_gain[[0, 2]], [2.0, -1.0])
    a, b = block_diag(A, np.eye(2)) + np.c_[np.zeros((5, 3)), np.r_[B, np.zeros((2, 2))]], np.r_[B, np.eye(2)]
    last = frame[["u0", "u1"]].shift(fill_value=0.0)
    distance = np.c_[frame[["x0", "x1", "x2"]], last] - np.r_[steady_gain @ steady_inputs, steady_inputs]
    assert_allclose(frame[["u0", "u1"]] - last, -distance @ lqr_gain(a, b, [1, 0, 2, 0, 0], MOVE_WEIGHTS).T, atol=1e-5)


def test_nmpc_on_a_learned_linear_plant_is_lqr():
    plant = linear_plant(noise=1e-3)
    log = gpmpc.excite(plant, rows=300, hold=(1, 4), ranges={"u0": (-3, 3), "u1": (-3, 3)})
    model = gpmpc.fit_dynamics(log, outputs=["x0", "x1", "x2"], inputs=["u0", "u1"], lags=1)
    mpc = gpmpc.NMPC(model, horizon=5, objective=to_zero("x", STATE_WEIGHTS) + to_zero("u", INPUT_WEIGHTS))
    move = mpc.step(dict(zip(model.outputs.names, START, strict=True))).inputs
    assert_allclose(list(move.values()), -lqr_gain(A, B, STATE_WEIGHTS, INPUT_WEIGHTS) @ START, atol=5e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rate_limits": {"v1": 0.3, "v2": 0.5}},
        {"blocks": {"v1": [1, 3, 6]}, "rate_limits": {"v2": 0.2}},
        {"feedback_delay": 20, "terminal_cost": False},
        {"horizon": 60, "rate_limits": {"v1": 0.3}},
    ],
    ids=["plain", "rates", "blocks", "open-loop", "long"],
)
@pytest.mark.parametrize("levels", [[12.3, 12.8, 1.6, 1.4], [13.4, 13.5, 2.2, 1.5], [14.5, 12.0, 2.0, 1.9]])
def test_sqp_and_ipopt_agree_on_the_first_move_with_limits_active(tank_model, options, levels):
    readings = dict(zip(LEVELS, levels, strict=True))
    fast, reference = (tank_controller(tank_model, solver=name, **options).step(readings) for name in ("sqp", "ipopt"))
    assert fast.status.startswith("converged")
    assert reference.status.startswith("converged")
    assert_allclose(list(fast.inputs.values()), list(reference.inputs.values()), atol=1e-3)
    factor = tank_controller(tank_model, **options).back_offs[0].factor
    assert (fast.plan["h1"] + factor * fast.plan["h1_std"])[1:].max() > 13.5 - 1e-3


def test_all_solvers_reach_the_same_closed_loop_cost(tank, tank_model):
    runs = [
        gpmpc.simulate(tank, tank_controller(tank_model, solver=name, rate_limits={"v1": 0.3}), steps=80)
        for name in SOLVERS
    ]
    sqp, rti, ipopt = (run.metrics["cost"] for run in runs)
    assert sqp == pytest.approx(ipopt, rel=1e-3)
    assert rti == pytest.approx(ipopt, rel=1e-2)
    assert all(run.metrics["failed_steps"] == 0 for run in runs)


def test_sqp_and_ipopt_agree_on_an_economic_move(cell_model):
    objective = [Maximize("recovery", 1.0), Track("depth", 10.0, 1.0), Move("jg", 1000.0), Move("depth", 100.0)]
    options = {"objective": objective, "constraints": [Chance("grade", lower=20.0)], "blocks": [1, 2, 5, 12]}
    readings = {"grade": 21.5, "recovery": 64.0, "feed": 10.2, "jg": 0.73, "depth": 10.0}
    fast, reference = (gpmpc.NMPC(cell_model, solver=name, **options).step(readings) for name in ("sqp", "ipopt"))
    assert_allclose(list(fast.inputs.values()), list(reference.inputs.values()), atol=2e-3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("horizon", [10, 120])
@pytest.mark.parametrize(("term", "sign"), [(Maximize, 1), (Minimize, -1)])
def test_economic_term_alone_settles_on_the_peak_without_chatter(solver, horizon, term, sign):
    plant = scalar_plant(lambda y, u: 0.7 * y + sign * 0.3 * (1 - (u - 0.6) ** 2))
    mpc = gpmpc.NMPC(exact_model(plant), horizon=horizon, objective=[term("y")], bounds=plant.bounds, solver=solver)
    assert_allclose(gpmpc.simulate(plant, mpc, steps=40).frame["u"].iloc[15:], 0.6, atol=0.01)


@pytest.mark.parametrize("solver", SOLVERS)
def test_unavoidable_early_violation_does_not_loosen_later_steps(solver):
    plant = scalar_plant(lambda y, u: 0.9 * y + 0.5 * u, noise=1e-3, bounds=(-1.0, 1.0))
    options = {"objective": [Track("y", 5.0)], "constraints": [Chance("y", upper=1.0)], "bounds": plant.bounds}
    decision = gpmpc.NMPC(exact_model(plant), horizon=10, solver=solver, **options).step({"y": 3.0})
    assert decision.ok
    assert "upper limit on y gave way by 1.2 at step 1" in decision.status
    assert_allclose(decision.plan["y"][:3], [3.0, 2.2, 1.48], atol=1e-4)
    assert_allclose(decision.plan["y"][3:], 1.0, atol=0.01)


@pytest.mark.parametrize("solver", SOLVERS)
def test_model_with_nan_derivatives_gives_a_failed_step_and_not_a_hang(solver, python):
    printed = python(f"""
import casadi, gpmpc
physics = gpmpc.Physics.from_equations(
    lambda v: {{"y": casadi.sqrt(v["y"]) + v["u"]}}, lambda v: {{"y": v["y"]}},
    states={{"y": 1.0}}, inputs={{"u": 0.0}}, dt=1.0
)
mpc = gpmpc.NMPC(gpmpc.PhysicsModel(physics, {{"y": 0.01}}), objective=[gpmpc.Track("y", 2.0)], solver="{solver}")
decision = mpc.step({{"y": -1.0}})
print(decision.ok, decision.inputs, mpc.failed_steps, mpc.step({{"y": 1.0}}).ok)
""")
    assert printed == "False {'u': 0.0} 1 True\n"


@pytest.mark.parametrize("solver", SOLVERS)
def test_failure_follows_the_last_plan_then_holds_and_never_seeds_the_next_solve(solver):

    physics = gpmpc.Physics.from_equations(
        lambda values: {"y": 0.5 * values["y"] + values["u"] * ca.sqrt(10 * values["d"] - 9)},
        lambda values: {"y": values["y"]},
        states={"y": 0.0},
        inputs={"u": 0.0},
        disturbances={"d": 1.0},
        dt=1.0,
    )
    options = {"horizon": 3, "objective": [Track("y", 2.0), Move("u", 20.0)], "solver": solver}
    mpc, fresh = (gpmpc.NMPC(gpmpc.PhysicsModel(physics, {"y": 0.01}), **options) for _ in range(2))
    plan = mpc.step({"y": 0.0, "d": 1.0}).plan["u"]
    failures = [mpc.step({"y": 0.0, "d": 0.8}) for _ in range(4)]
    assert_allclose([failure.inputs["u"] for failure in failures], plan[[1, 2, 2, 2]])
    assert [failure.status.rpartition("; ")[2] for failure in failures[1:3]] == [
        "following the last plan",
        "holding the inputs",
    ]
    assert not any(failure.ok or failure.plan is not None for failure in failures)
    assert mpc.failed_steps == 4
    fresh.reset(failures[-1].inputs)
    assert mpc.step({"y": 0.3, "d": 1.0}) == fresh.step({"y": 0.3, "d": 1.0})


@pytest.mark.parametrize("first", ["torch", "casadi"])
def test_either_import_order_fits_and_solves(first, python):
    printed = python(f"""
import {first}, torch, casadi, gpmpc
log = gpmpc.excite(gpmpc.load_plant("quadruple-tank"), rows=60)
model = gpmpc.fit_dynamics(log, outputs=["h3"], inputs=["v2"], lags=1)
print(gpmpc.NMPC(model, objective=[gpmpc.Track("h3", 2.0)], solver="ipopt").step({{"h3": 1.6}}).status)
""")
    assert printed == "converged\n"


@pytest.mark.parametrize("solver", ["sqp", "rti"])
def test_weights_nine_orders_apart_and_a_distant_target_still_solve(tank, tank_model, solver):
    objective = [Track("h1", 100.0, 1e6), Move("v1", 1e-3), Move("v2", 1e-3)]
    run = gpmpc.simulate(tank, tank_controller(tank_model, objective=objective, solver=solver), steps=40)
    assert run.metrics["failed_steps"] == 0
    assert run.frame["true_h1"].iloc[-10:].mean() == pytest.approx(13.45, abs=0.05)


def test_dead_time_frees_the_same_early_steps_for_every_solver_and_prints_nothing(capfd):
    delayed = linear_plant(np.array([[0.9, 0.3, 0.0], [0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]), np.eye(3)[:, 2:], noise=1e-3)
    options = {"objective": [Track("x0", 2.0), Move("u0")], "constraints": [Chance("x0", lower=-1.0, upper=1.0)]}
    decisions = [
        gpmpc.NMPC(exact_model(delayed), horizon=horizon, solver=solver, **options).step({"x0": 1.5, "x1": 0, "x2": 0})
        for solver, horizon in [("ipopt", 20), ("sqp", 20), ("sqp", 150)]
    ]
    for decision in decisions:
        assert decision.status == "converged"
        assert_allclose(decision.plan["x0"][:4], [1.5, 1.35, 1.215, 1.0], atol=0.01)
        assert decision.inputs == pytest.approx(decisions[0].inputs, abs=1e-3)
    assert capfd.readouterr() == ("", "")


def test_sqp_leaves_a_saturated_plan_when_a_limit_is_lowered():
    plant, objective = heater(noise=0.0), [Track("y", 0.9, weight=1.0), Move("u", weight=0.05)]
    plans = []
    for solver in "sqp", "ipopt":
        options = {"constraints": [Chance("y", upper=2.0)], "bounds": plant.bounds, "propagation": "mean"}
        mpc = gpmpc.NMPC(exact_model(plant), horizon=15, objective=objective, solver=solver, **options)
        last = gpmpc.simulate(plant, mpc, steps=6).frame["y"].iloc[-1]
        decision = mpc.step({"y": last + 0.08}, limits={"y": (None, 0.6)})
        assert decision.status == "converged"
        plans.append(decision.plan["u"])
    assert np.abs(plans[0] - plans[1]).max() < 0.02


def test_heavy_damping_from_one_solve_does_not_freeze_the_next():
    plant = heater(noise=0.0)
    mpc = gpmpc.NMPC(exact_model(plant), objective=[Track("y", 0.5, weight=1.0), Move("u", weight=1.0)])
    mpc.step({"y": 0.0})
    mpc._solver._damping[0] = 1e12
    inputs = [mpc.step({"y": 0.0}, targets={"y": -0.5}).inputs["u"] for _ in range(6)]
    assert inputs[-1] < 0
