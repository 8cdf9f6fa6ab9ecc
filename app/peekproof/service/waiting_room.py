"""Where writes wait, off the writer's thread, for a head that another session has locked."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from peekproof.store.holds import HeldError, Holds

_PAUSE_SECONDS = 0.05


class WaitingRoom:
    def __init__(self, holds: Holds, look: Callable[[], Awaitable[None]], seconds: float) -> None:
        """`look` brings the holds up to date. Nobody waits for one that is over `seconds` old."""
        self._holds, self._look, self._seconds = holds, look, seconds
        self._waiting = defaultdict[int, list[asyncio.Future[None]]](list)
        self._watching: asyncio.Task[None] | None = None

    def wait(self, experiment: int) -> asyncio.Future[None]:
        """Done once its head is worth another try. Raises `HeldError` if that takes too long."""
        self._waiting[experiment].append(freed := asyncio.get_running_loop().create_future())
        self.watch()
        return freed

    def watch(self) -> None:
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())

    def close(self) -> None:
        if self._watching:
            self._watching.cancel()

    async def _watch(self) -> None:
        since: dict[int, float] = {}
        while self._holds.held or self._waiting:
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(Exception):  # Each write then meets the failure itself.
                await self._look()
            now = time.monotonic()
            since = {id: since.get(id, now) for id in self._holds.held}
            waited_for = {id for id, began in since.items() if now - began < self._seconds}
            for id in self._waiting.keys() - waited_for:
                for freed in self._waiting.pop(id):
                    if freed.cancelled():
                        continue
                    if id in since:
                        freed.set_exception(HeldError(id))
                    else:
                        freed.set_result(None)
