"""A unit's history: its windowed values in the weeks before its exposure."""

from itertools import islice
from math import log1p

from peekproof.design.covariates import HISTORY_SPAN
from peekproof.timing import CLOCK_SKEW, HOUR
from peekproof.units.layout import Layout, Recipe, Value
from peekproof.units.records import NEVER, Head, Unit

# An exposure that arrives this soon after its time is no backfill.
_LIVE = HOUR
_NOTHING = (0, 0.0)


def precedes(time: int, exposed_at: int) -> bool:
    """By another machine's clock, a value in the last minute may have followed the exposure."""
    return time < exposed_at - CLOCK_SKEW


def is_history(time: int, exposed_at: int) -> bool:
    return time >= exposed_at - HISTORY_SPAN and precedes(time, exposed_at)


def is_current(value: Value, head: Head, time: int) -> bool:
    """Whether a value at that time shows that its feed works. A backfill of history does not."""
    return not value.has_history or time >= head.registered_at or time >= (head.started_at or NEVER)


def is_closed(unit: Unit, head: Head, now: int) -> bool:
    """Whether an exposed unit takes no more history.

    What is sent once the unit has acted may be sent because it did, as when a sign-in brings an
    account's past orders. So history closes as a live exposure arrives, and in a backfill, whose
    order means nothing, when looks pass the exposure.
    """
    if unit.history_closed_after is not None:
        return True
    if unit.arrived_at - unit.exposed_at <= _LIVE and now > unit.arrived_at:
        return True
    looked_to = max(head.horizons.values(), default=0)
    return head.advanced_at > unit.arrived_at and looked_to > unit.exposed_at


def add(unit: Unit, position: int, amount: float) -> None:
    unit.history = unit.history or {}
    count, total = unit.history.get(position, _NOTHING)
    unit.history[position] = count + (amount > 0), total + amount


def gather(layout: Layout, unit: Unit) -> None:
    """For a unit whose exposure has just got its time, or an earlier one."""
    unit.history = None
    for position, time, amount in islice((unit.timed or {}).values(), unit.history_closed_after):
        if layout.values[position].has_history and is_history(time, unit.exposed_at):
            add(unit, position, amount)


def columns(recipe: Recipe, unit: Unit) -> list[float]:
    """Someone with no history is a row of zeros, which the first column tells from little."""
    if not (unit.history and recipe.history):
        return [0.0] * recipe.history
    counts, totals = zip(*(unit.history.get(at, _NOTHING) for at in recipe.outcomes), strict=True)
    if recipe.binary:
        return [float(any(counts)), *map(log1p, counts)]
    # The cap is meant for one window, and the history may span several.
    (low, high), windows = recipe.cap, max(HISTORY_SPAN / (recipe.end - recipe.delay), 1)
    low, high = min(low, low * windows), max(high, high * windows)
    return [float(any(totals)), min(max(totals[0], low), high), *totals[1:]]
