"""Outcomes that are sent for all experiments, each stored once, under its person."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, msgpack
from sqlalchemy import Connection, delete, func, select

from peekproof.store import bulk, driver
from peekproof.store.tables import outcomes, sources
from peekproof.units.shared import SharedOutcome, Source

MOST_A_PERSON = 50_000

SAME_ID = 2**32
"""Outcomes with one event id have identities within this range, so they lie together."""

_PAGE = 5000


class Stored(Struct, array_like=True, omit_defaults=True, gc=False):
    outcome: SharedOutcome
    newest_reader: int
    """When the newest experiment that read it was registered. Later ones never see it."""


class Row(NamedTuple):
    person: bytes
    identity: int
    version: int
    arrived_at: int
    stored: Stored


_decode = msgpack.Decoder(Stored).decode
_encode = msgpack.Encoder().encode


def add(writes: bulk.Writes, rows: Sequence[Row]) -> None:
    # In the table's order, each page is visited once.
    writes.insert(outcomes, sorted((*row[:-1], _encode(row.stored)) for row in rows))


def family_of(identity: int) -> int:
    return identity - identity % SAME_ID


def families(
    connection: Connection, wanted: Sequence[tuple[bytes, int]]
) -> defaultdict[tuple[bytes, int], list[Row]]:
    """What is stored under each person and `family_of` an identity, oldest first."""
    found = defaultdict[tuple[bytes, int], list[Row]](list)
    rows = bulk.select_by_key(
        connection,
        "arrived_at, version, identity, body",
        "outcomes WHERE person = {key} "
        f"AND identity BETWEEN {{number}} AND {{number}} + {SAME_ID - 1}",
        [person for person, _ in wanted],
        [family for _, family in wanted],
    )
    for at, arrived_at, version, identity, body in sorted(rows):
        found[wanted[at]].append(Row(wanted[at][0], identity, version, arrived_at, _decode(body)))
    return found


def counts(connection: Connection, people: Sequence[bytes], most: int) -> dict[bytes, int]:
    """Of those who have any. It stops counting at `most`."""
    own = "SELECT 1 FROM outcomes WHERE person = {key}"
    count = f"(SELECT count(*) FROM ({own} LIMIT {most:d}) AS own)"
    rows = bulk.select_by_key(connection, count, f"(SELECT 1) AS one WHERE EXISTS ({own})", people)
    return {people[at]: found for at, found in rows}


def of_people(connection: Connection, people: Sequence[bytes]) -> Iterator[Row]:
    """Of one who has more than `MOST_A_PERSON`, a random part: that is no real person."""
    source = (
        "outcomes WHERE person = {key} AND identity <= coalesce((SELECT identity FROM outcomes "
        "WHERE person = {key} ORDER BY identity "
        f"LIMIT 1 OFFSET {MOST_A_PERSON - 1}), {2**63 - 1})"
    )
    rows = bulk.select_by_key(connection, "identity, version, arrived_at, body", source, people)
    for at, identity, version, arrived_at, body in rows:
        yield Row(people[at], identity, version, arrived_at, _decode(body))


def erase(connection: Connection, keys: Collection[bytes]) -> None:
    connection.execute(delete(outcomes).where(outcomes.c.person.in_(keys)))


def page_after(connection: Connection, person: bytes) -> tuple[bytes | None, int | None]:
    """Of the next few people: the last, and the earliest arrival. None past the end."""
    page = (
        select(outcomes.c.person, outcomes.c.arrived_at)
        .where(outcomes.c.person > person)
        .order_by(outcomes.c.person)
        .limit(_PAGE)
        .subquery()
    )
    last = select(page.c.person).order_by(page.c.person.desc()).limit(1)
    if (end := connection.scalar(last)) is None:
        return None, None
    span = outcomes.c.person > person, outcomes.c.person <= end
    return end, connection.scalar(select(func.min(outcomes.c.arrived_at)).where(*span))


def expire(connection: Connection, after: bytes, through: bytes, before: int) -> None:
    span = outcomes.c.person > after, outcomes.c.person <= through
    connection.execute(delete(outcomes).where(*span, outcomes.c.arrived_at < before))


_NEWEST_READER = "SELECT max(newest_reader) FROM sources WHERE source = ?"
_MOVE_ON = (
    "INSERT INTO sources (source, newest_reader, latest, arrived_at) VALUES (?, ?, ?, ?) "
    "ON CONFLICT (source, newest_reader) DO UPDATE "
    "SET latest = excluded.latest, arrived_at = excluded.arrived_at "
    "WHERE excluded.latest > sources.latest"
)


def newest_reader(connection: Connection, source: Source) -> int:
    """Experiments that were registered after this have had nothing from the source."""
    return driver.run(connection, _NEWEST_READER, (_encode(source),))[0][0] or 0


def has_had(connection: Connection, read: Collection[Source]) -> bool:
    query = select(sources.c.source).where(sources.c.source.in_([_encode(each) for each in read]))
    return connection.scalar(query.limit(1)) is not None


def note_latest(writes: bulk.Writes, times: Mapping[tuple[Source, int], int], now: int) -> None:
    """Takes the latest time for each source and `newest_reader`."""
    for (source, newest), time in times.items():
        writes.add(_MOVE_ON, (_encode(source), newest, min(time, now), now))


def latest(
    connection: Connection, read: Collection[Source], registered_at: int
) -> Iterator[tuple[Source, int, int]]:
    """How far the sources have come since a registration: a time, and when that arrived."""
    named = {_encode(source): source for source in read}
    query = select(sources.c.source, sources.c.latest, sources.c.arrived_at).where(
        sources.c.source.in_(named), sources.c.newest_reader >= registered_at
    )
    for source, time, arrived_at in connection.execute(query).all():
        yield named[source], time, arrived_at
