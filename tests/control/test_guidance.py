import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from systems import exact_model, linear_plant

import gpmpc
from gpmpc import Chance, Coupling, Envelope, Guidance, Move, Track

PLANT = linear_plant(0.8 * np.eye(2), np.array([[0.2, 0.1], [0.0, 0.2]]))
OBJECTIVE = [Track("x0", 2.0, 1.0), Track("x1", 1.0, 1.0), Move("u0", 0.1), Move("u1", 0.1)]
EQUAL = {"u0": 1.0, "u1": 1.0}


def run(guide, objective=OBJECTIVE, steps=150, **options):
    mpc = gpmpc.NMPC(exact_model(PLANT), objective=objective, guidance=guide, **options)
    return gpmpc.simulate(PLANT, mpc, steps=steps).frame


def moves(frame):
    return np.diff(frame[["u0", "u1"]], axis=0, prepend=0)


def test_priority_is_a_factor_on_the_move_weight():
    dearer = [*OBJECTIVE[:3], Move("u1", 0.4)]
    assert_allclose(moves(run(Guidance({"u0": 0.8, "u1": 0.2}))), moves(run(None, dearer)), atol=1e-6)


@pytest.mark.parametrize(
    "guide",
    [
        Guidance({"u0": 1.0, "u1": 0.0}),
        Guidance(EQUAL, [Coupling(("u0", "u1"), (0.2, 0.1))]),
        Guidance(EQUAL, [Coupling(("u0", "x1"), (0.2, 0.1))]),
        Guidance(EQUAL, [Coupling(("u0", "u1"), (0.2, 0.1), cost=1.0)]),
    ],
    ids=["blocked", "coupled", "coupled with an output", "coordinated"],
)
def test_guidance_changes_the_moves_and_leaves_no_offset(guide):
    frame = run(guide, steps=400)
    assert (
        np.abs(moves(frame)).max() < 0.9 * np.abs(moves(run(None))).max()
        or abs(moves(frame)[0, 1]) < 0.5 * moves(run(None))[0, 1]
    )
    assert_allclose(frame[["x0", "x1"]].iloc[-1], [2.0, 1.0], atol=1e-3)


@pytest.mark.parametrize(("solver", "horizon"), [("sqp", 10), ("sqp", 120), ("rti", 10), ("ipopt", 10)])
def test_joint_moves_keep_their_limit_and_the_status_says_when_it_binds(solver, horizon):
    frame = run(Guidance(EQUAL, [Coupling(("u0", "u1"), (0.2, 0.1))]), solver=solver, horizon=horizon, steps=80)
    assert (np.abs(moves(frame)) @ [5, 10]).max() == pytest.approx(1, abs=1e-4)
    assert frame["status"].iloc[0].endswith("the coupling of u0 and u1 binds")
    assert "coupling" not in frame["status"].iloc[-1]


def test_envelope_holds_until_a_chance_constraint_needs_it_to_give_way():
    guide = Guidance(EQUAL, envelopes=[Envelope({"u0": 1.0, "u1": 2.0}, upper=2.0)])
    frame = run(guide)
    assert (frame["u0"] + 2 * frame["u1"]).max() == pytest.approx(2.0, abs=1e-5)
    frame = run(guide, constraints=[Chance("x1", lower=1.5), Chance("x0", lower=1.0)])
    assert frame["x1"].iloc[-1] >= 1.5
    assert frame["status"].iloc[-1] == "converged; the envelope of u0 and u1 gave way"


def test_saved_guidance_can_be_edited_and_read_back(tmp_path):
    guide = Guidance({"Δp": 0.5, "u1": 0.1}, [Coupling(("u0", "u1"), (0.2, 0.1), -1, None, "x0", 0.1, (1, 2))])
    guide.envelopes.append(Envelope({"u0": 1.0, "u1": -1.0}, lower=-1.0))
    guide.save(path := tmp_path / "guide.json")
    loaded = Guidance.load(path)
    assert (loaded.priority.to_dict(), loaded.couplings, loaded.envelopes) == (
        {"Δp": 0.5, "u1": 0.1},
        guide.couplings,
        guide.envelopes,
    )
    content = json.loads(path.read_text(encoding="utf-8"))
    path.write_text(json.dumps(content | {"priority": {"u1": 3}}), encoding="utf-16")
    assert Guidance.load(path).priority["u1"] == 3
    for edit, message in (
        ({"priority": {"u1": -1}}, "zero or more"),
        ({"coupling": []}, "'coupling'"),
        ({"version": 9}, "Upgrade gpmpc"),
    ):
        path.write_text(json.dumps(content | edit))
        with pytest.raises(gpmpc.GpmpcError, match=message):
            Guidance.load(path)


@pytest.mark.parametrize(
    ("guide", "message"),
    [
        (Guidance({"jg": 1.0}, analysed=["jg"]), "has none of these"),
        (Guidance({"U0": 1.0, "u1": 0.1}), "Did you mean 'u0'"),
        (Guidance({0: 1.0, 1: 2.0}), "Unknown input or output in the guidance"),
        (Guidance(EQUAL, [Coupling(("u0", "u0"), (0.1, 0.1))]), "needs two signals"),
        (Guidance({"u0": np.nan}), "must be a finite"),
        (Guidance(EQUAL, [Coupling(("u0", "u1"), (0.0, 1.0))]), "must be positive"),
        (Guidance(EQUAL, envelopes=[Envelope({"u0": 1.0}, 2.0, 1.0)]), "in order"),
        ({"u0": 1.0}, "guidance must be a Guidance"),
    ],
)
def test_bad_guidance_is_refused(guide, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        run(guide)
