"""Cells to numbers, with either decimal mark."""

import re

import numpy as np
import pandas as pd

from gpmpc.data.clock import holds_dates
from gpmpc.errors import DataError

MISSING = re.compile(r"(?i)bad.*|#[a-z/0]+[!?]?|n/?a|nan|null|none|[+-]?inf|-+|\?|no data|i/o timeout")
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?")
    for mark, other in _OTHER_MARK.items()
}
_GROUPING = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_STARTS_AS_NUMBER = re.compile(r"[^A-Za-z#]*\d[^#]*")  # But 1.#QNAN is how Windows prints NaN.
_SWITCH = {"true": "1", "false": "0"}


def parse_numbers(table: pd.DataFrame, decimal: str | None, *, points_may_group: bool) -> pd.DataFrame:
    """Make float64 of each column of numbers, and leave the others as text.

    `points_may_group` says that the file could write a thousand as 1.000.
    """
    spellings = {name: _spellings(cells) for name, cells in table.items() if not holds_dates(cells)}
    proofs = {name: _proofs(spelt) for name, spelt in spellings.items()}
    file_marks = {mark for proof in proofs.values() for mark in proof}
    if any((cells % 1 > 0).any() for _, cells in table.select_dtypes("number").items()):
        file_marks.add(".")

    columns = {}
    for name, cells in table.items():
        if name not in spellings:
            cells = cells.astype("str").str.strip()
        elif spelt := spellings[name]:
            own_marks = set(proofs[name])
            if len(own_marks) > 1 and not decimal:
                raise DataError(
                    f"Column {name!r} holds both {proofs[name]['.']!r} and {proofs[name][',']!r}. Pass "
                    "decimal='.' or decimal=','; numbers written the other way then count as missing."
                )
            mark = decimal or _decimal_mark(name, spelt, own_marks or file_marks, points_may_group)
            cells = _convert(cells, spelt, mark)
        else:
            cells = cells.astype(float)
        columns[name] = cells.mask(np.isinf(cells)) if cells.dtype == float else cells
    return pd.DataFrame(columns, copy=False)


def _spellings(cells: pd.Series) -> dict[str, str]:
    """Each distinct text in a column, and its plain form."""
    if pd.api.types.is_numeric_dtype(cells):
        return {}
    texts = (cell for cell in cells.unique().tolist() if isinstance(cell, str))
    return {text: _plain(text.strip()) for text in texts}


def _plain(text: str) -> str:
    return _SWITCH.get(text.lower()) or _GROUPING.sub("", text).replace("−", "-").replace("–", "-")


def _proofs(spelt: dict[str, str]) -> dict[str, str]:
    """For each decimal mark, a cell that is a number with that mark only."""
    proofs = {}
    for mark, other in _OTHER_MARK.items():
        for text, plain in spelt.items():
            if _NUMBER[mark].fullmatch(plain) and not _NUMBER[other].fullmatch(plain):
                proofs[mark] = text
                break
    return proofs


def _decimal_mark(name: object, spelt: dict[str, str], proven: set[str], points_may_group: bool) -> str:
    if len(proven) == 1:
        return min(proven)
    for text, plain in spelt.items():
        if ("," in plain or ("." in plain and points_may_group)) and _NUMBER["."].fullmatch(plain):
            raise DataError(
                f"In column {name!r}, {text!r} could have a decimal mark or a thousands separator. "
                "Pass decimal=',' or decimal='.' to say which is the decimal mark."
            )
    return "."


def _convert(cells: pd.Series, spelt: dict[str, str], mark: str) -> pd.Series:
    other = _OTHER_MARK[mark]
    numbers, opposed, words = {}, [], []
    for text, plain in spelt.items():
        if _NUMBER[mark].fullmatch(plain):
            numbers[text] = float(plain.replace(other, "").replace(mark, "."))
        elif _NUMBER[other].fullmatch(plain):
            opposed.append(text)
        elif plain and not MISSING.fullmatch(plain):
            words.append(text)

    # Counting distinct cells keeps a sensor that is mostly "Offline" numeric, and a column of remarks text.
    true_numbers = cells.nunique() - len(spelt)
    if len(words) > true_numbers + len(numbers) + len(opposed):
        return cells.astype("str").str.strip()
    if len(opposed) > len(numbers):
        raise DataError(f"Column {cells.name!r} holds numbers like {opposed[0]!r}. Pass decimal={other!r}.")
    if damaged := next(filter(_STARTS_AS_NUMBER.fullmatch, words), None):
        raise DataError(
            f"Row {cells.eq(damaged).idxmax()} has {damaged!r} among the numbers of column {cells.name!r}. "
            "Correct the cell or empty it, or pass encoding= if its characters are garbled."
        )
    # A workbook's column may mix true numbers with numbers typed as text.
    values = [numbers.get(cell, np.nan) if isinstance(cell, str) else cell for cell in cells.tolist()]
    return pd.Series(values, index=cells.index, dtype=float)
