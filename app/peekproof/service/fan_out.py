"""Requests whose events go to every experiment that reads them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import cast

from msgspec import structs

from peekproof.engine.experiment import Addressed, Experiment, Unreadable, refuse_any_reader
from peekproof.errors import MAX_FAULTS, Fault
from peekproof.files.json_events import read_json_events
from peekproof.service import metrics
from peekproof.service.ingestion import Ingestion
from peekproof.service.sharing import Sent, Shares
from peekproof.service.subscriptions import Subscribers, Subscriptions
from peekproof.timing import wall_clock
from peekproof.units.event import Event
from peekproof.units.intake import MAX_WARNINGS, Batch, event_id, unit_key
from peekproof.units.ledger import OVERFLOW
from peekproof.units.receipts import Receipt, in_order, receipt_of
from peekproof.units.records import Fate
from peekproof.units.shared import SharedOutcome, event_of

_AT_ONCE = 2000

_Share = tuple[list[int], Batch, Experiment]


class SharedReceipt(Receipt, frozen=True):
    """What became of events that were sent to all experiments. The six counts add up."""

    ignored: int
    """Valid, but read by no experiment, and so not stored."""


class FanOut:
    """One request's events. Each is reported by the gravest of its fates."""

    def __init__(self, count: int, now: int) -> None:
        self._now = now
        self._outcomes: list[tuple[int, Sent]] = []
        self._fates: list[Fate | None] = [None] * count
        self._notes = Batch()

    def warn(self, warning: str) -> None:
        self._notes.warn(warning)

    def reject(self, index: int, reason: str) -> None:
        self._fates[index] = Fate.REJECTED
        if len(self._notes.faults) < MAX_FAULTS:
            self._notes.faults.append(Fault(index=index, detail=reason))

    def note(self, index: int, fate: Fate) -> None:
        self._fates[index] = max(fate, self._fates[index] or fate)

    def share(
        self,
        index: int,
        person: bytes,
        outcome: SharedOutcome,
        subscribers: Subscribers,
        visitor: str | int | None = None,
    ) -> None:
        """Holds an outcome for `send`."""
        self._outcomes.append((index, Sent(person, outcome, subscribers, visitor)))

    async def send(
        self, ingestion: Ingestion, size: int, addressed: Iterable[Addressed] = ()
    ) -> SharedReceipt:
        """Commits what is addressed to experiments, and then the outcomes, a part at a time."""
        writer, unsent = ingestion.writer, chain(addressed, self._check_all())
        while shares := await ingestion.prepare(size, lambda: _next_shares(unsent)):
            results = await asyncio.gather(*(writer.record(e, batch) for _, batch, e in shares))
            for share, own in zip(shares, results, strict=True):
                self._note(share, own)
            if sum(len(indexes) for indexes, *_ in shares) < _AT_ONCE:
                break
        done: list[int] = []
        for cut in writer.parts(len(self._outcomes), _AT_ONCE, done) if self._outcomes else ():
            part = self._outcomes[cut]
            report = await writer.submit(Shares([sent for _, sent in part], self._now))
            faults = [Fault(index=at, detail=reason) for at, reason in report.reasons.items()]
            done += (taken := [index for index, _ in part[: len(report.fates)]])
            self._merge(taken, report.fates, faults)
            for key in report.full:
                self.warn(f"{key}: {OVERFLOW} This experiment leaves out any more.")
        fates = [fate for fate in self._fates if fate is not None]
        receipt = metrics.counted(receipt_of(fates, self._notes.faults, self._notes.warnings))
        if ignored := len(self._fates) - len(fates):
            metrics.ignored_events.inc(ignored)
        return SharedReceipt(**structs.asdict(receipt), ignored=ignored)

    def _check_all(self) -> Iterator[Addressed]:
        """Checks the outcomes, many at a time. Yields the experiments that reject one."""
        for start in range(0, len(self._outcomes), _AT_ONCE):
            alike = defaultdict[Subscribers, list[tuple[int, Sent]]](list)
            for each in self._outcomes[start : start + _AT_ONCE]:
                alike[each[1].subscribers].append(each)
            for subscribers, own in alike.items():
                yield from self._check(subscribers, own)

    def _check(self, subscribers: Subscribers, own: list[tuple[int, Sent]]) -> Iterator[Addressed]:
        outcomes, reasons = [sent.outcome for _, sent in own], defaultdict[int, list[str]](list)
        checks = [(kind[0].intake, kind) for kind in subscribers.kinds]
        checks += [(keeper, []) for keeper in subscribers.keepers]
        for intake, kind in checks:
            # Each of them reads a source of every one of these outcomes.
            events = cast("list[Event | str]", [event_of(intake.layout, o) for o in outcomes])
            batch = intake.read(events, self._now)
            for warning in batch.warnings if kind else ():
                self.warn(f"{kind[0].key}: {warning}")
            for fault in batch.faults:
                reasons[at := fault["index"]].append(fault["detail"])
                yield from ((experiment, own[at][0], fault["detail"]) for experiment in kind)
        for at, (index, sent) in enumerate(own):
            refusals = reasons.get(at, ())
            sent.wanted = len(refusals) < len(checks)
            sent.identity = subscribers.identity(sent.outcome, valid_for_all=not refusals)
            if not sent.wanted and subscribers.catalogued and not subscribers.running:
                self.reject(index, f"It cannot be kept as history. {reasons[at][0]}")

    def _note(self, share: _Share, fates: list[Fate]) -> None:
        indexes, batch, experiment = share
        fates, faults = in_order(batch, fates)
        key = experiment.key
        named = [
            Fault(index=f["index"], detail=f"{key}: {f['detail']}") for f in faults[:MAX_FAULTS]
        ]
        self._merge(indexes, fates, named)
        for warning in batch.warnings:
            self.warn(f"{key}: {warning}")

    def _merge(self, indexes: list[int], fates: list[Fate], faults: list[Fault]) -> None:
        for index, fate in zip(indexes, fates, strict=True):
            if fate >= (self._fates[index] or 0):
                self._fates[index] = fate
        placed = [Fault(index=indexes[f["index"]], detail=f["detail"]) for f in faults]
        listed = sorted(self._notes.faults + placed, key=itemgetter("index"))
        self._notes.faults = listed[:MAX_FAULTS]


def _next_shares(addressed: Iterator[Addressed]) -> list[_Share]:
    parts = defaultdict[Experiment, list[tuple[int, Event | str]]](list)
    for experiment, index, event in islice(addressed, _AT_ONCE):
        parts[experiment].append((index, event))
    shares, now = [], wall_clock()
    for experiment, own in parts.items():
        own.sort(key=itemgetter(0))
        batch = experiment.intake.read((event for _, event in own), now)
        shares.append(([index for index, _ in own], batch, experiment))
    return shares


async def broadcast(
    ingestion: Ingestion,
    subscriptions: Subscriptions,
    unreadable: Sequence[Unreadable],
    body: bytes,
) -> SharedReceipt:
    """Gives each value to every experiment that reads it."""
    request, names = await ingestion.prepare(len(body), lambda: _read(body, subscriptions))
    receipt = await request.send(ingestion, len(body))
    refuse_any_reader(unreadable, names)
    unread = (name[:100] for name in names if (None, name) not in subscriptions.fed)
    for untold in map(subscriptions.untold, islice(unread, MAX_WARNINGS)):
        for experiment, misses in list(untold.items()):
            await ingestion.writer.record(experiment, Batch(near_misses=misses))
        untold.clear()
    return receipt


def _read(body: bytes, subscriptions: Subscriptions) -> tuple[FanOut, dict[str, None]]:
    """Also gives the names of the values that were sent."""
    events = read_json_events(body)
    request = FanOut(len(events), wall_clock())
    names = {name: None for e in events if isinstance(e, Event) for name in e.values or ()}
    usage = "This route takes `values` with no `variant`: send exposures to their experiment."
    for index, event in enumerate(events):
        if isinstance(event, str) or event.variant is not None or not event.values:
            request.reject(index, event if isinstance(event, str) else usage)
            continue
        values = {}
        for name, amount in event.values.items():
            if (None, name) in subscriptions.fed:
                values[name] = None if amount is None else float(amount)
            else:
                request.warn(f"No experiment reads the value {name!r:.110}, so it was not stored.")
        if values:
            person = unit_key(event.unit)
            id = None if event.id is None else event_id(person, event.id)
            segments = _segments(request, event, subscriptions) if event.segments else None
            outcome = SharedOutcome(values, event.time, id, None, segments)
            request.share(index, person, outcome, subscriptions.subscribers(*outcome.sources))
    return request, names


def _segments(
    request: FanOut, event: Event, subscriptions: Subscriptions
) -> dict[str, str | None] | None:
    """Only registered names and levels are stored: other text might say who it was."""
    known: dict[str, str | None] = {}
    for name, level in event.segments.items() if event.segments else ():
        if level in subscriptions.levels.get(name, ()):
            known[name] = level
        elif level is not None:
            request.warn(f"No experiment has a segment {name!r:.110} with a level {level!r:.110}.")
    return known or None
