"""Finding the column that tells the time, and making it the index."""

import re

import numpy as np
import pandas as pd

from gpmpc.errors import DataError

_DAY_AND_MONTH = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)(?!\d)"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?i)\d{{4}}[./-]\d\d?[./-]\d|\d{{8}}T\d|{_DAY_AND_MONTH}"
    rf"|(?:[a-z]+,? )?(?:\d\d?[ -]{MONTH}[ -]|{MONTH} \d\d?,? )\d\d"
)
TIME_OF_DAY = re.compile(r"(?i)\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[ap]m)?$")
_UNIT = r"(ms|s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?)"
_CLOCK_NAME = re.compile(
    r"(?i)((elapsed|date|date and|local|unix) ?)?(time|time ?stamp|date|elapsed|zeit|datum|tiempo)"
    rf"( (in )?{_UNIT}| utc| local| h+ mm( ss)?)?|t {_UNIT}"
)
_MIDNIGHT = " 00:00:00"  # How a workbook's plain date ends.
SECONDS_PER_DAY = 86_400


def holds_dates(cells: pd.Series) -> bool:
    """Whether a column begins with date stamps, mostly."""
    return _holds(DATE, cells)


def holds_times_of_day(cells: pd.Series) -> bool:
    """Likewise, with times that have no date."""
    return _holds(TIME_OF_DAY, cells)


def find_clock(table: pd.DataFrame) -> list[str]:
    """The column that tells the time, or a date column and a time-of-day column, or none."""
    named = [name for name in table if isinstance(name, str) and _is_named_as_clock(name, table[name])]
    dated = [str(name) for name in table if holds_dates(table[name])]
    if len(dated) > 1 and dated == list(table)[::2] and (table[dated].nunique(axis=1) > 1).any():
        raise DataError(
            f"Each signal seems to have its own times, in {', '.join(map(repr, dated))}. Export a long table of tag, "
            "time and value, or name the one clock for all with time=."
        )
    clocks = [clock_at(table, name) for name in named + dated]
    # A date beside an elapsed time ticks too slowly to be the clock.
    return max(clocks, key=lambda names: len(table[names].head(1000).drop_duplicates()), default=[])


def clock_at(table: pd.DataFrame, name: str) -> list[str]:
    """The column `name`, with the neighbour that completes it where date and time of day stand apart."""
    place = list(table).index(name)
    neighbours = list(table.columns[max(place - 1, 0) : place + 2])
    for date in neighbours:
        for time in neighbours:
            if name in (date, time) and holds_dates(table[date]) and holds_times_of_day(table[time]):
                timed = table[date].str.removesuffix(_MIDNIGHT).str.contains(":").any()
                return [name] if timed else [date, time]
    return [name]


def index_by_clock(table: pd.DataFrame, clock: list[str], dayfirst: bool | None) -> pd.DataFrame:
    """Move the columns `clock` to the index, and put the oldest row first."""
    cells = table[clock[0]]
    if len(clock) == 2:
        cells = (cells.str.removesuffix(_MIDNIGHT) + " " + table[clock[1]]).rename(" ".join(clock))
    if cells.dtype == float:
        times = _numeric_times(cells)
    elif holds_times_of_day(cells):
        times = _seconds(cells)
    else:
        times = _stamps(cells, dayfirst)
    if times.isna().any():
        row, cell = next(iter(cells[times.isna()].items()))
        found = "nothing" if pd.isna(cell) else repr(cell)
        raise DataError(
            f"Row {row} has {found} in column {cells.name!r}, which is not a time like 12.5 or "
            "2024-01-31 13:00. Correct or delete the row, name another column with time=, or pass time=False."
        )

    table = table.drop(columns=clock).set_axis(pd.Index(times))
    earlier, later = table.index[:-1], table.index[1:]
    # Sorting would hide a clock that was set back, so the rows are only ever turned round.
    return table.iloc[::-1] if (later < earlier).sum() > (later > earlier).sum() else table


def _is_named_as_clock(name: str, cells: pd.Series) -> bool:
    if name == "t":  # As likely a temperature, unless it runs one way.
        return cells.dtype == float and (cells.is_monotonic_increasing or cells.is_monotonic_decreasing)
    words = re.sub(r"[\W_]+", " ", name).strip()
    return name.lower() not in ("t/h", "t/d") and bool(_CLOCK_NAME.fullmatch(words))


def _holds(pattern: re.Pattern[str], cells: pd.Series) -> bool:
    return cells.dtype != float and cells.head(100).dropna().astype("str").str.match(pattern).mean() > 0.5


def _numeric_times(cells: pd.Series) -> pd.Series:
    """Elapsed time as it stands, unless the numbers are dates in disguise."""
    if cells.between(1.9e13, 2.1e13).all():
        return pd.to_datetime(cells.astype("int64").astype("str"), format="%Y%m%d%H%M%S", errors="coerce")
    if "date" not in str(cells.name).lower():
        return cells
    if cells.between(1.9e7, 2.1e7).all():
        raise DataError(f"Column {cells.name!r} has dates like {cells.iloc[0]:.0f}. Write them as 2024-01-31.")
    if cells.between(25_000, 75_000).all():
        # A spreadsheet's count of days, which is what an unformatted date cell shows.
        return pd.to_datetime(cells, unit="D", origin="1899-12-30").dt.round("s")
    return cells


def _seconds(cells: pd.Series) -> pd.Series:
    """Times of day without a date, as seconds since the first row's midnight."""
    if _holds(re.compile(r"\d+:[\d.,]+$"), cells):
        raise DataError(
            f"In column {cells.name!r}, {cells.iloc[0]!r} could be hours and minutes or minutes and seconds. "
            "Write the times as h:mm:ss, or pass time=False."
        )
    if cells.str.contains("[AaPp]").any():
        seconds = (_stamps("1970-01-01 " + cells, None) - pd.Timestamp(0)).dt.total_seconds()
    else:
        seconds = pd.to_timedelta(cells.str.replace(",", "."), errors="coerce").dt.total_seconds()
    if seconds.max() < SECONDS_PER_DAY:
        seconds[:] = np.unwrap(seconds, period=SECONDS_PER_DAY)
    return seconds.rename(f"{cells.name} (s)")


def _stamps(cells: pd.Series, dayfirst: bool | None) -> pd.Series:
    if _holds(re.compile(_DAY_AND_MONTH), cells):
        cells = _year_first(cells, dayfirst)
    # Offsets change with summer time, and an index has room for one zone only.
    zoned = _holds(re.compile(r".*:\d\d.*(?:Z|UTC|GMT|[+-]\d\d:?\d\d|[+-]\d\d)$"), cells)
    try:
        stamps = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=zoned)
        # The lenient parser would swap day and month to make a date fit, so it gets only stamps with words.
        unread = cells[stamps.isna()].str.replace(r"(?<=:\d\d),", ".", regex=True)
        for form, texts in ("ISO8601", unread), ("mixed", unread[unread.str.contains("[A-Za-z]{2}")]):
            if len(dates := texts[texts.str.match(DATE)]):
                stamps = stamps.combine_first(pd.to_datetime(dates, format=form, errors="coerce", utc=zoned))
    except (ValueError, TypeError) as error:
        raise DataError(
            f"Only some stamps in column {cells.name!r} have a time zone. Give all of them one, or none."
        ) from error
    return stamps


def _year_first(cells: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Rewrite 31/01/2024 or 1/31/24 as 2024-01-31, in one order for the whole column."""
    fields = cells.str[:11].drop_duplicates().str.extract(_DAY_AND_MONTH).dropna().astype(int)
    first, second, year = (fields[place] for place in fields)
    if year.max() < 100 and year.nunique() > max(first.nunique(), second.nunique()):
        raise DataError(f"In column {cells.name!r}, the year seems to come first. Write it with four digits.")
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

    def rewrite(date: re.Match[str]) -> str:
        day, month = date.group(1, 2) if dayfirst else date.group(2, 1)
        century = "" if len(date[3]) == 4 else "19" if int(date[3]) >= 69 else "20"
        return f"{century}{date[3]}-{month:0>2}-{day:0>2}"

    return cells.str.replace(_DAY_AND_MONTH + ",?", rewrite, regex=True)
