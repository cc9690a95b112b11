"""Cells to numbers, with either decimal mark."""

import re

import numpy as np
import pandas as pd

from gpmpc.data.clock import holds_dates
from gpmpc.errors import DataError

MISSING = re.compile(r"(?i:bad.*|#[a-z/0]+[!?]?|n/?a|nan|null|none|[+-]?inf|-+|\?|no data|i/o timeout)")
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: rf"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}([{other}][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
    for mark, other in _OTHER_MARK.items()
}
_GROUPING = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_STARTS_AS_NUMBER = r"[^A-Za-z#]*[0-9][^#]*"  # But 1.#QNAN is how Windows prints NaN.
_AS_ASCII = str.maketrans("−–－．，０１２３４５６７８９", "---.,0123456789")
_SWITCH = {"true": "1", "false": "0"}


def parse_numbers(table: pd.DataFrame, decimal: str | None, *, points_may_group: bool) -> pd.DataFrame:
    """Make float64 of each column of numbers, and leave the others as text.

    `points_may_group` says that the file could write a thousand as 1.000.
    """
    spellings = {name: _Spellings(cells) for name, cells in table.items() if _is_written(cells)}
    file_marks = {mark for spelt in spellings.values() for mark in spelt.proofs}
    if any((cells % 1 > 0).any() for _, cells in table.select_dtypes("number").items()):
        file_marks.add(".")

    columns = {}
    for name, cells in table.items():
        if spelt := spellings.get(name):
            cells = spelt.converted(decimal or spelt.decimal_mark(file_marks, points_may_group))
        elif cells.dtype.kind != "M":
            cells = cells.astype("str").str.strip() if holds_dates(cells) else cells.astype(float)
        columns[name] = cells.mask(np.isinf(cells)) if cells.dtype == float else cells
    return pd.DataFrame(columns, copy=False)


def _is_written(cells: pd.Series) -> bool:
    return not (pd.api.types.is_numeric_dtype(cells) or holds_dates(cells))


class _Spellings:
    """Each distinct text in a column, and which decimal marks make a number of it.

    Attributes:
        proofs: For each mark, a text that is a number with that mark only.
    """

    def __init__(self, cells: pd.Series) -> None:
        # A workbook's column may mix true numbers with numbers typed as text.
        written = cells.where(cells.map(type) == str).astype("str") if cells.dtype == object else cells  # noqa: E721
        self._cells, self._true = cells, cells[written.isna()].astype(float)
        self._codes, self._texts = pd.factorize(written)
        plain = pd.Series(self._texts)
        odd = ~plain.str.fullmatch("[0-9.,eE+-]*")
        self._plain = plain.mask(odd, plain[odd].map(_plain).astype("str")) if odd.any() else plain
        self._fits = {mark: self._plain.str.fullmatch(pattern).to_numpy() for mark, pattern in _NUMBER.items()}
        only = {mark: self._fits[mark] & ~self._fits[other] for mark, other in _OTHER_MARK.items()}
        self.proofs = {mark: self._texts[int(own.argmax())] for mark, own in only.items() if own.any()}

    def decimal_mark(self, file_marks: set[str], points_may_group: bool) -> str:
        """The one that the column proves, or else that the file does."""
        name = self._cells.name
        if len(self.proofs) > 1:
            raise DataError(
                f"Column {name!r} holds both {self.proofs['.']!r} and {self.proofs[',']!r}. Pass "
                "decimal='.' or decimal=','; numbers written the other way then count as missing."
            )
        if len(proven := set(self.proofs) or file_marks) == 1:
            return min(proven)
        doubtful = self._plain.str.contains("[,.]" if points_may_group else ",").to_numpy() & self._fits["."]
        if doubtful.any():
            raise DataError(
                f"In column {name!r}, {self._texts[int(doubtful.argmax())]!r} could have a decimal mark or a thousands "
                "separator. Pass decimal=',' or decimal='.' to say which is the decimal mark."
            )
        return "."

    def converted(self, mark: str) -> pd.Series:
        """The column as numbers, or as text if it is mostly words."""
        cells, other, fits = self._cells, _OTHER_MARK[mark], self._fits[mark]
        opposed, rest = self._fits[other] & ~fits, self._plain[~(self._fits[other] | fits)]
        words = self._texts[rest.index[(rest != "") & ~rest.str.fullmatch(MISSING.pattern)]]
        # Counting distinct cells keeps a sensor that is mostly "Offline" numeric, and a column of remarks text.
        if len(words) > self._true.nunique() + fits.sum() + opposed.sum():
            return cells.astype("str").str.strip()
        if opposed.sum() > fits.sum():
            example = self._texts[int(opposed.argmax())]
            raise DataError(f"Column {cells.name!r} holds numbers like {example!r}. Pass decimal={other!r}.")
        if len(damaged := words[words.str.fullmatch(_STARTS_AS_NUMBER)]):
            raise DataError(
                f"Row {cells.eq(damaged[0]).idxmax()} has {damaged[0]!r} among the numbers of column {cells.name!r}. "
                "Correct the cell or empty it, or pass encoding= if its characters are garbled."
            )
        numbers = self._plain.where(fits).str.replace(other, "").str.replace(mark, ".").astype("float64[pyarrow]")
        values = np.append(numbers.to_numpy(float, na_value=np.nan), np.nan)[self._codes]
        values[self._codes < 0] = self._true
        return pd.Series(values, cells.index)


def _plain(text: str) -> str:
    text = text.strip()
    return _SWITCH.get(text.lower()) or _GROUPING.sub("", text).translate(_AS_ASCII)
