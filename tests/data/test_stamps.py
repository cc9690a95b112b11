"""Offsets from UTC, midnight, dates without a year, and counts of days."""

from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from gpmpc.data.tables import read_table
from gpmpc.errors import DataError, SettingsError
from gpmpc.study.file import read_study


def log(stamps, heading="Time", separator=","):
    return f"{heading}{separator}y\n" + "".join(f"{stamp}{separator}{k}.5\n" for k, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    ("zone", "hours_ahead"),
    [
        (" UTC+01:00", 1),
        (" UTC+1", 1),
        ("UTC+0100", 1),
        (" UTC +01:00", 1),
        (" (UTC+01:00)", 1),
        (" GMT-5", -5),
        (" utc−3:30", -3.5),
        (" UTC+5.75", 5.75),
        (" GMT+0530 (India Standard Time)", 5.5),
        (" +0100 CET", 1),
        ("-08", -8),
        (" UTC", 0),
    ],
)
@pytest.mark.parametrize("stamp", ["2024-01-31 13:00:00", "31.01.2024 13:00", "31 Jan 2024 1 PM"])
def test_an_offset_says_how_far_local_time_is_ahead_of_utc(read, stamp, zone, hours_ahead):
    expected = pd.Timestamp("2024-01-31 13:00Z") - pd.Timedelta(hours=hours_ahead)
    assert read(log([stamp + zone])).index.tolist() == [expected]


@pytest.mark.parametrize(
    ("heading", "between", "separator"), [("t", " ", ","), ("Date,Time", ",", ","), ("t", " ", " ")]
)
def test_named_offsets_that_change_with_summer_time(read, heading, between, separator):
    times = ["02:00:00 UTC+2", "02:30:00 UTC+2", "02:00:00 UTC+1"]
    table = read(log([f"2024-10-27{between}{time}" for time in times], heading, separator))
    assert table.index.tolist() == pd.date_range("2024-10-27 00:00Z", periods=3, freq="30min").tolist()


@pytest.mark.parametrize("suffix", [" IST", " UTC+5.30", " UTC+25", " - 13:15"])
def test_what_is_no_clear_offset_is_refused(read, suffix):
    with pytest.raises(DataError, match=r"Row 2 has .* after the time.*such as \+01:00"):
        read(log([f"2024-01-31 13:00{suffix}"]))


@pytest.mark.parametrize(
    ("heading", "stamps"),
    [
        ("Time", ["2024-02-29T23:00:00", "2024-02-29T24:00:00", "2024-03-01T01:00:00"]),
        ("Time", ["29.02.2024 23:00", "29.02.2024 24:00", "01.03.2024 01:00"]),
        ("Time", ["29 Feb 2024 23:00", "29 Feb 2024 24:00", "1 Mar 2024 01:00"]),
        ("Time", ["2024-02-29 23:00", "2024-03-01 24:00", "2024-03-01 01:00"]),
        ("Date,Time", ["2024-02-29,23:00", "2024-02-29,24:00", "2024-03-01,01:00"]),
        ("Date,Time", ["2024-02-29,23:00:00", "2024-02-29,24:00:00", "2024-02-29,25:00:00"]),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_midnight_written_as_24(read, heading, stamps, order):
    expected = pd.date_range("2024-02-29 23:00", periods=3, freq="h")
    assert read(log(stamps[::order], heading)).index.tolist() == expected.tolist()


def test_24_ends_the_day_in_a_daily_log_and_before_an_offset(read):
    assert read(log(["2024-01-30 24:00", "2024-01-31 24:00"])).index[-1] == datetime(2024, 2, 1)
    assert read(log(["2024-01-31T24:00:00+01:00"])).index[0] == pd.Timestamp("2024-01-31 23:00Z")


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        (["23:00:00", "24:00:00", "01:00:00"], [23, 24, 25]),
        (["01:00:00", "00:00:00", "23:00:00"], [23, 24, 25]),
        (["18:00:00 UTC-5", "23:00:00 UTC-5", "00:00:00 UTC-5"], [23, 28, 29]),
        (["05:00:00", "06:00:00", "20:00:00"], [5, 6, 20]),
    ],
)
def test_times_of_day_across_midnight_or_a_long_gap(read, times, hours):
    assert (read(log(times)).index / 3600).tolist() == hours


@pytest.mark.parametrize("form", ["%m/%d %H:%M:%S", "%d.%m. %H:%M", "%b %d %H:%M:%S", "%d-%b %I:%M %p", "%d/%m,%H:%M"])
@pytest.mark.parametrize("order", [1, -1])
def test_dates_without_a_year_ask_for_it_and_count_on_past_december(read, form, order):
    stamps = pd.date_range("2023-12-31 22:00", periods=4, freq="h")
    text = log(stamps.strftime(form)[::order], "Date,Time" if "," in form else "Stamp")
    with pytest.raises(DataError, match=r"has no year. Pass year="):
        read(text)
    assert read(text, year=2023).index.tolist() == stamps.tolist()


@pytest.mark.parametrize(
    "days",
    [
        ["2023-01-21", "2023-07-28"],
        ["2023-01-05", "2023-12-20"],
        ["2023-07-21", "2024-01-21"],
        ["2023-10-15", "2024-06-15", "2025-01-15"],
        ["2023-12-31", "2024-02-29", "2024-11-15"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("form", ["%m/%d %H:%M", "%b %d %I:%M %p"])
def test_a_long_gap_between_dates_without_a_year_goes_forward(read, days, order, form):
    stamps = pd.DatetimeIndex([f"{day} {hour}:00" for day in days for hour in (12, 13)])
    assert read(log(stamps.strftime(form)[::order]), year=2023).index.tolist() == stamps.tolist()


@pytest.mark.parametrize(
    "written",
    [
        ["2023-01-21 08:00", "2023-11-28 08:00"],
        ["2023-03-20 08:00", "2023-03-15 08:00", "2023-03-21 08:00", "2023-03-22 08:00"],
        ["2023-12-31 23:58", "2024-01-01 00:00", "2023-12-31 23:59", "2024-01-01 00:01", "2024-01-01 00:02"],
    ],
)
def test_lone_or_misplaced_rows_keep_their_year(read, written):
    assert read(log([stamp[5:] for stamp in written]), year=2023).index.tolist() == pd.to_datetime(written).tolist()


@pytest.mark.parametrize(("first", "year", "falls_in"), [("02/28", 2023, 2023), ("12/31", 2024, 2025)])
def test_a_leap_day_in_a_common_year_points_at_the_year(read, first, year, falls_in):
    with pytest.raises(DataError, match=f"'02/29 01:00'.*year={year} puts it in {falls_in}, which is not a leap year"):
        read(log([f"{first} 23:00", "02/29 01:00"]), year=year)


def test_energyplus_writes_the_month_first_and_others_may_not(read):
    stamps = [" 03/01  23:00:00", " 03/01  24:00:00", " 03/02  01:00:00"]
    expected = pd.date_range("2021-03-01 23:00", periods=3, freq="h")
    assert read(log(stamps, "Date/Time"), year=2021).index.tolist() == expected.tolist()
    with pytest.raises(DataError, match="dayfirst="):
        read(log(["03/01 23:00"]), year=2021)
    with pytest.raises(SettingsError, match="four digits"):
        read(log(stamps), year=21)


def test_each_tag_of_a_long_table_starts_in_the_given_year(read):
    rows = "".join(f"{month}/15 00:00,{tag},{month}\n" for tag in "ab" for month in range(1, 13))
    table = read("time,tag,value\n" + rows, year=2021)
    assert table["b"].to_dict() == {datetime(2021, month, 15): month for month in range(1, 13)}


def test_the_command_line_takes_a_year(command, tmp_path):
    (tmp_path / "log.csv").write_text(log([f"03/13 0{hour}:00" for hour in range(5)]))
    assert "year=" in command("inspect", "log.csv")[1]
    assert command("inspect", "log.csv", "--year", 2024)[0] == 0


@pytest.mark.parametrize(
    ("step", "first", "digits"),
    [("100ms", 45322, 12), ("1ms", 45322, 10), ("1500ms", 45322, 8), ("20s", 45322, 5), ("10ms", 739282, 10)],
)
def test_day_counts_keep_the_fractions_of_a_second_that_their_digits_hold(read, step, first, digits):
    elapsed = pd.timedelta_range(0, periods=50, freq=step)
    counts = [f"{first + days:.{digits}f}" for days in elapsed / pd.Timedelta(days=1)]
    assert read(log(counts, "Date")).index.tolist() == (pd.Timestamp("2024-01-31") + elapsed).tolist()


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
@pytest.mark.parametrize("dates", ["none", "the first", "each row's"])
def test_a_workbooks_times_count_on_past_midnight(tmp_path, epoch, dates):
    hours = np.arange(22, 52)
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append(["Time", "y"] if dates == "none" else ["Time", "Date", "y"])
    for hour in hours.tolist():
        day = date(2024, 3, 1 if dates == "the first" else 1 + hour // 24)
        book.active.append([hour / 24, hour] if dates == "none" else [hour / 24, day, hour])
        book.active.cell(book.active.max_row, 1).number_format = "h:mm:ss"
    book.save(tmp_path / "log.xlsx")
    expected = 3600 * hours if dates == "none" else pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, "h")
    assert read_table(tmp_path / "log.xlsx")["y"].to_dict() == dict(zip(expected, hours, strict=True))


def test_a_study_file_keeps_the_year(command, tmp_path):
    stamps = pd.date_range("2024-03-13", periods=60, freq="h")
    signals = pd.DataFrame({"u": np.arange(60) % 7, "y": np.arange(60) % 5}, stamps.rename("Time"))
    signals.to_csv(tmp_path / "log.csv", date_format="%m/%d %H:%M")
    assert command("init", "log.csv", "--year", 2024)[0] == 0
    settings = read_study(tmp_path / "study.toml").log
    assert read_table(tmp_path / "log.csv", **settings.options("path", "holdout")).index.tolist() == stamps.tolist()
