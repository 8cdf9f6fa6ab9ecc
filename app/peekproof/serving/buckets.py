"""Who gets which variant."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache

from peekproof.design.registration import Registration

_BUCKETS = 10_000
_PLACES = [number / _BUCKETS for number in range(_BUCKETS)]
# What rounding may add to the split's χ² for each round of the buckets: so little that the check
# of the split would need about 100 million visitors to show it.
_MOST_BEND = 0.0025
_FNV_OFFSET = 0x811C9DC5
_FNV_PRIME = 0x01000193


def bucket(experiment_key: str, unit: str | int) -> float:
    """A unit's place in [0, 1): GrowthBook's hash version 2, so that its SDKs agree with us."""
    return _fnv1a(str(_fnv1a(f"{experiment_key}{unit}"))) % _BUCKETS / _BUCKETS


def ranges_of(registration: Registration, traffic: float) -> Iterator[tuple[float, float]]:
    """Each variant enrols the start of a range of its own, so more traffic never moves a unit.

    It takes whole buckets, counted from its first, so equal weights get equally many.
    """
    start, shares = 0.0, tuple(registration.shares)
    for share, taken in zip(shares, _buckets_taken(shares, traffic), strict=True):
        first = bisect_left(_PLACES, start)
        end = (first + taken) / _BUCKETS if taken else start
        yield start, min(end, start + share) if traffic < 1 else start + share
        start += share


@lru_cache(maxsize=1024)
def _buckets_taken(shares: tuple[float, ...], traffic: float) -> list[int]:
    """The fewest that hold the `traffic` and keep the weights, which rounding alone may bend."""
    while True:
        # Rounded first, or a float's error could add a bucket.
        taken = [math.ceil(round(traffic * share * _BUCKETS, 6)) for share in shares]
        parts, total = list(zip(taken, shares, strict=True)), sum(taken)
        bend = sum((own - share * total) ** 2 / share for own, share in parts)
        if bend <= _MOST_BEND * total or traffic >= 1:
            return taken
        traffic = min((own + 1e-5) / share for own, share in parts) / _BUCKETS


def variant_at(registration: Registration, traffic: float, place: float) -> int | None:
    ranges = enumerate(ranges_of(registration, traffic))
    return next((variant for variant, (start, end) in ranges if start <= place < end), None)


def _fnv1a(text: str) -> int:
    # JavaScript's SDK set the convention: it hashes UTF-16 code units, not bytes.
    code_units = (
        text.encode() if text.isascii() else memoryview(text.encode("utf-16")).cast("H")[1:]
    )
    state = _FNV_OFFSET
    for code_unit in code_units:
        state = (state ^ code_unit) * _FNV_PRIME & 0xFFFFFFFF
    return state
