"""Reads and writes the catalogue's definitions."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from peekproof.design.metric import Metric
from peekproof.design.older import Document
from peekproof.store.tables import catalogue


class Definition(NamedTuple):
    key: str
    definition: Document
    """As it was sent: what it leaves out takes its default in each registration."""
    description: str | None
    updated_at: int

    @property
    def metric(self) -> Metric:
        return Metric.model_validate(self.definition | {"key": self.key})


def listed(connection: Connection, keys: Collection[str] | None = None) -> list[Definition]:
    """All of them, or those with these `keys`, by key."""
    query = select(catalogue)
    rows = connection.execute(query if keys is None else query.where(catalogue.c.key.in_(keys)))
    found = (Definition(r.key, json.loads(r.definition), r.description, r.updated_at) for r in rows)
    return sorted(found, key=lambda stored: stored.key)


def keys(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(catalogue.c.key)).all()


def add(connection: Connection, stored: Definition) -> None:
    row = stored._asdict() | {"definition": json.dumps(stored.definition)}
    connection.execute(insert(catalogue).values(row))


def remove(connection: Connection, key: str) -> bool:
    """Returns whether it was there."""
    return bool(connection.execute(delete(catalogue).where(catalogue.c.key == key)).rowcount)
