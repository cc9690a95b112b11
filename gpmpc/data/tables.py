"""Reading a table of signals from a text file or a workbook, as people save them."""

import csv
import io
import re
import zipfile
from datetime import timedelta
from itertools import islice, zip_longest
from pathlib import Path
from typing import Literal

import pandas as pd

from gpmpc.data.clock import clock_at, find_clock, index_by_clock
from gpmpc.data.files import decode, read_file
from gpmpc.data.layout import TOP_ROWS, count_values, find_header, labelled
from gpmpc.data.numbers import parse_numbers
from gpmpc.data.separators import separated
from gpmpc.data.tags import find_tags, widened
from gpmpc.errors import DataError, SettingsError, require_count, respelt, unknown
from gpmpc.limits import COLUMNS, LOG_BYTES, ROWS


def read_table(
    path: str | Path,
    *,
    time: str | Literal[False] | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    header: int | Literal[False] | None = None,
    tag: str | Literal[False] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx file with one signal in each column, or a long one of tags, times and values.

    An option left out is worked out from the file, which is refused if it could be read in two ways.

    Args:
        path: The file.
        time: The column that tells the time, or False to take none.
        dayfirst: Whether 01/02/2024 is the first of February.
        decimal: The decimal mark, "." or ",".
        header: The row that names the columns, counted from 1, or False if there is none.
        tag: The column that names each row's signal in a long table, or False if the table is not one.
        sheet: The name of a workbook's sheet.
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
    try:
        content = read_file(Path(path).expanduser(), LOG_BYTES)
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}. Check the path.") from error

    try:
        if content.startswith(b"PK\x03\x04"):
            cells, grouping = _read_workbook(content, sheet, header), False
        elif sheet is not None:
            raise DataError("Only a workbook has sheets. Leave out sheet=.")
        else:
            text = decode(content, encoding)
            if text is None:
                raise DataError(
                    "This is not readable text. Save it as CSV or xlsx, or name its code page with encoding=."
                )
            ROWS.require(text.count("\n"), DataError)
            cells, grouping = _read_text(*separated(text), header, decimal)
        table = parse_numbers(cells, decimal, points_may_group=grouping)
        if table.select_dtypes(float).empty:
            raise DataError(
                f"No column holds plain numbers; the first row is {table.iloc[0].tolist()}. Separate columns "
                "with commas, semicolons, tabs or spaces, and keep units out of the cells."
            )
        time, tag = _column(time, table, "time"), _column(tag, table, "tag")
        clock = find_clock(table) if time is None else clock_at(table, time) if time else []
        if tag := find_tags(table, clock) if tag is None else tag:
            return widened(table, cells, tag, clock, dayfirst)
        return index_by_clock(table, clock, dayfirst) if clock else table.reset_index(drop=True)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error.__cause__


def _column(name: str | Literal[False] | None, table: pd.DataFrame, what: str) -> str | Literal[False] | None:
    if name and (name := respelt(name, table.columns)) not in table:
        raise DataError(unknown(name, table, f"{what} column"))
    return name


def _read_text(text: str, delimiter: str, header: int | None, decimal: str | None) -> tuple[pd.DataFrame, bool]:
    """The cells, and whether the file could write a thousand as 1.000."""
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


def _read_workbook(content: bytes, sheet: str | None, header: int | None) -> pd.DataFrame:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as workbook:
            LOG_BYTES.require(sum(member.file_size for member in workbook.infolist()), DataError)
        sheets = pd.read_excel(
            io.BytesIO(content), sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except DataError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise DataError("This is not an intact xlsx workbook. Save it again as xlsx or CSV.") from error
    # pandas gives an error cell as NaN, and a row of them would then pass for a blank one.
    sheets = {name: grid.where(grid.notna(), "#N/A") for name, grid in sheets.items()}
    tops = {
        name: grid.head(TOP_ROWS).map(lambda cell: str(_as_typed(cell))).to_numpy().tolist()
        for name, grid in sheets.items()
    }
    if sheet is None:
        filled = [name for name, top in tops.items() if sum(count_values(row) > 0 for row in top) > 1]
        if len(filled) > 1:
            raise DataError(f"The sheets {', '.join(map(repr, filled))} all hold data. Choose one with sheet=.")
        sheet = next(iter(filled or sheets))
    if (sheet := respelt(sheet, sheets)) not in sheets:
        raise DataError(unknown(sheet, sheets, "sheet"))
    names, start = find_header(tops[sheet], header)
    cells = sheets[sheet].iloc[start:].map(_as_typed)
    return labelled(cells.mask(cells == "").infer_objects(), names, start)


def _as_typed(cell: object) -> object:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return cell if isinstance(cell, int | float) else str(cell)
