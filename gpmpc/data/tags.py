"""Long tables, in which a row holds one value of one signal, as historians export them."""

import re

import numpy as np
import pandas as pd

from gpmpc.data.clock import index_by_clock
from gpmpc.data.numbers import MISSING
from gpmpc.errors import DataError
from gpmpc.limits import CELLS, COLUMNS

_TAG = re.compile(r"(?i)(tag|signal|variable|point|sensor|channel|item|parameter)[ _]?(name|id)?|name")
_VALUE = re.compile(r"(?i)_?(v?value|val|reading|wert|valor|valeur)")
_QUALITY = re.compile(r"(?i)(opc)?[ _]?(quality|status)")
_OPC_BAD, _OPC_GOOD = 64, 192


def find_tags(table: pd.DataFrame, clock: list[str]) -> str | None:
    """The column that names each row's signal, if the table is long."""
    others = [str(name) for name in table if name not in clock and not _QUALITY.fullmatch(str(name))]
    named = [name for name in others if _TAG.fullmatch(name)]
    texts = [name for name in others if table[name].dtype != float]
    if not (clock and (tags := named or texts) and len(_value_columns(table, [*clock, tags[0]])) == 1):
        return None
    if named and any(map(_VALUE.fullmatch, others)):
        return named[0]
    # A wide table may have one signal and a column of remarks, but it does not give each time once for each remark.
    repeated, alike = (table.duplicated(columns).mean() for columns in (clock, [*clock, tags[0]]))
    return tags[0] if repeated > 0.25 and alike < repeated / 2 else None


def widened(
    table: pd.DataFrame, cells: pd.DataFrame, tag: str, clock: list[str], dayfirst: bool | None
) -> pd.DataFrame:
    """A column for each tag, and a row for each time. `cells` is the `table` before its numbers were parsed."""
    values = _value_columns(table, [*clock, tag])
    if not clock or len(values) != 1:
        raise DataError(
            f"A long table needs a time and one column of values, and this has {clock} and {values}. Name the "
            "time with time=, or remove the other columns."
        )
    if table[tag].isna().any():
        raise DataError(f"Row {table[tag].isna().idxmax()} has no tag in column {tag!r}. Correct or delete the row.")
    names = table[tag].map("{:.15g}".format) if table[tag].dtype == float else table[tag]
    parts = [names, table[values[0]].mask(_is_bad(table)), cells[values[0]]]
    long = pd.concat([table[clock], pd.concat(parts, axis=1, keys=[0, 1, 2])], axis=1)
    long = index_by_clock(long, clock, dayfirst)
    # A clock that is set back gives each tag some times twice.
    rows = pd.MultiIndex.from_arrays([long.index, long.groupby([long.index, 0]).cumcount().to_numpy()])
    by_tag = {name: _signal(own) for name, own in long.set_axis(rows).groupby(0, sort=False)}
    COLUMNS.require(len(by_tag), DataError)
    order, fullest = rows.unique(), max(by_tag.values(), key=len).index
    CELLS.require(len(order) * len(by_tag), DataError)
    # The file's own order shows such a clock. Tags with times of their own can only be sorted.
    wide = pd.DataFrame(by_tag, fullest if len(fullest) == len(order) else order.sort_values(), names.unique())
    return wide.droplevel(1)


def _value_columns(table: pd.DataFrame, taken: list[str]) -> list[str]:
    numbers = [name for name in table.select_dtypes(float) if name not in taken and not _QUALITY.fullmatch(str(name))]
    return [str(name) for name in numbers if _VALUE.fullmatch(str(name))] or list(map(str, numbers))


def _is_bad(table: pd.DataFrame) -> np.ndarray:
    bad = np.zeros(len(table), dtype=bool)
    for name, quality in table.items():
        if _QUALITY.fullmatch(str(name)) and quality.dtype != float:
            bad |= quality.str.contains("(?i)^bad").to_numpy()
        elif _QUALITY.fullmatch(str(name)) and (quality == _OPC_GOOD).any():
            bad |= (quality < _OPC_BAD).to_numpy()
    return bad


def _signal(rows: pd.DataFrame) -> pd.Series:
    """A tag that holds only words, such as a pump's state, stays text."""
    if rows[1].notna().any():
        return rows[1]
    words = rows[2].dropna().astype("str").str.strip()
    states = words[~words.str.fullmatch(MISSING.pattern) & words.str.match("[A-Za-z]")]
    return states.reindex(rows.index) if len(states) else rows[1]
