"""Tells a variant whose exposures keep coming, but behind the others', from one that is lost.

What is in flight is the traffic times the mean delay (Little's law), however the delays vary.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from peekproof.stats.arrays import Ints

# A variant is judged by so many of its latest exposures, and has not begun until it has a few.
_LATEST, _FEW = 128, 4
# One that gets so many times less than its share of the arrivals has stopped.
_TRICKLE = 10
# In standard errors, so that neither a few late phones nor a file in random order show a lag.
_SURE = 4


class Behind(NamedTuple):
    lags: Ints
    """How much later each variant's exposures come than the promptest variant's, on average."""
    spread: int
    """How far out of order those of a lagging variant come."""


class Lateness(Struct, array_like=True):
    arrivals: int = 0
    first: int = 0
    newest: int = 0
    latest: list[bytes] = []
    """For each variant, two numbers an exposure: its place among the arrivals, and how far its
    time was behind the newest."""

    def add(self, variants: Ints, times: Ints, width: int) -> None:
        newest = np.maximum.accumulate(times).clip(self.newest)
        self.latest, self.first = self.latest or [b""] * width, self.first or int(times[0])
        for variant in range(width):
            if len(own := np.flatnonzero(variants == variant)[-_LATEST:]):
                new = np.column_stack([self.arrivals + own, newest[own] - times[own]])
                self.latest[variant] = np.vstack([self._of(variant), new])[-_LATEST:].tobytes()
        self.arrivals, self.newest = self.arrivals + len(times), int(newest[-1])

    def behind(self, shares: list[float], patience: int, complete: bool) -> Behind:
        """A variant that has not begun may be behind for the `patience`.

        Once sending is `complete`, one that came last and alone was only sent in its turn.
        """
        lags, spread, coming = np.zeros(len(shares), np.int64), 0, {}
        for variant in range(len(self.latest)):
            places, delays = self._of(variant).T
            if (count := len(places)) < _FEW:
                age = self.newest - self.first
                lags[variant] = age * (age <= patience and not complete)
            elif count * complete < self.arrivals - places[0] <= _TRICKLE * count / shares[variant]:
                coming[variant] = delays.mean(), delays.var() / count, delays
        promptest, noise = min((own[:2] for own in coming.values()), default=(0, 0))
        for variant, (mean, variance, delays) in coming.items():
            if mean - promptest > _SURE * (variance + noise) ** 0.5:
                lags[variant] = mean - promptest
                spread = max(spread, int(np.quantile(delays, 0.95) - delays.min()))
        return Behind(lags, spread)

    def _of(self, variant: int) -> Ints:
        return np.frombuffer(self.latest[variant], np.int64).reshape(-1, 2)
