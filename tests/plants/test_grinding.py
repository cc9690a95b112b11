from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpmpc
from gpmpc import Fixed, Scenario, Steps
from gpmpc_plants import grinding

OPERATING = {"feed": 65.2, "water": 4.64}
HOUR = 12


@pytest.fixture(scope="module")
def circuit():
    return gpmpc.load_plant("grinding")


@pytest.fixture(scope="module")
def base(circuit):
    return replace(circuit, physics=grinding.physics(grinding.WITHOUT_PEBBLES), reflex=None)


def settled(plant, hours, scenario="nominal", **inputs):
    return gpmpc.simulate(plant, Fixed(OPERATING | inputs), steps=hours * HOUR, scenario=scenario)


def test_the_mill_without_pebbles_rests_at_its_published_point(base):
    last = settled(base, 100).frame.iloc[-1]
    assert_allclose(last["true_power"], 1183.29, atol=0.02)
    assert_allclose(last[["true_filling", "true_fineness"]].astype(float), [0.3369, 0.6681], atol=1e-4)


@pytest.mark.parametrize(("feed", "hours"), [(68, 61), (70, 21), (75, 3.3)])
def test_too_much_feed_overloads_the_mill_and_stops_the_run(base, feed, hours):
    run = settled(base, 100, feed=feed)
    assert run.failure == "mill overload"
    assert run.frame.index[-1] / 3600 == pytest.approx(hours, rel=0.04)


@pytest.mark.parametrize("inputs", [{"feed": 55}, {"feed": 67}, {"water": 0}, {"water": 15}])
def test_the_mill_stays_bounded_within_its_range(base, inputs):
    assert settled(base, 100, **inputs).failure is None


def test_pebbles_keep_the_steady_state_and_a_bypass_lowers_the_power(circuit):
    bypass = Scenario({"bypassing": Steps(0.0, {300 * 3600: 1.0})})
    frame = settled(replace(circuit, reflex=None), 301, bypass).frame
    before, after = frame.iloc[300 * HOUR], frame.iloc[300 * HOUR + 3]
    signals = ["true_power", "true_pebbles", "true_pressure"]
    assert_allclose(before[signals].astype(float), [1182.15, 11.51, 97.71], atol=0.02)
    assert before["true_filling"] == pytest.approx(0.3374, abs=1e-4)
    assert (after["true_power"], after["returns"]) == (pytest.approx(1169.1, abs=0.1), 0)


def test_the_operator_bypasses_as_often_and_as_long_as_the_papers(circuit):
    logs = [gpmpc.excite(circuit, rows=9500, signal="operator", seed=seed) for seed in range(8)]
    assert np.mean([log["bypass"].sum() for log in logs]) == pytest.approx(438, rel=0.1)
    assert np.mean([(log["bypass"].diff() > 0).sum() for log in logs]) == pytest.approx(142, rel=0.08)
    log = pd.concat(logs)[["power", "feed_meter", "pebbles", "water_meter", "pressure", "bypass"]]
    # These are the figures of a single run.
    spreads = np.array([13, 3.7, 2.1, 2.0, 4.8])
    assert (np.abs(log.mean()[:5] - [1164, 64.0, 10.7, 5.0, 95.6]) < 0.25 * spreads).all()
    assert_allclose(log.std()[:5], spreads, rtol=0.12)
    before = ((log - log.mean()) / log.std())[log["bypass"].diff().shift(-1) > 0].mean()
    assert_allclose(before[:4], [0.9, 1.0, 0.6, -0.7], atol=0.25)


def test_the_bypass_law_acts_under_any_controller_and_costs_throughput(circuit):
    run = gpmpc.simulate(circuit, Fixed({"feed": 66.0, "water": 4.0}), steps=3000)
    frame = run.frame.iloc[1:]
    assert run.metrics["bypass_events"] > 30
    assert run.metrics["water"] == pytest.approx(4.0)
    # A step's pebbles lie near the mean of the readings at its ends.
    stockpiled = (run.frame["true_pebbles"].rolling(2).mean() * frame["bypass"]).mean()
    assert 66 - run.metrics["throughput"] == pytest.approx(stockpiled, rel=0.01)


def test_noise_is_a_share_of_each_reading(circuit):
    frame = gpmpc.simulate(circuit, circuit.operator_for(0), steps=4000).frame
    for name in "power", "pebbles", "water_meter":
        assert (frame[name] / frame[f"true_{name}"]).std() == pytest.approx(circuit.noise[name], rel=0.05)


def test_mistakes_about_the_operator_are_named(circuit, tank):
    with pytest.raises(ValueError, match="Did you mean 'usual_feed'"):
        circuit.operator_for(0, usual_fed=64)
    with pytest.raises(ValueError, match="has no operator"):
        gpmpc.excite(tank, rows=10, signal="operator")
    with pytest.raises(ValueError, match="ended in mill overload"):
        gpmpc.excite(circuit, rows=2000, ranges={"feed": (79, 80), "water": (14, 15)})
