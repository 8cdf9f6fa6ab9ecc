"""Reads every experiment's latest snapshot."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, select

from peekproof.store import codec
from peekproof.store.tables import heads, snapshots
from peekproof.units.records import Head

_ROWS_AT_ONCE = 500


def states(connection: Connection, ids: Sequence[int]) -> Iterator[tuple[int, Head, bytes]]:
    """Each experiment's id, its head, and the status in its snapshot."""
    query = select(heads.c.experiment, heads.c.ledger, snapshots.c.status).join(
        snapshots, snapshots.c.experiment == heads.c.experiment
    )
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        some = query.where(heads.c.experiment.in_(ids[start : start + _ROWS_AT_ONCE]))
        for id, head, status in connection.execute(some).all():
            yield id, codec.unpack(head, Head), status
