import casadi as ca
import pytest
from systems import free_run_error, heater, heater_physics

import gpmpc

ROLES = {"outputs": ["y"], "inputs": ["u"]}


def tank(outflow, **parameters):
    return gpmpc.Physics.from_equations(
        gpmpc.runge_kutta(lambda v: {"y": v["u"] - outflow(v)}, dt=0.5),
        lambda v: {"y": v["y"]},
        states={"y": 4.0},
        inputs={"u": 1.0},
        parameters=parameters,
        dt=0.5,
    )


PLANT = gpmpc.Plant("tank", tank(lambda v: 0.5 * ca.sqrt(v["y"])), {"y": 0.01}, {"u": (0.3, 2.0)})
LOG = gpmpc.excite(PLANT, rows=400, ranges={"u": (0.8, 1.2)}, seed=0)
BEYOND = gpmpc.excite(PLANT, rows=300, ranges={"u": (1.4, 1.8)}, seed=1)


def test_parameter_is_found_and_the_hybrid_beats_both_its_halves_outside_the_data():
    physics = tank(lambda v: v["valve"] * ca.sqrt(v["y"]), valve=0.6)
    hybrid = gpmpc.fit_dynamics(LOG, **ROLES, physics=physics)
    value, std = hybrid.parameters.loc["valve", ["value", "std"]]
    assert abs(value - 0.5) < 3 * std < 0.1
    halves = gpmpc.PhysicsModel(physics, PLANT.noise), gpmpc.fit_dynamics(LOG, **ROLES, order=1)
    assert free_run_error(hybrid, BEYOND) < 0.5 * min(free_run_error(half, BEYOND) for half in halves)


def test_gp_learns_what_the_equations_miss():
    leaking = gpmpc.Plant(
        "leak", tank(lambda v: 0.5 * ca.sqrt(v["y"]) + 0.1 * ca.sin(2 * v["y"])), {"y": 0.01}, {"u": (0.7, 1.3)}
    )
    log, test = (gpmpc.excite(leaking, rows=500, seed=seed) for seed in (0, 1))
    hybrid = gpmpc.fit_dynamics(log, **ROLES, physics=PLANT.physics)
    assert free_run_error(hybrid, test) < 0.15 * free_run_error(gpmpc.PhysicsModel(PLANT.physics, PLANT.noise), test)


def test_file_needs_the_very_equations(tmp_path):
    gpmpc.fit_dynamics(LOG, **ROLES, physics=PLANT.physics).save(path := tmp_path / "model.gpmpc")
    others = {
        "holds no code": None,
        "values differ": tank(lambda v: 0.25 * v["y"]),
        "the physics has": heater_physics(),
    }
    for message, physics in others.items():
        with pytest.raises(gpmpc.GpmpcError, match=message):
            gpmpc.load(path, physics=physics)


@pytest.mark.parametrize(
    ("rates", "dt", "message"),
    [({"y": 1}, 2.0, "same as that given"), ({}, 1.0, "no next value for"), (None, 1.0, "returned NoneType")],
)
def test_slip_in_the_equations_is_refused(rates, dt, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        gpmpc.Physics.from_equations(gpmpc.runge_kutta(lambda _: rates, dt), dict, states={"y": 0}, inputs={}, dt=1.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"physics": heater()}, "Physics.from_equations"),
        ({"physics": PLANT.physics, "outputs": ["z"]}, "Unknown output of the physics 'z'"),
        ({"physics": PLANT.physics, "dt": 1.0}, "Leave dt out"),
        ({"physics": PLANT.physics, "lags": 2}, "No kind of model takes"),
        ({"physics": tank(lambda v: ca.sqrt(v["y"] - 3.99))}, "not finite"),
    ],
)
def test_unsuitable_physics_is_refused(options, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        gpmpc.fit_dynamics(LOG.assign(z=LOG["y"]), **ROLES | options)
