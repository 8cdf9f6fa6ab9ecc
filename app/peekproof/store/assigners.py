"""Reads and writes the signs of life of the processes that assign."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from peekproof.store.tables import assigners


class Sign(NamedTuple):
    process: str
    heard_at: int


def signs(connection: Connection) -> list[Sign]:
    rows = connection.execute(select(assigners.c.process, assigners.c.heard_at))
    return [Sign(*row) for row in rows]


def renew(connection: Connection, sign: Sign, experiments: Collection[int]) -> None:
    """With no `experiments`, the process is forgotten."""
    connection.execute(delete(assigners).where(assigners.c.process == sign.process))
    if experiments:
        listed = " ".join(map(str, experiments))
        connection.execute(insert(assigners).values(experiments=listed, **sign._asdict()))


def take(connection: Connection, sign: Sign) -> set[int]:
    """Forgets a process and gives its experiments, unless it has been heard from or taken since."""
    unchanged = assigners.c.process == sign.process, assigners.c.heard_at == sign.heard_at
    listed = connection.scalar(
        delete(assigners).where(*unchanged).returning(assigners.c.experiments)
    )
    return set(map(int, (listed or "").split()))
