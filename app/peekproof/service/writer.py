"""Group commit: one thread does all the writing, and waiting requests share a transaction."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from sqlalchemy import Connection

from peekproof.engine.experiment import Experiment
from peekproof.errors import UnavailableError
from peekproof.service import metrics
from peekproof.service.recorder import NOT_YET, Job, Recorder, events_job
from peekproof.service.right_of_way import RightOfWay
from peekproof.service.sharing import Report, Shares
from peekproof.service.transaction import Turn, is_wide
from peekproof.service.waiting_room import WaitingRoom
from peekproof.store.database import OUTAGES
from peekproof.store.holds import HeldError, Holds, LockedError
from peekproof.units.intake import Batch
from peekproof.units.records import Fate

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger("peekproof")

_EVENTS_A_COMMIT = 20_000
_EVENTS_AT_ONCE = 5000
_VALUES_AT_ONCE = 25_000
_LARGE_JOB = 1000
_MOST_WAITING = 10_000
_BULK_EVENTS = 100
_FINER = 5
_REST_A_COMMIT = 3
_LEAST_CROWD = 8
# The event loop's, from one reply to the submission of that client's next request.
_TURNS_A_REQUEST = 4

_Waiting = tuple[Job[Any] | Shares, asyncio.Future[Any]]


class Writer:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._thread = ThreadPoolExecutor(1, "writer")
        self._holds = holds = Holds(recorder.database.read)
        self._room = WaitingRoom(
            holds, lambda: self._on_thread(holds.look), recorder.database.lock_seconds
        )
        self._analyst = ThreadPoolExecutor(1, "analyst")
        self._analysing: dict[Experiment, asyncio.Task[float]] = {}
        self._waiting: deque[_Waiting] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._committed = asyncio.Event()
        self._seconds_committing = 0.0
        self._crowd = 0
        """How many jobs there were at the end of the last commit, its own included."""
        self._events_in_hand = 0
        """Those of the jobs that are queued, or being committed."""
        self.parsing = False
        """Set while a large body is being parsed for it."""
        self.lull = asyncio.Event()
        """Cleared by queuing a large job. Set when the writer next idles or awaits the database."""
        self.lull.set()
        self.right_of_way = RightOfWay()

    @overload
    def submit(self, job: Job[T]) -> asyncio.Future[T]: ...
    @overload
    def submit(self, job: Shares) -> asyncio.Future[Report]: ...
    def submit(self, job: Job[Any] | Shares) -> asyncio.Future[Any]:
        """The job's result, once its transaction has been committed."""
        if len(self._waiting) >= _MOST_WAITING:
            raise UnavailableError("The service is saturated: send the request again shortly.")
        future = asyncio.get_running_loop().create_future()
        self._enqueue(job, future)
        if job.size >= _LARGE_JOB:
            self.lull.clear()
        return future

    @property
    def has_bulk(self) -> bool:
        """Whether a commit may be slow for the sake of others' large requests."""
        return self.parsing or self._events_in_hand >= _BULK_EVENTS

    async def record(
        self, experiment: Experiment, batch: Batch, barred: set[bytes] | None = None
    ) -> list[Fate]:
        """Commits a large or heavy batch in parts, in order, so that others write in between."""
        count, most = len(batch.keys), _VALUES_AT_ONCE // len(experiment.layout.recipes)
        fates: list[Fate] = []
        for cut in self.parts(count, min(most, _EVENTS_AT_ONCE), fates):
            part = batch.part(cut.start, cut.stop) if cut.start or cut.stop < count else batch
            fates += (own := await self.submit(events_job(experiment, part, barred)))
            if len(own) < len(part.keys):
                await self.give_way()
        return fates

    async def give_way(self) -> None:
        """Between turns of heavy work, so that what came during one does not wait for two."""
        if self._draining and not self._draining.done():
            await self._committed.wait()

    def parts(self, count: int, most: int, done: Sized) -> Iterator[slice]:
        """Cuts a request of over `most` events, finely while exposures may come up behind it.

        A transaction may take only the start of a part, so the caller adds what it took to `done`.
        """
        size = most
        while True:
            if count > most and self.right_of_way.in_use:
                size = min(size, most // _FINER + 1)
            yield slice(start := len(done), start + size)
            if len(done) == count:
                return
            # All of a part is looked up, so offer little more than is being taken.
            size = min(most, 2 * (len(done) - start) or size // 2 + 1)

    def analyse(self, experiment: Experiment) -> asyncio.Future[float]:
        """Brings its snapshot up to date. Gives the seconds of processor time that this took."""
        if is_wide(experiment):
            return self._aside(experiment)
        return asyncio.create_task(self._analyse(experiment))

    async def rest(self, seconds: float, most: float) -> None:
        """For background work. It lasts longer the more of that time goes on commits of events."""
        before = self._seconds_committing
        await asyncio.sleep(seconds := min(seconds, most))
        more = _REST_A_COMMIT * min(seconds, self._seconds_committing - before)
        await asyncio.sleep(min(more, most - seconds))

    async def run(self, write: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Gives any other write its turn between commits. It must be one transaction."""
        while True:
            try:
                return await self.attempt(write, *args, **kwargs)
            except HeldError as error:
                await self._room.wait(error.experiment)

    async def attempt(self, write: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """As `run`, but raises `HeldError` rather than wait for a head that is being held."""
        try:
            return await self._on_thread(partial(self._holds.run, partial(write, *args, **kwargs)))
        finally:
            if self._holds.held:
                self._room.watch()

    async def transact(self, change: Callable[[Connection], T]) -> T:
        """Runs the change in a transaction of its own."""

        def write() -> T:
            with self._recorder.database.write() as connection:
                return change(connection)

        return await self.run(write)

    def probe(self) -> None:
        """Blocks until the writer has had a turn, and the database would take a write."""

        def write() -> None:
            with self._recorder.database.write() as connection:
                connection.exec_driver_sql("UPDATE heads SET seq = seq WHERE experiment < 0")

        self._thread.submit(write).result()

    async def close(self) -> None:
        if self._draining:
            await self._draining
        await asyncio.gather(*self._analysing.values())
        self._room.close()
        await asyncio.to_thread(self._thread.shutdown)
        self._analyst.shutdown()

    def _on_thread(self, call: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(copy_context().run, call))

    def _enqueue(self, job: Job[Any] | Shares, future: asyncio.Future[Any]) -> None:
        self._waiting.append((job, future))
        self._events_in_hand += job.size
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())

    def _aside(self, experiment: Experiment) -> asyncio.Future[float]:
        if experiment not in self._analysing:
            self._analysing[experiment] = asyncio.create_task(self._analyse_aside(experiment))
        return asyncio.shield(self._analysing[experiment])

    async def _analyse(self, experiment: Experiment) -> float:
        return (await self.attempt(_timed, self._recorder.analyse, experiment))[0]

    async def _analyse_aside(self, experiment: Experiment) -> float:
        try:
            folding = self._analyst.submit(_timed, self._recorder.fold, experiment)
            seconds, folded = await asyncio.wrap_future(folding)
            with suppress(HeldError):
                await self.attempt(self._recorder.keep, experiment, *folded)
        except Exception:
            metrics.background_failures.inc()
            logger.exception("The looks of %s failed, and will be tried again", experiment.key)
            return 0
        finally:
            del self._analysing[experiment]
        return seconds

    async def _drain(self) -> None:
        while self._waiting:
            if self._crowd >= _LEAST_CROWD and self._events_in_hand < _LARGE_JOB:
                await self._gather()
            group, events = [], 0
            while self._waiting and events < _EVENTS_A_COMMIT:
                group.append(self._waiting.popleft())
                events += group[-1][0].size
            await self._commit(group)
            self._committed.set()
            self._committed.clear()
            self._events_in_hand -= events
            self._crowd = len(group) + len(self._waiting)
            if not self._waiting:
                self.lull.set()

    async def _gather(self) -> None:
        """Lets the event loop read what a crowd has already sent, so that it shares one commit.

        Otherwise the crowd splits in two, and each half's commit fights the other for the GIL.
        """
        quiet = 0
        while quiet < _TURNS_A_REQUEST and (before := len(self._waiting)) < self._crowd:
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self._waiting) == before else 0

    async def _commit(self, group: list[_Waiting]) -> None:
        start, loop = time.monotonic(), asyncio.get_running_loop()

        def on_storing() -> None:
            if not self.lull.is_set():
                loop.call_soon_threadsafe(self.lull.set)

        turn = Turn(on_storing)
        try:
            results = await self.attempt(self._recorder.record, [job for job, _ in group], turn)
        except HeldError as error:
            await self._sift(group, error.experiment)
        except Exception as error:
            metrics.failed_commits.inc()
            for waiting in group:
                if len(group) > 1 and not isinstance(error, (LockedError, *OUTAGES)):
                    await self._commit([waiting])  # One bad job must not fail its neighbours.
                elif not waiting[1].done():
                    waiting[1].set_exception(error)
        else:
            metrics.commit_seconds.observe(seconds := time.monotonic() - start)
            self._seconds_committing += seconds
            metrics.committed_requests.inc(sum(result is not NOT_YET for result in results))
            looks = {experiment: self._aside(experiment) for experiment in turn.overdue}
            for (job, future), result in zip(group, results, strict=True):
                if result is NOT_YET:
                    self._enqueue(job, future)
                elif looks and isinstance(job, Job) and job.experiment in looks:
                    # Its senders wait for its looks, or the backlog could grow without bound.
                    looks[job.experiment].add_done_callback(partial(_answer, future, result))
                elif not future.done():
                    future.set_result(result)

    async def _sift(self, group: list[_Waiting], held: int) -> None:
        """Sets aside the jobs that need a head that is being held, and commits the others."""
        others = []
        for job, future in group:
            needed = job.experiment.id if isinstance(job, Job) else None
            if len(group) == 1 or needed in self._holds.held:
                self._room.wait(needed or held).add_done_callback(
                    partial(self._resume, job, future)
                )
            else:
                others.append((job, future))
        if len(others) == len(group):
            # Only a transaction can tell whom a shared outcome reaches.
            await self._commit(others[: len(others) // 2])
            await self._commit(others[len(others) // 2 :])
        elif others:
            await self._commit(others)

    def _resume(
        self, job: Job[Any] | Shares, future: asyncio.Future[Any], freed: asyncio.Future[None]
    ) -> None:
        if not (error := freed.exception()):
            self._enqueue(job, future)
        elif not future.done():
            future.set_exception(error)


def _answer(future: asyncio.Future[T], result: T, _: object) -> None:
    if not future.done():
        future.set_result(result)


def _timed(work: Callable[[Experiment], T], experiment: Experiment) -> tuple[float, T]:
    start = time.thread_time()
    result = work(experiment)
    return time.thread_time() - start, result
