"""Holds looks while one variant catches up with another whose values drift.

When variants are sent in turn, `sample_ratio` recovers before the last has caught up. A look would
then compare all of one variant's period with only the start of another's. Drift that is
too slight to wait for, or lumps that are too short, leave a bias that raises the boundary instead.
"""

from math import log, log1p
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from peekproof.design.rule import HealthLimits
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.units.outcomes import Outcomes

# A lump is not known for one until some way in, so the variants count as mixed only after this many
# values with no sign of one.
_MIXED_AFTER = 100
# A variant that is so many standard errors over its share is ahead, not just larger by chance.
_CLEAR_LEAD = 2.0


class Arrivals(Struct, array_like=True):
    """One variant's values of one metric, in their order of arrival."""

    n: int = 0
    first: float = 0.0
    sums: list[float] = []
    """Of x, x² and x times its place, where x is a value less the first."""
    corners: list[float] = []
    """The sum of x at the last two block ends. The k-th ends at (k × `drift_block`)² values."""
    silence: int = 0
    """The other variants' values since its latest, or since a `settle`."""
    holding: bool = False
    longest: int = 0
    """Its longest silence that chance does not explain."""
    lumpy_until: int = 0
    """The values over all variants up to which the latest such silence counts."""


class Lag(NamedTuple):
    """At each step: whether a look must wait, and how far it may be biased, in standard errors."""

    held: Bools
    bias: Floats | None


def lag_of(
    variants: list[Arrivals],
    shares: list[float],
    rows: Outcomes,
    settles: Ints,
    steps: int,
    limits: HealthLimits,
) -> Lag:
    """Looks wait where clear drift could bias them by more than `limits` tolerate."""
    arrived = np.bincount(rows.step, minlength=steps).cumsum()
    total, found = arrived + sum(arrivals.n for arrivals in variants), np.zeros(steps, bool)
    lumpy: Bools | bool = False
    trails = []
    for variant, (arrivals, share) in enumerate(zip(variants, shares, strict=True)):
        own = np.flatnonzero(rows.variant == variant)
        own_steps, latest = rows.step[own], np.full(steps, -arrivals.silence)
        for heard in (own_steps, settles):
            latest[heard] = arrived[heard]
        silence = arrived - np.maximum.accumulate(latest)
        drift = Drift(arrivals, rows.values[own, 0], limits.drift_block)
        holds = silent = silence * log1p(-min(share, 0.999)) < log(limits.silence_chance)
        if silent.any():
            size = drift.size(limits.clear_drift)[_count(own_steps, steps)]
            holds = silent & (_gap(silence, total, limits) * size > limits.tolerated_bias)
            found |= holds
        arrivals.silence, arrivals.holding = int(silence[-1]), bool(holds[-1])
        if limits.allows_for_lag and (arrivals.lumpy_until or silent.any()):
            lumpy = lumpy | _lately(arrivals, silent, total, settles)
        trails.append((arrivals, share, drift, own_steps, silence, silent))
    if lumpy is False:
        return Lag(found, None)
    bias = np.zeros(steps)
    for arrivals, share, drift, own_steps, silence, silent in trails:
        longest = np.maximum.accumulate(np.maximum(silence * silent, arrivals.longest))
        count = _count(own_steps, steps)
        surplus = arrivals.n - len(own_steps) + count - share * total
        lead = surplus / np.sqrt(np.maximum(total * share * (1 - share), 1))
        # Chance alone parts the counts by a standard error, so even ones may hide that much.
        gap = np.minimum(_gap(longest, total, limits), np.hypot(np.maximum(lead, 0), 1))
        own_bias = gap * drift.size(0)[count]
        holds = silent & (lead > _CLEAR_LEAD) & (own_bias > limits.tolerated_bias)
        found, bias = found | holds, np.maximum(bias, own_bias)
        arrivals.longest = int(longest[-1])
        arrivals.holding |= bool(holds[-1])
    return Lag(found, bias * lumpy)


def _lately(arrivals: Arrivals, silent: Bools, total: Ints, settles: Ints) -> Bools:
    """The steps that come soon after one at which it was `silent`, with no `settle` since."""
    news = silent.copy()
    news[settles] = True
    ends = np.append(arrivals.lumpy_until, ((total + _MIXED_AFTER) * silent)[news])
    until = ends[news.cumsum()]
    arrivals.lumpy_until = int(until[-1]) if until[-1] > total[-1] else 0
    return np.asarray(total < until)


def _gap(unmatched: Ints | int, total: Ints, limits: HealthLimits) -> Floats:
    """In standard errors of the split."""
    return np.minimum(unmatched / np.sqrt(np.maximum(total, 1)), limits.widest_gap)


def _count(own_steps: Ints, steps: int) -> Ints:
    return np.bincount(own_steps, minlength=steps).cumsum()


class Drift:
    """A variant's drift before each of some new values, and after the last. Moves it past them."""

    def __init__(self, arrivals: Arrivals, values: Floats, stride: int) -> None:
        self._stride = stride
        if not arrivals.n and len(values):
            arrivals.first = float(values[0])
        self._n = n = np.arange(arrivals.n, arrivals.n + len(values) + 1)
        x, terms = values - arrivals.first, np.empty((3, len(n)))
        terms[:, 0], terms[:, 1:] = arrivals.sums or 0, (x, x * x, x * n[1:])
        self._sums = terms.cumsum(axis=1)
        self._first_block, last_block = self._block(n[[0, -1]])
        ends = (stride * np.arange(self._first_block + 1, last_block + 1)) ** 2
        self._corners = np.append(arrivals.corners or [0.0, 0.0], self._sums[0, ends - arrivals.n])
        arrivals.n, arrivals.sums = int(n[-1]), self._sums[:, -1].tolist()
        arrivals.corners = self._corners[-2:].tolist()

    @np.errstate(all="ignore")
    def size(self, clear: float) -> Floats:
        """How far the latest values lie from the mean, in standard deviations; 0 if they lie
        within `clear` standard errors.

        A trend line finds a slow change best. The last blocks' own mean finds any other.
        """
        n, (total, squares, weighted), block = self._n, self._sums, self._block(self._n)
        mean = total / n
        sd = np.sqrt(squares / n - mean * mean)
        recent = n - (self._stride * np.maximum(block - 1, 0)) ** 2
        recent_mean = (total - self._corners[block - self._first_block]) / recent
        readings = (
            (6 * (weighted / n - mean * (n + 1) / 2) / n, np.sqrt(3 / n)),
            (recent_mean - mean, np.sqrt(1 / recent - 1 / n)),
        )
        sizes = [np.where(abs(d) > clear * sd * se, abs(d) / sd, 0) for d, se in readings]
        return np.maximum(*sizes)

    def _block(self, n: Ints) -> Ints:
        return np.sqrt(n).astype(np.int64) // self._stride
