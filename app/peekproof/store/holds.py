"""Keeps a thread that writes to many experiments from waiting long for the lock of one."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from psycopg.errors import LockNotAvailable
from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from peekproof.errors import UnavailableError
from peekproof.store import driver

T = TypeVar("T")

_LEAST_SECONDS, _SECONDS_REMEMBERED = 0.1, 3
_HELD = (
    "SELECT experiment, seq FROM heads "
    "WHERE experiment NOT IN (SELECT experiment FROM heads FOR SHARE SKIP LOCKED)"
)
_LOCKED = "Another session of the database has locked the experiment: send the request again."

lock_seconds = ContextVar[float | None]("lock_seconds", default=None)
"""How long a transaction waits for a row's lock, if not for as long as usual."""
held = ContextVar[frozenset[int]]("held", default=frozenset())
"""The experiments whose heads a transaction does not wait for."""


class LockedError(UnavailableError):
    """A head's lock was not to be had, so the transaction has changed no unit in memory."""


class HeldError(LockedError):
    """It was not even waited for, as another session is known to be holding it."""

    def __init__(self, experiment: int) -> None:
        super().__init__(_LOCKED)
        self.experiment = experiment


class Holds:
    """The heads that other sessions have kept locked, on PostgreSQL. For one thread."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self.held: dict[int, int] = {}
        """Each one's `seq`. It is replaced, never changed, so any thread may read it."""
        self._seconds, self._until = _LEAST_SECONDS, 0.0

    def run(self, transact: Callable[[], T]) -> T:
        """Raises `HeldError` if it needs one of them. It changes the caller's context."""
        seconds = self._seconds if time.monotonic() < self._until else _LEAST_SECONDS
        try:
            return self._attempt(transact, seconds)
        except (LockedError, OperationalError) as error:
            if not isinstance(error.__cause__, LockNotAvailable):
                raise
        # Waits that keep running out are for a busy replica's long commits, and must outlast one.
        self._seconds, self._until = 2 * seconds, time.monotonic() + _SECONDS_REMEMBERED
        self.held = self._find()
        return self._attempt(transact, None)

    def look(self) -> None:
        """Forgets those that are free, or have been written to since. A failure forgets all."""
        still: dict[int, int] = {}
        try:
            still = dict(self.held.items() & self._find().items())
        finally:
            self.held = still

    def _attempt(self, transact: Callable[[], T], seconds: float | None) -> T:
        lock_seconds.set(seconds)
        held.set(frozenset(self.held))
        return transact()

    def _find(self) -> dict[int, int]:
        with self._connect() as connection:
            return dict(driver.run(connection, _HELD))


@contextmanager
def locking(experiments: Iterable[int]) -> Iterator[None]:
    """Around the statement that locks their heads."""
    for experiment in held.get().intersection(experiments):
        raise HeldError(experiment)
    try:
        yield
    except OperationalError as error:
        if isinstance(error.orig, LockNotAvailable):
            raise LockedError(_LOCKED) from error.orig
        raise
