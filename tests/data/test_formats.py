"""Parquet, MATLAB and LabVIEW files."""

import io
import struct
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from pandas.testing import assert_frame_equal

from gpmpc.data.tables import read_table
from gpmpc.errors import DataError

T, U, Y = np.arange(30) / 4, np.arange(30.0) % 7, np.sqrt(np.arange(30.0))
LOG = pd.DataFrame({"u": U, "y": Y}, pd.Index(T, name="time"))
STAMPS = pd.date_range("2024-03-31 01:59:50.000000001", periods=30, freq="s", name="time")


@pytest.mark.parametrize(
    ("written", "index"),
    [
        (LOG, LOG.index),
        (LOG.reset_index(), LOG.index),
        (LOG.rename_axis(None), LOG.index),
        (LOG.rename_axis("seconds"), LOG.index.rename("seconds")),
        (LOG.set_axis(pd.to_timedelta(LOG.index, "s")), LOG.index.rename("time (s)")),
        (LOG.set_axis(STAMPS).iloc[::-1], STAMPS),
        (LOG.set_axis(STAMPS).reset_index().convert_dtypes(dtype_backend="pyarrow"), STAMPS),
        (LOG.set_axis(STAMPS.tz_localize("UTC").tz_convert("Europe/Berlin")), STAMPS.tz_localize("UTC")),
        (LOG.set_axis(STAMPS.astype("str")).reset_index(), STAMPS),
        (LOG.set_axis(np.arange(30) ** 2), pd.RangeIndex(30)),
        (LOG.set_axis(STAMPS).reset_index().melt("time").astype({"variable": "category"}), STAMPS),
    ],
)
def test_parquet_with_any_kind_of_clock(read, written, index):
    assert_frame_equal(read(written.to_parquet(), "log.parquet"), LOG.set_axis(index), check_freq=False)


def test_parquet_columns_become_floats_or_text(read):
    columns = {
        "count": pd.array([1, None], "Int64"),
        "switch": [True, None],
        "price": [Decimal("1.000"), None],
        "narrow": np.float32([1, np.inf]),
    }
    table = read(pd.DataFrame(columns | {"mode": pd.Categorical(["auto", "off"])}).to_parquet())
    assert table.pop("mode").tolist() == ["auto", "off"]
    assert_frame_equal(table, pd.DataFrame({name: [1, np.nan] for name in columns}))


def mat(variables, **options):
    file = io.BytesIO()
    scipy.io.savemat(file, variables, **options)
    return file.getvalue()


def structs(*fields):
    return np.array([tuple(each.values()) for each in fields], dtype=[(name, object) for name in fields[0]])


VECTORS = {"time": T, "u": U, "y": Y}
SIMULINK = structs(*({"values": LOG[[name]].to_numpy(), "dimensions": 1, "label": name} for name in LOG))
SAVED = {
    "rows": mat(VECTORS),
    "columns, compressed": mat(VECTORS, oned_as="column", do_compression=True),
    "version 4": mat(VECTORS, format="4"),
    "parameters beside them": mat({"Ts": 0.25, "A": np.eye(3), "num": [1, 2], "note": "run 4", "none": []} | VECTORS),
    "integers": mat(VECTORS | {"u": U.astype("uint8")}),
    "a struct": mat({"run": VECTORS | {"gain": 2}}),
    "structs with a clock each": mat({"pump": {"time": T, "u": U}, "tank": {"time": T, "y": Y}}),
    "a struct for each sample": mat({"log": structs(*LOG.reset_index().to_dict("records"))}),
    "Simulink's structure with time": mat({"scope": {"time": T, "signals": SIMULINK, "blockName": "model/Scope"}}),
}


@pytest.mark.parametrize("form", SAVED)
def test_matlab_variables_as_people_save_them(read, form):
    assert_frame_equal(read(SAVED[form], "log.mat"), LOG)


@pytest.mark.parametrize("matrix", [np.c_[U, Y], np.r_[[U, Y]]])
def test_a_matlab_matrix_gives_numbered_columns(read, matrix):
    expected = LOG.rename_axis("tout").set_axis(["yout_1", "yout_2"], axis="columns")
    assert_frame_equal(read(mat({"tout": T, "yout": matrix})), expected)


def test_a_complex_matlab_vector_gives_its_two_parts(read):
    expected = LOG.set_axis(["z_real", "z_imag"], axis="columns")
    assert_frame_equal(read(mat({"run": {"time": T, "z": U + 1j * Y}})), expected)


@pytest.mark.parametrize("array", [np.ones((2, 2, 30)), U.astype(object), scipy.sparse.csc_array(U[:, None])])
def test_no_matlab_array_as_long_as_the_log_is_passed_over(read, array):
    with pytest.raises(DataError, match="'P' is as long as the log"):
        read(mat(VECTORS | {"P": array}))


def test_one_of_several_matlab_records_must_be_chosen(read):
    content = mat({"first": VECTORS, "uVal": U[:25], "yVal": Y[:25]})
    with pytest.raises(DataError, match=r"'uVal' has 25, 'first.time' has 30. Pass sheet="):
        read(content)
    assert_frame_equal(read(content, sheet="first"), LOG)
    assert read(content, sheet="uVal").to_dict("list") == {"uVal": U[:25].tolist(), "yVal": Y[:25].tolist()}


def matlab_object(kind):
    """A variable as MATLAB stores an object: its name, its class, and a reference to private data."""

    def element(code, content):
        return struct.pack("<II", code, len(content)) + content + bytes(-len(content) % 8)

    names = b"".join(element(1, text) for text in (b"t", b"MCOS", kind))
    return element(14, element(6, struct.pack("<II", 17, 0)) + names + mat({"x": 1})[128:])


def test_a_matlab_object_that_holds_no_samples_is_passed_over(read):
    assert_frame_equal(read(mat(VECTORS) + matlab_object(b"function_handle_workspace")), LOG)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"MATLAB 7.3 MAT-file, Platform: PCWIN64".ljust(124) + b"\0\2IM", "up to version 7.*'-v7'"),
        (b"# Created by Octave 9.2.0\n# name: u\n# type: matrix\n# rows: 2\n# columns: 1\n 1\n 2\n", "'-v7'"),
        (mat({"u": U}) + matlab_object(b"datetime") + matlab_object(b"ss"), "datetime object.*writetable"),
        (mat({"Ts": 0.1}), "no vector or matrix"),
        (mat({"a": {"t": T, "u": U}, "b": {"t": T + 1, "y": Y}}), "times in 'a.t' and 'b.t' differ"),
        (mat({"Aclass": ["Atrajectory"], "data_2": np.c_[T, U]}, format="4"), "Export the result as CSV"),
        (mat(VECTORS, do_compression=True)[:-20], "not an intact MAT-file"),
        (LOG.to_parquet()[:-20], "not an intact Parquet file"),
        (LOG.iloc[:0].to_parquet(), "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_binary_file_that_cannot_be_read_is_refused_with_the_remedy(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content, "log.mat" if b"PAR1" not in content else "log.parquet")


def test_the_public_matlab_record(public_data):
    table = read_table(public_data / "emps_test.mat")
    stored = scipy.io.loadmat(public_data / "emps_test.mat")
    assert list(table) == ["pulses_N", "qg", "qm", "vir"]
    np.testing.assert_array_equal(table.reset_index()[["t", "qm"]], np.c_[stored["t"], stored["qm"]])


def lvm(x_columns, *segments):
    header = [
        "LabVIEW Measurement\t",
        "Writer_Version\t2",
        "Separator\tTab",
        "Decimal_Separator\t.",
        f"X_Columns\t{x_columns}",
        "Date\t2024/03/01",
        "Time\t23:59:58.1",
        "***End_of_Header***\t\n",
    ]
    return "\n".join(header) + "".join(segments)


def segment(x_columns, rows, start="2024/03/01 23:59:58.5000000000000000142", samples=(1, 1), steps=(0.25, 0.25)):
    """`rows` holds the time, u and y."""
    gap = "\t\t" if x_columns == "Multi" else "\t"
    day, time = start.split()
    fields = {"Samples": samples, "Date": [day] * 2, "Time": [time] * 2, "X0": [rows[0][0]] * 2, "Delta_X": steps}
    form = {"No": "\t{1}\t{2}", "One": "{0}\t{1}\t{2}", "Multi": "{0}\t{1}\t{0}\t{2}"}[x_columns]
    lines = [
        "\t\nChannels\t2",
        *(f"{field}\t{first}{gap}{second}\t" for field, (first, second) in fields.items()),
        "***End_of_Header***\t\t\t",
        form.format("X_Value", "u", "y").replace("\tu", "X_Value\tu" if x_columns == "No" else "\tu") + "\tComment",
        *(form.format(*row) for row in rows),
    ]
    return "\n".join(lines) + "\n"


ROWS = np.c_[T, U, Y.round(6)]
MEASURED = LOG.round(6).rename_axis("X_Value")


@pytest.mark.parametrize("x_columns", ["No", "One", "Multi"])
@pytest.mark.parametrize(("separator", "decimal"), ["\t.", "\t,", ",."])
@pytest.mark.parametrize("segments", ["one", "times run on", "times start again"])
def test_labview_files(read, x_columns, separator, decimal, segments):
    later = ROWS[12:] - [3 * (segments == "times start again"), 0, 0]
    two = [segment(x_columns, ROWS[:12]), segment(x_columns, later, "2024/03/02 00:00:01.5")]
    text = lvm(x_columns, *([segment(x_columns, ROWS)] if segments == "one" else two))
    text = text.replace(".", decimal).replace("\t", separator).replace(",Tab", ",Comma")
    assert_frame_equal(read(text.replace("\n", "\r\n"), "log.lvm"), MEASURED)


def test_labview_comments_and_special_blocks(read):
    special = "***Start_Special***\nWfm_Sclr_Meas\n1\t2\n***End_Special***\n"
    table = read(lvm("One", special, segment("One", [(0, 1, "2\tvalve open, 5 %"), (1, "NaN", 4)])))
    assert table.astype(object).fillna(-1).to_numpy().tolist() == [[1, 2, "valve open, 5 %"], [-1, 4, -1]]


def test_a_slower_labview_channel_keeps_its_own_times(read):
    rows = [(0, 0, 10), (1, 1, 12), (2, 2, ""), (3, 3, ""), (4, 4, 14), (5, 5, 16), (6, 6, ""), (7, 7, "")]
    table = read(lvm("One", segment("One", rows, samples=(4, 2), steps=(1, 2))))
    assert table["u"].to_dict() == {time: time for time in range(8)}
    assert table["y"].dropna().to_dict() == {0: 10, 2: 12, 4: 14, 6: 16}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lvm("One"), "no rows of numbers"),
        (lvm("One", segment("One", ROWS), segment("One", ROWS).replace("\ty\t", "\tz\t")), "different channels"),
        (lvm("One", segment("One", [(0, 1, "2 V")])), "not an intact LabVIEW.*2 V"),
    ],
    ids=["empty", "other channels", "damaged"],
)
def test_a_labview_file_that_cannot_be_read_is_refused(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)
