import numpy as np
import pandas as pd
import pytest

from gpmpc.data.records import sampling_time, split_at_gaps
from gpmpc.errors import DataError


def log_at(times):
    return pd.DataFrame({"y": 0.0}, index=times)


def test_jittered_clock_is_one_record_with_the_mean_step():
    log = log_at(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.cumsum([0] + [30, 31] * 10), unit="s"))
    assert sampling_time([log]) == 30.5
    assert [len(record) for record in split_at_gaps(log, 30.5)] == [21]


def test_gap_cuts_the_log_and_leaves_the_step():
    log = log_at([0.0, 2.0, 4.0, 8.0, 10.0, 12.0, 14.0])
    assert sampling_time([log]) == 2
    assert [len(record) for record in split_at_gaps(log, 2)] == [3, 4]


def test_rare_short_step_is_a_gap_too():
    assert [len(record) for record in split_at_gaps(log_at([0.0, 30, 60, 66, 96]), 30)] == [3, 2]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, 1, 1, 2], "does not advance from 1 to 1"),
        ([0, 2, 1, 3], "does not advance"),
        ([0, 1, 1.1, 1.2, 2.2], "Resample"),
    ],
)
def test_broken_clock_is_refused(times, message):
    with pytest.raises(DataError, match=message):
        split_at_gaps(log_at(times), 1.0)
