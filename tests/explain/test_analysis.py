import casadi as ca
import numpy as np
import pandas as pd
import pytest

import gpmpc

INPUTS = ["middle", "weak", "strong"]


def planted(interaction, seed, rows=500):
    def update(v):
        drive = v["strong"] + 0.5 * ca.tanh(1.5 * v["middle"]) + 0.2 * v["weak"] + interaction * v["middle"] * v["weak"]
        return {"y": 0.7 * v["y"] + 0.3 * drive}

    physics = gpmpc.Physics.from_equations(
        update, lambda v: {"y": v["y"]}, states={"y": 0.0}, inputs=dict.fromkeys(INPUTS, 0.0), dt=1.0
    )
    log = gpmpc.excite(
        gpmpc.Plant("planted", physics, {"y": 0.03}, dict.fromkeys(INPUTS, (-1, 1))), rows=rows, seed=seed
    )
    return gpmpc.fit_dynamics(log, outputs=["y"], inputs=INPUTS, lags=1), log


@pytest.mark.parametrize("sign", [1, -1])
def test_planted_order_and_pair_are_found(sign):
    guide = gpmpc.guidance(*planted(0.5 * sign, seed=0))
    assert guide.priority.sort_values().index.tolist() == ["weak", "middle", "strong"]
    (coupling,) = guide.couplings
    assert (coupling.signals, coupling.direction) == (("middle", "weak"), sign)
    # At the largest joint move, the interaction changes the output by the tolerance.
    assert 0.5 * np.prod(coupling.largest_moves) / 4 == pytest.approx(0.05 * 0.68, rel=0.35)
    assert not guide.envelopes


@pytest.mark.parametrize("seed", range(3))
def test_additive_plant_gets_no_coupling_from_a_short_log(seed):
    assert not gpmpc.guidance(*planted(0.0, seed, rows=120)).couplings


def test_extrapolation_makes_no_coupling_and_correlated_inputs_get_an_envelope():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"a": rng.uniform(-1, 1, 300)})
    log["b"] = 100 * (log["a"] + 0.1 * rng.standard_normal(300))
    log["y"] = np.sin(3 * log["a"]) + np.cos(0.03 * log["b"]) + 0.05 * rng.standard_normal(300)
    guide = gpmpc.guidance(gpmpc.fit_gp(log, target="y", inputs=["a", "b"]), log)
    assert not guide.couplings
    (envelope,) = guide.envelopes
    weights = pd.Series(envelope.coefficients)
    assert (log[["a", "b"]] @ weights).between(envelope.lower - 1e-12, envelope.upper + 1e-12).all()
    assert weights @ [0.5, -50] > envelope.upper


def test_output_that_cannot_be_predicted_does_not_count_and_a_pinned_input_gets_nothing():
    _, log = planted(0.0, seed=1, rows=300)
    log["noise"] = np.random.default_rng(0).standard_normal(len(log))
    model = gpmpc.fit_dynamics(log, outputs=["y", "noise"], inputs=INPUTS, lags=1)
    guide = gpmpc.guidance(model, [log.iloc[:150], log.iloc[150:]], bounds={"middle": (0.2, 0.2)})
    assert guide.priority.tolist() == pytest.approx([0, 0.04, 0.96], abs=0.02)
    assert "little of noise" in guide.notes[-1]


def test_main_lever_on_a_limited_output_keeps_its_priority():
    physics = gpmpc.Physics.from_equations(
        lambda v: {"gain": v["air"] + 0.05 * v["drain"], "level": 0.1 * v["air"] + v["drain"] + 2 * v["feed"]},
        lambda v: {"gain": v["gain"], "level": v["level"]},
        states={"gain": 0.0, "level": 0.0},
        inputs={"air": 0.0, "drain": 0.0},
        disturbances={"feed": 0.0},
        dt=1.0,
    )
    model, bounds = (
        gpmpc.PhysicsModel(physics, {"gain": 0.1, "level": 0.1}),
        dict.fromkeys(["air", "drain", "feed"], (-1, 1)),
    )
    assert gpmpc.guidance(model, outputs=["gain"], bounds=bounds).priority["drain"] < 0.01
    assert gpmpc.guidance(model, bounds=bounds).priority["drain"] == pytest.approx(0.5, abs=0.02)
    priority = gpmpc.guidance(model, outputs=["gain"], constrained=["level"], bounds=bounds).priority
    assert priority["drain"] == priority["air"] > 0.4


def test_static_gp_brings_air_rate_and_bubble_size_to_the_controller(cell):
    log = gpmpc.excite(cell, rows=300, seed=2, scenario="nominal")
    rng = np.random.default_rng(0)
    samples = pd.DataFrame(
        {"jg": rng.uniform(0.5, 1.2, 200), "d32": rng.uniform(0.5, 0.7, 200), "other": rng.random(200)}
    )
    samples["y"] = (samples["jg"] - 0.85) * (samples["d32"] - 0.6) + 1e-3 * rng.standard_normal(200)
    guide = gpmpc.guidance(gpmpc.fit_gp(samples, target="y", inputs=["jg", "d32", "other"]), samples)
    (coupling,) = guide.couplings
    assert coupling.signals == ("jg", "d32")
    model = gpmpc.fit_dynamics(log, outputs=["grade", "d32"], inputs=["jg", "depth"], lags=1)
    mpc = gpmpc.NMPC(model, objective=[gpmpc.Track("jg", 1.1), gpmpc.Track("depth", 10.0)], guidance=guide)
    frame = gpmpc.simulate(cell, mpc, steps=30, scenario="nominal").frame
    joint = (frame["jg"].diff().abs() / coupling.largest_moves[0]).shift() + frame[
        "true_d32"
    ].diff().abs() / coupling.largest_moves[1]
    assert "the coupling of jg and d32 binds" in frame["status"].iloc[1]
    # The limit holds for the predicted bubble size, which a model with one lag has only roughly.
    assert 0.8 < joint.max() < 1.5
    assert frame["jg"].iloc[-1] == pytest.approx(1.1, abs=1e-3)
