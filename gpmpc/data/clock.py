"""Finding the column that tells the time, and making it the index."""

import re

import pandas as pd

from gpmpc.data.stamps import DATE, YEARLESS, Calendar, days_later, from_day_counts, holds, parse_stamps, rollovers
from gpmpc.errors import DataError

_NAMED_ZONE = r"Z|\(?(?:UTC|GMT)(?: ?[+−–-] ?\d[\d:.]*)?\)?"
# A bare offset needs the seconds before it, since 06:00-14:00 is a shift.
TIME_OF_DAY = re.compile(
    rf"(?i)(?:\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[ap]m)?(?: ?(?:{_NAMED_ZONE}))?"
    r"|\d+:\d\d:\d\d(?:[.,]\d+)?(?: ?[ap]m)? ?[+−–-]\d\d(?::?\d\d)?)$"
)
_UNIT = r"(ms|s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?)"
_CLOCK_NAME = re.compile(
    r"(?i)((elapsed|date|date and|local|unix) ?)?(time|time ?stamp|date|datenum|tout|elapsed|zeit|datum|tiempo)"
    rf"( (in )?{_UNIT}| (utc|gmt)( \d+)*| local| h+ mm( ss)?)?|t {_UNIT}"
)
_MIDNIGHT = " 00:00:00"  # How a workbook's plain date ends.
SECONDS_PER_DAY = 86_400
_DAY_COUNTS_AT_1970 = (25_569, 719_529)  # In a spreadsheet, and in MATLAB.


def holds_dates(cells: pd.Series) -> bool:
    """Whether a column begins with date stamps, mostly."""
    return cells.dtype.kind == "M" or holds(DATE, cells)


def holds_times_of_day(cells: pd.Series) -> bool:
    """Likewise, with times that have no date."""
    return holds(TIME_OF_DAY, cells)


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
            dated = holds_dates(table[date]) or holds(YEARLESS, table[date])
            if name in (date, time) and dated and holds_times_of_day(table[time]):
                timed = _dates_as_text(table[date]).str.contains(":").any()
                return [name] if timed else [date, time]
    return [name]


def index_by_clock(
    table: pd.DataFrame, clock: list[str], calendar: Calendar, blocks: pd.Series | None = None
) -> pd.DataFrame:
    """Move the columns `clock` to the index, and put the oldest row first.

    `blocks` labels runs of rows that each cover the log's whole time, as a long table's tags may.
    """
    cells = table[clock[0]]
    if len(clock) == 2:
        dates = _dates_as_text(cells)
        cells = (dates + " " + table[clock[1]]).rename(" ".join(clock))
        times = _joined(dates, table[clock[1]], calendar, blocks)
    elif cells.dtype.kind == "M":
        times = cells if cells.dt.tz is None else cells.dt.tz_convert("UTC")
    elif cells.dtype == float:
        times = _numeric_times(cells)
    elif holds_times_of_day(cells):
        times = _seconds(cells, blocks)
    else:
        times = parse_stamps(cells, calendar, blocks)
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


def _dates_as_text(cells: pd.Series) -> pd.Series:
    return cells.astype("str").str.removesuffix(_MIDNIGHT)


def _joined(dates: pd.Series, times: pd.Series, calendar: Calendar, blocks: pd.Series | None) -> pd.Series:
    """Stamps from dates and times of day, whose hours may count on past 24."""
    name = f"{dates.name} {times.name}"
    if not times.str.match(r"(2[4-9]|[3-9]\d|\d{3,6}):").any():
        return parse_stamps((dates + " " + times).rename(name), calendar, blocks)
    parts = times.str.extract(r"^(\d{1,6})(:.*)")
    days, hours = divmod(parts[0].fillna("0").astype(int), 24)
    stamps = parse_stamps((dates + " " + hours.astype("str") + parts[1]).rename(name), calendar, blocks)
    return days_later(stamps, days).rename(name)


def _numeric_times(cells: pd.Series) -> pd.Series:
    """Elapsed time as it stands, unless the numbers are dates in disguise."""
    if cells.between(1.9e13, 2.1e13).all():
        return pd.to_datetime(cells.astype("int64").astype("str"), format="%Y%m%d%H%M%S", errors="coerce")
    if "date" not in str(cells.name).lower():
        return cells
    if cells.between(1.9e7, 2.1e7).all():
        raise DataError(f"Column {cells.name!r} has dates like {cells.iloc[0]:.0f}. Write them as 2024-01-31.")
    for origin in _DAY_COUNTS_AT_1970:
        if (cells - origin).between(-600, 50_000).all():
            return from_day_counts(cells - origin)
    return cells


def _seconds(cells: pd.Series, blocks: pd.Series | None) -> pd.Series:
    """Times of day without a date, as seconds since the oldest row's midnight."""
    if holds(re.compile(r"\d+:[\d.,]+$"), cells):
        raise DataError(
            f"In column {cells.name!r}, {cells.iloc[0]!r} could be hours and minutes or minutes and seconds. "
            "Write the times as h:mm:ss, or pass time=False."
        )
    if cells.str.contains(r"[^\d:.,]").any():
        stamps = parse_stamps("1970-01-01 " + cells, Calendar()).dt.tz_localize(None)
        seconds = (stamps - pd.Timestamp(0)).dt.total_seconds() % SECONDS_PER_DAY
    else:
        seconds = pd.to_timedelta(cells.str.replace(",", "."), errors="coerce").dt.total_seconds()
    if seconds.max() <= SECONDS_PER_DAY:
        seconds += SECONDS_PER_DAY * rollovers(seconds, SECONDS_PER_DAY, blocks)
    return seconds.rename(f"{cells.name} (s)")
