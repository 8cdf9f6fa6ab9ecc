"""When a comparison is looked at, and how high its boundary stands at each look."""

from typing import NamedTuple

import numpy as np

from peekproof.design.rule import Rule
from peekproof.looks.feed import Feed
from peekproof.looks.state import Schedule
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.stats.boundary import Boundary, Look


class Timetable(NamedTuple):
    """The permitted steps of one run, as one treatment on one metric meets them."""

    steps: Ints
    fraction: Floats
    scheduled: dict[int, Look]
    """The scheduled looks, by their position in `steps`."""
    over_from: int
    """The first position that is past the final look."""
    before: Schedule
    held: Bools
    """Where `min_duration` or a silence lets a look declare nothing but harm."""
    lifts: bool
    """Whether its one step may have ended that wait."""
    bias: Floats | None
    """As `Feed.bias`."""

    def look(self, position: int, se: float) -> Look:
        """The look at a position before the final look, or at it."""
        if position in self.scheduled:
            return self.scheduled[position]._replace(se=se)
        watched = float(self.fraction[position - 1]) if position else self.before.watched
        return Look(float(self.fraction[position]), se, watched)

    def critical(self, boundary: Boundary, positions: Ints, fraction: Floats, se: Floats) -> Floats:
        """The critical z at rising `positions`, which include the scheduled ones."""
        critical = np.empty(len(positions))
        over = int(positions.searchsorted(self.over_from))
        # Past the plan, only the reserve holds at every moment, even while the final look waits.
        late = self.fraction[positions] >= 1
        late[over:] = True
        for part, bound in ((~late, boundary.watch), (late, boundary.after)):
            if part.any():
                critical[part] = bound(fraction[part], se[part])
        for position in self.scheduled:
            index = positions.searchsorted(position)
            critical[index] = boundary.scheduled(self.look(position, float(se[index])))
        return critical if self.bias is None else critical + self.bias[positions]


def due_fraction(
    rule: Rule, schedule: Schedule, fraction: Floats, short: Bools, lifted: bool
) -> Floats:
    """The fraction for the schedule, which stops before the final look while the span is `short`,
    or the treatment silent.

    Lifting the wait does not bring that look, since someone who saw the data chose the moment.
    """
    waits = (short & (not (rule.blind and lifted))) | schedule.silent
    if not waits.any():
        return fraction
    return np.where(waits, np.minimum(fraction, (0, *rule.looks)[-2]), fraction)


def timetable(
    rule: Rule, schedule: Schedule, steps: Ints, fraction: Floats, short: Bools, feed: Feed
) -> Timetable:
    """Find the scheduled looks that fall due at `steps`, and move `schedule` past them."""
    before = Schedule(schedule.taken, schedule.watched)
    scheduled: dict[int, Look] = {}
    position, reached = -1, due_fraction(rule, schedule, fraction, short, feed.lifted)
    while (due := rule.next_look(schedule.taken)) is not None:
        if not len(steps) or reached.max() < due:
            position = len(steps)
            break
        position = int((reached >= due).argmax())
        if rule.continuous and position:
            schedule.watched = max(schedule.watched, float(fraction[:position].max()))
        look = scheduled[position] = Look(
            float(reached[position]), watched=schedule.watched, taken=schedule.taken
        )
        schedule.taken, schedule.watched = (*schedule.taken, look.fraction), look.fraction
    if rule.continuous and len(steps):
        schedule.watched = max(schedule.watched, float(fraction.max()))
    held = (short & (not feed.lifted)) | schedule.silent
    lifts = feed.lifted and feed.ending and len(steps) > 0
    fraction = fraction if rule.continuous else reached
    bias = None if feed.bias is None else feed.bias[steps]
    return Timetable(steps, fraction, scheduled, position + 1, before, held, lifts, bias)


def latest_again(rule: Rule, schedule: Schedule, table: Timetable) -> Timetable | None:
    """Lifting the wait adds no look to a fixed schedule. It lets the latest declare all it saw."""
    if rule.continuous or table.scheduled or not table.lifts:
        return None
    *earlier, latest = schedule.taken
    look = Look(latest, taken=tuple(earlier))
    return table._replace(fraction=np.array([latest]), scheduled={0: look})
