"""Tables for other programs, in which a user's names stay text."""

from pathlib import Path

import pandas as pd


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Without the index. The byte-order mark tells a spreadsheet that it is UTF-8."""
    plain = table.map(_as_text).rename(columns=_as_text)
    text = plain.to_csv(index=False, lineterminator="\n")
    path.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig")


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
