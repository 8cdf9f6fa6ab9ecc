"""Tells a variant that is merely behind from one that is being lost.

Workers that send each variant's events in lumps leave the counts uneven between lumps. Random
assignment never gives a long run of one variant, so such runs measure how much may be on its way.
"""

from math import log

import numpy as np
from msgspec import Struct

from peekproof.stats.arrays import Ints
from peekproof.timing import HOUR

NO_VARIANT = -1
"""Ends a run, and begins none."""

_UNLIKELY = log(1e-9)
# Several workers may each hold a lump.
_LUMPS_ON_THE_WAY = 4
LONGEST_LUMP = HOUR
"""A run that outlasts both this and the `grace` is no lump: the other variants are missing."""


class Lumps(Struct, array_like=True):
    """The runs of one variant in a stream of units."""

    variant: int = NO_VARIANT
    length: int = 0
    began_at: int = 0
    behind: int = 0
    """How far the present run's first time was behind the `newest` before it."""
    newest: int = 0
    longest: int = 0
    """Of the lumps that have ended."""
    delay: int = 0
    """The furthest that any lump was behind."""
    last_at: int = 0
    overran: bool = False
    """Whether a run has proved too long for a lump. One late event must not excuse the next."""

    def add(
        self, variants: Ints, at: Ints, times: Ints, shares: list[float], lasting: float
    ) -> None:
        """Takes each unit's variant, when it arrived, and its own time or 0. A run that took over
        `lasting` to arrive tells nothing of later ones."""
        if not len(variants):
            return
        starts = np.flatnonzero(np.diff(variants, prepend=self.variant))
        newest = np.maximum.accumulate(np.append(self.newest, times))
        lengths = np.diff(starts, prepend=-self.length, append=len(variants))
        behind = np.append(self.behind, (newest[starts] - times[starts]) * (times[starts] != 0))
        lumps = (
            lengths * np.log([*shares, 1])[np.append(self.variant, variants[starts])] < _UNLIKELY
        )
        took = np.append(self.last_at, at)[starts] - np.append(self.began_at, at[starts])[:-1]
        ended = lumps[:-1] & (took <= lasting)
        self.overran |= bool((lumps[:-1] & ~ended).any())
        self.longest = int(lengths[:-1].max(where=ended, initial=self.longest))
        self.delay = int(behind.max(where=lumps, initial=self.delay))
        self.variant, self.length = int(variants[-1]), int(lengths[-1])
        self.behind, self.newest = int(behind[-1]), int(newest[-1])
        self.began_at = int(at[starts[-1]]) if len(starts) else self.began_at
        self.last_at = int(at[-1])

    def on_the_way(self, shares: list[float], now: int, lasting: int) -> int:
        """How many of a variant's units may yet come, that others' lumps have passed."""
        young = now - self.began_at <= lasting and not self.overran
        lumpy = young and self.length * log([*shares, 1][self.variant]) < _UNLIKELY
        longest = max(self.longest, self.length * lumpy)
        return round(_LUMPS_ON_THE_WAY * longest * max(shares) / min(shares))
