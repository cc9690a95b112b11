"""Tables and figures for other programs, in which a user's names stay text."""

import io
import re
from pathlib import Path

import pandas as pd

from gpmpc.data.files import read_file
from gpmpc.errors import DataError
from gpmpc.limits import LOG_BYTES

TEXT_COLUMNS = ("controller", "scenario", "first", "second", "event", "setting", "failure", "detail")
RISKY = ("=", "+", "-", "@", "\t", "\r", "'")
"""A spreadsheet would run text that begins so as a formula, or take off its quote."""

LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
}


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Without the index. A byte-order mark tells a spreadsheet where there is more than ASCII."""
    quoted = table.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(_quoted))
    text = quoted.rename(columns=_quoted).to_csv(index=False, lineterminator="\n")
    path.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig")


def read_csv(path: Path) -> pd.DataFrame:
    """The inverse of `write_csv`. A controller named `1` or `NA` keeps its name."""
    text = dict.fromkeys(TEXT_COLUMNS, str)
    if not (content := read_file(path, LOG_BYTES)).endswith(b"\n"):
        raise DataError(f"{path.name} ends within a row. Copy it again")
    table = pd.read_csv(io.BytesIO(content), dtype=text, keep_default_na=False, na_values=[""])
    return table.apply(lambda column: column.map(_unquoted)).rename(columns=_unquoted)


def write_latex(table: pd.DataFrame, path: Path) -> None:
    """A `tabular` for the booktabs package."""
    escaped = table.map(_escaped).rename(columns=_escaped)
    path.parent.mkdir(exist_ok=True)
    path.write_text(escaped.to_latex(index=False, float_format="{:.4g}".format, na_rep="--"), encoding="utf-8")


def file_stem(name: str) -> str:
    """Letters, digits and hyphens alone, so that no name can lead out of a folder."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:80]


def _quoted(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(RISKY) else cell


def _unquoted(cell: object) -> object:
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and cell[1:].startswith(RISKY) else cell


def _escaped(cell: object) -> object:
    return cell.translate(str.maketrans(LATEX)) if isinstance(cell, str) else cell
