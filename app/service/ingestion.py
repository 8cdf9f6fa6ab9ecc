"""Takes events in: checks them, waits for their commit, and says what became of each."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from msgspec import Struct, structs

from app.errors import MAX_FAULTS, ConflictError, Fault, InvalidInputError
from app.experiments import arrival
from app.experiments.event import Event
from app.experiments.experiment import Experiment
from app.experiments.fields import wall_clock
from app.experiments.intake import Batch
from app.experiments.ledger import OVERFLOW
from app.experiments.records import Fate
from app.formats.columns import Columns
from app.formats.csv_events import read_csv_events
from app.formats.json_events import read_json_events
from app.formats.sortedness import sorted_by
from app.service import metrics
from app.service.recorder import Job, events_job
from app.service.writer import Writer

T = TypeVar("T")

MAX_CSV_ROWS = 500_000

_SMALL_BODY = 8192


class Receipt(Struct):
    """What became of the events. The five counts add up to the number sent."""

    accepted: int
    duplicates: int
    conflicts: int
    after_stop: int
    rejected: int
    errors: list[Fault]
    warnings: list[str]


class Share(NamedTuple):
    """One experiment's part of a request that feeds many."""

    indexes: list[int]
    """Where its events stood in the request."""
    batch: Batch
    job: Job[list[Fate]]


class Ingestion:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        # One thread, so that only one large body at a time is held in its parsed form.
        self._parser = ThreadPoolExecutor(1, "parser")
        self._turn = asyncio.Lock()

    async def prepare(self, size: int, parse: Callable[[], T]) -> T:
        """Parses a small body at once, and a large one off the event loop."""
        if size <= _SMALL_BODY:
            return parse()
        async with self._turn:
            # Beside the ledger, the parser would only fight it for the GIL.
            await self._writer.lull.wait()
            return await asyncio.wrap_future(self._parser.submit(parse))

    async def send(self, experiment: Experiment, batch: Batch) -> Receipt:
        if experiment.registration.source == "totals":
            raise ConflictError(
                "This experiment was registered with `source: totals`: post its totals."
            )
        fates = await self._writer.submit(events_job(experiment, batch))
        return _receipt(*_in_order(batch, fates), batch.warnings)

    async def send_json(self, experiment: Experiment, body: bytes) -> Receipt:
        def parse() -> Batch:
            events = read_json_events(body)
            batch = experiment.intake.read(events, wall_clock())
            if sorted_by(events) and (name := arrival.sorted_outcome(experiment.layout, batch)):
                batch.shuffle()
                batch.warn(
                    f"The events are sorted by {name!r:.110}, which would mislead a sequential "
                    "test, so they are taken in time order, and ties in a fixed random order."
                )
            return batch

        return await self.send(experiment, await self.prepare(len(body), parse))

    async def send_csv(self, experiment: Experiment, body: bytes, columns: Columns) -> Receipt:
        def parse() -> Batch:
            file = read_csv_events(body, experiment.registration, columns, MAX_CSV_ROWS)
            batch = experiment.intake.read(file.events, wall_clock())
            if batch.faults:
                faults = sorted((file.lines[f["index"]], f["detail"]) for f in batch.faults)
                raise InvalidInputError(
                    f"The file was not taken, because of invalid rows: {len(faults):,}.",
                    [
                        Fault(location=f"line {line}", detail=why)
                        for line, why in faults[:MAX_FAULTS]
                    ],
                )
            batch.warnings[:0] = file.warnings
            return batch

        return await self.send(experiment, await self.prepare(len(body), parse))

    async def broadcast(self, experiments: Sequence[Experiment], body: bytes) -> Receipt:
        """Gives each value to every experiment that reads it."""
        experiments = list(filter(takes_loose_values, experiments))
        events = await self.prepare(len(body), lambda: read_json_events(body))
        unread, shares = await self.prepare(len(body), lambda: _share_out(events, experiments))
        return await self.distribute(len(events), unread, shares)

    async def distribute(self, count: int, unread: Batch, shares: Sequence[Share]) -> Receipt:
        """Records the shares of `count` events. Each event is reported by its gravest fate."""
        outcomes = await asyncio.gather(*(self._writer.submit(share.job) for share in shares))
        fates: dict[int, Fate] = {fault["index"]: Fate.REJECTED for fault in unread.faults}
        for (indexes, batch, job), outcome in zip(shares, outcomes, strict=True):
            ordered, faults = _in_order(batch, outcome)
            for index, fate in zip(indexes, ordered, strict=True):
                fates[index] = max(fate, fates.get(index, fate))
            for fault in faults:
                detail = f"{job.experiment.key}: {fault['detail']}"
                unread.faults.append(Fault(index=indexes[fault["index"]], detail=detail))
            for warning in batch.warnings:
                unread.warn(f"{job.experiment.key}: {warning}")
        everyone = [fates.get(index, Fate.ACCEPTED) for index in range(count)]
        return _receipt(
            everyone, sorted(unread.faults, key=lambda fault: fault["index"]), unread.warnings
        )


def takes_loose_values(experiment: Experiment) -> bool:
    """Whether a value means anything to it without a variant."""
    return experiment.registration.source == "events" and not experiment.layout.paired


def _share_out(
    events: list[Event | str], experiments: Sequence[Experiment]
) -> tuple[Batch, list[Share]]:
    """What no experiment takes; then each experiment's share."""
    leftovers = Batch()
    readers: dict[str, list[Experiment]] = {}
    for experiment in experiments:
        for name in experiment.layout.named:
            readers.setdefault(name, []).append(experiment)
    shares: dict[Experiment, dict[int, Event]] = {}
    for index, event in enumerate(events):
        if isinstance(event, str) or event.variant is not None or not event.values:
            usage = (
                "This route takes `values` with no `variant`: send exposures to their experiment."
            )
            leftovers.faults.append(
                Fault(index=index, detail=event if isinstance(event, str) else usage)
            )
            continue
        for name in event.values:
            if name not in readers:
                leftovers.warn(
                    f"No experiment reads the value {name!r:.110}, so it was not stored."
                )
            for experiment in readers.get(name, ()):
                read = {
                    key: event.values[key] for key in experiment.layout.named if key in event.values
                }
                shares.setdefault(experiment, {})[index] = structs.replace(event, values=read)
    now = wall_clock()
    batches = {e: e.intake.read(share.values(), now) for e, share in shares.items()}
    return leftovers, [Share(list(shares[e]), b, events_job(e, b)) for e, b in batches.items()]


def _in_order(batch: Batch, fates: list[Fate]) -> tuple[list[Fate], list[Fault]]:
    """A fate for every event sent, invalid ones too, and a fault for each that was rejected."""
    if not batch.faults and Fate.REJECTED not in fates:
        return fates, []
    if batch.places:
        fates = [fate for _, fate in sorted(zip(batch.places, fates, strict=True))]
    invalid, valid = {fault["index"]: fault for fault in batch.faults}, iter(fates)
    ordered = [
        Fate.REJECTED if at in invalid else next(valid) for at in range(len(fates) + len(invalid))
    ]
    rejected = (at for at, fate in enumerate(ordered) if fate is Fate.REJECTED)
    return ordered, [invalid.get(at) or Fault(index=at, detail=OVERFLOW) for at in rejected]


def _receipt(fates: list[Fate], faults: list[Fault], warnings: list[str]) -> Receipt:
    after_stop, duplicates, accepted, conflicts, rejected = map(
        bytes(fates).count, range(len(Fate))
    )
    metrics.count_events(after_stop, duplicates, accepted, conflicts, rejected)
    if conflicts:
        warnings = [
            *warnings,
            "Some events contradict earlier ones, and a unit's first variant and value stand. "
            "To add values up, register the metric with a window and give each value its own id.",
        ]
    return Receipt(
        accepted, duplicates, conflicts, after_stop, rejected, faults[:MAX_FAULTS], warnings
    )
