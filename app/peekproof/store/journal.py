"""Reads and writes an experiment's head, log, snapshot and history."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Row, bindparam, delete, select, update

from peekproof.engine.analysis import Analysis
from peekproof.engine.experiment import Experiment
from peekproof.errors import UnavailableError
from peekproof.looks.results import Checkpoint, History, LedgerEntry
from peekproof.store import bulk, codec, driver, holds, older
from peekproof.store.tables import backlog, heads, history, log, snapshots
from peekproof.units.commands import Command
from peekproof.units.effects import Effects
from peekproof.units.records import Head
from peekproof.verdicts.status import Status

_LOST = (
    "The registration has just been replaced or deleted, so nothing was done: send the request "
    "again. If the database was restored and this goes on, restart Peekproof."
)

_HEADS = (
    "SELECT experiment, seq, ledger, backlog, wake, unindexed FROM heads "
    "WHERE experiment {among} ORDER BY experiment"
)


@dataclass(slots=True)
class HeadRow:
    experiment: int
    seq: int
    head: Head
    backlog: int
    wake: int | None
    unindexed: int | None = None
    """How many of its newest units `memberships` lacks. None until it reads a shared outcome."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    seq: int
    analysis: bytes
    status: bytes
    backlog: list[Effects]
    """The effects that have been logged since."""
    weight: int
    """Their part of `HeadRow.backlog`."""

    def fold(self, experiment: Experiment, *more: Effects) -> tuple[Analysis, History]:
        analysis = Analysis(experiment.registration, experiment.rule, self.analysis)
        return analysis, analysis.fold([*self.backlog, *more])


def lock_heads(connection: Connection, experiments: Sequence[int]) -> dict[int, HeadRow]:
    """Locks in a fixed order, so that replicas cannot deadlock."""
    ending = " FOR UPDATE" * (connection.dialect.name == "postgresql")
    with holds.locking(experiments):
        return read_heads(connection, experiments, ending)


def read_heads(
    connection: Connection, experiments: Sequence[int], ending: str = ""
) -> dict[int, HeadRow]:
    query = _HEADS + ending
    return {
        experiment: HeadRow(experiment, seq, codec.unpack(blob, Head), *rest)
        for experiment, seq, blob, *rest in bulk.select_among(connection, query, experiments)
    }


def check_registered(experiment: Experiment, head: Head | None) -> None:
    """A restore can lose a registration that this process remembers, and give its id to another."""
    if not head or head.registered_at != experiment.registered_at:
        raise UnavailableError(_LOST)


def save_heads(writes: bulk.Writes, rows: Sequence[HeadRow]) -> None:
    packed = [
        (r.experiment, r.seq, codec.pack(r.head), r.backlog, r.wake, r.unindexed) for r in rows
    ]
    writes.insert(heads, packed, replace=True)


def wake(connection: Connection, experiments: Sequence[int], now: int) -> None:
    connection.execute(update(heads).where(heads.c.experiment.in_(experiments)).values(wake=now))


def append(writes: bulk.Writes, entries: Sequence[tuple[HeadRow, Command, Effects]]) -> None:
    """Logs commands. Effects are kept only while a backlog says that no snapshot holds them."""
    writes.insert(log, [(r.experiment, r.seq, e.at, codec.pack(c)) for r, c, e in entries])
    pending = [(r.experiment, r.seq, codec.pack(e)) for r, _, e in entries if r.backlog]
    writes.insert(backlog, pending)


_CURRENT = (
    "SELECT heads.seq, ledger, backlog, snapshots.seq, analysis, status "
    "FROM heads JOIN snapshots USING (experiment) WHERE experiment = ?"
)
_EFFECTS = "SELECT effects FROM backlog WHERE experiment = ? AND seq <= ? ORDER BY seq"
_SNAPSHOT_SEQ = select(snapshots.c.seq).where(snapshots.c.experiment == bindparam("experiment"))
_CLEAR = "DELETE FROM backlog WHERE experiment = ? AND seq <= ?"


def latest_seq(connection: Connection, experiment: int) -> int | None:
    rows = driver.run(connection, "SELECT seq FROM heads WHERE experiment = ?", (experiment,))
    return rows[0][0] if rows else None


def snapshot_seq(connection: Connection, experiment: int) -> int | None:
    seq: int | None = connection.scalar(_SNAPSHOT_SEQ, {"experiment": experiment})
    return seq


def current(connection: Connection, experiment: Experiment) -> tuple[int, Head, Snapshot]:
    while rows := driver.run(connection, _CURRENT, (experiment.id,)):
        seq, head, weight, after, analysis, status = rows[0]
        blobs = driver.run(connection, _EFFECTS, (experiment.id, seq)) if seq > after else []
        # Between the two reads, a newer snapshot may have cleared the effects.
        if len(blobs) == seq - after or snapshot_seq(connection, experiment.id) == after:
            effects = [older.effects_of(blob, experiment.registration) for (blob,) in blobs]
            snapshot = Snapshot(after, codec.unpack(analysis, bytes), status, effects, weight)
            return seq, codec.unpack(head, Head), snapshot
    raise UnavailableError(_LOST)


def clear_backlog(connection: Connection, experiment: int, through: int) -> None:
    driver.run(connection, _CLEAR, (experiment, through))


def save_snapshot(
    writes: bulk.Writes, row: HeadRow, analysis: bytes, status: Status, entries: History
) -> None:
    rendered = status.model_dump_json().encode()
    snapshot = (
        row.experiment,
        row.seq,
        status.state,
        status.verdict,
        codec.pack(analysis),
        rendered,
    )
    writes.insert(snapshots, [snapshot], replace=True)
    rows = [
        (
            row.experiment,
            row.seq,
            position,
            getattr(entry, "kind", "checkpoint"),
            entry.model_dump_json(),
        )
        for position, entry in enumerate(entries)
    ]
    writes.insert(history, rows)


def stored_history(connection: Connection, experiment: int, through: int) -> History:
    query = (
        select(history.c.kind, history.c.body)
        .where(history.c.experiment == experiment, history.c.seq <= through)
        .order_by(history.c.seq, history.c.position)
    )
    return [
        (Checkpoint if kind == "checkpoint" else LedgerEntry).model_validate_json(body)
        for kind, body in connection.execute(query).all()
    ]


def missing_from_log(connection: Connection, entries: Sequence[tuple[int, int, int]]) -> list[int]:
    """Takes (experiment, `seq`, time) triples. Returns the experiments whose log lacks theirs."""
    rows = ",".join(f"({experiment:d},{seq:d},{at:d})" for experiment, seq, at in entries)
    query = (
        f"SELECT column1 FROM (VALUES {rows}) AS seen WHERE column3 <> "
        "coalesce((SELECT at FROM log WHERE experiment = column1 AND seq = column2), 0)"
    )
    return list(connection.exec_driver_sql(query).scalars())


def log_page(
    connection: Connection, experiment: int, after: int, through: int
) -> Sequence[Row[int, int, bytes]]:
    query = (
        select(log.c.seq, log.c.at, log.c.command)
        .where(log.c.experiment == experiment, log.c.seq > after, log.c.seq <= through)
        .order_by(log.c.seq)
        .limit(200)
    )
    return connection.execute(query).all()


def drop_some_log(connection: Connection, experiment: int) -> bool:
    """Deletes a page of the experiment's log, and says whether there was any."""
    mine = log.c.experiment == experiment
    page = select(log.c.seq).where(mine).order_by(log.c.seq).limit(1000)
    return bool(connection.execute(delete(log).where(mine, log.c.seq.in_(page))).rowcount)
