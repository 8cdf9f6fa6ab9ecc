"""What every experiment serves, held in memory and kept within a second of the database."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from peekproof.engine.experiment import Experiment
from peekproof.errors import UnavailableError
from peekproof.service.reader import Reader
from peekproof.service.rounds import Rounds
from peekproof.store import codec, controls
from peekproof.store.database import Database
from peekproof.units.records import Head, Served, State

SPREAD_SECONDS = 1.0
"""By then, every replica that can reach the database has seen a change."""

_PAUSE_SECONDS = 0.25
# A process goes by what it has read for this long, so that a stream of outcomes seldom waits for a
# reading. Whoever gives outcomes a new reader waits longer, and so none of them is missed.
_LEASE_SECONDS, _TIMERS_ERROR = 0.01, 0.002
_PATIENCE_SECONDS = 5
_ROWS_AT_ONCE = 500


@dataclass(frozen=True, slots=True)
class Flag:
    """All that it takes to choose a new unit's variant."""

    experiment: Experiment
    state: State
    share: float
    served: Served
    overrides: controls.Overrides

    @property
    def is_shown(self) -> bool:
        """Whether it belongs in a list of all flags. An archived one may still serve a variant."""
        serves = self.state != "archived" or self.served.variant is not None or self.overrides
        return bool(serves) and not self.experiment.layout.paired


class Board:
    def __init__(self, database: Database, reader: Reader) -> None:
        self.flags: dict[str, Flag] = {}
        """In the order of registration. It is replaced, never changed."""
        self.changed = asyncio.Event()
        """Set, and replaced, when `flags` is."""
        self._database, self._reader = database, reader
        self._rounds = Rounds[None, None]("board", lambda _: self.load())
        self._announced = self.flags
        self._checksum: object = None
        self._revisions: dict[str, int] = {}
        self._lease_ends = 0.0

    async def flag(self, key: str) -> Flag:
        if key not in self.flags:
            # Another replica may have registered it a moment ago.
            await self.read()
        if flag := self.flags.get(key):
            return flag
        await asyncio.to_thread(self._reader.experiment, key)
        raise UnavailableError(f"{key!r} is being registered: send the request again.")

    async def refresh(self) -> float:
        """While the database is away, the last flags stand. Returns the pause until the next."""
        with suppress(UnavailableError):
            await self.read()
        return _PAUSE_SECONDS

    async def publish(self) -> None:
        """After this, `read_published` takes in what was just committed, on every replica."""
        await asyncio.gather(self.refresh(), asyncio.sleep(_LEASE_SECONDS + _TIMERS_ERROR))

    async def read_published(self) -> None:
        if time.monotonic() >= self._lease_ends:
            await self.read()

    async def close(self) -> None:
        await self._rounds.close()

    def load(self) -> None:
        """Reads the experiments that have changed."""
        with self._database.read() as connection:
            if (checksum := controls.checksum(connection)) == self._checksum:
                return
            revisions = controls.revisions(connection)
        for key in self._revisions.keys() - revisions.keys():
            self._reader.forget(key)
        stale = [key for key in revisions if revisions[key] != self._revisions.get(key)]
        flags = dict(self.flags)
        for start in range(0, len(stale), _ROWS_AT_ONCE):
            flags |= self._flags_of(stale[start : start + _ROWS_AT_ONCE])
        self.flags = {key: flags[key] for key in revisions if key in flags}
        self._checksum, self._revisions = checksum, revisions

    async def read(self) -> None:
        """Takes in every change that was made before the call."""
        began = time.monotonic()
        await self._rounds.ask(None, _PATIENCE_SECONDS)
        self._lease_ends = began + _LEASE_SECONDS
        if self._announced is not self.flags:
            self._announced = self.flags
            self.changed.set()
            self.changed = asyncio.Event()

    def _flags_of(self, keys: list[str]) -> dict[str, Flag]:
        with self._database.read() as connection:
            rows = controls.with_heads(connection, keys)
        found: dict[str, tuple[Head, controls.Overrides]] = {}
        for key, blob, overrides in rows:
            with suppress(UnavailableError):  # A newer release wrote it.
                found[key] = head, _ = codec.unpack(blob, Head), msgspec.json.decode(overrides)
                self._reader.forget(key, unless_registered_at=head.registered_at)
        flags = {}
        for experiment in self._reader.experiments(list(found)):
            head, named = found[experiment.key]
            # If it has been replaced since, the next round reads it.
            if head.registered_at == experiment.registered_at:
                flags[experiment.key] = Flag(experiment, head.state, head.share, head.serves, named)
        return flags
