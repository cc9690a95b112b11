"""The controller steers only through effects that its model's log supports."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from loops import ROWS, heater_run, held_steps, lag, loop_log, moved_set_point, two_by_two

import gpmpc
from gpmpc import NMPC, Chance, Minimize, Move, Track
from gpmpc.dynamics.pruning import pruned

QUICK = {"kind": "linear", "order": 1}
ONE = {"outputs": ["y"], "inputs": ["u"]}
TWO = {"outputs": ["y1", "y2"], "inputs": ["u1", "u2"]}


def tracking(model):
    return NMPC(model, objective=[Track("y", 60.0), Move("u")], bounds={"u": (0, 100)})


def test_a_model_of_a_fixed_set_point_is_refused_even_after_saving_and_updating(tmp_path):
    model = gpmpc.fit_dynamics(loop_log()[:400], **ONE, **QUICK)
    assert "u answered y (feedback)" in model.summary()
    assert model.account.explained.get("y", 0) < 0.15
    model.update(loop_log()[400:450]).save(tmp_path / "model")
    for each in model, gpmpc.load(tmp_path / "model"):
        with pytest.raises(gpmpc.GpmpcError, match=r"no effect of any input on y.*step the set point of y"):
            tracking(each)


@pytest.mark.parametrize(
    ("plant", "test"),
    [
        ({"dead_time": 6}, {"targets": moved_set_point(), "gain": 1.2}),
        ({"pole": 1.0}, {"dither": 5 * held_steps(1, 4)}),
    ],
)
def test_an_excited_loop_gives_the_plant_and_not_the_controller_s_inverse(plant, test):
    model = gpmpc.fit_dynamics(loop_log(**plant, **test), **ONE, **QUICK)
    true = 0.05 * np.sum(plant.get("pole", 0.9) ** np.arange(15 - plant.get("dead_time", 0)))
    assert gpmpc.step_responses(model, 15).loc[("u", "middle", 15), "y"] == pytest.approx(true, rel=0.3)
    mpc = tracking(model)
    run = heater_run(lambda _, readings: mpc.step({"y": readings[-1]}).inputs["u"], rows=200, **plant)
    assert (run["y"] - 60).pow(2).mean() < (loop_log(gain=1.2, **plant)["y"][:200] - 60).pow(2).mean()


def test_the_input_of_a_closed_loop_is_held_while_the_excited_one_controls():
    model = gpmpc.fit_dynamics(two_by_two(), **TWO, **QUICK)
    for output in "y1", "y2":
        mpc = NMPC(model, objective=[Track(output, 0.5), Move("u1"), Move("u2")], bounds={"u2": (-5, 5)})
        mpc.reset(inputs={"u1": 0.2, "u2": 0.0})
        run = two_by_two(lambda y1, y2, mpc=mpc: list(mpc.step({"y1": y1, "y2": y2}).inputs.values()), 150, seed=1)
        assert run["u1"].to_numpy() == pytest.approx(0.2)
        assert (run[output][50:] - 0.5).abs().mean() < 0.05
    assert mpc.step({"y1": 0.0, "y2": 0.0}, limits={"u1": (0.3, None)}).inputs["u1"] == pytest.approx(0.3)


@pytest.mark.parametrize("options", [{"kind": "arx"}, {"kind": "state-space", "order": 1, "gps": ["inputs", "state"]}])
def test_an_input_is_not_driven_through_an_effect_that_it_lacks(options):
    u1, u2, idle = (held_steps(seed, 8)[:250] for seed in (1, 2, 3))
    noise = 0.05 * np.random.default_rng(0).normal(size=(2, 250))
    log = pd.DataFrame({"y1": lag(u1) + noise[0], "y2": lag(u2) + noise[1], "u1": u1, "u2": u2, "idle": idle})
    model = gpmpc.fit_dynamics(log[:200], outputs=["y1", "y2"], inputs=["u1", "u2", "idle"], **options)
    planned = pruned(model)
    for each in planned, planned.draw(0), planned.update(log[200:]):
        assert gpmpc.step_responses(each, 10).loc[["u2", "idle"], "y1"].abs().max() < 1e-12
    resting = log.assign(**log[:200][["u2", "idle"]].mean())
    forecasts = (each.forecast(resting[:1], rows[1:99]).mean["y1"] for each, rows in [(model, resting), (planned, log)])
    assert next(forecasts).to_numpy() == pytest.approx(next(forecasts).to_numpy(), abs=1e-6)

    # The target is out of u1's reach, so any gain from the other inputs would take them to their bounds.
    task = {"constraints": [Chance("y2", upper=50.0)], "bounds": {"u1": (-1, 1), "u2": (-9, 9), "idle": (-9, 9)}}
    objective = [Track("y1", 5.0), *map(Move, ["u1", "u2", "idle"])]
    for more, idle_ends in ([], 0), ([Minimize("idle")], -9):
        mpc = NMPC(model, objective=objective + more, **task)
        mpc.reset(inputs={"u1": 0.0, "u2": 0.0, "idle": 0.0})
        inputs = [mpc.step({"y1": 1.0, "y2": 0.0}).inputs for _ in range(20)][-1]
        assert inputs == pytest.approx({"u1": 1, "u2": 0, "idle": idle_ends}, abs=1e-3)


def test_an_output_that_nothing_moves_is_refused_while_the_other_is_not():
    u, noise = held_steps(1), 0.05 * np.random.default_rng(0).normal(size=(2, ROWS))
    log = pd.DataFrame({"y": lag(u) + noise[0], "drift": 10 * lag(noise[1]), "u": u})[:300]
    model = gpmpc.fit_dynamics(log, outputs=["y", "drift"], inputs=["u"], **QUICK)
    assert NMPC(model, objective=[Track("y", 1.0), Track("drift", 0.0)]).step({"y": 0.0, "drift": 3.0}).inputs["u"] > 1
    with pytest.raises(gpmpc.GpmpcError, match="no effect of any input on drift"):
        NMPC(model, objective=[Minimize("2 * drift + u")])


def test_a_stored_model_keeps_its_finding_and_one_of_format_1_is_trusted():
    stored = Path(__file__).parents[1] / "data" / "stored"
    with pytest.raises(gpmpc.GpmpcError, match="u answered y"):
        tracking(gpmpc.load(stored / "state-space-2.gpmpc"))
    old = gpmpc.load(stored / "state-space-1.gpmpc")
    output, target = old.outputs.names[0], old.outputs.high[0]
    decision = NMPC(old, objective=[Track(output, target)]).step(
        dict(zip(old.signals.names, old.signals.center, strict=True))
    )
    assert list(decision.inputs.values()) != pytest.approx(old.inputs.center)
