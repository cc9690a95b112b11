import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import gpmpc
from gpmpc.data.causality import find_support
from gpmpc.data.preparation import Roles

SEEDS = range(10)
LAWS = {
    "on-off": lambda error: 0.3 * np.sign(error),
    "heating only": lambda error: max(2 * error, 0),
    "mostly at a bound": lambda error: np.clip(4 * error, -0.15, 0.15),
}


def finding(y, *inputs, delays=None):
    names = ("a", "b")[: len(inputs)]
    return find_support([np.column_stack([y, *inputs])], Roles(("y",), names, ()), delays).inputs


def response(u, noise, seed, delay=0):
    clean = lfilter([0] * (1 + delay) + [0.25], [1, -0.875], u)
    return clean + np.random.default_rng(seed).normal(0, noise, len(u))


@pytest.mark.parametrize("law", LAWS)
def test_switching_law_is_feedback_and_gives_no_wrong_sign(law):
    for seed in SEEDS:
        rng, state, load, rows = np.random.default_rng(seed), 0.0, 0.0, []
        for _ in range(500):
            reading = state + rng.normal(0, 0.05)
            rows.append((reading, LAWS[law](-reading)))
            load = 0.96 * load + rng.normal(0, 0.1)
            state = 0.875 * state + 0.125 * (2 * rows[-1][1] + load)
        found = finding(*np.transpose(rows))["a"]
        assert found.feedback == ["y"]
        assert found.effects in ({}, {"y": 1})


def test_one_noisy_step_shows_its_effect_and_a_drift_shows_none():
    step = 1.0 * (np.arange(60) > 12)
    assert all(finding(response(step, 0.25, seed), step)["a"].effects for seed in SEEDS)
    drifts = (np.random.default_rng(seed).normal(size=60).cumsum() for seed in range(40))
    assert sum(bool(finding(drift, step)["a"].effects) for drift in drifts) <= 3


def test_steps_that_overlap_are_told_apart():
    first, second = (1.0 * (np.arange(200) > start) for start in (40, 52))
    found = finding(response(first + second / 2, 0.05, 0), first, second)
    assert [list(each.effects) for each in found.values()] == [["y"], ["y"]]


def test_effect_behind_a_given_dead_time_is_supported():
    u = np.repeat(np.random.default_rng(0).normal(size=100), 6)
    y = response(u, 0.05, 1, delay=90)
    assert not finding(y, u)["a"].effects
    assert finding(y, u, delays={"a": 90})["a"].effects


def test_status_names_a_held_input():
    a, b = np.repeat(np.random.default_rng(0).normal(size=(2, 40)), 6, axis=1)
    log = pd.DataFrame({"y": response(a, 0.05, 1), "a": a, "b": b})
    model = gpmpc.fit_dynamics(log, outputs=["y"], inputs=["a", "b"], kind="linear", order=1)
    assert "b is held" in gpmpc.NMPC(model, objective=[gpmpc.Track("y", 1.0)]).step({"y": 0.0}).status
