"""Upsets that recur are covered by the back-off. One that does not, or that no back-off could help, is not."""

import numpy as np
import pytest
from systems import exact_model, linear_plant

import gpmpc
from gpmpc import Chance, Joint, Move, Track

NOISE = 0.01
POLE = 0.9
PLANT = linear_plant(POLE * np.eye(2), (1 - POLE) * np.eye(2), noise=NOISE)
LIMIT = Chance("x0", upper=0.0)


def run(constraint, load, steps, target=0.5, limits=lambda step: None, **options):
    """The readings and the first limit's factor at each step, with an unmeasured `load(step)` on x0."""
    objective = [Track("x0", target), Track("x1", 0.5), Move("u0"), Move("u1")]
    bounds = dict.fromkeys(PLANT.bounds, (-5.0, 5.0))
    task = {"objective": objective, "constraints": [constraint], "bounds": bounds}
    mpc = gpmpc.NMPC(exact_model(PLANT), horizon=6, solver="rti", **task, **options)
    rng = np.random.default_rng(0)
    state = np.full(2, -0.05)
    readings, factors = [], []
    for step in range(steps):
        readings.append(rng.normal(state, NOISE))
        inputs = mpc.step(dict(zip(PLANT.noise, readings[-1], strict=True)), limits=limits(step)).inputs
        factors.append(mpc.back_offs[0].factor)
        state = POLE * state + (1 - POLE) * np.add(list(inputs.values()), [load(step), 0])
    return np.array(readings), np.array(factors)


def switching(step):
    return step // 120 % 2


@pytest.mark.parametrize(
    "constraint",
    [
        LIMIT,
        Chance("x0", upper=0.0, risk=0.02),
        Chance("x0", lower=-3.0, upper=0.0),
        Joint([LIMIT, Chance("x1", upper=0.0)], risk=0.05),
    ],
    ids=["5 %", "2 %", "two sides", "joint"],
)
def test_risk_comes_true_under_recurring_upsets(constraint):
    readings, _ = run(constraint, switching, 2400)
    crossed = (readings[1200:, : len(constraint.members)] > 0).any(axis=1)
    assert crossed.mean() == pytest.approx(constraint.risk, rel=0.3)


def test_back_off_returns_when_the_upsets_stop():
    _, factors = run(LIMIT, lambda step: switching(step) * (step < 900), 2200)
    assert factors[800] > 8
    assert factors[-300:].mean() == pytest.approx(1.645, abs=0.5)


@pytest.mark.parametrize(
    "load",
    [lambda step: 3 * (step > 100), lambda step: 7 * (100 < step < 400), lambda step: 7 * (step // 100 in (1, 3))],
    ids=["one deep upset", "long out of reach", "out of reach twice"],
)
def test_back_off_is_not_wound_up(load):
    _, factors = run(LIMIT, load, 800)
    assert factors[-100:].max() < 3


def test_crossings_after_a_limit_is_lowered_count():
    def upper(step):
        return -0.1 * (step // 15 % 2)

    readings, _ = run(LIMIT, lambda step: 0, 2400, limits=lambda step: {"x0": (None, upper(step))})
    assert (readings[:, 0] > upper(np.arange(2400)))[1200:].mean() == pytest.approx(0.05, abs=0.01)


def test_own_rule_hears_of_recurring_upsets_but_not_of_the_first():
    heard = []

    class Listening:
        factor = 2.0

        def __init__(self, stake):
            pass

        def observe(self, score, crossed):
            heard.append(bool(crossed))

    readings, _ = run(LIMIT, switching, 960, calibration=Listening)
    crossed = readings[:, 0] > 0
    assert sum(heard[:150]) < crossed[:240].sum() / 2
    assert sum(heard[-480:]) == crossed[-480:].sum()
