"""Values counted in buckets that are at most 1% wide, from which any quantile can be read.

As in DDSketch (Masson, Rim and Lee 2019), the buckets are fixed, so counts can be merged and taken
back, and their number is bounded. Here the edges are round decimals, and each is a bucket of its
own. So zeros, whole numbers up to 200 and round timeouts stay exact, and stay ties. Other values
are taken to lie evenly between their two edges, as far as the buckets beside them bear that out.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from peekproof.stats.arrays import Bools, Floats, Ints

_MANTISSAS = (*range(100, 200), *range(200, 500, 2), *range(500, 1000, 5))
_DECADES = 50
# A key holds a sample, a bucket and a cohort, in that order.
BUCKET_BITS, _COHORT_BITS = 18, 24
# A tally is one unit's values: for each of its buckets in order, bucket × this + count.
TALLIED = 2**24
# Chance makes a bucket's count differ from its neighbour's by up to so many standard errors.
_CHANCE_Z = 2
# A heap spreads over so many buckets each way, and holds this share of the values from near it on.
_HEAP, _NEAR, _HEAPED = 2, 10, 0.8


@cache
def _edge_list() -> list[float]:
    sizes = [float(f"{m}e{power - 2}") for power in range(-_DECADES, _DECADES) for m in _MANTISSAS]
    sizes.append(float(f"1e{_DECADES}"))
    return [*(-size for size in reversed(sizes)), 0.0, *sizes]


@cache
def edges() -> Floats:
    """Bucket 2i is edge i itself, and bucket 2i + 1 lies between it and the next."""
    return np.array(_edge_list())


def buckets_of(values: Floats) -> Ints:
    at = edges().searchsorted(values)
    return np.asarray(2 * at - (edges().take(at, mode="clip") != values))


def add_to_tally(tally: list[float], value: float) -> None:
    known = _edge_list()
    edge = bisect_left(known, value)
    empty = (2 * edge - (known[edge] != value)) * TALLIED
    at = bisect_left(tally, empty)
    if at < len(tally) and tally[at] < empty + TALLIED:
        tally[at] += 1
    else:
        tally.insert(at, empty + 1.0)


def cluster_sums(tallies: Floats, unit: Ints) -> Floats:
    """For each entry of some units' tallies: its bucket, and what it adds to a `Sketch`'s sums."""
    buckets, counts = np.divmod(tallies.astype(np.int64), TALLIED)
    sizes = np.bincount(unit, counts)
    through = counts.cumsum() - (sizes.cumsum() - sizes)[unit]
    return np.column_stack([buckets, counts, counts * (2 * through - counts), counts * sizes[unit]])


def summed(keys: Ints, sums: Floats) -> tuple[Ints, Floats]:
    """Each key once, in order, with its columns added up. One whose count is 0 is left out."""
    # A stable sort merges runs that are already in order, so old keys cost little.
    order = keys.argsort(kind="stable")
    keys = keys[order]
    firsts = np.flatnonzero(_starts(keys))
    sums = np.add.reduceat(sums.take(order, axis=1), firsts, axis=1)
    kept = np.flatnonzero(sums[0])
    return keys[firsts[kept]], sums.take(kept, axis=1)


@dataclass(frozen=True, slots=True)
class Sketch:
    """Several samples, each by cohort. Only the buckets that hold something take room.

    Say that a unit has n values, c of them up to some bucket. The sums through that bucket are Σc
    and, where units may have several values, Σc² and Σcn. They are whole numbers, so they are the
    same in whatever order they were added.
    """

    keys: Ints
    sums: Floats

    @classmethod
    def load(cls, stored: bytes, *, clustered: bool) -> Self:
        table = np.frombuffer(stored, np.int64).reshape(4 if clustered else 2, -1)
        return cls(table[0], table[1:].view(np.float64))

    def dump(self) -> bytes:
        return self.keys.tobytes() + self.sums.tobytes()

    def plus(self, samples: Ints, cohorts: Ints | int, values: Floats, signs: Ints) -> Self:
        """`values` has a row for each value or, with clusters, is what `cluster_sums` gives."""
        if len(self.sums) > 1:
            buckets, sums = values[:, 0].astype(np.int64), values[:, 1:].T * signs
        else:
            buckets, sums = buckets_of(values[:, 0]), signs[None].astype(float)
        keys = (samples << BUCKET_BITS | buckets) << _COHORT_BITS | cohorts
        return type(self)(*summed(np.append(self.keys, keys), np.hstack([self.sums, sums])))

    def regrouped(self, to: Ints) -> Self:
        """With each cohort moved to the one that `to` gives it."""
        cohorts = self.keys % (1 << _COHORT_BITS)
        return type(self)(*summed(self.keys - cohorts + to[cohorts], self.sums))

    def distribution(self, sample: int, weights: Floats) -> "Distribution":
        """`weights` are those of one value in each cohort."""
        bits = BUCKET_BITS + _COHORT_BITS
        own = slice(*self.keys.searchsorted([sample << bits, sample + 1 << bits]))
        keys = self.keys[own]
        weight = weights.take(keys & (1 << _COHORT_BITS) - 1)
        used = np.flatnonzero(weight > 0)
        weight, sums = weight[used], self.sums[:, own].take(used, axis=1)
        buckets = keys[used] >> _COHORT_BITS & (1 << BUCKET_BITS) - 1
        ends = _starts(buckets[::-1])[::-1]
        through = (sums[0] * weight).cumsum()[ends]
        squared = (sums * (weight * weight)).cumsum(axis=1)[:, ends]
        return Distribution(buckets[ends], through, squared)


@dataclass(frozen=True, slots=True)
class Distribution:
    """One sample's weighted values."""

    buckets: Ints
    through: Floats
    """The weight of the values up to the end of each bucket."""
    squared: Floats
    """The sketch's sums up to there, with each weight squared."""

    def quantiles(self, shares: Floats) -> Floats:
        """The least values that have these shares at or below them, to within 1%."""
        if not len(self.buckets):
            return np.full(len(shares), np.nan)
        at = self._reaching(shares)
        below, bucket = np.where(at, self.through[at - 1], 0), self.buckets[at]
        part = (shares * self.through[-1] - below) / (self.through[at] - below)
        low, high = edges()[bucket // 2], edges()[(bucket + 1) // 2]
        # A heap is a tie, as at a timeout. Spread out, it would move with the share that it holds.
        ends = self.buckets.searchsorted([bucket - 2, bucket + 3])
        before, after = np.where(ends, self.through[ends - 1], 0)
        heaped = 2 * (self.through[at] - below) > after - before
        return np.asarray(low + np.where(heaped, 0.5, part.round(9)) * (high - low))

    def bounds(self, shares: Floats, sides: Floats) -> Floats:
        """The most (1) or the least (-1) that those quantiles may be.

        What a bucket holds beyond its emptier neighbour's density may lie anywhere in it: all at
        one edge, if the values spread over less than a few buckets.
        """
        estimates, at = self.quantiles(shares), self._reaching(shares)
        near = self.buckets[at] + np.array([[0], [-2], [2]])
        ends = self.buckets.searchsorted([near, near + 1])
        before, after = np.append(0, self.through)[ends]
        low, high = (edges().take((near + end) // 2, mode="clip") for end in (0, 1))
        held, widths = after - before, np.maximum(high - low, 1e-300)
        beside = (held[1:] * widths[0] / widths[1:]).min(axis=0)
        chance = _CHANCE_Z * np.sqrt(np.diff(self.squared[0], prepend=0)[at])
        even = np.minimum(beside + chance, held[0])
        passed = shares * self.through[-1] - before[0] - (sides < 0) * (held[0] - even)
        furthest = low[0] + (passed / even).clip(0, 1).round(9) * (high[0] - low[0])
        return np.where(sides * (furthest - estimates) > 0, furthest, estimates)

    def limit(self, share: float, side: int) -> int | None:
        """If that quantile is in a heap that ends the values on that `side`, as at a timeout, a
        bucket just short of the heap."""
        bucket = int(self.buckets[self._reaching(np.array(share))])
        near, start, past = (
            self.share_from(bucket + side * step, side) for step in (-_NEAR, -_HEAP, _HEAP + 1)
        )
        return bucket - side * _NEAR if start - past >= _HEAPED * near else None

    def share_from(self, bucket: int, side: int) -> float:
        """The share of the values that are in that bucket, or on that `side` of it."""
        held = np.diff(self.through, prepend=0)
        return float(held[side * self.buckets >= side * bucket].sum() / held.sum())

    @property
    def clustered(self) -> bool:
        return len(self.squared) > 1

    @property
    def carriers(self) -> float:
        """How many units the values in effect rest on: (Σn)² / Σn²."""
        return float(self.through[-1] ** 2 / self.squared[-1, -1]) if len(self.buckets) else 0.0

    def worth(self, share: float) -> float:
        """The independent values that would tell as well what share lies below this quantile.

        That share is a ratio of units' sums, whose variance the delta method gives (Deng, Knoblich
        and Lu 2018). It is read at both ends of the quantile's bucket, and the larger is used.
        """
        carriers = self.carriers
        if not self.clustered or len(self.buckets) < 2 or carriers <= 1:
            return carriers
        at, total = int(self._reaching(np.array(share))), self.through[-1]
        ends = slice(max(at - 1, 0), min(at + 1, len(self.buckets) - 1))
        below, (_, squares, cross) = self.through[ends] / total, self.squared[:, ends]
        spread = (squares - 2 * below * cross + below**2 * self.squared[2, -1]) / (1 - below)
        clustered = (spread / below).max() * carriers / (carriers - 1)
        return float(total**2 / max(clustered, self.squared[0, -1]))

    def _reaching(self, shares: Floats) -> Ints:
        # Rounding must not carry a share that ends a bucket into the next.
        return np.asarray(self.through.searchsorted(shares * self.through[-1] * (1 - 1e-11)))


def _starts(ordered: Ints) -> Bools:
    """Where each run of equal numbers starts."""
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts
