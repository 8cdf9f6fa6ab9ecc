"""Times and durations, which are kept as microseconds."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
WEEK = 7 * DAY
# Two machines' times for one moment may differ by this much.
CLOCK_SKEW = 60 * SECOND

Clock = Callable[[], int]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ZONELESS_EPOCH = _EPOCH.replace(tzinfo=None)
MICROSECOND = timedelta(microseconds=1)


def wall_clock() -> int:
    return time.time_ns() // 1000


def to_micros(moment: datetime) -> int:
    """Microseconds since 1970, the form in which times are kept. No zone means UTC."""
    # Dividing by a microsecond takes twice as long.
    since = moment - (_EPOCH if moment.tzinfo else _ZONELESS_EPOCH)
    return since.days * DAY + since.seconds * SECOND + since.microseconds


# An unset time is often written as the year 1 or 9999, where no window can be added to it.
EARLIEST, LATEST = (to_micros(datetime(year, 1, 1, tzinfo=UTC)) for year in (1900, 9000))


def is_plausible(moment: datetime) -> bool:
    return EARLIEST <= to_micros(moment) < LATEST


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * MICROSECOND
