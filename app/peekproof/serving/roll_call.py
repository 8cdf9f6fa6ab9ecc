"""Tells health of a process that died, perhaps with exposures that it had yet to store.

It cannot have left their count, since they wait only while the database takes no write.
"""

import asyncio
from collections import Counter
from functools import partial
from secrets import token_hex

from sqlalchemy import Connection

from peekproof.service.recorder import Recorder
from peekproof.service.writer import Writer
from peekproof.serving.board import Board
from peekproof.store import assigners, journal
from peekproof.store.assigners import Sign
from peekproof.timing import wall_clock
from peekproof.units.commands import Missed

_ROUND_SECONDS = 2.0
_ROUNDS_A_SIGN = 5
# Counted in this process's own rounds, so that no outage or wrong clock passes for a death.
_SILENT_ROUNDS = 30


class RollCall:
    def __init__(self, board: Board, recorder: Recorder, writer: Writer) -> None:
        self.assigning: set[int] = set()
        """The ids of the experiments that this process has made exposures for."""
        self._board, self._recorder, self._writer = board, recorder, writer
        self._process, self._rounds = token_hex(8), 0
        self._signed: set[int] = set()
        self._silences = Counter[Sign]()

    async def call(self) -> float:
        """Returns the pause until the next."""
        self._rounds += 1
        due = self._rounds % _ROUNDS_A_SIGN == 0
        self.assigning &= {
            flag.experiment.id for flag in self._board.flags.values() if flag.state == "running"
        }
        signs = await asyncio.to_thread(self._signs)
        # Others' silence counts only while writes go through, so this one writes even for nothing.
        if self.assigning != self._signed or (due and (signs or self.assigning)):
            await self._sign(set(self.assigning))
        others = (sign for sign in signs if sign.process != self._process)
        self._silences = Counter({sign: self._silences[sign] + 1 for sign in others})
        for sign, rounds in self._silences.items():
            if rounds > _SILENT_ROUNDS:
                await self._writer.transact(partial(self._report, sign))
        return _ROUND_SECONDS

    async def leave(self) -> None:
        """For a process that has stored all that it held."""
        if self._signed or self.assigning:
            await self._sign(set())

    async def _sign(self, experiments: set[int]) -> None:
        sign = Sign(self._process, wall_clock())
        await self._writer.transact(
            lambda connection: assigners.renew(connection, sign, experiments)
        )
        self._signed = experiments

    def _signs(self) -> list[Sign]:
        with self._recorder.database.read() as connection:
            return assigners.signs(connection)

    def _report(self, sign: Sign, connection: Connection) -> None:
        ids, missed = assigners.take(connection, sign), Missed(crashed_after=sign.heard_at)
        flags = [f for f in self._board.flags.values() if f.experiment.id in ids]
        touched = [flag.experiment for flag in flags if flag.state != "archived"]
        journal.lock_heads(connection, [experiment.id for experiment in touched])
        for experiment in touched:
            self._recorder.apply_in(connection, experiment, lambda _: missed)
