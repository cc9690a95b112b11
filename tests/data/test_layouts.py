"""Columns between spaces, long tables, and the same numbers through any mixture of conventions."""

from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

import gpmpc

TIMES = pd.date_range("2024-03-13 01:00", periods=3, freq="h", name="time", unit="us")
WIDE = pd.DataFrame({"Air flow": [0.5, 0.75, 12.0], "level": [-2.5, np.nan, 22.0]}, TIMES)
LONG = WIDE.reset_index().melt("time", var_name="tag")
QUALITIES = [
    ("", "Bad"),
    ("OK", "Comm Failure"),
    (192, "Bad"),
    (216, 0),
    ("0xC0", "0x18"),
    (192, 0x118),  # OPC DA with a vendor's byte,
    (0x1C0, 0x100),
    (0x80C0 - 2**16, 0x8018 - 2**16),  # as a signed integer,
    (0x400C0, 0x40000),  # and with a historian's flags.
    (0, 2**31),  # OPC UA,
    (0, 0x808C0000 - 2**32),  # as a signed integer,
    (0x40900000, -(2**31)),  # and beside an uncertain value.
]


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8", **options):
        (tmp_path / "log.txt").write_bytes(text.encode(encoding))
        return gpmpc.read_table(tmp_path / "log.txt", **options)

    return write_and_read


ALIGNED = """\
time               Air flow   level
2024-03-13 01:00       0.5     -2.5
2024-03-13 02:00      0.75      Bad
2024-03-13 03:00        12       22
"""
SINGLE = 'time "Air flow" level\n2024-03-13 01:00 0.5 -2.5\n2024-03-13 02:00 0.75 NaN\n2024-03-13 03:00 12 22\n'


@pytest.mark.parametrize(
    "text",
    [
        ALIGNED,
        ALIGNED.replace(".", ","),
        ALIGNED.replace("2024-03-13", "13 Mar 2024"),
        ALIGNED.replace("Bad", "No Data"),
        f"Cell 3, the night shift of 13 March\n\n{ALIGNED}",
        SINGLE,
        ALIGNED.replace("13 0", "13  0"),
        ALIGNED.replace("level\n", "level\n                   m3/h       cm\n----------------   --------   -----\n"),
        LONG.to_csv(index=False),
        LONG.sort_values("time", kind="stable")[["tag", "time", "value"]].to_csv(index=False, sep=";", decimal=","),
        LONG.sort_values("time", kind="stable", ascending=False).to_csv(index=False),
        LONG.dropna().to_csv(index=False),
        LONG.to_csv(index=False).replace("Air flow", "Air\N{NO-BREAK SPACE}flow", 1),
        LONG.assign(time=LONG["time"] + pd.to_timedelta([0, 0, 0, 200, -3000, 900_000], "ms")).to_csv(index=False),
        *(
            LONG.assign(value=LONG["value"].fillna(0), Status=[good] * 4 + [bad, good]).to_csv(index=False)
            for good, bad in QUALITIES
        ),
        LONG.rename(columns={"tag": "Messstelle", "value": "Ergebnis"}).to_csv(index=False),
        LONG.assign(value=LONG["value"].fillna(0), Quality=["Good"] * 4 + ["Bad", "Good"], unit="m").to_csv(
            index=False
        ),
        LONG.assign(value=LONG["value"].fillna(0), quality=[192] * 4 + [0, 192]).to_csv(index=False),
    ],
)
def test_the_same_log_in_another_layout(read, text):
    pd.testing.assert_frame_equal(read(text), WIDE, check_like=True, check_freq=False)
    assert read(text).index.is_monotonic_increasing


def test_numpys_own_text_files(read):
    assert read("# t (s) y\n0.0e+00 1.5e+00\n1.0e+00 -2.5e-01\n")["y"].to_dict() == {0: 1.5, 1: -0.25}
    assert read("  1  2\n  3  4\n").to_dict("list") == {"column 1": [1, 3], "column 2": [2, 4]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a  b  c\n1  2  3\n4     6\n7  8  9\n", "Row 3 has 2 cells"),
        ("a  b  c\n1  2  3\n   5  Comm Fail\n7  8  9\n", "Row 3 has 2 cells"),
        ("time,tag,value,quality\n0,a,1,0\n0,b,2,1\n", "not clear which of them"),
        ("t a,a,t b,b\n2024-01-13,1,2024-01-14,2\n2024-01-15,3,2024-01-16,4\n", "its own times"),
        ("n\tspeed\n1\t980\n2\t1.010\n", "thousands separator"),
        ("Air flow level\n1 2\n3 4\n", "No row clearly names"),
        ("time,tag,value\n0,a,1\n0,,2\n", "Row 3 has no tag"),
    ],
)
def test_what_a_layout_leaves_open_is_refused(read, text, words):
    with pytest.raises(gpmpc.DataError, match=words):
        read(text)


def test_a_long_table_keeps_words_tags_with_their_own_times_and_an_hour_that_comes_twice(read):
    table = read("time,tag,value\n0,a,1\n2,a,2\n1,b,3\n3,b,4\n1,pump,ON\n")
    assert table.astype(object).fillna(-1).to_dict("list") == {
        "a": [1, -1, 2, -1],
        "b": [-1, 3, -1, 4],
        "pump": [-1, "ON", -1, -1],
    }
    times = [1, 2, 3, 2, 3, 4]
    table = read("time,tag,value\n" + "".join(f"{time},{tag},{at}\n" for tag in "ab" for at, time in enumerate(times)))
    assert (table.index.tolist(), table["b"].tolist()) == (times, list(range(6)))
    late = "".join(f"{time + 0.1},b,{at}\n" for at, time in enumerate(times) if at != 1)
    table = read("time,tag,value\n" + "".join(f"{time},a,0\n" for time in times) + late)
    assert (table.index.tolist(), table["b"].fillna(-1).tolist()) == (times, [0, -1, 2, 3, 4, 5])


def test_two_labels_and_times_of_day(read):
    rows = (
        f"{hour}:00:00,{sensor},{what},{hour}\n" for sensor in "ST" for what in ("pH", "flow") for hour in (6, 13, 20)
    )
    table = read("time,sensor,parameter,value\n" + "".join(rows))
    assert table.to_dict() == {
        name: {3600 * at: at for at in (6, 13, 20)} for name in ("S pH", "S flow", "T pH", "T flow")
    }


@pytest.mark.parametrize("seed", range(20))
def test_no_value_of_a_long_table_is_lost_or_moved_far(read, seed):
    rng = np.random.default_rng(seed)
    long = pd.DataFrame({"time": rng.integers(0, 300, 80) / 2, "tag": rng.choice(list("abc"), 80), "value": range(80)})
    found = read((long.sort_values("time") if seed % 2 else long).to_csv(index=False)).stack().dropna().sort_values()
    assert found.tolist() == list(range(80))
    assert found.index.get_level_values(1).tolist() == long["tag"].tolist()
    assert np.abs(found.index.get_level_values(0) - long["time"]).max() < 3


def test_a_workbooks_dates_times_and_durations(tmp_path):
    def read(*rows):
        pd.DataFrame(rows[1:], columns=rows[0]).to_excel(tmp_path / "log.xlsx", index=False)
        return gpmpc.read_table(tmp_path / "log.xlsx")

    stamps = pd.to_datetime(["2024-03-01 08:00", "2024-03-01 16:00", "2024-03-04 08:00", "2024-03-04 16:00"])
    table = read(["Date", "Time", "A"], *([at.date(), at.time(), at.day] for at in stamps))
    assert table["A"].to_dict() == dict(zip(stamps, [1, 1, 4, 4], strict=True))
    book = openpyxl.Workbook()
    for row in ["Elapsed time", "A"], *([timedelta(hours=hours), hours] for hours in (23, 24, 25)):
        book.active.append(row)
    book.save(tmp_path / "log.xlsx")
    assert gpmpc.read_table(tmp_path / "log.xlsx")["A"].to_dict() == {3600 * hours: hours for hours in (23, 24, 25)}


def test_one_signal_beside_remarks_is_not_a_long_table(read):
    text = "time,mode,level\n0,auto,1\n1,manual,2\n2,auto,3\n"
    assert list(read(text)) == ["mode", "level"]
    assert list(read(text, tag="Mode")) == ["auto", "manual"]


@pytest.mark.parametrize("seed", range(100))
def test_any_mixture_of_conventions_gives_the_same_numbers(read, seed):
    rng = np.random.default_rng(seed)
    rows, names = int(rng.integers(8, 60)), ["Débit", "T_2", "pH", "x"][: rng.integers(2, 5)]
    times = pd.date_range(
        "2023-12-31 22:00", periods=rows, freq=rng.choice(["7s", "10min", "D"]), name="time", unit="us"
    )
    values = (rng.standard_normal((rows, len(names))) * 10.0 ** rng.integers(0, 6, len(names))).round(2)
    table = pd.DataFrame(values, times, names).mask(rng.random(values.shape) < 0.05)
    separator = str(rng.choice([",", ";", "\t", " "]))
    written = table.iloc[:: rng.choice([1, -1])]
    written = written.reset_index().melt("time", var_name="Tag").set_index("time") if seed % 3 == 0 else written
    text = written.to_csv(
        sep=";",
        decimal=rng.choice([".", "." if separator == "," else ","]),
        na_rep=rng.choice(["Bad", "#N/A", "NaN"]),
        date_format=rng.choice(["%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d-%b-%Y %H:%M:%S"]),
    ).replace(";", separator * int(rng.integers(1, 4) if separator == " " else 1))
    text = (rng.choice(["", "Export of line two by hand today\n\n"]) + text).replace("\n", rng.choice(["\n", "\r\n"]))
    found = read(text, rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    pd.testing.assert_frame_equal(found, table, check_freq=False)


@pytest.mark.parametrize("seed", range(100))
def test_a_mangled_file_is_read_or_refused_but_never_crashes_the_reader(read, seed):
    rng = np.random.default_rng(seed)
    text = list([ALIGNED, WIDE.to_csv(), LONG.to_csv(index=False, sep=";", decimal=",")][seed % 3])
    for place in rng.integers(len(text), size=rng.integers(1, 6)):
        text[place] = rng.choice(["", '"', "\n", ",", ";", " ", "\t", "-", "e", ":", "9" * 30, "\0", "é"])
    try:
        table = read("".join(text))
    except gpmpc.DataError:
        return
    assert len(table.select_dtypes(float).columns) or table.index.dtype == float


@pytest.mark.parametrize(
    ("value", "quality"), [("Value", "Quality"), ("FT1", "FT1 Quality"), ("FT1.Value", "FT1.Quality")]
)
@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad"), (192, 0x118)])
def test_a_wide_tables_quality_applies_to_its_own_signal(read, value, quality, good, bad):
    table = read(f"time,{value},{quality},FT2\n0,5,{good},1\n1,0,{bad},2\n2,6,{good},3\n")
    np.testing.assert_array_equal(table[[value, "FT2"]].T, [[5, np.nan, 6], [1, 2, 3]])


def test_a_products_quality_removes_nothing(read):
    assert read("speed,Quality\n5,Good\n6,Bad\n")["speed"].tolist() == [5, 6]
    assert read("steam,steam quality\n5,0.9\n6,0\n")["steam"].tolist() == [5, 6]


def test_a_remark_is_no_sample_but_a_failed_reading_is(read):
    table = read("u,y\n1,2\nPump restarted here\n3,4\nBad,\n5,6\nEnd of export,\n")
    np.testing.assert_array_equal(table["u"], [1, 3, np.nan, 5])
