"""Takes events in: checks them, waits for their commit, and says what became of each."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from msgspec import msgpack

from peekproof.engine.experiment import Experiment
from peekproof.files.columns import Columns
from peekproof.files.event_file import checked_file, too_many_rows
from peekproof.files.json_request import JsonRequest
from peekproof.files.opener import File
from peekproof.service import metrics
from peekproof.service.writer import Writer
from peekproof.timing import wall_clock
from peekproof.units.intake import Batch
from peekproof.units.receipts import Receipt, in_order, receipt_of
from peekproof.units.records import Entry, Fate

T = TypeVar("T")

MAX_CSV_ROWS = 500_000

_UNPACKED_BYTES = 64 * 2**20
_SMALL_BODY = 8192
_SECONDS_FOR_A_LULL = 0.1

_unpack_part = msgpack.Decoder(tuple[list[bytes], list[Entry]]).decode


class Ingestion:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        # One thread, so that only one large body at a time is held in its parsed form.
        self._parser = ThreadPoolExecutor(1, "parser")
        self._turn = asyncio.Lock()

    async def prepare(self, size: int, parse: Callable[[], T]) -> T:
        """Parses a small body at once, and a large one off the event loop."""
        if size <= _SMALL_BODY:
            return parse()
        deadline = asyncio.get_running_loop().time() + _SECONDS_FOR_A_LULL
        async with self._turn:
            # Beside the ledger, the parser would only fight it for the GIL. But the writer may
            # be waiting for a lock instead.
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self.writer.lull.wait()
            self.writer.parsing = True
            try:
                return await asyncio.wrap_future(self._parser.submit(parse))
            finally:
                self.writer.parsing = False

    async def send_json(self, experiment: Experiment, body: bytes) -> Receipt:
        request = await self.prepare(len(body), lambda: JsonRequest(experiment, body, wall_clock()))
        return metrics.counted(request.receipt(await self.writer.record(experiment, request.batch)))

    async def send_csv(self, experiment: Experiment, body: bytes, columns: Columns) -> Receipt:
        experiment.registered.check_takes("events")
        parts, warnings, unread = await self.prepare(
            len(body), lambda: _read_file(experiment, body, columns, self.writer.right_of_way.give)
        )
        fates: list[Fate] = []
        misses = experiment.intake.near_misses(unread)
        for part in parts:
            keys, entries = _unpack_part(part)
            fates += await self.writer.record(experiment, Batch(keys, entries, near_misses=misses))
        return metrics.counted(receipt_of(*in_order(Batch(), fates), warnings))


def _read_file(
    experiment: Experiment, body: bytes, columns: Columns, give_way: Callable[[], None]
) -> tuple[list[bytes], list[str], list[str]]:
    """The file's batches, warnings and unread columns. Packed, a batch takes far less memory."""
    # Empty rows take time too, and some writers leave one after every row.
    if max(body.count(b"\n"), body.count(b"\r")) > 2 * MAX_CSV_ROWS + 1000:
        raise too_many_rows(MAX_CSV_ROWS)
    now = wall_clock()
    upload = File(body, limit=_UNPACKED_BYTES)
    with checked_file(
        upload, experiment.registration, columns, now, lambda *_: give_way(), max_rows=MAX_CSV_ROWS
    ) as file:
        packed = []
        for batch in file.spool.batches(experiment.intake, now):
            packed.append(msgpack.encode((batch.keys, batch.entries)))
            give_way()
        return packed, file.warnings, file.unread
