"""Reading a Parquet file."""

import io

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gpmpc.data.layout import require_distinct
from gpmpc.errors import DataError
from gpmpc.limits import CELLS, COLUMNS, ROWS


def read_parquet(content: bytes) -> pd.DataFrame:
    """The file's columns. An index of times that pandas stored stays the index."""
    try:
        file = pq.ParquetFile(io.BytesIO(content))
        ROWS.require(file.metadata.num_rows, DataError)
        COLUMNS.require(file.metadata.num_columns, DataError)
        CELLS.require(file.metadata.num_rows * file.metadata.num_columns, DataError)
        frame = file.read().to_pandas()
    except DataError:
        raise
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        raise DataError("This is not an intact Parquet file. Write it again, or save it as CSV.") from error

    index = frame.index
    is_clock = index.dtype.kind in "fmM" or isinstance(index, pd.PeriodIndex)
    if is_clock and index.name is None:
        frame = frame.rename_axis("index" if "time" in frame else "time")
    # An index without a name only numbers the rows, and one that pandas also kept as a column is there already.
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels).reset_index(drop=True)
    columns = [_plain(column.rename(_heading(name))) for name, column in frame.items()]
    require_distinct([str(column.name) for column in columns])
    table = pd.DataFrame({column.name: column for column in columns})
    return table.set_index(columns[0].name) if is_clock and levels else table


def _heading(name: object) -> str:
    parts = name if isinstance(name, tuple) else (name,)
    return " ".join(" ".join(map(str, parts)).split())


def _plain(column: pd.Series) -> pd.Series:
    """The column as floats, date stamps or text. A duration becomes seconds."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return pd.to_datetime(column.astype(object)) if isinstance(column.dtype, pd.ArrowDtype) else column
    if column.dtype.kind == "m":
        return column.dt.total_seconds().astype(float).rename(f"{column.name} (s)")
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.infer_dtype(column) in ("decimal", "boolean", "empty"):
        return column.astype(float)
    return column.map(str, na_action="ignore").astype("str") if column.dtype == object else column.astype("str")
