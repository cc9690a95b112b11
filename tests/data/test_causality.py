"""What a log supports, against plants whose effects are known."""

import numpy as np
import pandas as pd
import pytest
from loops import ROWS, held_steps, lag, loop_log, moved_set_point, two_by_two

import gpmpc


def findings(log, outputs=("y",), inputs=("u",), **more):
    return gpmpc.inspect_log(log, outputs=outputs, inputs=inputs, **more).support.inputs


def dead_banded(log):
    values = log.to_numpy(copy=True)
    for row in range(1, len(values)):
        small = np.abs(values[row] - values[row - 1]) < 0.4 * log.std().to_numpy()
        values[row, small] = values[row - 1, small]
    return pd.DataFrame(values, columns=log.columns)


RECORDINGS = {
    "exact": lambda log: log,
    "whole degrees": lambda log: log.round(),
    "dead band": dead_banded,
    "every third step": lambda log: log[::3].reset_index(drop=True),
    "slow assay": lambda log: log.assign(y=log["y"][::8]),
    "reading logged late": lambda log: log.assign(y=log["y"].shift()).dropna(),
}


@pytest.mark.parametrize("recording", [name for name in RECORDINGS if name != "every third step"])
@pytest.mark.parametrize("tuning", [{}, {"derivative": 2.0}, {"late": 2}])
def test_a_loop_at_a_fixed_set_point_supports_no_effect(recording, tuning):
    found = findings(RECORDINGS[recording](loop_log(**tuning)))["u"]
    assert (found.independent, found.feedback, found.effects) == (False, ["y"], {})


@pytest.mark.parametrize("every", [2, 3, 5, 8])
@pytest.mark.parametrize("tuning", [{}, {"derivative": 2.0}, {"late": 2}])
def test_a_loop_that_is_faster_than_its_log_never_shows_the_wrong_sign(every, tuning):
    # Its moves between the rows cannot be told from dither.
    steps = loop_log(**tuning).groupby(np.arange(ROWS) // every)
    for log in steps.first(), steps.mean():
        assert findings(log)["u"].effects in ({}, {"y": 1})


@pytest.mark.parametrize("recording", ["exact", "whole degrees", "every third step"])
@pytest.mark.parametrize("pole", [0.9, 1.0, 1.03])
@pytest.mark.parametrize("excitation", [{"targets": moved_set_point()}, {"dither": 8 * held_steps(1, 6)}])
def test_set_point_moves_or_dither_show_the_plant_s_sign(recording, pole, excitation):
    log = RECORDINGS[recording](loop_log(pole=pole, **excitation))
    assert findings(log)["u"].effects == {"y": 1}
    assert findings(log.assign(u=-log["u"]))["u"].effects == {"y": -1}


@pytest.mark.parametrize(
    "signal",
    [
        held_steps(1),
        np.sin(np.arange(ROWS) / 8),
        np.linspace(-4, 4, ROWS),
        3.0 * (np.arange(ROWS) > 300),
        30.0 * (np.arange(ROWS) // 25 % 2),
    ],
    ids=["steps", "sine", "ramp", "one step", "square wave"],
)
@pytest.mark.parametrize("delay", [0, 1, 25])
def test_an_open_loop_input_is_independent_however_predictable(signal, delay):
    noise = np.random.default_rng(0).normal(size=(2, ROWS))
    disturbance = 0.3 * lag(noise[0]) + 0.05 * noise[1]
    log = pd.DataFrame({"u": signal, "y": lag(signal, delay) + disturbance, "other": disturbance})
    found = findings(log, outputs=["y"])["u"]
    assert (found.independent, found.feedback, list(found.effects)) == (True, [], ["y"])
    assert not findings(log, outputs=["other"])["u"].effects


def test_a_few_steps_on_a_real_board_are_not_taken_for_feedback(public_data):
    log = gpmpc.read_table(public_data / "tclab_two_heaters.txt")
    for rows in 121, 141:
        found = findings(log[:rows], ["Temperature 1", "Temperature 2"], ["Heater 1", "Heater 2"])
        assert all(own.independent and not own.feedback for own in found.values())


def test_a_peak_and_a_pure_interaction_count_and_an_idle_input_does_not():
    a, b, c, idle = (np.sign(held_steps(1)), np.sign(held_steps(2)), held_steps(3), held_steps(4))
    # Mirrored halves leave no linear effect, even by chance.
    a, b, c = (np.r_[each[: ROWS // 2], -each[: ROWS // 2]] for each in (a, b, c))
    noise = 0.1 * np.random.default_rng(0).normal(size=(2, ROWS))
    log = pd.DataFrame({"a": a, "b": b, "c": c, "idle": idle, "product": lag(a * b), "peak": lag(-(c**2))})
    log[["product", "peak"]] += noise.T
    found = findings(log, outputs=["product", "peak"], inputs=["a", "b", "c", "idle"])
    assert [list(own.effects) for own in found.values()] == [["product"], ["product"], ["peak"], []]


def test_an_input_that_follows_another_signal_has_no_effect_of_its_own():
    feed, noise = held_steps(1), 0.05 * np.random.default_rng(0).normal(size=ROWS)
    log = pd.DataFrame({"feed": feed, "u": 2 * lag(feed, pole=0.5), "still": 1.0, "y": lag(feed) + noise})
    found = findings(log, inputs=["u", "still"], disturbances=["feed"])
    assert (found["u"].follows, found["u"].effects) == ("feed", {})
    assert str(found["still"]) == "never moved"


def test_a_closed_loop_does_not_hide_the_other_input():
    found = findings(two_by_two(), outputs=["y1", "y2"], inputs=["u1", "u2"])
    assert (found["u1"].feedback, found["u1"].effects) == (["y1"], {})
    assert list(found["u2"].effects) == ["y1", "y2"]


def test_inspection_says_what_test_to_run():
    found = gpmpc.inspect_log(loop_log(), outputs=["y"], inputs=["u"])
    assert found.signals.at["u", "as an input"] == "no: not independent"
    assert "u answered y (feedback)" in str(found)
    assert "step the set point of y" in str(found)
