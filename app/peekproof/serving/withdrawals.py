"""Withdraws the variants that have an alarm, where the registration asks for that."""

import asyncio
from typing import NamedTuple

from sqlalchemy import select

from peekproof.engine.experiment import Experiment
from peekproof.service.recorder import Recorder
from peekproof.service.writer import Writer
from peekproof.serving.board import Board
from peekproof.store import journal
from peekproof.store.tables import snapshots
from peekproof.timing import to_micros
from peekproof.units.commands import Withdraw
from peekproof.verdicts.notices import Headline

_PAUSE_SECONDS = 0.5


class _Snapshot(NamedTuple):
    experiment: Experiment
    seq: int
    alarms: list[tuple[str, int]]
    """Each one's variant, and when it began."""
    lump_until: int


class Withdrawals:
    """A variant whose values are still on their way looks dead, and only waiting tells which it
    is. So an alarm that a lump of values raised must stand until the next lump is due."""

    def __init__(self, board: Board, recorder: Recorder, writer: Writer) -> None:
        self._board, self._recorder, self._writer = board, recorder, writer
        self._heeded: dict[Experiment, int] = {}
        """The latest snapshot whose alarms have all been acted on."""
        self._due: dict[Experiment, dict[tuple[str, int], int]] = {}

    async def heed_alarms(self) -> float:
        watched = [
            flag.experiment
            for flag in self._board.flags.values()
            if flag.experiment.registration.on_alarm == "withdraw" and flag.state != "archived"
        ]
        for snapshot in await asyncio.to_thread(self._news, watched) if watched else ():
            await self._heed(*snapshot)
        return _PAUSE_SECONDS

    async def _heed(
        self, experiment: Experiment, seq: int, alarms: list[tuple[str, int]], lump_until: int
    ) -> None:
        known, now = self._due.get(experiment, {}), self._recorder.clock()
        due = self._due[experiment] = {alarm: known.get(alarm, lump_until) for alarm in alarms}
        for alarm in (alarm for alarm in alarms if due[alarm] <= now):
            if await self._writer.run(self._recorder.apply, experiment, Withdraw(*alarm)):
                await self._board.refresh()
        if all(time <= now for time in due.values()):
            self._heeded[experiment] = seq

    def _news(self, watched: list[Experiment]) -> list[_Snapshot]:
        by_id = {experiment.id: experiment for experiment in watched}
        with self._recorder.database.read() as connection:
            query = select(snapshots.c.experiment, snapshots.c.seq)
            seqs = connection.execute(query.where(snapshots.c.experiment.in_(by_id))).all()
            fresh = [id for id, seq in seqs if self._heeded.get(by_id[id]) != seq]
            if not fresh:
                return []
            whole = query.add_columns(snapshots.c.status).where(snapshots.c.experiment.in_(fresh))
            rows, heads = connection.execute(whole).all(), journal.read_heads(connection, fresh)
        return [
            _Snapshot(by_id[id], seq, _alarms(status), heads[id].head.lump_until)
            for id, seq, status in rows
        ]


def _alarms(status: bytes) -> list[tuple[str, int]]:
    alarms = Headline.model_validate_json(status).alarms
    return [(alarm.variant, to_micros(alarm.since)) for alarm in alarms]
