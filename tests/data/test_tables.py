from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gpmpc.data.files import decode
from gpmpc.data.tables import read_table
from gpmpc.errors import DataError, SettingsError

HEADER = "date,Débit,T °C\n"
ROWS = ["2024-03-12 23:00,1234.5,-2\n", "2024-03-13 00:00,0.25,21.5\n", "2024-03-13 01:00,7,22\n"]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY
EXPECTED = pd.DataFrame(
    {"Débit": [1234.5, 0.25, 7], "T °C": [-2, 21.5, 22]},
    index=pd.DatetimeIndex(["2024-03-12 23:00", "2024-03-13 00:00", "2024-03-13 01:00"], name="date"),
)


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "log.xlsx")
        return tmp_path / "log.xlsx"

    return write


SAVED_FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "points group thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "commas group thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces group thousands": CLEAN.replace("1234", "1\N{NO-BREAK SPACE}234"),
    "typeset minus": CLEAN.replace(",-2", ",−2").encode("utf-8-sig"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "full-width digits": CLEAN.replace("1234.5", "１２３４．５"),
    "stray spaces": CLEAN.replace(",", " , "),
    "trailing separator": HEADER + BODY.replace("\n", ",\n"),
    "blank rows": "\n" + HEADER + "\n" + ",,\n".join(ROWS) + "  \n\n",
    "title": "Line 2 report\nInterval,60\n" + CLEAN,
    "padded title": "Line 2 report,,\n,,\n" + CLEAN,
    "wide title set apart": "Mill, north line, trial\n\n" + CLEAN,
    "title over two lines": '"Mill\nreport"\n' + CLEAN,
    "units": HEADER + ",m3/h,degC\n" + BODY,
    "repeated header": HEADER + HEADER.join(ROWS),
    "newest first": HEADER + "".join(reversed(ROWS)),
    "day first": CLEAN.replace("2024-03-12", "12.03.2024").replace("2024-03-13", "13.03.2024"),
    "month first": CLEAN.replace("2024-03-12 23:00", "3/12/24 11:00 PM")
    .replace("2024-03-13 00:00", "3/13/24 12:00 AM")
    .replace("2024-03-13 01:00", "3/13/24 1:00 AM"),
    "month names": CLEAN.replace("2024-03-12", "12-Mar-24").replace("2024-03-13", "13-Mar-24"),
    "midnight left out": CLEAN.replace(" 00:00", ""),
    "digits only": HEADER + "20240312230000,1234.5,-2\n20240313000000,0.25,21.5\n20240313010000,7,22\n",
    "day counts": HEADER + "45363.958333,1234.5,-2\n45364,0.25,21.5\n45364.041667,7,22\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_saved_file_reads_like_a_clean_one(read, form):
    table = read(SAVED_FORMS[form])
    pd.testing.assert_frame_equal(table.set_axis(table.index.as_unit("us")), EXPECTED)


@pytest.mark.parametrize("failed", ["Bad", "#N/A", "#DIV/0!", "Comm Fail", "-", "NaN", "inf", "1.#QNAN", ""])
def test_a_failed_reading_is_nan(read, failed):
    np.testing.assert_array_equal(read(f"u,y\n1,{failed}\n2,3.5\n3,{failed}\n")["y"], [np.nan, 3.5, np.nan])


def test_rows_of_failed_readings_keep_their_place(read):
    np.testing.assert_array_equal(read("u,y\nBad,Bad\n1,2\n#N/A,#N/A\n3,4\n")["u"], [np.nan, 1, np.nan, 3])


def test_words_stay_text_and_switches_become_numbers(read):
    table = read("y,mode,pump\n1,auto,TRUE\n2,-,FALSE\n3,auto,\n")
    assert table["mode"].tolist() == ["auto", "-", "auto"]
    np.testing.assert_array_equal(table["pump"], [1, 0, np.nan])


@pytest.mark.parametrize("name", ["Time (sec)", "time_s", "Elapsed time [min]", "t", "T (s)"])
def test_elapsed_time_is_a_float_index_with_its_jitter_and_repeats(read, name):
    table = read(f"y,{name}\n5,0\n6,1.02\n7,1.02\n8,2.9\n")
    pd.testing.assert_index_equal(table.index, pd.Index([0, 1.02, 1.02, 2.9], name=name))
    assert table["y"].tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize("name", ["Residence time", "Dead time (s)", "T", "t (°C)", "t/h"])
def test_a_signal_is_not_taken_for_the_clock(read, name):
    table = read(f"{name},y\n1,5\n2,6\n3,7\n")
    assert list(table) == [name, "y"]
    assert isinstance(table.index, pd.RangeIndex)


def test_date_and_time_of_day_are_joined(read):
    table = read("Date,Time,y\n31/01/2024,23:59:30,1\n01/02/2024,00:00:00,2\n")
    assert table.index.tolist() == [datetime(2024, 1, 31, 23, 59, 30), datetime(2024, 2, 1)]
    assert list(table) == ["y"]


def test_times_of_day_count_on_past_midnight(read):
    assert read("Time,y\n23:59:50,1\n00:00:00,2\n00:00:10,3\n").index.tolist() == [86390, 86400, 86410]


def test_offsets_that_change_with_summer_time_become_utc(read):
    table = read("when,y\n2024-03-31T01:00+01:00,1\n2024-03-31T03:00+02:00,2\n")
    assert table.index.tolist() == [pd.Timestamp("2024-03-31 00:00Z"), pd.Timestamp("2024-03-31 01:00Z")]


def test_a_clock_that_was_set_back_is_not_sorted(read):
    assert read("time,y\n0,1\n2,2\n1,3\n3,4\n")["y"].tolist() == [1, 2, 3, 4]


def test_options_settle_what_the_file_cannot(read):
    assert read("date,y\n01/02/2024,1\n", dayfirst=True).index[0] == datetime(2024, 2, 1)
    assert read("date,y\n01/02/2024,1\n", dayfirst=False).index[0] == datetime(2024, 1, 2)
    assert read("u;y\n1,234;2\n", decimal=",")["u"][0] == 1.234
    assert read("u;y\n1,234;2\n", decimal=".")["u"][0] == 1234
    assert read("k,y\n5,1\n6,2\n", time="k").index.tolist() == [5, 6]
    assert list(read("time,y\n5,1\n6,2\n", time=False)) == ["time", "y"]
    assert read("FI1,TI2\nFeed,Outlet\n1,2\n", header=1).to_dict("list") == {"FI1": [1], "TI2": [2]}
    assert list(read("time,101,102\n0,1,2\n", header=1)) == ["101", "102"]
    assert list(read("Расход,Уровень\n1,2\n".encode("cp1251"), encoding="cp1251")) == ["Расход", "Уровень"]


def test_one_column_settles_the_decimal_mark_of_another(read):
    assert read("u\ty\n1,234\t0,5\n")["u"][0] == 1.234
    assert read("u\ty\n1.234\t0,5\n")["u"][0] == 1234
    assert read("u\ty\n1,234\t0.5\n")["u"][0] == 1234


def test_a_file_without_a_header_keeps_its_first_row(read):
    assert read("0,5\n1,6\n").to_dict("list") == {"column 1": [0, 1], "column 2": [5, 6]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        ("u,y\n", "no rows of numbers"),
        ("u,y\n2024-01-31,1 kg\n2024-02-01,3 kg\n", "No column holds plain numbers"),
        ("date,y\n20240131,1\n20240201,2\n", "dates like 20240131"),
        (bytes(range(256)), "not readable text"),
        (b"PK\x03\x04 cut short", "not an intact xlsx"),
        ("u,y,u \n1,2,3\n", "Several columns are named 'u'"),
        ("u;y\n1,234;2\n", "'1,234'.*decimal="),
        ("u;y\n1.234;2\n", "'1.234'.*decimal="),
        ("u;y\n1.5;2\n2,5;3\n", "both '1.5' and '2,5'.*decimal="),
        ("u,y\n1,2\n2,(3)\n", r"Row 3 has '\(3\)'"),
        ("u,y\n1,2\n2,3 kg\n", "Row 3 has '3 kg'"),
        ("u,y\n1,5,2,5\n3,5,4,5\n", "both separator and decimal mark"),
        ("u,y\n1,2\n3,4,5\n6,7\n", "Row 3 has more cells"),
        ("u,y\n" + "1,2\n" * 300 + "3,4,5\n", "line 302.*stray separator"),
        ('u,y\n1,2\n3,"4\n5,6\n', "unclosed quote"),
        ("u,y\n1,2\n3,4\nTotal,6\n", "Row 4 is a summary"),
        ("FI1,TI2\nFeed,Outlet\n1,2\n", "Rows 1 and 2.*header="),
        ("time,101,102\n0,1,2\n", "header="),
        ("date,y\n01/02/2024,1\n", "'01/02/2024'.*dayfirst=True"),
        ("date,y\n13/02/2024,1\n02/14/2024,2\n", "'02/14/2024'.*one order"),
        ("date,y\n24-01-15,1\n24-01-16,2\n", "year seems to come first"),
        ("date,y\n2024-01-31,1\n2024-13-01,2\n", "Row 3 has '2024-13-01'"),
        ("date,y\n2024-01-31 10:00,1\n2024-01-31 11:00Z,2\n", "time zone"),
        ("date,y\n2024-01-31 10+01,1\n2024-01-31 11+02,2\n", "Row 2 has '2024-01-31 10"),
        ("time,y\n0,1\n\n,2\n", "Row 4 has nothing"),
        ("time,y\n10:00,1\n10:01,2\n", "hours and minutes or minutes and seconds"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_refusal_names_the_file_and_the_cause(read, content, message):
    with pytest.raises(DataError, match=f"log.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"time": "Dates"}, DataError, "Did you mean 'date'"),
        ({"decimal": ","}, DataError, "Pass decimal='.'"),
        ({"header": 9}, DataError, "No numbers follow row 9"),
        ({"sheet": "log"}, DataError, "Only a workbook"),
        ({"decimal": ";"}, SettingsError, "decimal must be"),
        ({"encoding": "ascii"}, DataError, "not readable text"),
        ({"encoding": "windows"}, SettingsError, "Unknown encoding"),
        ({"header": 0}, SettingsError, "at least 1"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(read, options, error, message):
    with pytest.raises(error, match=message):
        read(CLEAN, **options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"Cannot open .*absent\.csv"):
        read_table(tmp_path / "absent.csv")


def test_a_workbook_reads_like_a_clean_file(workbook):
    rows = [
        ["Line 2 report"],
        [],
        [None, "date", "Débit", "T °C"],
        [None, None, "m3/h", "°C"],
        [None, datetime(2024, 3, 12, 23), 1234.5, -2],
        [None, datetime(2024, 3, 13, 0), 0.25, "21,5"],
        [None, datetime(2024, 3, 13, 1), 7, 22],
    ]
    pd.testing.assert_frame_equal(read_table(workbook(notes=[["Trial 4"]], log=rows)), EXPECTED)


def test_a_workbook_with_two_tables_needs_a_sheet(workbook):
    path = workbook(monday=[["y"], [1], [2]], tuesday=[["y"], [3], ["#N/A"], [4]])
    with pytest.raises(DataError, match=r"'monday', 'tuesday'.*sheet="):
        read_table(path)
    with pytest.raises(DataError, match="Did you mean 'tuesday'"):
        read_table(path, sheet="tusday")
    np.testing.assert_array_equal(read_table(path, sheet="tuesday")["y"], [3, np.nan, 4])


@pytest.mark.parametrize(
    ("file", "shape", "start", "column", "value"),
    [
        ("iron_ore_flotation_hourly.csv", (2984, 23), datetime(2017, 3, 29, 12), "% Iron Feed", 60.18),
        ("zinc_lead_flotation_cell.csv", (2922, 5), datetime(2004, 12, 15, 19, 57, 1), "Feed rate", 341.0493),
        ("solar_controller_export.csv", (1440, 27), datetime(2017, 6, 15), "Temperatur Sensor 1 [ °C]", 17.1),
        ("tclab_two_heaters.txt", (201, 4), 0, "Temperature 1", 21.09),
        ("tclab_step_test.xlsx", (571, 3), 0, "column 3", 299.53),
        ("gas_furnace.csv", (296, 2), 0, "InputGasRate", -0.109),
        ("kamyr_digester.csv", (301, 23), 0, "ChipLevel4", 169.805),
        ("cascaded_tanks.csv", (1024, 5), 0, "yVal", 4.9728),
    ],
)
def test_public_records_read_without_options(public_data, file, shape, start, column, value):
    table = read_table(public_data / file)
    assert (table.shape, table.index[0]) == (shape, start)
    assert table[column].iloc[0] == pytest.approx(value)


def test_the_resaved_flotation_record_needs_its_conventions_named(public_data):
    path = public_data / "iron_ore_flotation_resaved.csv"
    with pytest.raises(DataError, match="decimal="):
        read_table(path)
    table = read_table(path, decimal=",", dayfirst=True)
    assert (table.shape, table.index[0]) == ((4999, 23), datetime(2017, 3, 10, 1))
    assert table["Starch Flow"].iloc[0] == 3019.53
    assert table["Starch Flow"].isna().sum() == 261


WESTERN = ["T [°C]", "µS/cm", "Flow m³/h", "Füllstand", "Débit d’eau", "Preis €", "Vazão", "a – b"]
OTHER_SCRIPTS = ["Δp", "θ (rad)", "Ω", "a − b", "Расход", "温度", "온도"]


@pytest.mark.parametrize("rows", [1, 3000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_names_survive_the_usual_encodings(encoding, rows):
    for name in WESTERN if encoding == "cp1252" else WESTERN + OTHER_SCRIPTS:
        text = f"{name},u\n" + "1.5,2\n" * rows
        assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding):
    text = "1.5,ok\n" * 100_000 + "2.5,Störung\n"
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("name", "written", "given"),
    [
        ("T °C", "utf-8-sig", "utf-8-sig"),
        ("T °C", "utf-8", "utf-8-sig"),
        ("T °C", "utf-8-sig", "utf-8"),
        ("T °C", "latin-1", "latin-1"),
        ("Größe", "cp850", "cp850"),
        ("温度", "gbk", "gbk"),
        ("温度", "shift_jis", "Shift-JIS"),
    ],
)
def test_a_named_encoding_is_used(read, name, written, given):
    assert list(read(f"{name},u\n1.5,2\n".encode(written), encoding=given)) == [name, "u"]
