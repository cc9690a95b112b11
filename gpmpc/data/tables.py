"""Reading a table of signals from any file that people save one in."""

import csv
import io
import re
from itertools import islice, zip_longest
from numbers import Integral
from pathlib import Path
from typing import Literal

import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data.clock import clock_at, find_clock, index_by_clock
from gpmpc.data.files import PathLike, decode, read_file
from gpmpc.data.labview import LABVIEW_SIGNATURE, read_labview
from gpmpc.data.layout import TOP_ROWS, find_header, labelled, remarks
from gpmpc.data.matlab import is_matlab, read_matlab
from gpmpc.data.numbers import parse_numbers
from gpmpc.data.parquet import read_parquet
from gpmpc.data.quality import without_bad_values
from gpmpc.data.separators import separated
from gpmpc.data.stamps import Calendar
from gpmpc.data.tags import find_tags, widened
from gpmpc.data.workbook import read_workbook
from gpmpc.errors import DataError, SettingsError, require_count, respelt, unknown
from gpmpc.limits import COLUMNS, LOG_BYTES, ROWS


@checked
def read_table(
    path: PathLike,
    *,
    time: str | Literal[False] | None = None,
    dayfirst: bool | None = None,
    year: int | None = None,
    decimal: str | None = None,
    header: int | Literal[False] | None = None,
    tag: str | Literal[False] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a log with one signal in each column, or a long one of tags, times and values.

    An option left out is worked out from the file, which is refused if it could be read in two ways.

    Args:
        path: A CSV, TSV, xlsx, Parquet, MATLAB (.mat) or LabVIEW (.lvm) file.
        time: The column that tells the time, or False to take none.
        dayfirst: Whether 01/02/2024 is the first of February.
        year: The year of the oldest row, for dates that have none.
        decimal: The decimal mark, "." or ",".
        header: The row that names the columns, counted from 1, or False if there is none.
        tag: The column that names each row's signal in a long table, or False if the table is not one.
        sheet: The name of a workbook's sheet, or of a struct or an array in a MATLAB file.
        encoding: Needed for text that is not UTF-8, UTF-16 or Windows-1252.

    Returns:
        Columns of float64, or of text where they hold no numbers, oldest row first. The index is a
        DatetimeIndex for date stamps, floats for elapsed time, and otherwise a RangeIndex.

    Raises:
        DataError: The file is unreadable or ambiguous.
    """
    if decimal not in (None, ".", ","):
        raise SettingsError(f"decimal must be '.' or ',', but is {decimal!r}.")
    if header is not None and header is not False:
        require_count(header, "header")
    if year is not None and not (isinstance(year, Integral) and 1000 <= year <= 9999):
        raise SettingsError(f"year must be a whole number of four digits, such as 2024, but is {year!r}.")
    calendar = Calendar(dayfirst, year)
    try:
        content = read_file(Path(path).expanduser(), LOG_BYTES)
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}. Check the path.") from error

    try:
        cells, grouping = _read_cells(content, Path(path).suffix.lower(), header, decimal, sheet, encoding)
        if cells.index.name is not None:
            time = str(cells.index.name) if time is None else time
            cells = cells.reset_index()
        if cells.empty:
            raise DataError("There are no rows of numbers. Check that the export is not empty.")
        if cells.index[0] == 0:
            cells.index += 1  # Messages count rows from 1.
        table = parse_numbers(cells, decimal, points_may_group=grouping)
        if table.select_dtypes(float).empty:
            raise DataError(
                f"No column holds plain numbers; the first row is {table.iloc[0].tolist()}. Separate columns "
                "with commas, semicolons, tabs or spaces, and keep units out of the cells."
            )
        time, tag = _column(time, table, "time"), _column(tag, table, "tag")
        clock = find_clock(table) if time is None else clock_at(table, time) if time else []
        if tag := find_tags(table, clock) if tag is None else tag:
            return widened(table, cells, tag, clock, calendar)
        table = without_bad_values(table, cells)
        if clock:
            return index_by_clock(table, clock, calendar)
        return table[~remarks(table, cells)].reset_index(drop=True)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error.__cause__


def _column(name: str | Literal[False] | None, table: pd.DataFrame, what: str) -> str | Literal[False] | None:
    if name and (name := respelt(name, table.columns)) not in table:
        raise DataError(unknown(name, table, f"{what} column"))
    return name


def _read_cells(
    content: bytes, suffix: str, header: int | None, decimal: str | None, sheet: str | None, encoding: str | None
) -> tuple[pd.DataFrame, bool]:
    """The cells under their columns' names, and whether the file could write a thousand as 1.000.

    Where the format says which column is the clock, that is the index.
    """
    if content.startswith(b"PK\x03\x04"):
        return read_workbook(content, sheet, header), False
    if is_matlab(content, suffix):
        return read_matlab(content, sheet), False
    if sheet is not None:
        raise DataError("Only a workbook or a MATLAB file has parts to choose from. Leave out sheet=.")
    if content.startswith(b"PAR1\x15"):
        return read_parquet(content), False
    text = decode(content, encoding)
    if text is None:
        raise DataError("This is not readable text. Save it as CSV or xlsx, or name its code page with encoding=.")
    ROWS.require(text.count("\n"), DataError)
    if text.startswith(LABVIEW_SIGNATURE):
        return read_labview(text), False
    return _read_text(*separated(text), header, decimal)


def _read_text(text: str, delimiter: str, header: int | None, decimal: str | None) -> tuple[pd.DataFrame, bool]:
    content = text.encode()
    lines = (line.decode() for line in io.BytesIO(content))
    try:
        top = list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), TOP_ROWS))
        COLUMNS.require(max(map(len, top), default=0), DataError)
        names, start = find_header(top, header)
        grouping = delimiter == ";" or (delimiter == "\t" and any(map(_crosses_1000, zip_longest(*top[start:]))))
        # Where the decimal mark may be a comma, pandas must not take 1.234 at face value.
        doubtful = decimal == "," or grouping or any("," in "".join(row) for row in top[start:])
        cells = pd.read_csv(
            io.BytesIO(content),
            sep=delimiter,
            names=range(max(map(len, top[start:]))),
            skiprows=start,
            dtype=str if doubtful else None,
            na_values=[""],
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise DataError(f"{cause}. Look there for a stray separator or an unclosed quote.") from error
    return labelled(cells, names, start), grouping


def _crosses_1000(column: tuple[str | None, ...]) -> bool:
    """As 980 and 1.010 would."""
    cells = " ".join(filter(None, column))
    return bool(re.search(r"(?<!\S)\d{3}(?!\S)", cells) and re.search(r"(?<!\S)[1-9]\d{0,2}\.\d{3}(?!\S)", cells))
