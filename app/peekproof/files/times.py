"""Dates and times as databases and spreadsheets write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal

import msgspec

from peekproof.files.cells import TwoWayCells, plain
from peekproof.timing import DAY, SECOND, from_micros, wall_clock

DateOrder = Literal["day-first", "month-first"]

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}
_DATES = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4})",
    # Not with dashes: 24-01-02 could also begin with its year.
    r"(?P<first>\d\d?)[/.](?P<second>\d\d?)[/.](?P<year>\d\d)",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ](?P<month>[a-z]+)[.,]?[- ](?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]+)\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:(?:t|,? +(?:at )?)(?P<hour>\d\d?):?(?P<minute>\d\d)"
    r"(?::?(?P<seconds>\d\d)(?:[.,](?P<fraction>\d+))?)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)?)?"
)
_SPELLINGS = [re.compile(_WEEKDAY + date + _CLOCK, re.ASCII) for date in _DATES]
# Seconds, or thousandths of them down to nanoseconds, from 2001 to 2286: the lengths differ.
_EPOCH = re.compile(r"([1-9]\d{9})((?:\d{3}){0,3})(?:[.,](\d+))?", re.ASCII)
_DATE_HOUR = re.compile(r"20[1-3]\d(0[1-9]|1[0-2])([0-2]\d|3[01])([01]\d|2[0-3])", re.ASCII)
# A spreadsheet's count of days, from 2009 to 2064. Day 25,569 is 1 January 1970.
_SERIAL = re.compile(r"[45]\d{4}(?:[.,]\d+)?", re.ASCII)


class Times(TwoWayCells):
    """Reads a column as datetimes, or None where it is empty. No zone means UTC."""

    conventions = ("day-first", "month-first")

    def read(self, cells: Sequence[str], lines: Sequence[int], name: str) -> list[datetime | None]:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(cells, list[datetime | None])
        return self._read_each(cells, lines, name)

    def parse(self, text: str, convention: str) -> datetime | None:
        # Google Analytics' date and hour: as seconds, it would be in 2033 or later.
        if _DATE_HOUR.fullmatch(text) and int(text) * SECOND > wall_clock():
            text = f"{text[:8]} {text[8:]}:00"
        if epoch := _EPOCH.fullmatch(text):
            return from_micros(int(epoch[1]) * SECOND + _micros(epoch[2] + (epoch[3] or "")))
        if _SERIAL.fullmatch(text):
            days = float(text.replace(",", ".")) - 25_569
            return from_micros(round(round(days * DAY, -3)))
        for spelling in _SPELLINGS:
            if match := spelling.fullmatch(text):
                with suppress(ValueError):
                    return _assemble(match.groupdict(""), convention == "day-first")
        return None

    def presume(self, text: str) -> str | None:
        return "day-first" if re.match(r"\d\d?\.\d\d?\.", text) else None

    def explain(self, text: str, ambiguous: bool) -> str:
        if ambiguous:
            return (
                "could begin with its day or with its month, and no other cell says which. "
                "Set the option `dates` to day-first or month-first."
            )
        return (
            "is not a known form of time. Write it like 2027-01-31 09:58:00, with a zone like "
            "+01:00 unless it is UTC, or as seconds since 1970 with all their digits."
        )


def is_time(cell: str) -> bool:
    return any(Times(None).parse(plain(cell), order) for order in Times.conventions)


def _micros(fraction: str) -> int:
    return int(fraction[:6].ljust(6, "0"))


def _assemble(parts: dict[str, str], day_first: bool) -> datetime:
    if "first" in parts:
        day, month = parts["first"], parts["second"]
        day, month = (day, month) if day_first else (month, day)
    else:
        day, month = parts["day"], parts["month"]
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("not on a 12-hour clock")
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    return datetime.fromisoformat(
        f"{parts['year'] if len(parts['year']) == 4 else '20' + parts['year']}"
        f"-{_MONTHS.get(month) or int(month):02}-{day:0>2}"
        f"T{hour:02}:{parts['minute']:0>2}:{parts['seconds']:0>2}.{_micros(parts['fraction']):06}"
        f"{parts['sign'] or '+'}{parts['hours']:0>2}:{parts['minutes']:0>2}"
    )
