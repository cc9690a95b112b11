"""Finding what separates a text's columns, and turning runs of spaces into tabs."""

import re
from collections.abc import Callable
from statistics import mode

from gpmpc.data.layout import TOP_ROWS, count_values
from gpmpc.data.stamps import MONTH
from gpmpc.errors import DataError

_QUOTED = re.compile(r'"[^"]*"')
_LONE_NUMBER = re.compile(r"(?<!\S)[+−-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?(?!\S)")
_DAY = rf"\d+[./-]\w+[./-]\d+|\d\d? {MONTH} \d+|{MONTH} \d\d?,? \d+"
_DAY_WITHOUT_YEAR = rf"\d\d?/\d\d?|\d\d?\.\d\d?\.|\d\d?[ -]{MONTH}|{MONTH} +\d\d?"
_SPACED_ZONE = r"(?:Z|\(?(?:UTC|GMT)(?:[+−–-][\d:.]+)?\)?|[+−–-]\d\d:\d\d|[+−–-]0\d\d\d)"
_TIME = rf"\d+:\d\d\S*(?: [ap]m\b)?(?: {_SPACED_ZONE}(?!\S))?"
_STAMP = rf"(?:{_DAY}|{_DAY_WITHOUT_YEAR}|date|datum) +(?:{_TIME}|(?:time|zeit|uhrzeit)\b)"
_NAME_AND_UNIT = r"[^\s(\[]\S* [(\[][^)\]]*[)\]]"
_CELL = re.compile(rf"(?i){_QUOTED.pattern}|{_STAMP}|no data|bad input|{_NAME_AND_UNIT}|\S+")


def separated(text: str) -> tuple[str, str]:
    """The text, and the separator in most of its rows. The comma comes last because it may be a decimal mark."""
    top = [_QUOTED.sub(_masked, line) for line in text[:1_000_000].split("\n", TOP_ROWS)[:TOP_ROWS] if line.strip()]
    lines = [line for line in top if re.search(r"\d", line)][-20:]
    for mark in "\t;|":
        if 2 * sum(mark in line for line in lines) > len(lines):
            return text, mark
    spaced = list(filter(_is_spaced, lines))
    header = next((line for line in reversed(top) if not _is_spaced(line)), "")
    if 2 * len(spaced) > len(lines) and not re.search(r",\S", header):
        return _tabbed(text, *_splitting(top, spaced)), "\t"
    return text, ","


def _masked(quoted: re.Match[str]) -> str:
    """A quoted cell without its separators. It keeps a digit, by which a row of data is known."""
    return '"0"' if re.search(r"\d", quoted[0]) else '""'


def _is_spaced(line: str) -> bool:
    """Whether it has several cells, a number among them, and no comma but decimal ones."""
    cells = _CELL.findall(line)
    return len(cells) > 1 and any(map(_LONE_NUMBER.fullmatch, cells)) and "," not in _LONE_NUMBER.sub("", line)


def _splitting(top: list[str], data: list[str]) -> tuple[Callable[[str], list[str]], int]:
    """How to split a line, and into how many cells. If a header is aligned with the data, one space parts nothing."""
    width = mode(len(_aligned(line.strip())) for line in data)
    headers = (_aligned(line.strip()) for line in top)
    if width > 1 and any(len(cells) == width and not count_values(cells) for cells in headers):
        return _aligned, width
    return _CELL.findall, mode(len(_CELL.findall(line)) for line in data)


def _aligned(line: str) -> list[str]:
    """A wide number may fill its column, and come within one space of its neighbour."""
    return re.split(r" {2,}|(?<=\d) (?=-\d|\d+\.\d+(?!\S))", line)


def _tabbed(text: str, split: Callable[[str], list[str]], width: int) -> str:
    """Spaces do not show which cell is empty, so every row of numbers must be full."""
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip().removeprefix("# ") if line.strip(" -=") else ""
        cells = split(line)
        if len(cells) != width and not count_values(cells):
            cells = _aligned(line)
        if len(cells) != width and 2 * count_values(cells) >= len(cells):
            raise DataError(
                f"Row {number} has {len(cells)} cells between its spaces, and other rows have {width}. "
                "Write NaN in empty cells, or save the file with commas or tabs."
            )
        rows.append("\t".join(cells).replace("  ", " ") if len(cells) == width else line)
    return "\n".join(rows)
