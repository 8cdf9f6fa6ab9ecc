"""Background work: moving windows on as time passes, and keeping snapshots fresh."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from secrets import token_bytes

from sqlalchemy import Connection

from peekproof.engine.experiment import Experiment
from peekproof.service import metrics
from peekproof.service.reader import Reader
from peekproof.service.recorder import Recorder
from peekproof.service.subscriptions import takes_loose_values
from peekproof.service.writer import Writer
from peekproof.store import aliases, experiments, outcomes, recent_erasures
from peekproof.store.holds import HeldError
from peekproof.timing import CLOCK_SKEW, DAY
from peekproof.units.commands import Upgrade

logger = logging.getLogger("peekproof")

_PAUSE_SECONDS = 0.5
_IDLE_PER_BUSY = 10
# Webhooks and withdrawals wait for a snapshot, however many experiments have a backlog.
_MOST_REST_A_ROUND = 20
_SECONDS_BETWEEN_INDEXINGS = 5
_SECONDS_A_PAGE, _SECONDS_BETWEEN_SWEEPS = 1, 600
# What falls due cannot be undone, so a clock that has jumped must first hold for this long.
_SECONDS_TO_BELIEVE = 300


class Timekeeper:
    """Every replica runs one. Locks make their work take turns, and repeating it does no harm."""

    def __init__(
        self, reader: Reader, recorder: Recorder, writer: Writer, outcome_days: float
    ) -> None:
        self._retention = round(outcome_days * DAY)
        # From anywhere, so that a replica that often restarts still gets round to everyone.
        self._swept_through = token_bytes(16)
        self._reader = reader
        self._recorder = recorder
        self._writer = writer
        self._offset, self._believed_from = self._clock_offset(), 0.0

    @property
    def chores(self) -> list[Callable[[], Awaitable[float]]]:
        upkeep = self.upgrade, self.index, self.expire, self.forget_erasures
        return [*upkeep, self.tick, self.analyse, self.announce]

    async def upgrade(self) -> float:
        """Gives the experiments of earlier releases today's mends, and today's form of status."""
        older = await self._find(experiments.older_keys)
        open_keys = {e.key for e in await asyncio.to_thread(self._reader.unarchived)}
        for experiment in older:
            await self._attempt(
                partial(self._recorder.apply, command=Upgrade()), experiment, waits=True
            )
        for experiment in older:
            if experiment.key in open_keys and takes_loose_values(experiment):
                while left := await self._attempt(self._recorder.index, experiment, waits=True):
                    logger.info("Upgrading %s: %s units to go", experiment.key, f"{left:,}")
        return 3600

    async def index(self) -> float:
        """Keeps the memberships close behind, so that no shared outcome has long to wait."""
        more = False
        for experiment in await self._find(experiments.keys_to_index):
            more |= bool(await self._attempt(self._recorder.index, experiment))
        return 0 if more else _SECONDS_BETWEEN_INDEXINGS

    async def expire(self) -> float:
        """Drops the old shared outcomes of the next few people."""
        if not self._is_believed():
            return _PAUSE_SECONDS
        after, before = self._swept_through, self._recorder.clock() - self._retention

        def next_page() -> tuple[bytes | None, int | None]:
            with self._recorder.database.read() as connection:
                if aliases.unjoined_people(connection):
                    return after, None  # A link that is unfinished may need any of them.
                return outcomes.page_after(connection, after)

        through, earliest = await asyncio.to_thread(next_page)
        if through and earliest and earliest < before:
            await self._writer.transact(lambda c: outcomes.expire(c, after, through, before))
        self._swept_through = through or b""
        return _SECONDS_BETWEEN_SWEEPS if through is None else _SECONDS_A_PAGE

    async def forget_erasures(self) -> float:
        now = self._recorder.clock()

        def any_expired() -> bool:
            with self._recorder.database.read() as connection:
                return recent_erasures.any_expired(connection, now)

        if self._is_believed() and await asyncio.to_thread(any_expired):
            await self._writer.transact(lambda c: recent_erasures.expire(c, now))
        return _SECONDS_BETWEEN_SWEEPS

    async def tick(self) -> float:
        """Gives each experiment with work due one turn, so that none holds up the others."""
        if not self._is_believed():
            return _PAUSE_SECONDS
        more = False
        for experiment in await self._find(
            lambda c: experiments.keys_to_tick(c, self._recorder.clock())
        ):
            more |= bool(await self._attempt(self._recorder.tick, experiment))
        return 0 if more else _PAUSE_SECONDS

    async def analyse(self) -> float:
        """Folds backlogs into snapshots, in a small share of the writer's time."""
        start = time.monotonic()
        behind = await self._find(experiments.keys_with_backlog)
        for experiment in behind:
            busy = await self._analyse(experiment)
            await self._writer.rest(busy * _IDLE_PER_BUSY, _MOST_REST_A_ROUND / len(behind))
        return max(0, start + _PAUSE_SECONDS - time.monotonic())

    async def announce(self) -> float:
        """News that a status has shown does not wait for its experiment's turn in that round."""
        for experiment in list(self._reader.with_news):
            self._reader.with_news.discard(experiment)
            await self._analyse(experiment)
        return _PAUSE_SECONDS

    async def _analyse(self, experiment: Experiment) -> float:
        try:
            return await self._writer.analyse(experiment)
        except HeldError:
            pass
        except Exception:
            _report_failure(experiment)
        return 0

    def _is_believed(self) -> bool:
        before, self._offset = self._offset, self._clock_offset()
        if abs(self._offset - before) > CLOCK_SKEW:
            logger.warning("The clock jumped, so windows wait until it has held for five minutes")
            self._believed_from = time.monotonic() + _SECONDS_TO_BELIEVE
        return time.monotonic() >= self._believed_from

    def _clock_offset(self) -> int:
        return self._recorder.clock() - time.monotonic_ns() // 1000

    async def _attempt(
        self, work: Callable[[Experiment], object], experiment: Experiment, *, waits: bool = False
    ) -> object:
        """Unless it `waits`, it leaves an experiment that is locked to the next round."""
        try:
            return await (self._writer.run if waits else self._writer.attempt)(work, experiment)
        except HeldError:
            return None
        except Exception:
            _report_failure(experiment)
            return None

    async def _find(self, query: Callable[[Connection], Sequence[str]]) -> list[Experiment]:
        def find() -> list[Experiment]:
            with self._recorder.database.read() as connection:
                keys = query(connection)
            return self._reader.experiments(keys)

        return await asyncio.to_thread(find)


def _report_failure(experiment: Experiment) -> None:
    metrics.background_failures.inc()
    logger.exception("Background work on %s failed, and will be tried again", experiment.key)


async def repeat(chore: Callable[[], Awaitable[float]]) -> None:
    """Runs a chore until cancelled. The chore returns how many seconds to wait before the next."""
    while True:
        try:
            pause = await chore()
        except Exception:
            metrics.background_failures.inc()
            logger.exception("Background work failed, and will be tried again")
            pause = 2.0
        await asyncio.sleep(pause)
