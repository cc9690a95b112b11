"""A historian's verdict on each value of a long table."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from gpmpc.errors import DataError

QUALITY = re.compile(r"(?i)(opc|data)?[ _]?(quality|qualität|status)([ _]?code)?|is[ _]?good")
_GOOD = re.compile(r"(good|uncertain).*|g|gut|ok|true|")
_BAD = re.compile(r"bad.*|b|schlecht|invalid|.*(fail|error|timeout).*|false")
_DA_UNCERTAIN, _DA_GOOD, _UA_BAD = 64, range(192, 220), 2**31


def bad_rows(cells: pd.DataFrame) -> np.ndarray:
    """Those that a column of quality marks as bad. An uncertain value is kept."""
    bad = np.zeros(len(cells), dtype=bool)
    for name in filter(QUALITY.fullmatch, map(str, cells)):
        marks = cells[name].astype("str").fillna("").str.strip().str.lower()
        verdicts = _verdicts(list(marks.unique()))
        if None in verdicts.values() and len(verdicts) > 1:
            raise DataError(
                f"Column {name!r} holds {', '.join(map(repr, list(verdicts)[:6]))}, and it is not clear which of them "
                "mark bad values. Write Good and Bad there, or remove the column."
            )
        bad |= marks.isin([mark for mark, verdict in verdicts.items() if verdict]).to_numpy()
    return bad


def _verdicts(marks: list[str]) -> dict[str, bool | None]:
    """Whether each is bad. A code of 0 is bad in OPC DA and good in OPC UA, so other codes must show which it is."""
    codes, verdicts = {}, dict[str, bool | None]()
    for mark in marks:
        verdicts[mark] = False if _GOOD.fullmatch(mark) else True if _BAD.fullmatch(mark) else None
        with suppress(ValueError):
            codes[mark] = int(mark.removesuffix(".0"), 0)
    if any(code >= _UA_BAD // 2 for code in codes.values()):
        return verdicts | {mark: code >= _UA_BAD for mark, code in codes.items()}
    if any(code in _DA_GOOD for code in codes.values()):
        return verdicts | {mark: code < _DA_UNCERTAIN for mark, code in codes.items()}
    return verdicts
