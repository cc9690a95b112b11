"""Telling a table's header and data from its titles, units and blank rows."""

import re
from collections import Counter
from statistics import median_low

import pandas as pd

from gpmpc.data.clock import TIME_OF_DAY
from gpmpc.data.numbers import MISSING
from gpmpc.data.stamps import DATE
from gpmpc.errors import DataError

TOP_ROWS = 200
"""The layout is worked out from so many rows."""

_NUMBER_LIKE = re.compile(r"[+−–-]?[.,]?\d[\d.,'’\s]*([eE][+-]?\d+)?")
_UNIT_LIKE = re.compile(
    r"(?i)[\[(].*[\])]|.*[%°/³].*|-|units?|deg ?[cf]|[cfkv]|[mk]?(a|g|l|m|s|v|w|pa|hz|bar|mol)"
    r"|sec|min|h|cm|ph|ppm|rpm|psi[ag]?|bar[ag]"
)
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|average|mean|min(imum)?|max(imum)?):?")


def count_values(row: list[str]) -> int:
    """How many cells look like a number, a date or a time."""
    cells = [cell.strip() for cell in row]
    return sum(bool(_NUMBER_LIKE.fullmatch(cell) or DATE.match(cell) or TIME_OF_DAY.match(cell)) for cell in cells)


def _width(row: list[str]) -> int:
    return max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0)


def _is_units(row: list[str]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    return 2 * sum(bool(_UNIT_LIKE.fullmatch(cell)) for cell in cells) >= len(cells)


def _is_data(row: list[str]) -> bool:
    failed = [cell for cell in map(str.strip, row) if cell.strip("-")]
    return count_values(row) > 0 or (bool(failed) and all(map(MISSING.fullmatch, failed)))


def find_header(top: list[list[str]], header: int | None) -> tuple[list[str], int]:
    """The column names, and how many rows lie above the data."""
    if not any(map(count_values, top)):
        raise DataError(
            "There are no rows of numbers. Check that the export is not empty, and that commas, "
            "semicolons, tabs or spaces separate its columns."
        )
    if header is None:
        header = _header_row(top)
    start = next((row for row in range(header, len(top)) if _is_data(top[row])), None)
    if start is None:
        raise DataError(f"No numbers follow row {header}. Pass header= with the row that names the columns.")
    return (top[header - 1] if header else []), start


def _header_row(top: list[list[str]]) -> int:
    """The number of the one row of words, above the data and as wide as it, that is not units. 0 if none."""
    counts = [count_values(row) for row in top]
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


def labelled(cells: pd.DataFrame, header: list[str], start: int) -> pd.DataFrame:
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
    names = [given.get(place, f"column {place + 1}") for place in places]
    require_distinct(names)
    return cells.reindex(columns=places).set_axis(names, axis="columns")


def remarks(table: pd.DataFrame, cells: pd.DataFrame) -> pd.Series:
    """The rows that are no samples: words in the first of several columns of numbers, and nothing beside them."""
    alone = table.isna().all(axis="columns") & cells.iloc[:, 1:].isna().all(axis="columns") & (cells.shape[1] > 1)
    words = cells.iloc[:, 0][alone].dropna().astype("str").str.strip()
    return pd.Series(table.index.isin(words.index[~words.str.fullmatch(MISSING.pattern)]), table.index)


def require_distinct(names: list[str]) -> None:
    """Refuse two columns of one name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Several columns are named {repeated[0]!r}. Give each its own name.")
