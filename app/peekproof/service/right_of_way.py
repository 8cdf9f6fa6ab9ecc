"""Lets assignments go before bulk work, with which they share the GIL and the writer."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Under a constant stream of assignments, bulk work must still get a share of the time.
_MOST_SECONDS_GIVEN = 0.01
_SECONDS_IN_USE = 2.0


class RightOfWay:
    def __init__(self) -> None:
        self._holders, self._clear = 0, threading.Event()
        self._in_use_until = 0.0
        self._clear.set()

    @property
    def in_use(self) -> bool:
        """Whether it was taken so lately that it will probably be wanted again."""
        return time.monotonic() < self._in_use_until

    @contextmanager
    def take(self) -> Iterator[None]:
        """On the event loop."""
        self._holders += 1
        self._in_use_until = time.monotonic() + _SECONDS_IN_USE
        self._clear.clear()
        try:
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                self._clear.set()

    def give(self) -> None:
        """On any other thread, between short steps of its work."""
        self._clear.wait(_MOST_SECONDS_GIVEN)
