"""A post's time, from the many ways in which programs and spreadsheets write one."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser as dates

from feedsift.errors import BadPost

_DAY = 86_400
# Seconds pass this only after the year 5000, so a larger number counts a smaller unit.
_MOST_SECONDS = 1e11
# Spreadsheets count days from 30 December 1899. These are the years 1954 to 2173.
_SPREADSHEET_DAYS = range(20_000, 100_000)
_SPREADSHEET_DAYS_TO_1970 = 25_569
_COMPACT_DATES = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Hours from UTC. Names that stand for several zones, such as CST, IST and BST, are left out.
_ZONES = {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}
_GROUPED = re.compile(r"(\d{1,3}(?:[\s.,']\d{3}){2,}|\d{5}|\d{9,})(?:[.,](\d+))?")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,8})?E\+\d+")


def parse_time(value: object) -> float | None:
    """Seconds since 1970. A time with no zone is UTC. Raises `BadPost` if it is ambiguous."""
    if value is None or value == "":
        return None
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise BadPost("`created_utc` must be seconds since 1970, or a date")
    if not isinstance(value, str):
        return _from_number(value)
    if _ROUNDED.fullmatch(value):
        raise BadPost(f"a spreadsheet rounded `created_utc` to {value:.40}: format it as a number")
    try:
        return _from_number(float(value))
    except ValueError:
        if match := _GROUPED.fullmatch(value):
            return _from_number(float(re.sub(r"\D", "", match[1]) + "." + (match[2] or "0")))
        return _from_date(value)


def _from_number(number: float) -> float:
    if not math.isfinite(number) or not -_MOST_SECONDS < number < 1e9 * _MOST_SECONDS:
        raise BadPost(f"`created_utc` {number:.4g} is out of range: it counts seconds since 1970")
    whole = int(number)
    if whole in _SPREADSHEET_DAYS:
        return round((number - _SPREADSHEET_DAYS_TO_1970) * _DAY)
    if (form := _COMPACT_DATES.get(len(digits := str(whole)))) and digits[:2] in ("19", "20"):
        with suppress(ValueError):
            return datetime.strptime(digits, form).replace(tzinfo=UTC).timestamp()
    while number >= _MOST_SECONDS:
        number /= 1000
    return float(number)


def _from_date(text: str) -> float:
    # JavaScript writes `GMT-0500 (EST)`, whose sign dateutil would turn round.
    plain = re.sub(r"(?:GMT|UTC)(?=[+-]\d)|\([^()]*\)$", "", text[:100])
    year_first = re.match(r"\d{4}", text) is not None
    try:
        # A date that lacks a part takes it from the default, so the two readings then differ.
        month_first, day_first = (
            dates.parse(plain, default=datetime(year, year - 2000, 1), dayfirst=day, tzinfos=_zone)
            for year, day in ((2001, False), (2002, not year_first))
        )
        if month_first == day_first:
            return month_first.timestamp()
    except (ValueError, OverflowError):
        raise BadPost(f"`created_utc` {text!r:.40} is neither seconds nor a date") from None
    raise BadPost(f"`created_utc` {text!r:.40} is ambiguous: write it as YYYY-MM-DD")


def _zone(name: str | None, offset: int | None) -> int:
    if offset is not None or name is None:
        return offset or 0
    if name not in _ZONES:
        raise BadPost(f"the zone {name} in `created_utc` is ambiguous: write an offset like -06:00")
    return 3600 * _ZONES[name]
