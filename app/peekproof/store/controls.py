"""Reads and writes what people set on an experiment beside its log."""

from collections.abc import Sequence
from secrets import randbits
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, insert, select, update

from peekproof.store import driver
from peekproof.store.tables import controls, experiments, heads

Overrides = dict[str, str]


class Labels(msgspec.Struct):
    owner: str | None = None
    tags: list[str] = []
    notes: str | None = None


def add(connection: Connection, experiment: int, labels: Labels) -> None:
    row = {"experiment": experiment, "overrides": "{}", "labels": _text(labels)}
    connection.execute(insert(controls).values(revision=_new_revision(), **row))


def change(connection: Connection, experiment: int, **columns: Overrides | Labels) -> None:
    """With no `columns`, it only tells the replicas to read the experiment again."""
    texts = {name: _text(value) for name, value in columns.items()}
    statement = update(controls).where(controls.c.experiment == experiment)
    if not connection.execute(statement.values(revision=_new_revision(), **texts)).rowcount:
        # A replica of an earlier release registered it, after the database had been migrated.
        add(connection, experiment, Labels())
        change(connection, experiment, **columns)


def overrides(connection: Connection, experiment: int) -> Overrides:
    text = connection.scalar(
        select(controls.c.overrides).where(controls.c.experiment == experiment)
    )
    return msgspec.json.decode(text or "{}", type=Overrides)


_WITH_KEYS = controls.join(experiments, experiments.c.id == controls.c.experiment)
_CHECKSUM = "SELECT sum(revision), (SELECT sum(updated_at) FROM catalogue) FROM controls"


def labels(connection: Connection, keys: Sequence[str]) -> dict[str, Labels]:
    query = select(experiments.c.key, controls.c.labels).select_from(_WITH_KEYS)
    found = dict(connection.execute(query.where(experiments.c.key.in_(keys))).all())
    return {key: msgspec.json.decode(found.get(key, "{}"), type=Labels) for key in keys}


def checksum(connection: Connection) -> object:
    """It changes whenever an experiment or a catalogue's metric is added, changed or removed."""
    return driver.run(connection, _CHECKSUM)


def revisions(connection: Connection) -> dict[str, int]:
    query = select(experiments.c.key, controls.c.revision).select_from(_WITH_KEYS)
    return dict(connection.execute(query.order_by(experiments.c.id)).all())


def with_heads(connection: Connection, keys: Sequence[str]) -> Sequence[Row[*tuple[Any, ...]]]:
    query = select(experiments.c.key, heads.c.ledger, controls.c.overrides).select_from(
        _WITH_KEYS.join(heads, heads.c.experiment == controls.c.experiment)
    )
    return connection.execute(query.where(experiments.c.key.in_(keys))).all()


def _new_revision() -> int:
    # A count could come round again after a restore or a deletion.
    return randbits(40)


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()
