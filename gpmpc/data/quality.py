"""A historian's verdict on each value."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from gpmpc.errors import DataError

QUALITY = re.compile(r"(?i)(opc|data)?[ _]?(quality|qualität|status)([ _]?code)?|is[ _]?good")
_QUALITY_ENDING = re.compile(r"(?i)[ ._:/]+(opc ?)?quality$")
_VALUE_ENDING = re.compile(r"(?i)(^|[ ._:/]+)value$")
_GOOD = re.compile(r"(good|uncertain).*|g|gut|ok|true|")
_BAD = re.compile(r"bad.*|b|schlecht|invalid|.*(fail|error|timeout).*|false")
_DA_UNCERTAIN = range(64, 128)
_DA_GOOD = range(192, 220)
_UA_BAD = 2**31


def bad_rows(cells: pd.DataFrame) -> np.ndarray:
    """Those of a long table that a column of quality marks as bad. An uncertain value is kept."""
    bad = np.zeros(len(cells), dtype=bool)
    for name in filter(QUALITY.fullmatch, map(str, cells)):
        marked, verdicts = _judged(cells[name])
        if None in verdicts.values() and len(verdicts) > 1:
            raise DataError(
                f"Column {name!r} holds {', '.join(map(repr, list(verdicts)[:6]))}, and it is not clear which of them "
                "mark bad values. Write Good and Bad there, or remove the column."
            )
        bad |= marked
    return bad


def without_bad_values(table: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """A wide table with NaN where `Quality` marks `Value` as bad, or `FT1 Quality` marks `FT1` or `FT1 Value`.

    A column that holds more than a historian's marks may be a product's quality, and is left alone.
    """
    signals = {_VALUE_ENDING.sub("", str(name)): name for name in table.select_dtypes(float)}
    for name in map(str, table):
        if QUALITY.fullmatch(name):
            owner = ""
        elif _QUALITY_ENDING.search(name):
            owner = _QUALITY_ENDING.sub("", name)
        else:
            continue
        if owner in signals:
            marked, verdicts = _judged(cells[name])
            if None not in verdicts.values():
                table[signals[owner]] = table[signals[owner]].mask(marked)
    return table


def _judged(cells: pd.Series) -> tuple[np.ndarray, dict[str, bool | None]]:
    """The rows that are marked bad, and the verdict on each distinct mark."""
    marks = cells.astype("str").fillna("").str.strip().str.lower()
    verdicts = _verdicts(list(marks.unique()))
    return marks.isin([mark for mark, verdict in verdicts.items() if verdict]).to_numpy(), verdicts


def _verdicts(marks: list[str]) -> dict[str, bool | None]:
    """Whether each is bad. A code of 0 is bad in OPC DA and good in OPC UA, so other codes must show which it is.

    DA keeps the quality in the low byte, below the vendor's own bits. UA keeps it in the top two of 32 bits.
    """
    codes, verdicts = {}, dict[str, bool | None]()
    for mark in marks:
        verdicts[mark] = False if _GOOD.fullmatch(mark) else True if _BAD.fullmatch(mark) else None
        with suppress(ValueError):
            code = int(mark.removesuffix(".0").replace("−", "-"), 0)
            # A database may store DA's 16 bits, or UA's 32, as a signed integer.
            codes[mark] = code % 2**16 if -(2**15) <= code < 0 else code % 2**32
    ua = {mark: code >= _UA_BAD for mark, code in codes.items() if code >= _UA_BAD // 2}
    low_bytes = {mark: code & 0xFF for mark, code in codes.items() if mark not in ua}
    if any(byte in _DA_GOOD for byte in low_bytes.values()):
        da = {mark: byte not in _DA_GOOD and byte not in _DA_UNCERTAIN for mark, byte in low_bytes.items()}
        return verdicts | da | ua
    if ua:
        return verdicts | dict.fromkeys(codes, False) | ua
    return verdicts
