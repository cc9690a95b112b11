from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpmpc
from gpmpc import Fixed, Scenario, Steps

SIGNALS = ["tailings", "air_recovery", "vf", "h_over", "d32", "gas_holdup", "grade", "recovery"]
DIGITS = np.array([3, 2, 3, 2, 3, 2, 2, 2])
STEADY_STATES = {
    (0.8, 10): [9.604, 35.03, 2.400, 13.92, 0.600, 5.15, 19.16, 69.02],
    (0.5, 10): [9.901, 28.29, 1.323, 12.74, 0.521, 4.32, 28.36, 43.68],
    (1.2, 10): [8.586, 30.04, 2.987, 14.39, 0.678, 5.98, 9.45, 84.68],
    (0.8, 6): [9.090, 38.30, 2.829, 12.91, 0.600, 5.15, 12.52, 79.39],
    (0.8, 14): [9.781, 27.68, 1.871, 14.11, 0.600, 5.15, 23.61, 59.00],
    (1.2, 6): [7.099, 24.95, 2.975, 12.00, 0.678, 5.98, 5.57, 90.90],
    (0.5, 14): [9.952, 12.05, 0.568, 12.65, 0.521, 4.32, 30.74, 29.06],
}


def true_outputs(cell, signals, jg=0.8, depth=10, **disturbances):
    scenario = Scenario({name: Steps(value, {}) for name, value in disturbances.items()})
    frame = gpmpc.simulate(cell, Fixed({"jg": jg, "depth": depth}), steps=300, scenario=scenario).frame
    return frame[[f"true_{name}" for name in signals]].to_numpy()


@pytest.mark.parametrize(("jg", "depth"), STEADY_STATES)
def test_steady_state_matches_the_table_to_its_last_digit(cell, jg, depth):
    errors = true_outputs(cell, SIGNALS, jg, depth)[-1] - STEADY_STATES[jg, depth]
    assert (np.abs(errors) <= 0.51 * 10.0**-DIGITS).all()


@pytest.mark.parametrize(
    ("change", "final", "grade_rise_time"),
    [
        ({"jg": 0.9}, [-0.42, -3.02, 5.26], 35),
        ({"depth": 9}, [1.38, -1.42, 2.51], 70),
        ({"feed": 12}, [0, 1.02, -4.16], 215),
        ({"feed_grade": 2.2}, [0, 0.86, 0.02], 130),
        ({"frother": 1.1}, [5.90, -1.52, 2.36], 40),
    ],
)
def test_step_response_matches_the_table(cell, change, final, grade_rise_time):
    response = true_outputs(cell, ["air_recovery", "grade", "recovery"], **change)
    response = response - response[0]
    assert_allclose(response[-1], final, atol=0.006)
    assert np.argmax(response[:, 1] / response[-1, 1] >= 0.632) == np.ceil(grade_rise_time / 30)


@pytest.mark.parametrize(("depth", "jg", "peak"), [(6, 0.545, 42.22), (10, 0.8, 35.03), (14, 1.03, 29.77)])
def test_air_recovery_peaks_where_the_table_says(cell, depth, jg, peak):
    below, at, above = (true_outputs(cell, ["air_recovery"], jg + shift, depth)[-1, 0] for shift in (-0.01, 0, 0.01))
    assert below < at > above
    assert at == pytest.approx(peak, abs=0.006)


def test_recovery_by_mass_is_the_steady_recovery_and_closes_the_mass_balance(cell):
    steady = gpmpc.simulate(cell, Fixed({"jg": 0.8}), steps=100, scenario="nominal")
    assert steady.metrics["recovery"] == pytest.approx(69.02, abs=0.01)
    # With no feed of metal after the first step, all that floats later was in the cell or in that step's feed.
    dry = Scenario({"feed_grade": Steps(2.0, {30: 0.0})})
    emptied = gpmpc.simulate(cell, Fixed({"jg": 0.8}), steps=200, scenario=dry)
    fed = 30 * 10 / 60e3 * 500 * 0.02 / 0.346
    assert emptied.metrics["recovery"] == pytest.approx(69.02 * (0.604855 + fed) / fed, rel=0.01)


def test_cell_stays_finite_through_jumps_between_corners(cell):
    rng = np.random.default_rng(0)
    ranges = {"feed": (8, 14), "feed_grade": (1, 3), "frother": (0.85, 1.15)}
    jumps = {name: gpmpc.Replay(np.repeat(rng.choice(ends, 100), 10)) for name, ends in ranges.items()}
    log = gpmpc.excite(cell, rows=1000, signal="binary", hold=(4, 20), scenario=Scenario(jumps, noise_scale=0.0))
    assert log["level"].between(30, 46).all()
    assert log["air_recovery"].between(1.9, 54).all()


def test_oracle_plans_with_the_plants_own_response(cell):
    exact, planning = (
        gpmpc.excite(plant, rows=300)[["grade", "recovery"]]
        for plant in (cell, replace(cell, physics=cell.planning_physics))
    )
    assert_allclose(planning, exact, rtol=1e-3)
