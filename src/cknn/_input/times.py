"""Dates and durations in one form, whatever their type, unit, time zone or ISO 8601 spelling."""

import datetime
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from cknn._types import Array

# The kind, the whole seconds and the further nanoseconds. A date counts from 1970, in UTC if it has
# a zone, and a time of day is a duration since midnight.
Time: TypeAlias = tuple[str, int, int]

DATES = ("date", "zoned date")
TIMES = (*DATES, "duration")
TIME_TYPES = datetime.date, datetime.timedelta, np.datetime64, np.timedelta64
SECOND = np.timedelta64(1, "s")
EPOCH = datetime.date(1970, 1, 1).toordinal()
ISO_MONTH = re.compile(r"(1[5-9]|20)\d\d-\d\d")  # other years are more likely to be codes
ISO_DATE = re.compile(
    r"(\d{4}[-/]\d\d[-/]\d\d)"
    r"(?:[T ](\d\d(?::\d\d){0,2})(?:(?<=:\d\d:\d\d)[.,](\d+))? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
)
ISO_CLOCK = re.compile(r"(\d\d?):([0-5]\d):([0-5]\d)(?:[.,](\d+))?")  # 12:30 might be minutes


def time_of(value: Any) -> Time | None:
    """None if the value is no date or duration. It must not be a gap."""
    if isinstance(value, datetime.datetime):
        offset = value.utcoffset()
        seconds = 86400 * (value.toordinal() - EPOCH) + _since_midnight(value)
        nanoseconds = 1000 * value.microsecond + getattr(value, "nanosecond", 0)
        if offset is None:
            return "date", seconds, nanoseconds
        return "zoned date", seconds - int(offset.total_seconds()), nanoseconds
    if isinstance(value, datetime.date):
        return "date", 86400 * (value.toordinal() - EPOCH), 0
    if isinstance(value, datetime.timedelta):
        nanoseconds = 1000 * value.microseconds + getattr(value, "nanoseconds", 0)
        return "duration", 86400 * value.days + value.seconds, nanoseconds
    if isinstance(value, datetime.time):
        return "duration", _since_midnight(value), 1000 * value.microsecond
    if isinstance(value, np.datetime64 | np.timedelta64):
        whole = value.astype(f"{value.dtype.kind}8[s]")
        kind = "date" if value.dtype.kind == "M" else "duration"
        return kind, int(whole.astype(np.int64)), round((value - whole) / SECOND * 1e9)
    return time_of(value.start_time) if hasattr(value, "start_time") else None  # pandas' periods


def kind_of(value: Any) -> str | None:
    """One of TIMES, or None for a gap or any other value, such as months, whose length varies."""
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in ("Y", "M"):
        return None
    time = time_of(value) if isinstance(value, TIME_TYPES) and value == value else None
    return time and time[0]


def in_one_type(parts: Sequence[Array]) -> Sequence[Array]:
    """Dates or durations of one kind. NumPy would take nanoseconds for integers beside objects, and
    wrap distant years round to fit nanoseconds."""
    kind = kind_of(parts[0][0])
    if kind == "zoned date" or len({(part.dtype, type(part[0])) for part in parts}) == 1:
        return parts
    times = [[*filter(None, map(time_of, part))] for part in parts]
    unit, scale = ("ns", 1) if any(t[2] % 1000 for part in times for t in part) else ("us", 1000)
    ticks = [[(seconds * 10**9 + more) // scale for _, seconds, more in part] for part in times]
    if max(abs(tick) for part in ticks for tick in part) >= 2**63:
        raise ValueError(
            "No one type holds all the labels: some have nanoseconds, and others are over 292 "
            "years from 1970. Round them to microseconds."
        )
    return [np.array(part, f"{'M' if kind == 'date' else 'm'}8[{unit}]") for part in ticks]


def _since_midnight(value: datetime.datetime | datetime.time) -> int:
    return 3600 * value.hour + 60 * value.minute + value.second


def parse_time(text: str) -> Time | None:
    """None unless the text has only one reading: a date with its year first, or hours, minutes and
    seconds."""
    text = text.strip()
    if match := ISO_CLOCK.fullmatch(text):
        hours, minutes, seconds = map(int, match.groups()[:3])
        return "duration", 3600 * hours + 60 * minutes + seconds, _nanoseconds(match[4])
    if not (match := ISO_DATE.fullmatch(f"{text}-01" if ISO_MONTH.fullmatch(text) else text)):
        return None
    day, clock, digits, zone = match.groups()
    try:
        date = datetime.datetime.fromisoformat(f"{day.replace('/', '-')}T{clock or '00'}")
    except ValueError:  # there is no such day or hour
        return None
    seconds = 86400 * (date.toordinal() - EPOCH) + _since_midnight(date)
    if zone and zone[0] in "+-":
        offset = 3600 * int(zone[1:3]) + 60 * int(zone[3:].lstrip(":") or 0)
        seconds -= offset if zone[0] == "+" else -offset
    return "zoned date" if zone else "date", seconds, _nanoseconds(digits)


def spell_times(times: Array, like: str) -> list[str]:
    """Dates in UTC or durations, as text with the precision and the kind of the example."""
    if times.dtype.kind == "m":
        seconds = np.rint(times / SECOND).astype(np.int64).tolist()
        return [f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}" for s in seconds]
    example, like = parse_time(like), like.strip()
    unit = "M" if len(like) == 7 else "D" if len(like) == 10 else "us" if "." in like else "s"
    half = np.timedelta64({"M": 15 * 86400_000, "D": 43200_000, "s": 500, "us": 0}[unit], "ms")
    zone = "Z" if example and example[0] == "zoned date" else ""
    return [f"{time}{zone}" for time in (times + half).astype(f"M8[{unit}]")]


def _nanoseconds(digits: str | None) -> int:
    return int(digits[:9].ljust(9, "0")) if digits else 0
