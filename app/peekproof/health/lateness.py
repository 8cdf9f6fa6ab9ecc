"""Tells a variant whose exposures keep coming, but behind the others', from one that is lost."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from peekproof.stats.arrays import Ints

# A variant is judged by so many of its latest exposures, so that a few late phones decide nothing.
_LATEST = 32
# One that gets so many times less than its share of the arrivals has stopped.
_TRICKLE = 10


class Behind(NamedTuple):
    lags: Ints
    """How much later each variant's exposures come than the promptest variant's."""
    spread: int
    """How far out of order those of a lagging variant come."""


class Lateness(Struct, array_like=True):
    arrivals: int = 0
    newest: int = 0
    latest: list[list[int]] = []
    """For each variant, two numbers an exposure: its place among the arrivals, and how far its
    time was behind the newest."""

    def add(self, variants: Ints, times: Ints, width: int) -> None:
        newest = np.maximum.accumulate(times).clip(self.newest)
        self.latest = self.latest or [[] for _ in range(width)]
        for variant in range(width):
            if len(own := np.flatnonzero(variants == variant)[-_LATEST:]):
                new = np.column_stack([self.arrivals + own, newest[own] - times[own]])
                self.latest[variant] = (self.latest[variant] + new.ravel().tolist())[-2 * _LATEST :]
        self.arrivals, self.newest = self.arrivals + len(times), int(newest[-1])

    def behind(self, shares: list[float], complete: bool) -> Behind:
        """By quartiles, so that a file in random order shows no lag.

        Once sending is `complete`, a variant that came last and alone was only sent in its turn.
        """
        lags, spread, quartiles = np.zeros(len(shares), np.int64), 0, {}
        for variant, own in enumerate(self.latest):
            quarter = (count := len(ordered := sorted(own[1::2]))) // 4
            span = self.arrivals - own[0] if quarter else np.inf
            if count * complete < span <= _TRICKLE * count / shares[variant]:
                quartiles[variant] = ordered[quarter], ordered[-1 - quarter]
        promptest = min((late for _, late in quartiles.values()), default=0)
        for variant, (early, late) in quartiles.items():
            if early > promptest:
                lags[variant], spread = early - promptest, max(spread, 2 * (late - early))
        return Behind(lags, spread)
