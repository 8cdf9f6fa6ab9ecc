"""The running service: its parts, and the operations that span several of them."""

import asyncio
import ctypes
import gc
import logging
import platform
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from pydantic import ValidationError

from peekproof.access.service import Access
from peekproof.access.sessions import Sessions
from peekproof.catalogue.service import Catalogue, as_registered
from peekproof.design.older import read_registration
from peekproof.design.registration import Registration, fingerprint_of
from peekproof.design.use import uses_of
from peekproof.engine.experiment import Experiment
from peekproof.errors import ConflictError, NotFoundError
from peekproof.planning.plan import freeze
from peekproof.service.clock import Timekeeper, repeat
from peekproof.service.deadline import limit_stopping
from peekproof.service.ingestion import Ingestion
from peekproof.service.linking import Linker
from peekproof.service.reader import Reader
from peekproof.service.recorder import Job, Recorder, has_logged_ids
from peekproof.service.rounds import Rounds
from peekproof.service.subscriptions import Subscriptions
from peekproof.service.writer import Writer
from peekproof.serving.board import Board
from peekproof.serving.exposures import Exposures
from peekproof.serving.service import Assigner
from peekproof.serving.steering import Steering
from peekproof.serving.withdrawals import Withdrawals
from peekproof.settings import Settings
from peekproof.store import experiments
from peekproof.store.database import Database
from peekproof.units.commands import Command, Settle
from peekproof.units.intake import unit_key
from peekproof.units.ledger import Ledger
from peekproof.units.records import UNEXPOSED, Unit
from peekproof.webhooks.courier import Courier
from peekproof.webhooks.service import Webhooks

logger = logging.getLogger("peekproof")

_M_ARENA_MAX = -8

_SEARCHES_AT_ONCE = 100


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url, settings.stall_seconds)
        self.reader = Reader(self.database)
        self.recorder = Recorder(self.database)
        self.writer = Writer(self.recorder)
        self.ingestion = Ingestion(self.writer)
        self.linker = Linker(self.reader, self.recorder, self.writer)
        self.access = Access(self.database, self.writer, settings.admin_key)
        self.sessions = Sessions(self.database, self.writer, self.access)
        self.webhooks = Webhooks(self.database, self.writer)
        self.board = Board(self.database, self.reader)
        self.catalogue = Catalogue(self.database, self.reader, self.writer, self.board.publish)
        self.exposures = Exposures(self.board, self.recorder, self.writer)
        self.assigner = Assigner(self.database, self.exposures, settings.assignment_seconds)
        self.steering = Steering(self.board, self.exposures, self.recorder, self.writer)
        self.withdrawals = Withdrawals(self.board, self.recorder, self.writer)
        self.readiness = Rounds[None, None]("readiness", lambda _: self.writer.probe())
        self._subscribed: tuple[object, Subscriptions] | None = None
        self._subscribing = asyncio.Lock()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        limit_stopping(self._give_up)
        await asyncio.to_thread(self.board.load)
        await self.access.remember()
        _tune_interpreter()
        timekeeper = Timekeeper(self.reader, self.recorder, self.writer, self.settings.outcome_days)
        courier = Courier(self.webhooks, self.settings.url)
        chores = [
            asyncio.create_task(repeat(chore))
            for chore in (*timekeeper.chores, courier.deliver, self.linker.resume)
        ]
        serving = (
            self.board.refresh,
            self.access.remember,
            self.exposures.report,
            self.exposures.roll_call.call,
            self.withdrawals.heed_alarms,
        )
        chores += [asyncio.create_task(repeat(chore)) for chore in serving]
        try:
            yield
        finally:
            for chore in chores:
                chore.cancel()
            await asyncio.wait(chores)
            await courier.close()
            for part in (self.exposures, self.assigner, self.board, self.readiness, self.linker):
                await part.close()
            await self.writer.close()
            self.database.close()

    def _give_up(self) -> None:
        logger.error("Stopping with work unfinished, as time has run out")
        self.exposures.tell_of_losses()

    async def experiment(self, key: str) -> Experiment:
        return self.reader.known.get(key) or await asyncio.to_thread(self.reader.experiment, key)

    async def subscriptions(self) -> Subscriptions:
        """Misses no registration made before the call, and costs no more with many."""
        await self.board.read_published()
        async with self._subscribing:
            flags = self.board.flags
            if not self._subscribed or self._subscribed[0] is not flags:
                # It finds those that a newer release registered.
                await asyncio.to_thread(self.reader.unarchived)
                states = {flag.experiment: flag.state for flag in flags.values()}
                kept = (await asyncio.to_thread(self.catalogue.metrics)).values()
                self._subscribed = flags, await asyncio.to_thread(Subscriptions, states, kept)
            return self._subscribed[1]

    def completed(self, body: Any, *, replacing: bool = False) -> Any:
        """A registration as it was sent, with the catalogue copied in.

        A retry gets the copies that it got at first. A replacement with no unit gets today's.
        """
        if uses_of(body):
            with suppress(NotFoundError, ValidationError):
                experiment = self.reader.experiment(str(body.get("key", "")))
                if not replacing or self.reader.view(experiment).status.last_event_at:
                    again = as_registered(body, experiment.registration)
                    if self._is_same_plan(Registration.model_validate(again), experiment):
                        return again
        return self.catalogue.completed(body)

    async def register(self, request: Registration) -> tuple[Experiment, bool]:
        """Returns the experiment, and whether it is new."""
        if not await asyncio.to_thread(self.reader.experiments, [request.key]):
            frozen = await asyncio.to_thread(freeze, request)
            if await self.writer.run(self.recorder.register, *frozen, request.fingerprint):
                await self.board.publish()
                return await self.experiment(request.key), True
        experiment = await self.experiment(request.key)
        if not await asyncio.to_thread(self._is_same_plan, request, experiment):
            raise ConflictError(
                f"{request.key!r} is registered with another plan. Until its first unit, PUT "
                "replaces it; after that, choose a new key."
            )
        return experiment, False

    async def replace(self, experiment: Experiment, request: Registration) -> Experiment:
        if await asyncio.to_thread(self._is_same_plan, request, experiment):
            await self.steering.label(experiment, request.labels)
        else:
            await self.steering.replace(experiment, request)
        return await self.experiment(request.key)

    async def apply(self, experiment: Experiment, command: Command) -> Command | None:
        await self.exposures.flush(experiment)  # A stop would turn them away.
        logged = await self.writer.run(self.recorder.apply, experiment, command)
        await self.board.refresh()
        return logged

    async def settle(self, experiment: Experiment, through: int) -> int:
        """Ends windows a transaction at a time, so that ingestion goes on. Returns how many."""
        await self.linker.finish_in(experiment)
        await self.writer.run(self.recorder.hear, experiment)
        before = await asyncio.to_thread(self._ended_windows, experiment)
        while await self.apply(experiment, Settle(through)) != Settle(through, 0):
            pass
        return await asyncio.to_thread(self._ended_windows, experiment) - before

    async def archive(self, experiment: Experiment) -> None:
        await self.linker.finish_in(experiment)
        await self.writer.run(self.recorder.archive, experiment)
        await self.board.refresh()
        while await self.writer.run(self.recorder.tick, experiment):
            pass

    async def erase(self, unit: str) -> list[str]:
        """Erases all of a person's ids. Returns the keys of the experiments that knew any."""
        keys = await self.linker.joined(unit_key(unit))
        while not await self.writer.run(self.recorder.begin_erasure, keys):
            keys = await self.linker.joined(unit_key(unit))
        erased = await self.steering.erase(keys)
        everywhere = await asyncio.to_thread(self.reader.unarchived)

        def search(ledger: Ledger) -> list[tuple[bytes, Unit]]:
            found = [(own, ledger.units[own]) for own in keys if own in ledger.units]
            # The exposed one goes last, or a link that came between would pass values on twice.
            return sorted(found, key=lambda each: each[1].variant != UNEXPOSED)

        # As jobs, the searches share a commit and take turns with ingestion.
        for start in range(0, len(everywhere), _SEARCHES_AT_ONCE):
            some = everywhere[start : start + _SEARCHES_AT_ONCE]
            found = await asyncio.gather(*(self.writer.submit(Job(e, keys, search)) for e in some))
            for experiment, known in zip(some, found, strict=True):
                erased += [experiment.key for own in known if await self._erase(experiment, *own)]
        for unreadable in self.reader.unreadable:
            raise unreadable.refusal()
        # Last, so that a request that failed still finds the other ids when it is sent again.
        if not await self.linker.unlink(keys):
            erased += await self.erase(unit)
        return list(dict.fromkeys(erased))

    async def _erase(self, experiment: Experiment, key: bytes, unit: Unit) -> bool:
        mentions = None
        if has_logged_ids(experiment, unit):
            mentions = await asyncio.to_thread(self.recorder.mentions, experiment, unit.number)
        return await self.writer.run(self.recorder.erase, experiment, key, mentions)

    def _ended_windows(self, experiment: Experiment) -> int:
        windows = {metric.key: metric.window_end for metric in experiment.registration.metrics}
        ended = {
            (windows[result.metric], variant): (arm.observed or arm).n
            for result in self.reader.view(experiment).status.results
            for variant, arm in ((None, result.control), (result.variant, result.treatment))
        }
        return sum(count for (window, _), count in ended.items() if window)

    def _is_same_plan(self, request: Registration, experiment: Experiment) -> bool:
        """Reads the request as it would have been read when the experiment was registered."""
        try:
            again = read_registration(request.sent, experiment.rule.version)
        except ValidationError:
            return False
        if again.sample_size is None:
            unsized = experiment.registered.model_dump()["registration"] | {"sample_size": None}
            with self.database.read() as connection:
                first = experiments.request_fingerprint(connection, request.key)
            # A later release may compute another sample size from the very same request.
            computed = first == fingerprint_of(unsized)
            sized = experiment.registration if computed else freeze(again)[0]
            again.sample_size = sized.sample_size
        return again.model_dump() == experiment.registration.model_dump()


def _tune_interpreter() -> None:
    # A status read wins the GIL from the writer several times, each after this long at worst.
    sys.setswitchinterval(0.0005)
    # A batch makes many objects and no cycles; a full collection would stall every request.
    gc.freeze()
    gc.set_threshold(50_000)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each thread keeps what it has freed, which adds a tenth to the peak of memory.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
