import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from systems import exact_model, linear_plant, scalar_plant

import gpmpc
from gpmpc import Chance, Joint, Maximize, Move, Scenario, Track

NOISE = 0.05
PLANT = scalar_plant(lambda y, u: 0.5 * y + 0.5 * u, noise=NOISE)
PAIR = linear_plant(0.5 * np.eye(2), 0.5 * np.eye(2), noise=NOISE)


def pressing(constraints, plant=PLANT, model=None, **options):
    objective = [*map(Maximize, plant.noise), *map(Move, plant.bounds)]
    model = model or exact_model(plant)
    return gpmpc.NMPC(model, horizon=4, objective=objective, constraints=constraints, bounds=plant.bounds, **options)


@pytest.mark.parametrize(
    ("measure", "factor"),
    [("gaussian", norm.isf(0.1)), ("cantelli", 3.0), ("cvar", norm.expect(lb=norm.isf(0.1)) / 0.1)],
)
def test_measure_sets_the_distance_from_the_limit(measure, factor):
    mpc = pressing([Chance("y", upper=1.0, risk=0.1, measure=measure)], calibration="off")
    end = mpc.step({"y": 0.8}).plan.iloc[-1]
    assert (1 - end["y"]) / end["y_std"] == pytest.approx(factor, rel=1e-3)


def test_mean_only_sits_on_the_limit():
    run = gpmpc.simulate(PLANT, pressing([Chance("y", upper=1.0)], propagation="mean"), steps=1000)
    assert run.metrics["violation_rate"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("measure", ["gaussian", "cantelli", "cvar"])
def test_each_measure_keeps_its_promise_under_larger_and_heavier_noise(measure):
    mpc = pressing([Chance("y", upper=1.0, measure=measure)])
    readings = gpmpc.simulate(PLANT, mpc, steps=8000, scenario=Scenario(noise_scale=2, noise_dof=4)).frame["y"][500:]
    if measure == "cvar":
        assert readings.nlargest(len(readings) // 20).mean() == pytest.approx(1.0, abs=0.25 * 2 * NOISE)
    else:
        assert (
            (0.045 if measure == "gaussian" else 0)
            <= (readings > 1).mean()
            <= (0.055 if measure == "gaussian" else 0.01)
        )


@pytest.mark.parametrize("steps", [1, 4])
def test_joint_risk_is_that_of_any_crossing_in_a_stretch(steps):
    joint = Joint([Chance("x0", upper=1.0, risk=0.03), Chance("x1", upper=1.0, risk=0.01)], risk=0.2, steps=steps)
    mpc = pressing([joint], PAIR)
    assert [rule.quantile for rule in mpc.back_offs] == pytest.approx(norm.isf(np.array([0.15, 0.05]) / steps))
    run = gpmpc.simulate(PAIR, mpc, steps=6000)
    crossed = run.frame[["x0", "x1"]].to_numpy() > 1
    assert crossed.reshape(-1, 2 * steps).any(axis=1).mean() == pytest.approx(0.2, abs=0.012)
    assert run.metrics["violation_rate"] == crossed.reshape(-1, 2 * steps).any(axis=1).mean()
    assert crossed[:, 0].mean() > 2 * crossed[:, 1].mean()


def test_risk_comes_true_through_an_inverse_response():
    physics = gpmpc.Physics.from_equations(
        lambda v: {"slow": 0.9 * v["slow"] + 0.2 * v["u"] + v["load"], "fast": 0.5 * v["fast"] + 0.5 * v["u"]},
        lambda v: {"y": v["slow"] - v["fast"]},
        states={"slow": 0.0, "fast": 0.0},
        inputs={"u": 0.0},
        disturbances={"load": 0.0},
        dt=1.0,
    )
    loaded = {"loaded": Scenario({"load": gpmpc.Drift(0.0, 0.01, 50)})}
    plant = gpmpc.Plant("inverse", physics, {"y": 0.02}, {"u": (-2.0, 2.0)}, scenarios=loaded)
    model = gpmpc.fit_dynamics(gpmpc.excite(plant, rows=400), outputs=["y"], inputs=["u"], kind="linear", order=2)
    mpc = gpmpc.NMPC(model, objective=[Maximize("y"), Move("u")], constraints=[Chance("y", upper=0.5, risk=0.02)])
    run = gpmpc.simulate(plant, mpc, steps=4000)
    assert run.metrics["violation_rate"] == pytest.approx(0.02, abs=0.004)
    assert run.frame["u"].iloc[100:].diff().std() < 0.05


def test_sudden_rise_of_the_noise_is_followed_within_tens_of_steps():
    rng, mpc, level, readings = np.random.default_rng(0), pressing([Chance("y", upper=1.0, risk=0.01)]), 0.0, []
    for step in range(1500):
        readings.append(level + NOISE * rng.normal() * (1 if step < 1000 else 4))
        level = 0.5 * level + 0.5 * mpc.step({"y": readings[-1]}).inputs["u"]
    assert np.sum(np.array(readings[1000:]) > 1) < 15


def test_two_sides_share_one_risk():
    mpc = pressing([Chance("y", lower=0.0, upper=1.0, risk=0.1)], calibration="off")
    assert mpc.back_offs[0].factor == pytest.approx(norm.isf(0.05))


@pytest.mark.parametrize(
    "signal",
    [{"x0": 1.0, "x1": 2.0}, "x0 * exp(x1 / 2) + 0.2 * `u1`", lambda v: v["x0"] + v["x1"] ** 2],
    ids=["linear", "formula", "function"],
)
def test_risk_of_a_formula_comes_true_without_calibration(signal):
    objective = [Track("x0", 2.0), Track("x1", 2.0), Move("u0"), Move("u1")]
    options = {"horizon": 4, "constraints": [Chance(signal, upper=2.0, risk=0.1)], "calibration": "off", "bias_gain": 0}
    run = gpmpc.simulate(PAIR, gpmpc.NMPC(exact_model(PAIR), objective=objective, **options), steps=3000)
    assert run.metrics["violation_rate"] == pytest.approx(0.1, abs=0.02)


def test_back_off_starts_from_the_held_out_errors(heater_model):
    limit = Chance("y", upper=0.5, risk=0.05)
    held_out = gpmpc.NMPC(heater_model, objective=[Maximize("y")], constraints=[limit], calibration="held-out")
    reaction = held_out._problem.sides[0].reaction
    assert held_out.back_offs[0].factor == pytest.approx(heater_model.calibration.widths[4, reaction - 1, 0])
    adaptive = gpmpc.NMPC(heater_model, objective=[Maximize("y")], constraints=[limit])
    assert 1 < adaptive.back_offs[0].factor / held_out.back_offs[0].factor < 1.15


def test_own_rule_is_told_standard_scores_and_the_crossings():
    class Listening:
        factor = 1.0

        def __init__(self, stake):
            self.stake, self.heard = stake, []

        def observe(self, score, crossed):
            self.heard.append((score, crossed))

    mpc = pressing([Chance("y", upper=1.0, risk=0.2)], calibration=Listening, bias_gain=0.0)
    readings = gpmpc.simulate(PLANT, mpc, steps=2000).frame["y"]
    (rule,) = mpc.back_offs
    scores, crossed = zip(*rule.heard[-1900:], strict=True)
    assert (rule.stake.risk, rule.stake.position) == (0.2, 0)
    assert_allclose([np.mean(scores), np.std(scores)], [0, 1], atol=0.06)
    assert list(crossed) == (readings[-1900:] > 1).tolist()


def test_conflicting_limits_name_the_one_that_gave_way():
    limits = [Chance("x0 + x1", lower=3.0), Chance("x0", upper=1.0), Chance("x1", upper=1.0)]
    decision = pressing(limits, PAIR, propagation="mean").step({"x0": 1.0, "x1": 1.0})
    assert decision.ok
    assert "the lower limit on x0 + x1 gave way by" in decision.status
    assert 3 - decision.plan["x0 + x1"][1:].min() == pytest.approx(
        float(decision.status.split("by ")[1].split()[0]), 0.01
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pressing([Chance("y", upper=1.0, measure="var")]), "Did you mean 'cvar'"),
        (lambda: pressing([Joint(Chance("y", upper=1.0))]), "a list of Chance"),
        (lambda: pressing([Joint([Chance("y", upper=1.0)], risk=5)]), "between 0 and 1"),
        (lambda: pressing([Chance("y", upper=1.0)], calibration="adaptiv"), "Did you mean 'adaptive'"),
        (lambda: pressing([Chance("y", upper=1.0)], calibration=[1.0, 2.0]), "each of the 1 Chance"),
        (lambda: pressing([Chance("y", upper=1.0)], calibration=lambda stake: 2.0), "needs a factor"),
        (lambda: pressing([], lqr={"v": 1.0}), "Unknown signal 'v'"),
        (lambda: pressing([], time_budget=1, solver="ipopt"), "cannot keep a time budget"),
        (lambda: pressing([], time_budget=0), "positive number of seconds"),
    ],
)
def test_bad_risk_settings_are_refused(build, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        build()
