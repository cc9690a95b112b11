"""Long tables, in which a row holds one value of one signal, as historians export them."""

import re

import numpy as np
import pandas as pd

from gpmpc.data.clock import holds_dates, index_by_clock
from gpmpc.data.numbers import MISSING
from gpmpc.data.quality import QUALITY, bad_rows
from gpmpc.data.records import RARE, row_times
from gpmpc.data.stamps import Calendar
from gpmpc.errors import DataError
from gpmpc.limits import CELLS, COLUMNS
from gpmpc.symbolic import Array

_TAG = re.compile(r"(?i)(tag|signal|variable|point|sensor|channel|item|parameter)[ _]?(name|id)?|name")
_VALUE = re.compile(r"(?i)_?(v?value|val|reading|wert|valor|valeur)")


def find_tags(table: pd.DataFrame, clock: list[str]) -> str | None:
    """The column that names each row's signal, if the table is long."""
    labels = _label_columns(table, clock)
    if not (clock and labels and len(_value_columns(table, [*clock, *labels])) == 1):
        return None
    if _TAG.fullmatch(labels[0]) and any(_VALUE.fullmatch(str(name)) for name in table):
        return labels[0]
    # A wide table may have one signal and a column of remarks, but it does not give each time once for each remark.
    repeated, alike = (table.duplicated(columns).mean() for columns in (clock, [*clock, *labels]))
    return labels[0] if repeated > 0.25 and alike < repeated / 2 else None


def widened(table: pd.DataFrame, cells: pd.DataFrame, tag: str, clock: list[str], calendar: Calendar) -> pd.DataFrame:
    """A column for each tag, and a row for each time. `cells` is the `table` before its numbers were parsed."""
    values = _value_columns(table, [*clock, tag, *_label_columns(table, clock)])
    if not clock or len(values) != 1:
        raise DataError(
            f"A long table needs a time and one column of values, and this has {clock} and {values}. Name the "
            "time with time=, or remove the other columns."
        )
    names = _names(table, tag, clock)
    COLUMNS.require(len(order := names.unique()), DataError)
    parts = {0: names, 1: table[values[0]].mask(bad_rows(cells)), 2: cells[values[0]]}
    # Where one tag's rows follow another's, the clock's return to the start is no midnight or new year.
    blocks = names if (names != names.shift()).sum() == len(order) else None
    long = index_by_clock(pd.concat([table[clock], pd.DataFrame(parts)], axis=1), clock, calendar, blocks)
    rows, stamps = _rows(long[0].to_numpy(), row_times(long))
    CELLS.require(len(stamps) * len(order), DataError)
    by_tag = {name: _signal(own) for name, own in long.set_axis(rows).groupby(0)}
    return pd.DataFrame(by_tag, range(len(stamps)), order).set_axis(long.index[stamps])


def _label_columns(table: pd.DataFrame, clock: list[str]) -> list[str]:
    """Those that could name a signal, the likeliest first."""
    others = [str(name) for name in table if name not in clock and not QUALITY.fullmatch(str(name))]
    texts = [name for name in others if table[name].dtype != float and not holds_dates(table[name])]
    return list(dict.fromkeys([*filter(_TAG.fullmatch, others), *texts]))


def _value_columns(table: pd.DataFrame, taken: list[str]) -> list[str]:
    numbers = [str(name) for name in table.select_dtypes(float) if name not in taken]
    return list(filter(_VALUE.fullmatch, numbers)) or [name for name in numbers if not QUALITY.fullmatch(name)]


def _names(table: pd.DataFrame, tag: str, clock: list[str]) -> pd.Series:
    """A second label is joined on where it tells a tag's rows of one time apart, as a sensor's parameters do."""
    labels = [tag]
    for other in _label_columns(table, [*clock, tag]):
        repeated = table.duplicated([*clock, *labels]).mean()
        labels += [other] * bool(repeated > RARE and table.duplicated([*clock, *labels, other]).mean() < 0.9 * repeated)
    if (unnamed := table[labels].isna().any(axis=1)).any():
        raise DataError(f"Row {unnamed.idxmax()} has no tag in {labels}. Correct or delete the row.")
    first, *others = (own.map("{:.15g}".format) if own.dtype == float else own for _, own in table[labels].items())
    names = first.str.cat(pd.concat(others, axis=1), sep=" ") if others else first
    return names.map({name: " ".join(name.split()) for name in names.unique()})


def _rows(tags: np.ndarray, times: Array) -> tuple[np.ndarray, np.ndarray]:
    """Each value's row in the wide table, and for each of those rows a value that has its time.

    A value joins a row of the fullest tag that is less than half a step away, unless another of its own tag would too.
    """
    codes = pd.factorize(tags)[0]
    leading = np.flatnonzero(codes == np.bincount(codes).argmax())
    steps = np.diff(np.unique(times[leading]))
    step = float(np.median(steps)) if len(steps) else 0.0
    onward = _onward(codes, times, times[leading], step)
    leading = leading[np.argsort(onward[leading], kind="stable")]
    nearest = leading[np.searchsorted((onward[leading][1:] + onward[leading][:-1]) / 2, onward)]
    near = np.abs(onward[nearest] - onward) < step / 2
    near &= ~pd.DataFrame({"tag": codes, "row": np.where(near, nearest, -1)}).duplicated(keep=False).to_numpy()
    stamped = np.where(near, nearest, np.arange(len(times)))
    keys = pd.DataFrame({"time": onward[stamped]})
    keys["repeat"] = keys.groupby([codes, keys["time"]]).cumcount()
    rows = keys.groupby(["time", "repeat"]).ngroup().to_numpy()
    return rows, stamped[np.unique(rows, return_index=True)[1]]


def _onward(codes: np.ndarray, times: Array, leading: Array, step: float) -> Array:
    """The times, with all that follow a setting back of the `leading` tag's clock put after all before it."""
    set_back = np.flatnonzero(np.diff(leading) < 0)
    if not 0 < len(set_back) <= 1 + RARE * len(leading):
        return times
    before = pd.Series(times).groupby(codes).cummax().groupby(codes).shift().to_numpy()
    passes = np.searchsorted(np.sort(leading[set_back]) + step, times, side="right") + (times <= before)
    return times + (np.ptp(times) + step) * pd.Series(passes.clip(max=len(set_back))).groupby(codes).cummax().to_numpy()


def _signal(rows: pd.DataFrame) -> pd.Series:
    """A tag that holds only words, such as a pump's state, stays text."""
    if rows[1].notna().any():
        return rows[1]
    words = rows[2].dropna().astype("str").str.strip()
    states = words[~words.str.fullmatch(MISSING.pattern) & words.str.match("[A-Za-z]")]
    return states if len(states) else rows[1]
