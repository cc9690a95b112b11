import numpy as np
import pandas as pd
import pytest
from systems import planted

import gpmpc
from gpmpc import advise


@pytest.fixture(scope="module")
def rules():
    return gpmpc.extract_rules(planted(4000).assign(b=lambda log: 100 * log.b), target="trip")


def test_the_advised_change_is_the_smallest_that_ends_the_alarm(rules):
    grid = pd.DataFrame(np.mgrid[-0.99:1:0.005, -99:100:0.5].reshape(2, -1).T, columns=["a", "b"])
    spreads = pd.Series(rules.spreads)[["a", "b"]]
    for a, b in (0.45, -90), (0.95, -25), (0.7, -52):
        row = {"a": a, "b": b, "c": 0.0}
        advice = advise(rules, row, adjustable=["a", "b"])
        moved = row | {name: new for name, (_, new) in advice.change.items()}
        assert (advice.alarm, advice.event_rate) == (True, 1.0)
        assert advise(rules, moved).rule == advice.reaches
        assert not advise(rules, moved).alarm
        safe = grid[rules.predict(grid.assign(c=0.0)) == 0]
        nearest = np.hypot(*((safe - [a, b]) / spreads).T.to_numpy()).min()
        assert np.hypot(*((pd.Series(moved)[["a", "b"]] - [a, b]) / spreads)) == pytest.approx(nearest, abs=0.015)


def test_advice_keeps_to_the_adjustable_signals_and_their_ranges(rules):
    row = {"a": 0.45, "b": -90, "c": 0.0}
    assert list(advise(rules, row).change) == ["a"]
    assert list(advise(rules, row, adjustable={"a": (0.43, 1), "b": (-100, 100)}).change) == ["b"]
    stuck = advise(rules, row | {"c": 0.95}, adjustable=["a", "b"])
    assert (stuck.alarm, stuck.change) == (True, {})
    assert "no escape" in str(stuck)


def test_without_a_way_to_safety_a_lower_event_rate_is_advised():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.random((8000, 2)), columns=["ore", "feed"])
    log["trip"] = rng.random(len(log)) < (log.ore > 0.7) * np.where(log.feed > 0.5, 0.9, 0.3)
    advice = advise(
        gpmpc.extract_rules(log, target="trip", max_splits=2), {"ore": 0.9, "feed": 0.8}, adjustable=["feed"]
    )
    assert advice.change["feed"][1] == pytest.approx(0.5, abs=0.02)
    assert advice.reaches.training.mean == pytest.approx(0.3, abs=0.05)


def test_advice_says_what_it_cannot_know(rules):
    assert advise(rules, {"a": -5.0, "b": 0.0, "c": 0.0}).unseen == ("a",)
    assert advise(rules, {"a": np.nan, "b": -90.0, "c": 0.0}).missing == ("a",)
    with pytest.raises(ValueError, match="no 'c'"):
        advise(rules, {"a": 0.0, "b": 0.0})
    with pytest.raises(ValueError, match="Unknown adjustable signal"):
        advise(rules, {"a": 0.0, "b": 0.0, "c": 0.0}, adjustable=["d"])


def test_distilled_rules_recover_a_known_policy_and_can_replace_it():
    class Relay(gpmpc.Fixed):
        def step(self, readings, **_):
            self.inputs["v1"] += 0.02 if readings["h1"] <= 13 else -0.01
            return super().step(readings)

    tank = gpmpc.load_plant("quadruple-tank")
    log = gpmpc.simulate(tank, Relay({"v1": 3.0}), steps=1500).log
    policy = gpmpc.distill(log, inputs=["v1"], signals=["h1", "h2"], max_splits=1)
    assert [rule.outcome for rule in policy.rules["v1"]] == pytest.approx([0.02, -0.01])
    assert policy.fidelity.loc["v1", ["r2", "direction"]].min() > 0.98
    assert gpmpc.simulate(tank, policy, steps=600, seed=1).frame["h1"].iloc[300:].mean() == pytest.approx(13, abs=0.3)
    assert gpmpc.distill(log, inputs=["v1"], signals=["h4"], max_splits=1).fidelity.at["v1", "r2"] < 0.8
