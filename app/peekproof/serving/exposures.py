"""Stores the exposures that assignment makes, and bounds its wait for them."""

import asyncio
import logging
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from peekproof.engine.experiment import Experiment
from peekproof.errors import UnavailableError
from peekproof.service import metrics
from peekproof.service.recorder import Recorder
from peekproof.service.writer import Writer
from peekproof.serving.board import SPREAD_SECONDS, Board
from peekproof.serving.roll_call import RollCall
from peekproof.store.database import OUTAGES
from peekproof.timing import wall_clock
from peekproof.units.commands import Missed
from peekproof.units.event import Event
from peekproof.units.receipts import in_order
from peekproof.units.records import Fate

MOST_WAITING = 100_000

_AT_ONCE = 2000
_BULK_SHARE = 0.1
_RETRY_SECONDS = 0.5
_REPORT_SECONDS = 2.0
_FLUSH_SECONDS = 5

Unstored = Literal["pending", "lost"]
_Place = tuple[str, bytes]

logger = logging.getLogger("peekproof")


@dataclass(slots=True)
class _Waiting:
    event: Event
    since: float
    stored: asyncio.Future[bool] = field(default_factory=asyncio.Future)
    again: "_Waiting | None" = None
    """The unit's latest assignment since, which counts if an erasure has come between them."""


class Exposures:
    """A bounded queue. An exposure keeps its own time, however long it waits."""

    def __init__(self, board: Board, recorder: Recorder, writer: Writer) -> None:
        self._board, self._recorder, self._writer = board, recorder, writer
        self.right_of_way = writer.right_of_way
        self.roll_call = RollCall(board, recorder, writer)
        self._waiting: dict[_Place, _Waiting] = {}
        self._queues = defaultdict[str, deque[_Place]](deque)
        self._draining: dict[str, asyncio.Task[None]] = {}
        self._closing = False
        self._lost, self._unmatched = Counter[str](), Counter[str]()

    def waiting_variant(self, experiment: Experiment, unit: bytes) -> int | None:
        waiting = self._waiting.get((experiment.key, unit))
        return experiment.layout.variants.get(str(waiting.event.variant)) if waiting else None

    async def store(
        self, experiment: Experiment, unit: bytes, event: Event, since: float, seconds: float
    ) -> Unstored | None:
        """Waits for the commit until `seconds` after `since`, but only briefly behind bulk work.

        Both count from the oldest in its queue, so nobody waits for an experiment that is behind.
        """
        place = experiment.key, unit
        self.roll_call.assigning.add(experiment.id)
        if first := self._waiting.get(place):
            own = first.again = first.again or _Waiting(event, since)
            own.event, own.since = event, max(since, own.since)
        elif len(self._waiting) >= MOST_WAITING:
            self._lose(experiment.key)
            return "lost"
        else:
            self._enqueue(place, own := _Waiting(event, since))
        stored = own.stored
        while not stored.done() and (left := self._patience(experiment, since, seconds)) > 0:
            await asyncio.wait([stored], timeout=min(left, seconds * _BULK_SHARE))
        if not stored.done():
            metrics.deferred_exposures.inc()
            return "pending"
        return None if stored.result() else "lost"

    def note_missing_attribute(self, experiment: Experiment) -> None:
        self._unmatched[experiment.key] += 1

    async def flush(self, experiment: Experiment | None = None) -> None:
        """Gives those that are waiting, for it or for any, a few seconds to be stored."""
        places = self._queues.get(experiment.key, ()) if experiment else self._waiting
        if stored := [(w.again or w).stored for w in map(self._waiting.__getitem__, places)]:
            await asyncio.wait(stored, timeout=_FLUSH_SECONDS)

    async def report(self) -> float:
        """Hands the counts to the experiments' health checks."""
        for key in self._lost.keys() | self._unmatched.keys():
            lost, unmatched = self._lost[key], self._unmatched[key]
            if (flag := self._board.flags.get(key)) and flag.state != "archived":
                missed = Missed(lost, unmatched)
                await self._writer.run(self._recorder.apply, flag.experiment, missed)
            self._lost -= Counter({key: lost})
            self._unmatched -= Counter({key: unmatched})
        return _REPORT_SECONDS

    async def close(self) -> None:
        """After a few seconds, it goes on only for as long as commits succeed."""
        await self.flush()
        self._closing = True
        if self._waiting:
            logger.warning("Stopping, with exposures still to store: %d", len(self._waiting))
        await asyncio.gather(*self._draining.values())
        if not self._waiting:
            with suppress(TimeoutError, UnavailableError, *OUTAGES):
                await asyncio.wait_for(self.report(), _FLUSH_SECONDS)
                await asyncio.wait_for(self.roll_call.leave(), _FLUSH_SECONDS)
        self.tell_of_losses()

    def tell_of_losses(self) -> None:
        """As the process ends."""
        if lost := len(self._waiting) + self._lost.total():
            logger.error("Exposures lost, as the service stopped before storing them: %d", lost)

    def _enqueue(self, place: _Place, waiting: _Waiting) -> None:
        self._waiting[place] = waiting
        self._queues[key := place[0]].append(place)
        if key not in self._draining:
            self._draining[key] = asyncio.create_task(self._drain(key))

    def _patience(self, experiment: Experiment, since: float, seconds: float) -> float:
        if self._writer.has_bulk:
            seconds *= _BULK_SHARE
        oldest = self._waiting[self._queues[experiment.key][0]]
        return min(since, oldest.since) + seconds - time.monotonic()

    async def _drain(self, key: str) -> None:
        """Each experiment has its own, so that none waits for another's commit to be queued."""
        queue = self._queues[key]
        while queue:
            if await self._send(key, places := list(islice(queue, _AT_ONCE))):
                for _ in places:
                    queue.popleft()
            elif self._closing:
                return
            else:
                await asyncio.sleep(_RETRY_SECONDS)
        del self._queues[key], self._draining[key]

    async def _send(self, key: str, places: list[_Place]) -> bool:
        """Returns False if they must be tried again."""
        fates, barred, sent_at = [Fate.REJECTED] * len(places), set[bytes](), time.monotonic()
        try:
            # Read now, as any event would be: the registration may have been replaced.
            if flag := self._board.flags.get(key):
                events = (self._waiting[place].event for place in places)
                batch = flag.experiment.intake.read(events, wall_clock())
                recorded = await self._writer.record(flag.experiment, batch, barred)
                fates = in_order(batch, recorded)[0]
        except (UnavailableError, *OUTAGES):
            return False
        except Exception:
            logger.exception("Exposures of %s could not be stored", key)
        now = time.monotonic()
        for place, fate in zip(places, fates, strict=True):
            waiting = self._waiting.pop(place)
            # One that merely crossed with a stop was never owed a place, so health is not told.
            overtaken = fate is Fate.AFTER_STOP and now - waiting.since > SPREAD_SECONDS
            if overtaken or (fate is Fate.REJECTED and place[1] not in barred):
                self._lose(key)
            waiting.stored.set_result(stored := fate not in (Fate.AFTER_STOP, Fate.REJECTED))
            if again := waiting.again:
                # An erasure may also have come between the commit and the news of it.
                if fate is Fate.REJECTED or (fate is Fate.ACCEPTED and again.since > sent_at):
                    self._enqueue(place, again)
                else:
                    again.stored.set_result(stored)
        return True

    def _lose(self, key: str) -> None:
        self._lost[key] += 1
        metrics.lost_exposures.inc()
