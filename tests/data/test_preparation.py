import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

import gpmpc
from gpmpc.data.preparation import Preparation, Roles

RNG = np.random.default_rng(0)
STEPS = np.repeat(RNG.uniform(-1, 1, 60), 10)
SMOOTH, NOISE = lfilter([0, 0.2], [1, -0.8], STEPS), RNG.standard_normal(600)
LOG = pd.DataFrame({"y": 20 + SMOOTH + 0.02 * NOISE, "u": 5 + STEPS, "d": 3 + 0.1 * np.sin(np.arange(600) / 30)})


def prepared(log, **options):
    preparation = Preparation(Roles(("y",), ("u",), ("d",)), **options)
    return preparation.records(log, None), preparation.all_counts


def changed(column, rows, value):
    log = LOG.copy()
    log.loc[rows, column] = value
    return log


@pytest.mark.parametrize(
    "output",
    [
        LOG["y"],
        SMOOTH,
        np.clip(SMOOTH + 0.02 * NOISE, -0.4, 0.4),
        np.clip(3 * STEPS + 0.02 * NOISE, -1, 1),
        np.round(lfilter([0, 0.02], [1, -0.98], STEPS) + 0.003 * NOISE, 2),
        np.exp(4 * SMOOTH) + 0.02 * NOISE,
        lfilter([0, 1], [1, -0.9, 0.9], STEPS),
        NOISE,
    ],
    ids=["noisy", "exact", "saturated", "fast and saturated", "coarse", "skewed", "ringing", "white"],
)
def test_sound_log_is_left_alone(output):
    log = LOG.assign(y=output)
    (record,), counts = prepared(log)
    assert counts == {}
    assert_array_equal(record.values, log)


@pytest.mark.parametrize(
    "inputs", [1.0 * (STEPS > 0), 100.0 * (np.arange(600) == 300), np.where(STEPS > 0.9, 0, 50 + 9 * STEPS)]
)
def test_switches_pulses_and_stops_of_an_input_are_real(inputs):
    assert prepared(LOG.assign(u=inputs, y=lfilter([0, 0.2], [1, -0.8], inputs) + 0.02 * NOISE))[1] == {}


@pytest.mark.parametrize("role", ["u", "d"])
@pytest.mark.parametrize("rows", [range(200, 220), [50, 51, 300, 420, 421]], ids=["bump", "pulses"])
@pytest.mark.parametrize("exact", [False, True])
def test_rare_move_that_the_output_answers_is_real(role, rows, exact):
    moved = np.where(LOG.index.isin(rows), 8 + 0.01 * NOISE[::-1] * (not exact), 5 + 0.01 * NOISE[::-1])
    log = LOG.assign(**{role: moved}, y=lfilter([0, 0, 0, 0.2], [1, -0.8], moved - 5) + 0.02 * NOISE)
    assert prepared(log)[1] == {}


def test_wild_value_that_nothing_answers_is_not():
    log = LOG.assign(u=1.0 * (STEPS > 0))
    log.loc[77, "u"], log.loc[300, "d"] = -99, 3.3
    _, counts = prepared(log)
    assert counts["u: dead-sensor codes, taken as missing"] == counts["d: spikes, taken as missing"] == 1


def test_each_stop_of_a_feed_is_judged_by_the_outputs():
    feed = 10 + lfilter([0.1], [1, -0.95], NOISE[::-1])
    feed[150:162] = 0
    log = LOG.assign(d=feed, y=LOG["y"] + lfilter([0, -0.02], [1, -0.9], feed - 10))
    log.loc[400:402, "d"] = 0
    values = Preparation(Roles(("y",), ("u",), ("d",))).values(log)
    assert np.flatnonzero(np.isnan(values).any(axis=1)).tolist() == [400, 401, 402]


def test_dead_band_is_no_held_assay():
    shown = [0.0]
    for value in SMOOTH:
        shown.append(value if abs(value - shown[-1]) > 0.1 else shown[-1])
    assert prepared(LOG.assign(y=shown[1:]))[1] == {}


def test_settled_readings_are_not_stuck():
    assert prepared(LOG.assign(y=lfilter([0.15], [1, -0.85], np.repeat([3, 6, 4, 8, 2, 5.0], 100)).round(3)))[1] == {}


@pytest.mark.parametrize(
    ("rows", "value", "cause"),
    [
        ([5, 6, 7, 8, 300], -9999, "dead-sensor codes"),
        (range(100, 115), 0.0, "dead-sensor codes"),
        (range(100, 118), 0.02 * NOISE[:18], "dead-sensor codes"),
        ([0, 599], 1e12, "dead-sensor codes"),
        ([40, 200, 201], 21.9, "spikes"),
        (range(100, 110), 18.5, "readings of a stuck sensor"),
    ],
)
def test_faulty_readings_go_missing_and_are_counted(rows, value, cause):
    (record,), counts = prepared(changed("y", rows, value))
    assert np.flatnonzero(np.isnan(record.values[:, 0])).tolist() == list(rows)
    assert counts == {f"y: {cause}, taken as missing": len(rows)}
    assert prepared(changed("y", rows, value), clean=False)[1] == {}


def test_short_hole_in_an_input_is_held_and_a_long_one_cuts():
    records, counts = prepared(changed("u", [0, 52, 53, *range(300, 320)], np.nan))
    assert [(record.rows[0], record.rows[-1]) for record in records] == [(1, 299), (320, 599)]
    assert_array_equal(records[0].values[:, 1], LOG["u"][1:300])
    assert counts == {
        "u: missing values, filled with the one before": 2,
        "u: rows dropped where it is missing for long": 21,
        "gaps, which no lag spans": 1,
    }


def test_shutdown_is_cut_out():
    records, _ = prepared(changed(["y", "u"], range(200, 300), 0.0))
    assert [(record.rows[0], record.rows[-1]) for record in records] == [(0, 199), (300, 599)]


def test_held_assay_is_the_same_as_an_absent_one():
    absent = LOG.assign(y=LOG["y"].round(1).where(LOG.index % 8 == 0), d=LOG["d"].where(LOG.index % 30 == 0))
    ((sparse,), _), ((held,), counts) = prepared(absent), prepared(absent.ffill())
    assert len(sparse.rows) == 600
    read = np.isfinite(held.values[:, 0])
    assert_array_equal(held.values[read], sparse.values[read])
    assert counts["y: repeats of a held assay, taken as missing"] == 600 - read.sum() >= 525


def test_inspection_names_what_would_spoil_a_fit():
    log = changed("y", [9], -9999).assign(
        twin=2 * LOG["u"], still=1.0, once=1.0 * (LOG.index > 300), tiny=100 + 0.01 * NOISE
    )
    log = (
        log.set_axis(pd.date_range("2024-01-01", periods=600, freq="30s"))
        .drop(index=log.index[:0])
        .iloc[np.r_[:200, 260:600]]
    )
    found = gpmpc.inspect_log(log, outputs=["y"], inputs=["u", "twin", "still", "once", "tiny"])
    assert (found.step, found.clock) == (30, {"gaps, which no lag spans": 1})
    assert found.faults == {"y: dead-sensor codes": 1}
    verdicts = found.signals["as an input"]
    for name, words in {"twin": "other inputs", "still": "constant", "once": "too few", "tiny": "of its level"}.items():
        assert words in verdicts[name]
    assert found.signals.at["once", "longest flat"] == 299
    assert gpmpc.inspect_log(log).signals.at["u", "as an input"] == "moved enough"
