"""Up to which time a windowed metric's values can be taken to have arrived: its horizon.

The clock alone cannot say: an export may come nightly, a pipeline may be down, and the clock may be
wrong. So the horizon follows the latest value that had arrived `grace` ago, in every variant. Each
move is logged, so these rules can change without changing what a log means.
"""

from peekproof.timing import CLOCK_SKEW, DAY, HOUR, SECOND
from peekproof.units.layout import Layout, Recipe
from peekproof.units.records import Head

# A metric may be rare, or the test over. After a silence this long, or a window, the clock leads.
_PATIENCE = 2 * DAY
# But a feed is down, not quiet, if this many of its values should have come.
_MISSED_VALUES = 10
_SHORTEST_PAUSE, _LONGEST_PAUSE = SECOND // 2, 900 * SECOND
_SIGHTINGS_A_GRACE = 4
# A variant whose values lag may be thin or dead. It gets so many more of `grace`, or of hours.
_MORE_FOR_A_VARIANT = 5

Sightings = list[tuple[int, dict[int, int]]]


def note_value(head: Head, position: int, time: int, now: int, counts: bool = True) -> None:
    """Only what `counts` tells how many values a silence has missed."""
    head.values_heard[position] = head.values_heard.get(position, 0) + counts
    if time > head.latest_values.get(position, (0, 0))[0]:
        head.latest_values[position] = (time if time < now else now), now


def due_horizons(layout: Layout, head: Head, now: int) -> dict[int, int]:
    """Notes how far the values have come. Returns the metrics whose horizons can move, and where.

    A time is believed only once it was seen `grace` ago, which a short jump of the clock never is.
    """
    even, uneven = (
        [sighting for sighting in own if sighting[0] <= now]
        for own in (head.sightings, head.uneven_sightings)
    )
    if not even or (now - even[-1][0]) * _SIGHTINGS_A_GRACE >= layout.grace:
        by_all, by_any = (
            {at: _seen(layout.recipes[at], head, layout.grace, now, each) for at in layout.windowed}
            for each in (True, False)
        )
        head.sighted_at = now
        if _news(by_all, head, now):
            even.append((now, by_all))
        if by_any not in (by_all, uneven and uneven[-1][1]) and _news(by_any, head, now):
            uneven.append((now, by_any))
    seen, head.sightings = _seen_by(even, now - layout.grace)
    longest = layout.grace + _MORE_FOR_A_VARIANT * min(layout.grace, HOUR)
    overdue, head.uneven_sightings = _seen_by(uneven, now - longest)
    moves = _news(seen | {at: max(to, seen.get(at, 0)) for at, to in overdue.items()}, head, now)
    for at, to in moves.items():
        stride = to - max(head.horizons.get(at, 0), head.started_at or to)
        head.strides[at] = max(stride, head.strides.get(at, 0))
    return moves


def _seen_by(sightings: Sightings, time: int) -> tuple[dict[int, int], Sightings]:
    """The latest up to that time, and those after it."""
    believed = [seen for at, seen in sightings if at <= time]
    return believed[-1] if believed else {}, sightings[len(believed) :]


def next_sighting(layout: Layout, head: Head, now: int) -> int | None:
    """None once every window has ended, and every event has been looked at."""
    if head.last_event_at is None or all(
        now + CLOCK_SKEW
        >= head.horizons.get(at, 0)
        >= head.last_exposed_at + layout.recipes[at].end
        and head.advanced_at >= head.last_event_at
        for at in layout.windowed
    ):
        return None
    # With no news, nothing changes until the end of a cohort's time.
    quiet = not head.sightings and head.sighted_at >= head.last_event_at + layout.grace
    width = min(layout.recipes[at].width for at in layout.windowed)
    pause = max(layout.grace, width * quiet) // _SIGHTINGS_A_GRACE
    return now + min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def is_behind(layout: Layout, head: Head, first_exposed: int, now: int) -> bool:
    """Whether looks have further to go than live data would leave them, as after a backfill."""
    for at in layout.windowed:
        recipe = layout.recipes[at]
        looked = max(head.horizons.get(at, 0), first_exposed + recipe.end)
        if _seen(recipe, head, layout.grace, now) - looked > 2 * layout.grace + recipe.width:
            return True
    return False


def silent_since(layout: Layout, position: int, head: Head) -> int | None:
    """The time of a feed's latest value, if one of the metric's feeds seems to be down.

    One that comes in lumps, as a nightly export does, is not down until a lump is well overdue.
    """
    recipe = layout.recipes[position]
    overdue = head.last_exposed_at - min(2 * head.strides.get(position, 0), _PATIENCE)
    silences = (_silent_since(feed, recipe, head) for feed in recipe.accrual.feeds)
    return min((since for since in silences if since and since < overdue), default=None)


def _silent_since(feed: list[int], recipe: Recipe, head: Head) -> int | None:
    """Exposures have gone on for long without a value. The clock would turn those into zeros."""
    latest = max(head.latest_values.get(at, (0, 0))[0] for at in feed)
    heard = max(head.values_heard.get(at, 0) for at in feed)
    silence, before = head.last_exposed_at - latest, latest - (head.started_at or 0)
    missed = heard * min(silence / max(before, recipe.width), 1)
    return latest if missed >= _MISSED_VALUES and 2 * silence > min(recipe.end, _PATIENCE) else None


def _news(seen: dict[int, int], head: Head, now: int) -> dict[int, int]:
    """Only a clock that was wrong can have left a horizon in the future."""
    return {
        at: to for at, to in seen.items() if not to <= head.horizons.get(at, 0) <= now + CLOCK_SKEW
    }


def _seen(recipe: Recipe, head: Head, grace: int, now: int, by_all: bool = False) -> int:
    """As far as the slowest of its feeds has come: in every variant, if `by_all`."""
    reached = (_reached(feed, recipe, head, grace, now, by_all) for feed in recipe.accrual.feeds)
    return min(*reached, now) // recipe.width * recipe.width


def _reached(
    feed: list[int], recipe: Recipe, head: Head, grace: int, now: int, by_all: bool
) -> int:
    latest, arrived_at = max(head.latest_values.get(at, (0, 0)) for at in feed)
    if by_all:
        known = (head.variants_reached[at] for at in feed if at in head.variants_reached)
        cohorts = {max(own) // recipe.width for own in zip(*known, strict=True)}
        if len(cohorts) > 1:
            latest = min(latest, min(cohorts) * recipe.width)
    # While values are moving on, as in a long backfill, they alone say how far they have come.
    if not 0 <= now - arrived_at < grace and _silent_since(feed, recipe, head) is None:
        latest = max(latest, now - min(recipe.end, _PATIENCE))
    return latest
