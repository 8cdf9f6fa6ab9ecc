"""Withdraws the variants that have an alarm, where the registration asks for that."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import select

from peekproof.engine.experiment import Experiment
from peekproof.service.recorder import Recorder
from peekproof.service.writer import Writer
from peekproof.serving.board import Board
from peekproof.store.holds import HeldError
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


class Withdrawals:
    def __init__(self, board: Board, recorder: Recorder, writer: Writer) -> None:
        self._board, self._recorder, self._writer = board, recorder, writer
        self._heeded: dict[Experiment, int] = {}
        """The latest snapshot whose alarms have all been acted on."""

    async def heed_alarms(self) -> float:
        watched = [
            flag.experiment
            for flag in self._board.flags.values()
            if flag.experiment.registration.on_alarm == "withdraw" and flag.state != "archived"
        ]
        for snapshot in await asyncio.to_thread(self._news, watched) if watched else ():
            with suppress(HeldError):
                await self._heed(*snapshot)
        return _PAUSE_SECONDS

    async def _heed(self, experiment: Experiment, seq: int, alarms: list[tuple[str, int]]) -> None:
        for alarm in alarms:
            if await self._writer.attempt(self._recorder.apply, experiment, Withdraw(*alarm)):
                await self._board.refresh()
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
            rows = connection.execute(whole).all()
        return [_Snapshot(by_id[id], seq, _alarms(status)) for id, seq, status in rows]


def _alarms(status: bytes) -> list[tuple[str, int]]:
    alarms = Headline.model_validate_json(status).alarms
    return [(alarm.variant, to_micros(alarm.since)) for alarm in alarms]
