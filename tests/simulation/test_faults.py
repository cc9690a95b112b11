import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from systems import exact_model, heater, scalar_plant

import gpmpc
from gpmpc import Fault, Ramp, Scenario

COPY = scalar_plant(lambda y, u: u, bounds=(-99, 99))
CASES = {
    ("bias", 10): [12, 13],
    ("drift", 10): [2, 13],
    ("gain", 2): [4, 6],
    ("stuck", None): [1, 1],
    ("stuck", 7): [7, 7],
}


def counted(scenario, first):
    """A run that sets `first`, `first + 1` and so on, and what its controller was shown."""
    shown = []
    run = gpmpc.simulate(
        COPY, lambda read: shown.append(read["y"]) or {"u": first + len(shown) - 1}, steps=6, scenario=scenario
    )
    return run, shown


@pytest.mark.parametrize(("fault", "during"), [*CASES.items(), (("dead", None), [np.nan] * 2)])
def test_a_faulty_sensor_misleads_the_controller_and_not_the_score(fault, during):
    run, shown = counted(Scenario(faults=[Fault("y", *fault, start=2, end=4)]), first=1)
    assert_array_equal(shown, [0, 1, *during, 4, 5])
    assert_array_equal(run.log["y"], shown)
    assert_array_equal(run.frame["y"], range(6))


@pytest.mark.parametrize(("fault", "during"), [*CASES.items(), (("dead", None), [0, 0])])
def test_a_faulty_actuator_delivers_something_else(fault, during):
    run, shown = counted(Scenario(faults=[Fault("u", *fault, start=2, end=4)]), first=0)
    assert_array_equal(shown[1:], [0, 1, *during, 4])
    assert_array_equal(run.frame[["u", "true_u"]].T, [range(6), [0, 1, *during, 4, 5]])


def test_set_points_move_for_every_controller_and_in_the_cost():
    scenario, objective = Scenario(targets={"y": Ramp(0, 4, 1, 5)}), [gpmpc.Track("y", 9.0, weight=1.0)]
    mpc = gpmpc.NMPC(exact_model(COPY), horizon=3, objective=objective, bounds=COPY.bounds)
    for controller in mpc, lambda readings: {"u": readings["target_y"]}:
        run = gpmpc.simulate(COPY, controller, steps=8, scenario=scenario, objective=objective)
        assert_allclose(run.frame["y"], [0, 0, 0, 1, 2, 3, 4, 4], atol=1e-4)
        assert run.metrics["cost"] == pytest.approx(4 / 8, abs=1e-3)


def test_parameters_change_the_plant_and_not_its_noise():
    runs = [
        gpmpc.simulate(heater(), gpmpc.Fixed({"u": 1.0}), steps=150, scenario=Scenario(parameters=own)).frame
        for own in ({}, {"gain": 2.0})
    ]
    assert runs[1]["true_y"].iloc[-1] == pytest.approx(2 * np.tanh(1))
    assert_allclose(*(frame["y"] - frame["true_y"] for frame in runs), atol=1e-12)


@pytest.mark.parametrize(
    ("plant", "parameter", "value", "output", "rises"),
    [
        ("flotation", "floatability", 0.8, "recovery", False),
        ("flotation", "coalescence", 1.3, "h_over", True),
        ("quadruple-tank", "outlets", 1.1, "h1", False),
        ("van-de-vusse", "activity", 0.8, "cA", True),
        ("grinding", "rock_energy", 9.0, "pebbles", True),
    ],
)
def test_each_plant_has_constants_to_mismatch(plant, parameter, value, output, rises):
    usual, other = (
        gpmpc.simulate(gpmpc.load_plant(plant), gpmpc.Fixed({}), steps=60, scenario=Scenario(parameters=own)).frame
        for own in ({}, {parameter: value})
    )
    assert np.log(other[f"true_{output}"].mean() / usual[f"true_{output}"].mean()) * (1 if rises else -1) > 0.02
