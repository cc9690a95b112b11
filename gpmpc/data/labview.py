"""Reading a LabVIEW measurement file (.lvm): a file header, then segments that each have a header and rows."""

import csv
import io
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.data.layout import require_distinct
from gpmpc.errors import DataError
from gpmpc.limits import COLUMNS
from gpmpc.symbolic import Array

LABVIEW_SIGNATURE = "LabVIEW Measurement"
_CLOCK = "X_Value"
_END_OF_HEADER = "***End_of_Header***"
_SPECIAL_BLOCK = re.compile(r"(?s)\*\*\*Start_Special\*\*\*.*?\*\*\*End_Special\*\*\*")


class _Segment(NamedTuple):
    """`fields` has the header's rows by their first cell. Each channel's entry stands above its column."""

    fields: dict[str, list[str]]
    rows: list[str]

    def number(self, field: str, column: int) -> float:
        return float(self.fields[field][column].replace(",", "."))

    def start(self, column: int) -> np.datetime64:
        stamp = f"{self.fields['Date'][column]} {self.fields['Time'][column]}"
        return pd.Timestamp(stamp.replace("/", "-").replace(",", ".")).to_datetime64()


def read_labview(text: str) -> pd.DataFrame:
    """A column for each channel, with `X_Value` as the index. Channels with their own times make a long table."""
    try:
        return _table(text)
    except DataError:
        raise
    except (IndexError, KeyError, ValueError) as error:
        raise DataError(
            f"This is not an intact LabVIEW measurement file ({error}). Write it again, or delete its headers and "
            "keep one row of names."
        ) from error


def _table(text: str) -> pd.DataFrame:
    file_header, _, body = _SPECIAL_BLOCK.sub("", text).partition(_END_OF_HEADER)
    separator = "," if re.search(r"(?m)^Separator,", file_header) else "\t"
    segments = _segments(body, separator)
    if not segments:
        raise DataError("This LabVIEW measurement file has no rows of numbers. Check that the recording ran.")
    headings = segments[0].fields[_CLOCK]
    COLUMNS.require(len(headings), DataError)
    if any(segment.fields[_CLOCK] != headings for segment in segments):
        raise DataError("Its segments have different channels. Write each set of channels to a file of its own.")

    has_comments = headings[-1] == "Comment"
    width = len(headings) - has_comments
    values, comments = _cells([row for segment in segments for row in segment.rows], separator, width)
    channels = [column for column in range(width) if headings[column] != _CLOCK]
    require_distinct([headings[column] for column in channels])
    table = pd.DataFrame({headings[column]: values[:, column] for column in channels})
    filled = [column for column in channels if not np.isnan(values[:, column]).all()] or channels
    times = _times(segments, values, filled)

    shared = np.fmax.reduce(times, axis=1)
    if not (np.isnan(values[:, filled]) | (times == shared[:, None])).all():
        tags = np.repeat([headings[column] for column in filled], len(values))
        long = pd.DataFrame({_CLOCK: times.T.ravel(), "Channel": tags, "Value": values[:, filled].T.ravel()})
        return long.dropna().set_index(_CLOCK)
    if comments.notna().any():
        table["Comment"] = comments
    table.insert(0, _CLOCK, shared)
    dimension = segments[0].fields.get("X_Dimension")
    return table.set_index(_CLOCK) if not dimension or dimension[filled[0]] in ("Time", "") else table


def _segments(body: str, separator: str) -> list[_Segment]:
    """Those that have rows. A header's line starts with a word, and a row with a number or an empty cell."""
    segments = [_Segment({}, [])]
    for line in body.split("\n"):
        if not line.strip(separator + " "):
            continue
        if not (line[0].isalpha() or line[0] == "*"):
            segments[-1].rows.append(line)
            continue
        if segments[-1].rows:
            # What a later header leaves out stays as it was.
            segments.append(_Segment(dict(segments[-1].fields), []))
        cells = [" ".join(cell.split()) for cell in line.split(separator)]
        segments[-1].fields[cells[0]] = cells if cells[0] != _CLOCK else list(filter(None, cells))
    return [segment for segment in segments if segment.rows]


def _cells(rows: list[str], separator: str, width: int) -> tuple[Array, pd.Series]:
    """The numbers, and the comment that may end each row."""
    text = "\n".join(rows)
    # LabVIEW groups no thousands, and old files do not name their decimal mark.
    has_commas = separator == "\t" and any("," in "".join(row.split("\t")[:width]) for row in rows[:1000])
    # The first line sets the number of columns, however few cells the rows have.
    cells = pd.read_csv(
        io.StringIO(f"{separator * width}\n{text}"),
        sep=separator,
        header=0,
        names=range(width + 1),
        index_col=False,
        decimal="," if has_commas else ".",
        dtype=dict.fromkeys(range(width), "float64") | {width: "str"},
        usecols=range(width + 1),
        quoting=csv.QUOTE_NONE,
        skip_blank_lines=False,
    )
    return cells.iloc[:, :width].to_numpy(), cells[width]


def _times(segments: list[_Segment], values: Array, channels: list[int]) -> Array:
    """The time of each value. A segment whose times start again is placed by its date and time."""
    parts = np.split(values, np.cumsum([len(segment.rows) for segment in segments])[:-1])
    times = [_segment_times(segment, part, channels) for segment, part in zip(segments, parts, strict=True)]
    firsts = [np.fmin.reduce(own, axis=None) for own in times]
    shifts = [0.0]
    for place in range(1, len(segments)):
        if firsts[place] > firsts[place - 1]:
            shifts.append(shifts[-1])
        else:
            elapsed = (segments[place].start(channels[0]) - segments[0].start(channels[0])) / np.timedelta64(1, "s")
            shifts.append(firsts[0] + elapsed - firsts[place])
    return np.vstack([own + shift for own, shift in zip(times, shifts, strict=True)])


def _segment_times(segment: _Segment, values: Array, channels: list[int]) -> Array:
    """From each channel's own column of times, from the one that all share, or else X0 + k Delta_X."""
    if segment.fields[_CLOCK].count(_CLOCK) > 1:
        return values[:, np.subtract(channels, 1)]
    rows = np.arange(len(values))
    if np.isnan(values[:, 0]).all():
        times = [segment.number("X0", column) + rows * segment.number("Delta_X", column) for column in channels]
    else:
        times = [values[:, 0]] * len(channels)
    # Rows are written in packets. A slower channel fills only the first rows of each, at its own step.
    samples = [int(segment.number("Samples", column)) for column in channels]
    fullest = times[int(np.argmax(samples))]
    for place, column in enumerate(channels):
        if samples[place] < max(samples):
            within = rows % max(samples)
            times[place] = fullest[rows - within] + within * segment.number("Delta_X", column)
    return np.column_stack(times)
