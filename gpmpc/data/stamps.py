"""Parsing date stamps: the order of day and month, a missing year, 24:00, UTC offsets and day counts."""

import re
from calendar import isleap
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmpc.errors import DataError

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"(?:[a-z]+,? )?"
_DAY_MONTH_YEAR = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)(?!\d)"
_DAY_AND_MONTH = rf"{_WEEKDAY}(\d\d?[./-]\d\d?|\d\d?[ -]{MONTH}|{MONTH}[ -]+\d\d?)\.?"
DATE = re.compile(
    rf"(?i)\d{{4}}[./-]\d\d?[./-]\d|\d{{8}}T\d|{_DAY_MONTH_YEAR}|{_DAY_AND_MONTH},? +\d\d?:\d\d"
    rf"|{_WEEKDAY}(?:\d\d?[ -]{MONTH}[ -]|{MONTH} \d\d?,? )\d\d"
)
YEARLESS = re.compile(rf"(?i)^{_DAY_AND_MONTH}(,? +\d\d?:\d\d[\d:.,]*(?: ?[ap]m)?)?$")

_ISO = r"\d{4}-\d\d-\d\d[T ](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d+)?"
_TIME = r"(?:\d:\d\d(?::\d\d)?| \d\d? ?[AaPp][Mm]|\dT\d\d(?::?\d\d){0,2})(?:[.,]\d+)?"
_TIME_ZONE_YEAR = rf"^(.*?{_TIME}(?: ?[AaPp]\.?[Mm]\.?)?)(.*?)( \d{{4}})?$"
_OFFSET = re.compile(
    r"(?i)\(?(?:(?:UTC?|GMT) ?([+−–-]) ?|([+−–-]))(0?\d|1[0-4])(?::?(00|30|45)(?::00)?|[.,](0|5|75))?\)?(?:[ \[].*)?"
)
_UTC = re.compile(r"(?i)\(?(Z|UTC?|GMT)\)?")


class Calendar(NamedTuple):
    """What the user knows about the dates, where the file does not say."""

    dayfirst: bool | None = None
    year: int | None = None


def holds(pattern: re.Pattern[str], cells: pd.Series) -> bool:
    """Whether most of a column's first cells are text that starts with the pattern."""
    return cells.dtype != float and cells.head(100).dropna().astype("str").str.match(pattern).mean() > 0.5


def parse_stamps(cells: pd.Series, calendar: Calendar, blocks: pd.Series | None = None) -> pd.Series:
    """The instants that a column of text names, in UTC if it has offsets, and NaT where it is unreadable."""
    # The usual forms need no rewriting, which would double the time.
    for form, zoned in (_ISO, False), (_ISO + r"(?:Z|[+-]\d\d:\d\d)", True):
        if cells.str.fullmatch(form).all():
            return pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=zoned)
    local, offsets = _split_offsets(cells)
    if holds(YEARLESS, local):
        local = _with_year(local, calendar, blocks)
    elif holds(re.compile(_DAY_MONTH_YEAR), local):
        local = _year_first(local, calendar.dayfirst)
    stamps = _parsed(local)
    at_24 = local[stamps.isna()].str.contains(r" 24:\d\d|\dT24").reindex(local.index, fill_value=False)
    if at_24.any():
        stamps = stamps.combine_first(_parsed(local[at_24].str.replace(r"( (?=24:)|T)24", r"\g<1>00", regex=True)))
        stamps = days_later(stamps, at_24.astype(int)).rename(str(cells.name))
    return stamps if offsets is None else (stamps - offsets).dt.tz_localize("UTC")


def days_later(stamps: pd.Series, days: pd.Series) -> pd.Series:
    """Add the whole days of times such as 24:00:00, unless the dates have counted them already.

    Some writers put 24:00 under the day that ends, and some under the day that begins. The second reading is taken
    only if it makes the clock jump less.
    """
    later = stamps + pd.to_timedelta(days, unit="D")
    own_reversals, own_travel = _jumps(stamps)
    reversals, travel = _jumps(later)
    return stamps if own_reversals <= reversals and own_travel < travel else later


def _jumps(stamps: pd.Series) -> tuple[int, float]:
    """How many steps run against the others, and the length of all steps in seconds."""
    steps = stamps.diff().dt.total_seconds()
    return min((steps < 0).sum(), (steps > 0).sum()), steps.abs().sum()


def rollovers(values: pd.Series, period: float, blocks: pd.Series | None) -> pd.Series:
    """How often a cyclic clock, such as the time of day, has started again since its oldest row.

    Each of the `blocks` of rows, such as one tag's in a long table, is counted on its own.
    """
    direction = _direction(values, period)
    steps = direction * values.ffill().diff().fillna(0)
    counts = direction * _turns(steps, period, longest_back=period / 2).cumsum()
    return counts - (counts.min() if blocks is None else counts.groupby(blocks).transform("min"))


def _turns(steps: pd.Series, period: float, longest_back: float) -> pd.Series:
    """1 for each step that passes the rollover, and -1 for each that goes back across it."""
    # A long step forward is a gap, unless it is so long that it must be a small step back across the rollover.
    return (steps < -longest_back).astype(int) - (steps >= period * 11 / 12).astype(int)


def _direction(values: pd.Series, period: float) -> int:
    """-1 if the rows run newest first, else 1. A long step, which may be a gap or a rollover, has no say."""
    steps = values.ffill().diff()
    short = steps[steps.abs() < period / 2]
    return -1 if (short < 0).sum() > (short > 0).sum() else 1


def from_day_counts(days: pd.Series) -> pd.Series:
    """Days since 1970 as stamps, rounded no further than the error of their last digit explains."""
    decimals = next((places for places in range(10) if np.allclose(days.round(places), days, rtol=0, atol=2e-10)), 9)
    error = pd.Timedelta(days=0.5 * 10.0**-decimals) + pd.Timedelta(microseconds=10)
    stamps = pd.to_datetime((days * 86_400e6).round().astype("int64"), unit="us")
    for unit in ("s", "100ms", "10ms", "ms", "100us"):
        rounded = stamps.dt.round(unit)
        if (rounded - stamps).abs().max() <= error and rounded.nunique() == stamps.nunique():
            return rounded
    return stamps


def _parsed(cells: pd.Series) -> pd.Series:
    """Local times. A stamp that still has a zone is in a form that `_split_offsets` does not know, and stays unread."""
    cells = cells.mask(cells.str.contains(r"(?i)utc|gmt|\+|z\s*$|[ T]\d[\d:.]* ?-\d"))
    stamps = pd.to_datetime(cells, format="ISO8601", errors="coerce")
    unread = cells[stamps.isna()].str.replace(r"(?<=:\d\d),", ".", regex=True)
    unread = unread[unread.str.match(DATE) & ~unread.str.match(YEARLESS)]
    # The lenient parser would swap day and month to make a date fit, so it gets only stamps with words.
    for form, texts in ("ISO8601", unread), ("mixed", unread[unread.str.contains("[A-Za-z]{2}")]):
        if len(texts):
            stamps = stamps.combine_first(pd.to_datetime(texts, format=form, errors="coerce"))
    return stamps


def _split_offsets(cells: pd.Series) -> tuple[pd.Series, pd.Series | None]:
    """The local times, and their offsets from UTC if they have any.

    pandas is not shown the offsets, because it reads UTC+1 as POSIX does: one hour behind UTC.
    """
    suffixed = cells.str.contains(_TIME + r"[^\d:.,]")
    if not suffixed.any():
        return cells, None
    zones = cells.str.replace(_TIME_ZONE_YEAR, r"\2", regex=True).str.strip().where(suffixed, "")
    minutes = {zone: _minutes_ahead(zone) for zone in zones.unique() if zone}
    if not minutes:
        return cells, None
    if unclear := [zone for zone, ahead in minutes.items() if ahead is None]:
        raise DataError(
            f"Row {zones.eq(unclear[0]).idxmax()} has {unclear[0]!r} after the time in column {cells.name!r}. "
            "Write a time zone as an offset, such as +01:00 or UTC+1, or remove it."
        )
    if (zones.eq("") & cells.str.match(DATE)).any():
        raise DataError(f"Only some stamps in column {cells.name!r} have a time zone. Give all of them one, or none.")
    offsets = pd.to_timedelta(zones.map(minutes).astype(float), unit="min").dt.as_unit("s")
    return cells.str.replace(_TIME_ZONE_YEAR, r"\1\3", regex=True), offsets.rename(str(cells.name))


def _minutes_ahead(zone: str) -> float | None:
    """None for a name such as IST, which several zones share."""
    if _UTC.fullmatch(zone):
        return 0.0
    if not (offset := _OFFSET.fullmatch(zone)):
        return None
    named_sign, sign, hours, minutes, fraction = offset.groups("")
    size = 60 * float(f"{hours}.{fraction}") + int(minutes or 0)
    return size if "+" in (named_sign, sign) else -size


def _with_year(cells: pd.Series, calendar: Calendar, blocks: pd.Series | None) -> pd.Series:
    """Rewrite 03/01 08:00 or Mar 1 08:00 as 2024-03-01 08:00. The year goes up after December."""
    if calendar.year is None:
        raise DataError(
            f"In column {cells.name!r}, {cells.dropna().iloc[0]!r} has no year. Pass year= with the year of the "
            "oldest row, or time=False."
        )
    parts = cells.str.extract(YEARLESS).dropna(subset=0)
    dates, times = parts[0].str.lower(), parts[1].fillna("").str.lstrip(", ")
    if dates.str.contains(MONTH).any():
        numbers = {name: number for number, name in enumerate(_MONTH_NAMES, 1)}
        month = dates.str.extract("([a-z]{3})")[0].map(numbers).fillna(0).astype(int)
        day = dates.str.extract(r"(\d+)")[0].astype(int)
    else:
        fields = dates.str.extract(r"(\d+)\D(\d+)").astype(int)
        dayfirst = calendar.dayfirst
        # EnergyPlus, known by its heading and its two spaces, always writes the month first.
        if dayfirst is None and cells.name == "Date/Time" and holds(re.compile(r"\d\d/\d\d  \d\d:"), cells):
            dayfirst = False
        dayfirst = _is_day_first(cells, fields[0], fields[1], dayfirst)
        day, month = (fields[0], fields[1]) if dayfirst else (fields[1], fields[0])
    # Only the order matters, so every month is given room for 24:00 on a 31st.
    year = calendar.year + _years_passed(month - 1 + (day + _share_of_day(times)) / 33, blocks)
    leap_days = year[(month == 2) & (day == 29)]
    if len(impossible := leap_days[~leap_days.map(isleap).astype(bool)]):
        row = impossible.index[0]
        raise DataError(
            f"Row {row} has {cells[row]!r} in column {cells.name!r}, but year={calendar.year} puts it in "
            f"{impossible[row]}, which is not a leap year. Pass year= with the year of the oldest row."
        )
    dated = year.astype("str") + "-" + month.astype("str") + "-" + day.astype("str") + " " + times
    return dated.str.strip().reindex(cells.index).fillna(cells).rename(str(cells.name))


def _share_of_day(times: pd.Series) -> pd.Series:
    """From 0 at midnight to 1 at 24:00, which does not parse."""
    distinct = times.drop_duplicates()
    stamps = _parsed(("1970-01-01 " + distinct).str.strip())
    shares = (stamps - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return times.map(shares.fillna(1).set_axis(distinct))


def _years_passed(months: pd.Series, blocks: pd.Series | None) -> pd.Series:
    """How many New Years lie between the log's start and each row, given the `months` since the row's 1 January."""
    onward = months.iloc[:: _direction(months, 12)]
    # Rows may be out of order by up to a month. A longer step back in the calendar is a gap over New Year.
    years = _turns(onward.diff(), 12, longest_back=1).cumsum()
    # No row lies in a year before the first row's, so January followed by December is a gap.
    lowest = years.cummin() if blocks is None else years.groupby(blocks).cummin()
    return (years - lowest).reindex(months.index)


def _year_first(cells: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Rewrite 31/01/2024 or 1/31/24 as 2024-01-31, in one order for the whole column."""
    fields = cells.str[:11].drop_duplicates().str.extract(_DAY_MONTH_YEAR).dropna().astype(int)
    first, second, year = (fields[place] for place in fields)
    if year.max() < 100 and year.nunique() > max(first.nunique(), second.nunique()):
        raise DataError(f"In column {cells.name!r}, the year seems to come first. Write it with four digits.")
    order = r"\3-\2-\1\4" if _is_day_first(cells, first, second, dayfirst) else r"\3-\1-\2\4"
    cells = cells.str.replace(r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d),?(\D|$)", order, regex=True)
    if year.min() < 100:
        cells = cells.str.replace(r"^(69|[7-9]\d)(-\d)", r"19\1\2", regex=True)
        cells = cells.str.replace(r"^(\d\d-\d)", r"20\1", regex=True)
    return cells


def _is_day_first(cells: pd.Series, first: pd.Series, second: pd.Series, dayfirst: bool | None) -> bool:
    """Whether the `first` field of the dates is the day: as the user says, or as a number above 12 proves."""
    if dayfirst is None:
        if max(first.max(), second.max()) <= 12 and (first != second).any():
            stamp = cells.loc[first.index[first != second][0]]
            raise DataError(
                f"In column {cells.name!r}, {stamp!r} could have the day or the "
                "month first. Pass dayfirst=True or dayfirst=False."
            )
        dayfirst = bool(first.max() > 12)
    month = second if dayfirst else first
    if month.max() > 12:
        stamp = cells.loc[month.index[month > 12][0]]
        raise DataError(
            f"In column {cells.name!r}, {stamp!r} does not fit {dayfirst=}. Pass "
            f"dayfirst={not dayfirst} if that fits every row, or write all the dates in one order."
        )
    return dayfirst
