"""Reading the cells of an xlsx workbook."""

import io
import zipfile
from datetime import datetime, time, timedelta

import pandas as pd

from gpmpc.data.layout import TOP_ROWS, count_values, find_header, labelled
from gpmpc.errors import DataError, respelt, unknown
from gpmpc.limits import LOG_BYTES

# A time cell counts days. From one day on it comes back as a date just after one of these, the origins of Excel's
# two date systems.
_ORIGINS = {1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}


def read_workbook(content: bytes, sheet: str | None, header: int | None) -> pd.DataFrame:
    """The cells of the `sheet`, or of the only one that holds data, under their columns' names."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as workbook:
            LOG_BYTES.require(sum(member.file_size for member in workbook.infolist()), DataError)
        sheets = pd.read_excel(
            io.BytesIO(content), sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except DataError:
        raise
    except Exception as error:  # A damaged workbook can fail anywhere in the zip, XML or cell readers.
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
    cells = sheets[sheet].iloc[start:].apply(_with_durations).map(_as_typed)
    return labelled(cells.mask(cells == "").infer_objects(), names, start)


def _with_durations(column: pd.Series) -> pd.Series:
    """A column of times of day, with those past midnight as 24 hours and more."""
    if not any(isinstance(cell, time) for cell in column):
        return column
    cells = [
        cell - _ORIGINS[cell.year] if isinstance(cell, datetime) and cell.year in _ORIGINS else cell for cell in column
    ]
    return pd.Series(cells, column.index, dtype=object)


def _as_typed(cell: object) -> object:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return cell if isinstance(cell, int | float) else str(cell)
