"""Where a unit's windowed values fall, and when the clock must see to it."""

from collections.abc import Iterator
from itertools import islice

from peekproof.design.covariates import HISTORY_SPAN
from peekproof.timing import DAY, HOUR, SECOND
from peekproof.units.history import precedes
from peekproof.units.layout import Layout, Value
from peekproof.units.records import UNEXPOSED, Head, Unit

WAIT_FOR_EXPOSURE = 7 * DAY
# A value so shortly before an exposure may be of the visit that led to it.
_VISIT = HOUR // 2
# A second sending is looked for so soon after the first, among so many of a unit's first values.
_ECHO, _ECHOES_AMONG = 5 * SECOND, 8

Deadlines = tuple[int | None, int | None, int | None]
_Timed = dict[int, tuple[int, int, float]]


def deadlines(layout: Layout, unit: Unit) -> Deadlines:
    """When the unit's next window ends, when the clock must next see to it, and who goes first.

    Ties go by the order of exposure. By number, buyers would be analysed first whenever purchases
    had been sent before exposures, and the estimate at a decision would be biased.
    """
    if unit.variant == UNEXPOSED and unit.merged:
        return None, None, None
    if unit.variant == UNEXPOSED:
        wait = HISTORY_SPAN if layout.history else WAIT_FOR_EXPOSURE
        return None, unit.arrived_at + wait, -unit.number
    if not layout.closes_units or unit.closed == len(layout.windows):
        return None, None, None
    ends = unit.exposed_at + layout.windows[unit.closed]
    return ends, max(ends, unit.arrived_at) + layout.grace, unit.turn


def is_outside(value: Value, unit: Unit, time: int) -> bool:
    """The past of a value with a history is sent on purpose, so it is not."""
    if time < unit.exposed_at and value.has_history:
        return not precedes(time, unit.exposed_at)
    return not value.earliest <= time - unit.exposed_at < value.longest


def echoes(layout: Layout, unit: Unit) -> Iterator[int]:
    """The positions of those among the values that came before the unit's exposure did."""
    earlier: _Timed = {}
    for key, (position, time, amount) in islice((unit.timed or {}).items(), _ECHOES_AMONG):
        counts = layout.values[position].adds_up and time >= unit.exposed_at
        if counts and is_echo(earlier, position, time, amount):
            yield position
        earlier[key] = position, time, amount


def is_echo(earlier: _Timed, position: int, time: int, amount: float) -> bool:
    """Whether a unit had the same amount at about that time. Things that are counted may well."""
    if amount in (0, 1) or len(earlier) >= _ECHOES_AMONG:
        return False
    for at, then, known in earlier.values():
        if known == amount and at == position and abs(then - time) <= _ECHO:
            return True
    return False


def count_nearby(head: Head, unit: Unit, position: int, time: int, sign: int) -> None:
    """Takes the unit into `Head.nearby` for a value at that time, or with a sign of -1 out."""
    age = time - unit.exposed_at
    if -DAY <= age < -_VISIT or 0 <= age < DAY:
        after = age >= 0
        bit = 1 << (position % 31 * 2 + after)
        if bool(unit.nearby & bit) == (sign < 0):
            unit.nearby ^= bit
            head.nearby.setdefault(position, [0, 0])[after] += sign
