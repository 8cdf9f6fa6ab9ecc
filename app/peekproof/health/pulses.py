"""When each variant's windowed values happened, and the stretches in which one had none."""

from collections.abc import Iterator
from math import log
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy.special import gammaln

from peekproof.health.periods import PERIOD, Periods
from peekproof.stats.arrays import Floats, Ints
from peekproof.timing import DAY, HOUR
from peekproof.units.effects import Beat

# More than there can be in one span, so that widening ends.
_MOST_CELLS = Beat.HOUR
# A variant may have this many quiet stretches, and each is tested.
_STRETCHES = 1000
_RHYTHMS = (-7 * DAY, -DAY, DAY, 7 * DAY)
# The same hours must be quiet on so many days.
_DAYS = 3


class Hours(NamedTuple):
    first: int
    until: int
    """Of the day, in UTC."""
    since: int
    """The start of the first day's."""


class Gap(NamedTuple):
    start: int
    """0 if it had no value before."""
    end: int | None
    """None while it lasts."""
    others: int
    """The other variants' units that had their first value in it."""
    vouched: bool
    """Whether a 0 in it says that there really were none."""


class Pulse(NamedTuple):
    """One value's counts: a row for each span of time that has any, and a column a variant."""

    starts: Ints
    span: int
    firsts: Ints
    """The units that had their first value."""
    repeats: Ints
    zeros: Ints
    blanks: Ints
    """The zeros that came with an exposure."""
    ages: Ints
    by_age: Ints
    """`firsts` again, with a row for each of the `ages`."""

    def gaps(self, variant: int, periods: Periods, horizon: int, alpha: float) -> Iterator[Gap]:
        """The stretches in which it had none, though the others' values and its own units both
        predict many. One that is vouched for counts only while it lasts."""
        alive = np.flatnonzero(self.firsts[:, variant] + self.repeats[:, variant])
        if not len(alive) or self.starts[-1] - self.starts[0] < DAY:
            return
        # A stretch is the rows after `before`, up to `last`. The first precedes all of its values.
        before, last = np.append(-1, alive), np.append(alive, len(self.starts)) - 1
        starts = np.append(0, self.starts[alive] + self.span).tolist()
        ends: list[int | None] = [*self.starts[alive].tolist(), None]
        zeros, everyone = _running(self._vouching(variant)), _running(self.firsts.sum(axis=1))
        level = log(alpha / _STRETCHES)
        unlike = self._chances_beside_others(variant, before, last, periods, horizon) <= level
        soonest = int(self.ages[(self.by_age[:, variant] > 0).argmax()])
        vouched = zeros[last] > zeros[before]
        unlike[:-1] &= ~vouched[:-1]
        for at in np.flatnonzero(unlike):
            start, end = starts[at] or self.starts[0] + soonest, min(ends[at] or horizon, horizon)
            # For a day after a late start, its own are too few to tell by.
            fresh = not at and horizon < end + DAY and soonest < PERIOD
            chance = (
                level if fresh else self._chance_by_ages(variant, starts[at], end, periods, horizon)
            )
            if chance <= level and not self._recurs(variant, start, end):
                others = int(everyone[last[at]] - everyone[before[at]])
                yield Gap(starts[at], ends[at], others, bool(vouched[at]))

    def quiet_hours(
        self, variant: int, periods: Periods, horizon: int, alpha: float
    ) -> Hours | None:
        """The hours of the day in which it had none on several days in a row, by the same tests."""
        rows = self.starts.searchsorted(horizon - self.span, side="right")
        own, everyone = self.firsts[:rows, variant], self.firsts[:rows].sum(axis=1)
        if not own.any() or not (missed := everyone[own == 0].sum()):
            return None
        # Busy variants have too few empty spans to be worth a search.
        each = log(1 - own.sum() / everyone.sum())
        if missed * each > log(alpha / _STRETCHES):
            return None
        dates = self.starts[:rows] // DAY
        # A stretch can begin on the day before any value. Longer lulls change no run.
        days = np.unique([dates - 1, dates])
        cells = days.searchsorted(dates) * 24 + self.starts[:rows] % DAY // HOUR
        alive = _stretches(cells, own + self.repeats[:rows, variant], len(days)) > 0
        others = _stretches(cells, everyone, len(days)).cumsum(axis=0)
        runs = others - np.maximum.accumulate(others * alive)
        last, first, length = np.unravel_index(runs.argmax(), runs.shape)
        level = log(alpha / runs.size)
        if runs.max() * each > level:
            return None
        since = np.flatnonzero(alive[:last, first, length]).max(initial=-1) + 1
        starts = days[since : last + 1] * DAY + first * HOUR
        ends = np.minimum(starts + (length + 1) * HOUR, horizon)
        zeros, edges = _running(self._vouching(variant)), self.starts.searchsorted([starts, ends])
        quiet = (np.diff(_running(everyone)[edges.clip(max=rows) - 1], axis=0) > 0).sum()
        if quiet < _DAYS or np.diff(zeros[edges - 1], axis=0).any():
            return None
        chance = sum(
            self._chance_by_ages(variant, start, end, periods, horizon)
            for start, end in zip(starts, ends, strict=True)
        )
        hours = Hours(int(first), int(first + length + 1) % 24, int(starts[0]))
        return hours if chance <= level else None

    def _vouching(self, variant: int) -> Ints:
        """An exposure's own 0 says nothing of values that come later, by another feed."""
        own = self.by_age[:, variant]
        with_exposure = 2 * own[self.ages < 0].sum() > own.sum()
        zeros: Ints = self.zeros[:, variant] + with_exposure * self.blanks[:, variant]
        return zeros

    def _chances_beside_others(
        self, variant: int, before: Ints, last: Ints, periods: Periods, horizon: int
    ) -> Floats:
        """The log of the chance that none of the first values so far in each stretch is its own."""
        passed = self.starts.searchsorted(horizon - self.span, side="right") - 1
        everyone, own = _running(self.firsts.sum(axis=1)), _running(self.firsts[:, variant])[before]
        until = np.minimum(last, passed).clip(before)
        chances = _log_draws(everyone[before], own) - _log_draws(everyone[until], own)
        if missed := everyone[last[0]]:
            (exposed,) = periods.exposed_by(self.starts[last[:1] + 1])
            chances[0] = missed * np.log1p(-exposed[variant] / (exposed.sum() + 1))
        return chances

    def _chance_by_ages(
        self, variant: int, start: int, end: int, periods: Periods, horizon: int
    ) -> float:
        """The same, if each of its values had come as soon after any of its exposures."""
        since, until = start - self.ages, end - self.ages - self.span
        # Traffic may have paused within a period. Others show that at once, but not days later.
        slow = self.ages >= PERIOD
        since, until = since + slow * (-since % PERIOD), until - slow * (until % PERIOD)
        now = max(horizon, self.starts[-1] + self.span) - self.ages
        first, final, everyone = (periods.exposed_by(at)[:, variant] for at in (since, until, now))
        return float(self.by_age[:, variant] @ np.log1p(-(final - first).clip(0) / (everyone + 1)))

    def _recurs(self, variant: int, start: int, end: int) -> bool:
        """Whether it is as quiet a day or a week apart, as when it sends a mail each morning."""
        start, end = start + (end - start) // 8, end - (end - start) // 8
        shifts = [0, *(shift for shift in _RHYTHMS if abs(shift) >= end - start)]
        rows = self.starts.searchsorted(np.add.outer([start, end], shifts)) - 1
        own, everyone = self.firsts[:, variant], self.firsts.sum(axis=1)
        its, theirs = (np.diff(_running(counts)[rows], axis=0)[0] for counts in (own, everyone))
        quiet = 4 * its * everyone.sum() < theirs * own.sum()
        return bool((quiet & (4 * theirs > theirs[0]))[1:].any())


def _running(counts: Ints) -> Ints:
    """Row -1 gives 0."""
    return np.append(counts.cumsum(), 0)


def _stretches(cells: Ints, counts: Ints, days: int) -> Floats:
    """Hourly counts added up by day, first hour, and hours that follow it."""
    running = np.bincount(cells + 1, counts, (days + 1) * 24).cumsum()
    first = np.arange(days * 24).reshape(days, 24, 1)
    sums: Floats = running[first + np.arange(1, 24)] - running[first]
    return sums


def _log_draws(among: Ints, drawn: Ints) -> Floats:
    ways: Floats = gammaln(among + 1) - gammaln(among - drawn + 1)
    return ways


class Pulses(Struct, array_like=True):
    """Counts of `Effects.beats`. They depend on neither order nor batching."""

    hours: int = 1
    """The span that each is counted in, which doubles to keep them few."""
    cells: bytes = b""
    horizons: dict[int, int] = {}

    def add(self, beats: list[int]) -> None:
        known, counts = np.frombuffer(self.cells, np.int64).reshape(2, -1)
        new, times = np.unique(np.fromiter(beats, np.int64, len(beats)), return_counts=True)
        cells, counts = np.append(known, new), np.append(counts, times)
        while True:
            hour, place = np.divmod(cells, Beat.HOUR)
            cells = (hour - hour % self.hours) * Beat.HOUR + place
            cells, cell = np.unique(cells, return_inverse=True)
            counts = np.bincount(cell, counts).astype(np.int64)
            if len(cells) <= _MOST_CELLS:
                break
            self.hours *= 2
        self.cells = cells.tobytes() + counts.tobytes()

    def of(self, position: int, variants: int) -> Pulse:
        cells, counts = np.frombuffer(self.cells, np.int64).reshape(2, -1)
        own, span = cells % Beat.HOUR // Beat.VALUE == position, self.hours * HOUR
        aged = cells % Beat.VALUE >= Beat.AGE
        starts, by_time = _tables(cells[own & ~aged], counts[own & ~aged], variants)
        ages, by_age = _tables(cells[own & aged], counts[own & aged], variants)
        firsts, repeats, zeros, blanks, _ = by_time
        return Pulse(starts, span, firsts, repeats, zeros, blanks, ages, by_age[-1])


def _tables(cells: Ints, counts: Ints, variants: int) -> tuple[Ints, Ints]:
    """The times that have any, and the counts by kind, time and variant."""
    hours, row = np.unique(cells // Beat.HOUR, return_inverse=True)
    kind, variant = np.divmod(cells % Beat.VALUE, Beat.REPEAT)
    tables = np.zeros((Beat.VALUE // Beat.REPEAT, len(hours), variants), np.int64)
    tables[kind, row, variant] = counts
    return hours * HOUR, tables
