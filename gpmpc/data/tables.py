"""Reading a table of signals from a text file or a workbook, as people save them."""

import csv
import io
import re
import zipfile
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Literal

import pandas as pd

from gpmpc.data.clock import DATE, TIME_OF_DAY, clock_at, find_clock, index_by_clock
from gpmpc.data.files import decode
from gpmpc.data.numbers import MISSING, parse_numbers
from gpmpc.errors import DataError, SettingsError, require_count, unknown

_TOP_ROWS = 200
_NUMBER_LIKE = re.compile(r"[+−–-]?[.,]?\d[\d.,'’\s]*([eE][+-]?\d+)?")
_UNIT_LIKE = re.compile(
    r"(?i)[\[(].*[\])]|.*[%°/³].*|-|units?|deg ?[cf]|[cfkv]|[mk]?(a|g|l|m|s|v|w|pa|hz|bar|mol)"
    r"|sec|min|h|cm|ph|ppm|rpm|psi[ag]?|bar[ag]"
)
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|average|mean|min(imum)?|max(imum)?):?")


def read_table(
    path: str | Path,
    *,
    time: str | Literal[False] | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    header: int | Literal[False] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx file with one signal in each column.

    An option left out is worked out from the file, which is refused if it could be read in two ways.

    Args:
        path: The file.
        time: The column that tells the time, or False to take none.
        dayfirst: Whether 01/02/2024 is the first of February.
        decimal: The decimal mark, "." or ",".
        header: The row that names the columns, counted from 1, or False if there is none.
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
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}. Check the path.") from error

    try:
        if content.startswith(b"PK\x03\x04"):
            table, delimiter = _read_workbook(content, sheet, header), None
        elif sheet is not None:
            raise DataError("Only a workbook has sheets. Leave out sheet=.")
        else:
            text = decode(content, encoding)
            if text is None:
                raise DataError(
                    "This is not readable text. Save it as CSV or xlsx, or name its code page with encoding=."
                )
            delimiter = _delimiter(text)
            table = _read_text(text, delimiter, header, decimal)
        table = parse_numbers(table, decimal, points_may_group=delimiter == ";")
        if table.select_dtypes(float).empty:
            raise DataError(
                f"No column holds plain numbers; the first row is {table.iloc[0].tolist()}. Separate columns "
                "with commas, semicolons or tabs, and keep units out of the cells."
            )
        if time and time not in table:
            raise DataError(unknown(time, table, "time column"))
        clock = find_clock(table) if time is None else clock_at(table, time) if time else []
        return index_by_clock(table, clock, dayfirst) if clock else table.reset_index(drop=True)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error.__cause__


def _delimiter(text: str) -> str:
    """The separator in most rows. The comma comes last because it may be a decimal mark."""
    top = text[:100_000].split("\n")[:_TOP_ROWS]
    lines = [re.sub(r'"[^"]*"', "", line) for line in top if re.search(r"\d", line)][-20:]
    return next((mark for mark in "\t;|" if 2 * sum(mark in line for line in lines) > len(lines)), ",")


def _read_text(text: str, delimiter: str, header: int | None, decimal: str | None) -> pd.DataFrame:
    content = text.encode()
    lines = (line.decode() for line in io.BytesIO(content))
    try:
        top = list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), _TOP_ROWS))
        names, start = _find_header(top, header)
        # Where the decimal mark may be a comma, pandas must not take 1.234 at face value.
        doubtful = decimal == "," or delimiter == ";" or any("," in "".join(row) for row in top[start:])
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
    return _label(cells, names, start)


def _read_workbook(content: bytes, sheet: str | None, header: int | None) -> pd.DataFrame:
    try:
        sheets = pd.read_excel(
            io.BytesIO(content), sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise DataError("This is not an intact xlsx workbook. Save it again as xlsx or CSV.") from error
    # pandas gives an error cell as NaN, and a row of them would then pass for a blank one.
    sheets = {name: grid.where(grid.notna(), "#N/A") for name, grid in sheets.items()}
    tops = {name: grid.head(_TOP_ROWS).map(str).to_numpy().tolist() for name, grid in sheets.items()}
    if sheet is None:
        filled = [name for name, top in tops.items() if sum(_count_values(row) > 0 for row in top) > 1]
        if len(filled) > 1:
            raise DataError(f"The sheets {', '.join(map(repr, filled))} all hold data. Choose one with sheet=.")
        sheet = next(iter(filled or sheets))
    if sheet not in sheets:
        raise DataError(unknown(sheet, sheets, "sheet"))
    names, start = _find_header(tops[sheet], header)
    cells = sheets[sheet].iloc[start:].map(lambda cell: cell if isinstance(cell, int | float) else str(cell))
    return _label(cells.mask(cells == "").infer_objects(), names, start)


def _count_values(row: list[str]) -> int:
    cells = [cell.strip() for cell in row]
    return sum(bool(_NUMBER_LIKE.fullmatch(cell) or DATE.match(cell) or TIME_OF_DAY.match(cell)) for cell in cells)


def _width(row: list[str]) -> int:
    return max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0)


def _is_units(row: list[str]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    return 2 * sum(bool(_UNIT_LIKE.fullmatch(cell)) for cell in cells) >= len(cells)


def _is_data(row: list[str]) -> bool:
    failed = [cell for cell in map(str.strip, row) if cell.strip("-")]
    return _count_values(row) > 0 or (bool(failed) and all(map(MISSING.fullmatch, failed)))


def _find_header(top: list[list[str]], header: int | None) -> tuple[list[str], int]:
    """The column names, and how many rows lie above the data."""
    if not any(map(_count_values, top)):
        raise DataError(
            "There are no rows of numbers. Check that the export is not empty, and that commas, "
            "semicolons or tabs separate its columns."
        )
    if header is None:
        header = _header_row(top)
    start = next((row for row in range(header, len(top)) if _is_data(top[row])), None)
    if start is None:
        raise DataError(f"No numbers follow row {header}. Pass header= with the row that names the columns.")
    return (top[header - 1] if header else []), start


def _header_row(top: list[list[str]]) -> int:
    """The number of the one row of words, above the data and as wide as it, that is not units. 0 if none."""
    counts = [_count_values(row) for row in top]
    usual_count = median_low(count for count in counts[-20:] if count) if any(counts[-20:]) else max(counts)
    # A note such as "Interval, 5" holds a value too, but fewer than the data.
    first = next(row for row, count in enumerate(counts) if 2 * count > usual_count)
    width = median_low(_width(row) for row in top[first:] if _width(row))
    wide = [row for row in range(first) if not counts[row] and _width(top[row]) >= width]
    wide = [row for row in wide if not _is_data(top[row])]
    candidates = [row for row in wide if not _is_units(top[row])] or wide[:1]
    # A title can be as wide as the table, but then an empty row sets it apart.
    candidates = [row for row in candidates if all(map(_width, top[row : candidates[-1]]))]
    if len(candidates) == 1:
        return candidates[0] + 1
    if not any(map(_width, top[:first])) and counts[first] == sum(bool(cell.strip()) for cell in top[first]):
        return 0
    doubt = (
        f"Rows {candidates[0] + 1} and {candidates[1] + 1} could each name" if candidates else "No row clearly names"
    )
    raise DataError(
        f"{doubt} the {width} columns of row {first + 1}. Pass header= with the number of the right row, or "
        "header=False. If commas are both separator and decimal mark, export again with semicolons."
    )


def _label(cells: pd.DataFrame, header: list[str], start: int) -> pd.DataFrame:
    """Name the columns, number the rows as the file does, and drop what is only layout."""
    cells = cells.set_axis(range(start + 1, start + 1 + len(cells)))
    if header:
        cells = cells[cells[0] != header[0]] if header[0] else cells  # Joined exports repeat their header.
        surplus = cells.iloc[:, len(header) :].notna().any(axis="columns")
        if surplus.any():
            raise DataError(
                f"Row {surplus.idxmax()} has more cells than the header. Name every column, or remove the "
                "stray separator."
            )
    cells = cells.dropna(how="all")
    if _SUMMARY.fullmatch(str(cells.iloc[-1, 0]).strip()):
        raise DataError(f"Row {cells.index[-1]} is a summary ({cells.iloc[-1, 0]!r}), not a sample. Delete it.")

    given = {place: " ".join(name.split()) for place, name in enumerate(header) if name.strip()}
    places = sorted({*given, *(place for place in range(cells.shape[1]) if cells[place].notna().any())})
    names = pd.Index([given.get(place, f"column {place + 1}") for place in places])
    if names.has_duplicates:
        raise DataError(f"Several columns are named {names[names.duplicated()][0]!r}. Give each its own name.")
    return cells.reindex(columns=places).set_axis(names, axis="columns")
