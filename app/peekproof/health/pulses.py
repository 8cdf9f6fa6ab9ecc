"""When each variant's windowed values happened, and the stretches in which one had none."""

from math import log
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy.special import gammaln

from peekproof.health.periods import Periods
from peekproof.stats.arrays import Floats, Ints
from peekproof.timing import DAY, HOUR
from peekproof.units.effects import PROMPTLY, Beat

# More than there can be in one span, so that widening ends.
_MOST_CELLS = Beat.HOUR
# A variant may have this many quiet stretches, and each is tested.
_STRETCHES = 1000
# So many of a like length are its way, as when it sends a mail each morning.
_A_HABIT = 3


class Gap(NamedTuple):
    start: int
    """0 if it had no value before."""
    end: int | None
    """None while it lasts."""
    others: int
    """The other variants' units that had their first value in it."""


class Pulse(NamedTuple):
    """One value's counts: a row for each span of time that has any, and a column a variant."""

    starts: Ints
    ends: Ints
    firsts: Ints
    """The units that had their first value."""
    prompt: Ints
    """Those of them that had it `PROMPTLY`."""
    repeats: Ints
    zeros: Ints

    def gap(self, variant: int, periods: Periods, horizon: int, alpha: float) -> Gap | None:
        """The first stretch in which it had none, though its exposures and the others' values both
        predict many. A 0 in a stretch says that there really were none."""
        alive = np.flatnonzero(self.firsts[:, variant] + self.repeats[:, variant])
        if not len(alive) or self.starts[-1] - self.starts[0] < DAY:
            return None
        # A stretch is the rows after `before`, up to `last`. The first precedes all of its values.
        before, last = np.append(-1, alive), np.append(alive, len(self.ends)) - 1
        zeros, everyone = _running(self.zeros[:, variant]), _running(self.firsts.sum(axis=1))
        level = log(alpha / _STRETCHES)
        chances = np.append(
            self._chance_of_late_start(variant, int(alive[0]), periods, horizon),
            self._chances_of_stops(variant, alive, last[1:], periods, horizon, level),
        )
        missed = everyone[last] - everyone[before]
        usual = np.sort(missed)[-_A_HABIT] if len(missed) >= _A_HABIT else 0
        proven = (chances <= level) & (zeros[last] == zeros[before]) & (missed > 2 * usual)
        if not proven.any():
            return None
        first, final = before[proven][0], last[proven][0]
        return Gap(
            int(self.ends[first]) if first >= 0 else 0,
            int(self.starts[final + 1]) if final + 1 < len(self.ends) else None,
            int(missed[proven][0]),
        )

    def _chances_of_stops(
        self, variant: int, before: Ints, last: Ints, periods: Periods, horizon: int, level: float
    ) -> Floats:
        """The log of the chance that all of its first values so far would precede each stretch."""
        last = np.minimum(last, self.ends.searchsorted(horizon, side="right") - 1).clip(before)
        everyone, own = self.firsts.sum(axis=1).cumsum(), self.firsts[:, variant].cumsum()[before]
        chances = _log_draws(everyone[before], own) - _log_draws(everyone[last], own)
        if chances.min() <= level:
            then, since = (periods.exposed_by(self.ends[at])[:, variant] for at in (before, last))
            chances = np.maximum(chances, own * np.log(then.clip(1) / since.clip(1)))
        return chances

    def _chance_of_late_start(
        self, variant: int, row: int, periods: Periods, horizon: int
    ) -> float:
        """As above, that they would all follow it. It goes by prompt values alone, since the
        variant's may merely take days."""
        own, began = self.prompt[:, variant].sum(), int(self.starts[row])
        missed, everyone = self.prompt[:row].sum(), self.prompt.sum()
        if not (own and missed) or began - PROMPTLY <= self.starts[0]:
            return 0.0
        then, now = periods.exposed_by(np.array([began - PROMPTLY, self.ends[-1]]))
        # For a day its own are too few to tell, so it is taken to be like the others.
        if horizon < began + DAY:
            return float(missed * np.log1p(-then[variant] / (then.sum() + 1)))
        return max(
            float(_log_draws(everyone - missed, own) - _log_draws(everyone, own)),
            float(own * np.log1p(-then[variant] / (now[variant] + 1))),
        )


def _running(counts: Ints) -> Ints:
    """Row -1 gives 0."""
    return np.append(counts.cumsum(), 0)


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
        cells, counts = np.append(known, beats), np.append(counts, np.ones(len(beats), np.int64))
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
        own = cells % Beat.HOUR // Beat.VALUE == position
        hours, row = np.unique(cells[own] // Beat.HOUR, return_inverse=True)
        kind, variant = np.divmod(cells[own] % Beat.VALUE, Beat.PROMPT)
        table = np.zeros((4, len(hours), variants), np.int64)
        table[kind, row, variant] = counts[own]
        table[0] += table[1]
        return Pulse(hours * HOUR, (hours + self.hours) * HOUR, *table)
