"""A random table, saved in a random style, is read back with the right values or refused with a DataError."""

import csv
import io
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import scipy.io

from gpmpc.errors import DataError

NAMES = ["Débit", "T_2", "pH", "Air flow", "T [°C]", "FIC-101", "level (cm)", "u", "Valve %"]
DATES = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%y",
    "%m/%d/%Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%m/%d",
    "%d.%m.",
    "%d %b",
]
ZONES = {"": None, "Z": 0, " UTC": 0, "+01:00": 1, "-0500": -5, " UTC+1": 1, " GMT-03:30": -3.5, " UTC+05:45": 5.75}


def random_table(rng):
    rows, step = rng.randint(3, 40), pd.Timedelta(rng.choice(["100ms", "7s", "10min", "1h", "1D"]))
    midnight = pd.Timestamp(rng.choice(["2024-01-01", "2024-02-29", "2024-03-02", "2021-07-20"]))
    times = pd.date_range(midnight - rng.randint(0, rows) * step, periods=rows, freq=step)
    columns = {}
    for name in rng.sample(NAMES, rng.randint(2, 4)):
        level, spread, digits = rng.choice([0, 1, 1000]), 10 ** rng.randint(-1, 5), rng.randint(0, 4)
        columns[name] = [round(rng.gauss(level, spread), digits) for _ in range(rows)]
    table = pd.DataFrame(columns, times)
    table.iloc[rng.randrange(1, rows), 0] = rng.choice([np.nan, 0])
    return table


def written_clock(times, rng):
    """The clock's columns as text, the index that they stand for, and the options that say how they are written."""
    kind = rng.choice(["stamps", "stamps", "date and time", "elapsed", "time of day", "day counts", "none"])
    seconds = (times - times[0].normalize()).total_seconds()
    clock_form = "%H:%M:%S.%f" if times.microsecond.any() else rng.choice(["%H:%M:%S", "%I:%M:%S %p"])
    if kind == "none":
        return {}, pd.RangeIndex(len(times)), {}
    if kind == "day counts":
        return {"Date": list((times - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"))}, times, {}
    if kind == "time of day" and seconds[1] - seconds[0] < 86_400:
        return {"Time": list(times.strftime(clock_form))}, seconds, {}
    if kind in ("elapsed", "time of day"):
        return {"Time (s)": list(seconds)}, seconds, {}

    date_form, zone = rng.choice(DATES), rng.choice(["", rng.choice(list(ZONES))])
    ends_day = (times == times.normalize()) & (rng.random() < 0.4)
    dates = (times - pd.to_timedelta(1 * ends_day, "D")).strftime(date_form)
    hours = [hour + zone for hour in np.where(ends_day, "24:00:00", times.strftime(clock_form))]
    index = times if not zone else (times - pd.Timedelta(hours=ZONES[zone])).tz_localize("UTC")
    options = {"dayfirst": date_form.startswith("%d"), "year": (times[0] - pd.Timedelta(days=int(ends_day[0]))).year}
    if kind == "date and time":
        return {"Date": list(dates), "Time": hours}, index, options
    return {"Timestamp": [f"{date} {hour}" for date, hour in zip(dates, hours, strict=True)]}, index, options


def saved_as_text(cells, rng):
    """The file's bytes, and its decimal mark."""
    separator, decimal = rng.choice([",.", ",,", ";,", ";.", "\t.", "\t,", "|.", " .", " ,"])
    grouping = rng.choice(["", "", "'", {".": ",", ",": "."}[decimal]]) if separator in ";|" else ""
    missing = rng.choice(["NaN", "Bad", "#N/A"] + [""] * (separator != " "))

    def spelt(cell):
        if isinstance(cell, str):
            return cell
        digits = f"{cell:_}".removesuffix(".0").replace(".", decimal).replace("_", grouping)
        return missing if np.isnan(cell) else digits

    rows = [list(cells), *([spelt(cell) for cell in row] for row in cells.to_numpy(object))]
    if separator == " ":
        text = "".join("  ".join(f"{cell:>12}" for cell in row) + "\n" for row in rows)
    else:
        file = io.StringIO()
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(file, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
        text = file.getvalue()
    text = rng.choice(["", "", "Export of line two\n\n", "# exported by hand\n"]) + text + rng.choice(["", "\n"])
    text = text.replace("\n", rng.choice(["\n", "\r\n"]))
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), decimal


def saved_as_binary(cells, rng):
    file, kind = io.BytesIO(), rng.choice(["parquet", "xlsx", "mat"])
    if kind == "parquet":
        cells.to_parquet(file, index=False)
    elif kind == "xlsx":
        cells.to_excel(file, index=False, na_rep="#N/A")
    else:
        scipy.io.savemat(file, {name: column.to_numpy() for name, column in cells.items()})
    return file.getvalue()


def random_file(seed):
    """Its bytes, the table that it holds, and the options that would settle every doubt about it."""
    rng = random.Random(seed)
    table = random_table(rng)
    clock, index, options = written_clock(table.index, rng)
    cells = pd.DataFrame(clock | table.to_dict("list"))
    if clock and rng.random() < 0.25:
        cells = cells.melt(list(clock), var_name="Tag", value_name="Value", ignore_index=False)
        cells = cells.sort_index(kind="stable") if rng.random() < 0.5 else cells
    if clock and rng.random() < 0.25:
        cells = cells.iloc[::-1]
    if rng.random() < 0.15:
        return saved_as_binary(cells, rng), table.set_axis(index), options
    content, decimal = saved_as_text(cells, rng)
    return content, table.set_axis(index), options | {"decimal": decimal}


def assert_same(found, table):
    assert sorted(found) == sorted(table)
    assert found.index.tolist() == (
        pytest.approx(table.index.tolist()) if table.index.dtype == float else table.index.tolist()
    )
    np.testing.assert_array_equal(found[list(table)], table)


@pytest.mark.parametrize("seed", range(200))
def test_a_table_is_read_rightly_or_refused_for_an_option_that_then_settles_it(read, seed):
    content, table, options = random_file(seed)
    try:
        found, refusal = read(content), ""
    except DataError as error:
        found, refusal = read(content, **options), str(error)
    assert not refusal or any(f"{option}=" in refusal for option in options)
    assert_same(found, table)


@pytest.mark.parametrize("seed", range(100))
def test_a_damaged_file_raises_nothing_but_a_data_error(read, seed):
    content, _, options = random_file(seed)
    rng, damaged = random.Random(seed), bytearray(content)
    if content.startswith(b"MATLAB") or rng.random() < 0.2:
        del damaged[rng.randrange(len(damaged)) :]
    else:
        for _ in range(rng.randint(1, 4)):
            place = rng.randrange(len(damaged))
            damaged[place : place + rng.randint(0, 3)] = rng.choice([*'"\n,; \t-+e:/', "", "24", "9" * 30]).encode()
    with suppress(DataError):
        read(bytes(damaged), **options)
