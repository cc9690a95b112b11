"""Users' equations that are stiff, that use symbols as numbers, or whose own solvers fail."""

import math
import pickle

import casadi as ca
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import gpmpc
from gpmpc import Move, SettingsError, Track


def compiled(update, states, inputs, outputs=None, **others):
    outputs = outputs or (lambda v: {name: v[name] for name in states})
    return gpmpc.Physics.from_equations(update, outputs, states=states, inputs=inputs, dt=1.0, **others)


def clipped(update):
    return lambda v: {name: ca.fmin(value, 1e300) for name, value in update(v).items()}


def lag(speed):
    """A fast state that follows a slow one."""
    return lambda v: {"fast": speed * (v["slow"] - v["fast"]), "slow": 0.1 * (v["u"] - v["slow"])}


def flushed(v):
    """Slow at the nominal flow of 0.2, and stiff at 20."""
    return {"c": (v["u"] + v["leak"]) * (1 - v["c"]) - 0.2 * v["c"]}


def vessel(update):
    return compiled(update, {"c": 0.5}, {"u": 0.2}, disturbances={"leak": 0.0})


@pytest.mark.parametrize("wrap", [lambda update: update, clipped], ids=["alone", "wrapped"])
@pytest.mark.parametrize("speed", [0.5, 2.5, 3.0, 40.0, 300.0])
def test_stiff_ode_is_integrated_accurately_by_default(speed, wrap):
    physics = compiled(wrap(gpmpc.runge_kutta(lag(speed), 1.0)), {"fast": 25.0, "slow": 25.0}, {"u": 25.0})
    exact = expm(np.array([[-speed, speed, 0], [0, -0.1, 0.1], [0, 0, 0]])) @ [26, 25, 27]
    assert_allclose(physics.advance([26, 25], 27, []).full().ravel(), exact[:2], atol=0.01)


def test_fast_oscillation_is_integrated_accurately():
    update = gpmpc.runge_kutta(lambda v: {"x": 9 * v["v"], "v": v["u"] - 9 * v["x"]}, 1.0)
    physics = compiled(update, {"x": 0.0, "v": 0.0}, {"u": 0.0})
    assert_allclose(physics.advance([1, 0], 0, []).full().ravel(), [math.cos(9), -math.sin(9)], atol=0.01)


@pytest.mark.parametrize(
    ("rate", "start"),
    [(lambda x: 30 - x**3, 0.0), (lambda x: 300 - 200 * ca.sqrt(x), 1.0)],
    ids=["overflows", "leaves its domain"],
)
def test_nonlinear_ode_whose_single_step_is_not_finite_reaches_its_steady_state(rate, start):
    physics = compiled(gpmpc.runge_kutta(lambda v: {"x": rate(v["x"])}, 1.0), {"x": start}, {})
    assert float(rate(physics.advance(start, [], []))) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    ("speed", "substeps", "message"),
    [(40.0, 4, "unstable with substeps=4. Give 20 or more"), (1e4, None, "too stiff"), (1e9, None, "too stiff")],
)
def test_ode_that_would_be_unstable_is_refused_with_the_remedy(speed, substeps, message):
    with pytest.raises(SettingsError, match=message):
        compiled(gpmpc.runge_kutta(lag(speed), 1.0, substeps), {"fast": 1.0, "slow": 1.0}, {"u": 1.0})


@pytest.mark.parametrize(
    "rates",
    [
        lambda v: {"x": v["u"] - 0.1 * ca.sqrt(v["x"]), "y": -0.1 * v["y"]},
        lambda v: {"x": 0.3 * v["x"] + v["u"], "y": 0.2 * v["x"]},
        lambda v: {"x": 0.0, "y": 1.0},
    ],
    ids=["runs dry", "unstable", "constant"],
)
def test_mild_ode_keeps_its_single_step(rates):
    default, single = (
        compiled(gpmpc.runge_kutta(rates, 1.0, substeps), {"x": 4.0, "y": 1.0}, {"u": 0.2}) for substeps in (None, 1)
    )
    default = default.accurate_within({"u": (-0.3, 1.0)})
    assert_allclose(default.advance([3, 2], 0.5, []), single.advance([3, 2], 0.5, []), rtol=1e-6)


@pytest.mark.parametrize(("flow", "leak"), [(20.0, 0.0), (0.2, 60.0)])
def test_plant_that_is_stiff_only_away_from_its_nominal_point_is_simulated_accurately(flow, leak):
    physics = pickle.loads(pickle.dumps(vessel(gpmpc.runge_kutta(flushed, 1.0))))
    plant = gpmpc.Plant("vessel", physics, noise={"c": 0.0}, bounds={"u": (0.0, flow)})
    scenario = gpmpc.Scenario({"leak": gpmpc.Steps(leak, {})})
    run = gpmpc.simulate(plant, gpmpc.Fixed({"u": flow}), steps=5, scenario=scenario)

    def rate(_, state):
        return [flushed({"c": state[0], "u": flow, "leak": leak})["c"]]

    assert_allclose(run.frame["c"], solve_ivp(rate, (0, 4), [0.5], "Radau", range(5), rtol=1e-8).y[0], atol=0.005)


def test_controller_and_hybrid_are_accurate_where_only_the_bounds_make_the_equations_stiff(tmp_path):
    physics = vessel(gpmpc.runge_kutta(flushed, 1.0))
    plant = gpmpc.Plant("vessel", physics, noise={"c": 1e-4}, bounds={"u": (0.0, 20.0)}, measured=("leak",))
    objective = [Track("c", 0.98, 1e4), Move("u", 1e-3)]
    mpc = gpmpc.NMPC(gpmpc.PhysicsModel(physics, plant.noise), objective=objective, bounds=plant.bounds)
    # At rest, c = u / (u + 0.2).
    assert gpmpc.simulate(plant, mpc, steps=40).frame["u"].iloc[-1] == pytest.approx(9.8, rel=0.05)

    log = gpmpc.excite(plant, rows=60, hold=(2, 5))
    plain = gpmpc.PhysicsModel(physics, plant.noise)
    assert_allclose(plain.forecast(log[:30], log[30:]).mean["c"], log["c"][30:], atol=0.005)
    gpmpc.fit_dynamics(log, outputs=["c"], inputs=["u"], physics=physics).save(tmp_path / "hybrid")
    forecast = gpmpc.load(tmp_path / "hybrid", physics=physics).forecast(log[:30], log[30:])
    assert_allclose(forecast.mean["c"], log["c"][30:], atol=0.005)


def test_stiffness_within_an_update_of_the_users_own_is_refused_with_substeps_that_do():
    with pytest.raises(SettingsError, match=r"stiff within the ranges of u\. Give runge_kutta substeps=16"):
        vessel(clipped(gpmpc.runge_kutta(flushed, 1.0))).accurate_within({"u": (0, 20)})
    physics = vessel(clipped(gpmpc.runge_kutta(flushed, 1.0, 16)))
    assert float(physics.advance(0.5, 20, 0)) == pytest.approx(20 / 20.2, abs=1e-4)


def test_given_substeps_that_are_unstable_at_a_bound_are_refused():
    physics = vessel(gpmpc.runge_kutta(flushed, 1.0, substeps=2))
    assert physics.accurate_within({"u": (0, 5)}) is physics
    with pytest.raises(SettingsError, match="Give 11 or more"):
        gpmpc.excite(gpmpc.Plant("vessel", physics, noise={"c": 0.0}, bounds={"u": (0, 20)}), rows=10)


def test_saved_model_knows_its_equations_however_finely_they_are_integrated():
    default, single = (
        compiled(gpmpc.runge_kutta(lag(1.6), 1.0, substeps), {"fast": 1.0, "slow": 1.0}, {"u": 1.0})
        for substeps in (None, 1)
    )
    assert default.update.n_instructions() > single.update.n_instructions()
    assert_allclose(default.fingerprint(), single.fingerprint(), rtol=1e-12)


AS_NUMBERS = {
    "hidden by fmax": lambda y: ca.fmax(0, math.sqrt(y)),
    "hidden by max": lambda y: max(0, math.log(y)),
    "hidden by if": lambda y: 1.0 if float(y) > 5 else 0.0,
    "sign": lambda y: math.copysign(1, y),
    "array": lambda y: ca.fmin(1, np.array([y], dtype=float)[0]),
    "numpy scalar": lambda y: ca.fmin(1, np.float64(y)),
    "DM": lambda y: ca.fmin(1, ca.DM(y)),
    "int": int,
}


@pytest.mark.parametrize("term", AS_NUMBERS.values(), ids=AS_NUMBERS)
def test_symbol_used_as_a_number_is_refused_wherever_it_is(term):
    def slip(v):
        return {"y": v["u"] - 0.1 * v["y"] - term(v["y"])}

    def sound(v):
        return {"y": v["u"] + math.sqrt(0.25) * v["y"] + float(ca.SX(0))}

    model = gpmpc.PhysicsModel(compiled(sound, {"y": 2.0}, {"u": 1.0}), {"y": 0.1})
    for attempt in [
        lambda: compiled(slip, {"y": 2.0}, {"u": 1.0}),
        lambda: compiled(gpmpc.runge_kutta(slip, 1.0), {"y": 2.0}, {"u": 1.0}),
        lambda: compiled(sound, {"y": 2.0}, {"u": 1.0}, outputs=slip),
        lambda: gpmpc.NMPC(model, objective=[gpmpc.Maximize(lambda v: slip(v)["y"])]),
    ]:
        with pytest.raises(SettingsError, match="not the math module"):
            attempt()
    assert math.isnan(float(ca.SX.sym("outside")))


def with_solver(kind, load=0.0):
    """It has no solution once the load is large."""
    x, p = ca.SX.sym("x"), ca.SX.sym("p")
    quiet = {"max_num_steps": 50, "show_eval_warnings": False, "disable_internal_warnings": True}
    flow = ca.integrator("flow", "cvodes", {"x": x, "p": p, "ode": p - 2 * x + 0.2 * x**2}, 0, 1, quiet)
    root = ca.rootfinder("root", "newton", ca.Function("residual", [x, p], [x**2 + p - 5]), {"max_iter": 20})
    updates = {
        "integrator": lambda v: {"y": flow(x0=v["y"], p=v["u"] + v["load"])["xf"]},
        "rootfinder": lambda v: {"y": 0.5 * v["y"] + 0.25 * v["u"] * root(2, v["y"] + v["load"])},
    }
    return compiled(updates[kind], {"y": 1.0}, {"u": 1.0}, disturbances={"load": load})


@pytest.mark.parametrize("solver", ["sqp", "ipopt"])
@pytest.mark.parametrize("kind", ["integrator", "rootfinder"])
def test_failing_solver_in_the_equations_fails_the_step_and_the_controller_recovers(kind, solver):
    model = gpmpc.PhysicsModel(with_solver(kind), {"y": 0.01})
    objective = [Track("y", 1.2), Move("u")]
    mpc = gpmpc.NMPC(model, horizon=3, objective=objective, bounds={"u": (0, 3)}, solver=solver)
    # It fails in the first estimate, in the plan, and then in the filter.
    loads = [90, 0, 0, 0, *[90] * 6, 0, 0, 0]
    decisions = [
        mpc.step({"y": 1 + 0.003 * step, "load": load}, preview={"load": load}) for step, load in enumerate(loads)
    ]
    assert [decisions[step].ok for step in (0, 3, 4, 9, 12)] == [False, True, False, False, True]
    assert decisions[4].inputs["u"] == pytest.approx(decisions[3].plan["u"][1])
    assert all(0 <= decision.inputs["u"] <= 3 for decision in decisions)


@pytest.mark.parametrize("kind", ["integrator", "rootfinder"])
def test_failing_solver_in_a_plant_is_named(kind):
    plant = gpmpc.Plant("tank", with_solver(kind), noise={"y": 0.0}, bounds={"u": (0, 3)})
    scenario = gpmpc.Scenario({"load": gpmpc.Steps(0.0, {3: 90.0})})
    with pytest.raises(gpmpc.GpmpcError, match="at step 4, or an integrator or a rootfinder"):
        gpmpc.simulate(plant, gpmpc.Fixed({}), steps=9, scenario=scenario)
    with pytest.raises(SettingsError, match="fail or are not finite at the nominal values"):
        with_solver(kind, load=90.0)
