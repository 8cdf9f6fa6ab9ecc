"""Notes erasures for a day, since any replica may still hold an exposure from before one.

A note has eight bytes of the id's hash: with fewer, it would bar other people's exposures too.
"""

from collections.abc import Collection

from sqlalchemy import Connection, delete, select

from peekproof.store import bulk
from peekproof.store.tables import erasures
from peekproof.timing import DAY, HOUR

LONGEST_PENDING = DAY
"""An exposure that has waited longer may be older than an erasure that is forgotten."""

# The hour is for replicas' clocks that differ.
_KEPT = LONGEST_PENDING + HOUR


def note(connection: Connection, keys: Collection[bytes], now: int) -> None:
    writes = bulk.Writes(connection)
    writes.insert(erasures, [(mark, now) for mark in sorted(set(map(_mark, keys)))], replace=True)
    writes.send()


def times_of(connection: Connection, keys: Collection[bytes]) -> dict[bytes, int]:
    """Call it with the heads locked: an erasure that it misses will then find the new units."""
    query = "SELECT mark, at FROM erasures WHERE mark {among}"
    found = dict(bulk.select_among(connection, query, list(map(_mark, keys))))
    return {key: found[_mark(key)] for key in keys if _mark(key) in found} if found else {}


def any_expired(connection: Connection, now: int) -> bool:
    old = select(erasures.c.at).where(erasures.c.at < now - _KEPT)
    return connection.scalar(old.limit(1)) is not None


def expire(connection: Connection, now: int) -> None:
    connection.execute(delete(erasures).where(erasures.c.at < now - _KEPT))


def _mark(key: bytes) -> int:
    return int.from_bytes(key[-8:], signed=True)
