from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpmpc.data.inspection import inspect_log
from gpmpc.data.records import Record, even_records, row_times, sampling_time
from gpmpc.errors import DataError


def records_at(times, dt=None):
    """The output and the input both count the rows."""
    log, counts = pd.DataFrame(index=times), Counter()
    rows = np.arange(len(log))
    records = even_records(Record(np.c_[rows, rows] * 1.0, rows), row_times(log), 1, sampling_time([log]), dt, counts)
    return [record.values for record in records], dict(+counts)


def test_alternating_clock_is_one_record_with_the_mean_step():
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.cumsum([0] + [30, 31] * 10), unit="s")
    assert sampling_time([pd.DataFrame(index=times)]) == 30.5
    (record,), counts = records_at(times)
    assert (len(record), counts) == (21, {})


def test_heavy_jitter_changes_no_row():
    times = np.arange(2000) + np.random.default_rng(0).uniform(-0.3, 0.3, 2000)
    (record,), counts = records_at(times)
    assert (len(record), counts) == (2000, {})
    assert sampling_time([pd.DataFrame(index=times)]) == pytest.approx(1, abs=1e-3)


def test_gap_and_clock_set_back_cut_the_log():
    records, counts = records_at(np.r_[0:20:2, 40:60:2, 50:70:2] * 1.0)
    assert [record[0, 0] for record in records] == [0, 10, 20]
    assert counts == {"gaps, which no lag spans": 2}


def test_absent_row_is_bridged_without_a_reading():
    (record,), counts = records_at(np.array([0.0, 1, 2, 4, 5, 6]))
    assert_array_equal(record.T, [[0, 1, 2, np.nan, 3, 4, 5], [0, 1, 2, 2, 3, 4, 5]])
    assert counts == {"absent rows, bridged with the inputs held": 1}


@pytest.mark.parametrize("extra", [2.0, 2.1])
def test_repeated_stamp_or_stray_row_is_averaged(extra):
    (record,), counts = records_at(np.array([0.0, 1, 2, extra, extra + 1, extra + 2, extra + 3]))
    assert_array_equal(record[:, 0], [0, 1, 2.5, 4, 5, 6])
    assert counts == {"rows averaged with another of the same time": 1}


def test_change_of_rate_is_resampled_to_the_usual_step():
    (record,), counts = records_at(np.r_[0:100, 100:400:2] * 1.0)
    assert_array_equal(record[:52, 0], np.r_[0:101:2, 101])
    assert counts == {"rows resampled to a step of 2": 250}


def test_resampling_samples_outputs_and_averages_the_inputs_that_follow():
    (record,), counts = records_at(np.arange(11.0), dt=3.0)
    assert_allclose(record.T, [[1, 4, 7, 10], [2, 5, 8, 10]])
    assert counts == {"rows resampled to a step of 3": 11}


@pytest.mark.parametrize(
    ("times", "message"),
    [([3.0, 0, 2, 1, 5, 4], "backwards"), ([0, np.nan, 2], "row 2 has no time"), ([1.0, 1.0], "two rows")],
)
def test_broken_clock_is_refused(times, message):
    with pytest.raises(DataError, match=message):
        records_at(times)


def merged(times, y, u):
    log, counts = pd.DataFrame(index=np.asarray(times, dtype=float)), Counter()
    record = Record(np.c_[y, u] * 1.0, np.arange(len(log)))
    (even,) = even_records(record, row_times(log), 1, sampling_time([log]), None, counts)
    return even.values, dict(+counts)


@pytest.mark.parametrize("hold", [1, 6])
@pytest.mark.parametrize("feedthrough", [0, 1])
@pytest.mark.parametrize(("rows_before", "tolerance"), [(1, 0), (2, 0), (1, 1e-10)])
def test_an_input_step_counts_from_its_event(hold, feedthrough, rows_before, tolerance):
    inputs = np.repeat(np.random.default_rng(0).normal(size=60 // hold), hold)
    rows = [(0, 0, inputs[0])]
    for k in range(1, 60):
        rows += [(k - tolerance, k, inputs[k - 1])] * rows_before * (k % hold == 0) + [(k, k, inputs[k])]
    times, state, u = np.transpose(rows)
    values, counts = merged(times / 10, state + feedthrough * u, u)
    assert_array_equal(values.T, [np.arange(60) + feedthrough * inputs, inputs])
    assert counts == {"rows before an event, replaced by the row after it": len(rows) - 60}


def test_a_step_in_an_input_that_otherwise_ramps_is_an_event():
    values, _ = merged([0, 1, 2, 2, 3, 4], y=[0, 1, 2, 2, 3, 4], u=[0, 1, 2, 12, 13, 14])
    assert_array_equal(values[:, 1], [0, 1, 12, 13, 14])


@pytest.mark.parametrize("interval", [2.5, 7.3, 41.3])
def test_an_event_between_samples_counts_for_its_share_of_the_step(interval):
    events = np.arange(interval, 99, interval).round(6)
    rows = [(k, np.sum(events < k)) for k in range(100)] + [
        (at, n + up) for n, at in enumerate(events) for up in (0, 1)
    ]
    times, u = np.transpose(sorted(rows))
    values, _ = merged(times, y=times, u=u)
    mean_input = np.clip(np.arange(1, 101)[:, None] - events, 0, 1).sum(axis=1)
    assert_allclose(values.T, [np.arange(100), mean_input], atol=1e-9)


@pytest.mark.parametrize("samples", [2, 3, 180])
@pytest.mark.parametrize("output", ["measured", "held assay"])
def test_samples_under_one_coarse_stamp_are_averaged(samples, output):
    times = np.arange(40 * samples) // samples
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=len(times)), 7)[: len(times)]
    y = rng.normal(size=len(times)) if output == "measured" else times
    values, counts = merged(times, y, u)
    assert_allclose(values, np.c_[y, u].reshape(40, samples, 2).mean(axis=1), atol=1e-12)
    assert counts == {"rows averaged with another of the same time": 40 * (samples - 1)}


def test_inspection_counts_events_as_the_fit_does():
    log = pd.DataFrame({"y": [0.0, 1, 2, 2, 3, 4], "u": [0.0, 0, 0, 1, 1, 1]}, [0.0, 1, 2, 2, 3, 4])
    assert "replaced by the row after it: 1" in str(inspect_log(log, outputs=["y"], inputs=["u"]))
