"""Reads and writes registrations."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Row, func, insert, or_, select

from peekproof.design.older import Document
from peekproof.design.rule import RULE_VERSION, Rule, Versioned
from peekproof.engine.experiment import Experiment, Registered, Unreadable
from peekproof.errors import UnavailableError
from peekproof.store import codec
from peekproof.store.tables import experiments, heads, snapshots


def add(connection: Connection, registered: Registered, rule: Rule, request: str) -> Experiment:
    statement = insert(experiments).values(
        key=registered.key,
        request_fingerprint=request,
        document=registered.model_dump_json(),
        rule=codec.pack(rule),
    )
    return Experiment(
        connection.scalars(statement.returning(experiments.c.id)).one(), registered, rule
    )


def find(connection: Connection, keys: Sequence[str]) -> list[Experiment | Unreadable]:
    rows = connection.execute(select(experiments).where(experiments.c.key.in_(keys)))
    return [_read(row.id, json.loads(row.document), row.rule) for row in rows]


def _read(id: int, document: Document, packed: bytes) -> Experiment | Unreadable:
    with suppress(UnavailableError):
        if codec.unpack(packed, Versioned).version <= RULE_VERSION:
            rule = codec.unpack(packed, Rule)
            return Experiment(id, Registered.read(document, rule), rule)
    return Unreadable(document)


def request_fingerprint(connection: Connection, key: str) -> str | None:
    """The fingerprint of the registration as it was sent, before its sample size was computed."""
    query = select(experiments.c.request_fingerprint).where(experiments.c.key == key)
    fingerprint: str | None = connection.scalar(query)
    return fingerprint


_WITH_STATE = experiments.join(heads, heads.c.experiment == experiments.c.id).join(
    snapshots, snapshots.c.experiment == experiments.c.id
)


def unarchived_keys(connection: Connection) -> Sequence[str]:
    query = (
        select(experiments.c.key).select_from(_WITH_STATE).where(snapshots.c.state != "archived")
    )
    return connection.scalars(query.order_by(experiments.c.id)).all()


def keys_to_index(connection: Connection) -> Sequence[str]:
    """Fewer units than this are quickly added by the next shared outcome."""
    query = select(experiments.c.key).select_from(_WITH_STATE).where(heads.c.unindexed >= 1000)
    return connection.scalars(query).all()


def keys_to_tick(connection: Connection, now: int) -> Sequence[str]:
    query = select(experiments.c.key).select_from(_WITH_STATE).where(heads.c.wake <= now)
    return connection.scalars(query).all()


def older_keys(connection: Connection) -> Sequence[str]:
    """Of the experiments whose rule was stored in an earlier format."""
    older = func.substr(experiments.c.rule, 1, 1) < bytes([codec.FORMAT])
    return connection.scalars(select(experiments.c.key).where(older)).all()


def keys_with_backlog(connection: Connection) -> Sequence[str]:
    query = select(experiments.c.key).select_from(_WITH_STATE).where(heads.c.backlog > 0)
    return connection.scalars(query).all()


def census(connection: Connection) -> Sequence[Row[*tuple[Any, ...]]]:
    """For each state and verdict, how many experiments have them, and their soonest `wake`."""
    kind = snapshots.c.state, snapshots.c.verdict
    query = select(*kind, func.count(), func.min(heads.c.wake)).select_from(_WITH_STATE)
    return connection.execute(query.group_by(*kind)).all()


def listed(
    connection: Connection,
    state: str | None = None,
    verdict: str | None = None,
    search: str | None = None,
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Newest first. A row with a backlog may have any verdict by now, so it always matches."""
    columns = experiments.c.key, heads.c.backlog, snapshots.c.seq, snapshots.c.state
    query = select(*columns, snapshots.c.verdict).select_from(_WITH_STATE)
    if state:
        query = query.where(snapshots.c.state == state)
    if verdict:
        query = query.where(or_(snapshots.c.verdict == verdict, heads.c.backlog > 0))
    for word in (search or "").lower().split():
        query = query.where(func.lower(experiments.c.key).contains(word, autoescape=True))
    return connection.execute(query.order_by(experiments.c.id.desc())).all()


def documents(connection: Connection, keys: Sequence[str]) -> dict[str, Row[*tuple[Any, ...]]]:
    """Each experiment's registration and latest snapshot, as the JSON that was stored."""
    query = select(
        experiments.c.key,
        experiments.c.document,
        heads.c.seq,
        heads.c.backlog,
        snapshots.c.state,
        snapshots.c.status,
    )
    rows = connection.execute(query.select_from(_WITH_STATE).where(experiments.c.key.in_(keys)))
    return {row.key: row for row in rows.all()}
