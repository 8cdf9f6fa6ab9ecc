"""Puts the events of a file in order, however many there are."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from hashlib import blake2b
from itertools import chain, compress, groupby, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from peekproof.design.registration import Design
from peekproof.files.cells import shown
from peekproof.files.samples import Samples
from peekproof.files.sortedness import BY_VARIANT, Sortedness
from peekproof.files.tables import LINES_A_FILE
from peekproof.files.tape import Sorter, Tape
from peekproof.timing import to_micros
from peekproof.units.event import Event
from peekproof.units.intake import Batch, Intake
from peekproof.units.records import Entry

_ENCODE = msgspec.json.Encoder().encode_lines
_DECODE = msgspec.json.Decoder(Event).decode
_NO_TIME = -(2**63)
_SAMPLED_EVENTS = 100
_BATCH = 10_000


class Rows(NamedTuple):
    """Events with their lines in the file."""

    lines: Sequence[int]
    events: list[Event]


class Spool:
    """Takes all of a file's events, and then gives them back in time order.

    Events with no time come first. Ties keep the file's order, unless the file is sorted by
    variant or by a value, which a sequential test would take for an effect. Then they are shuffled,
    the same way each time, and each unit's events keep their order. A paired design gives its
    `samples`: it is always shuffled, and its repeated samples are averaged.

    Two things can be finished only once the whole file is known. With `made_ids`, the ids were
    made from the rows, and the second row with an id becomes `ID-2`. With `row_units`, the units
    are row numbers, and get the file's digest before them, so that no other file shares them.
    """

    def __init__(
        self, *, made_ids: bool = False, row_units: bool = False, samples: Samples | None = None
    ) -> None:
        self._chunks, self._ids = Tape(), Sorter()
        self._checked = Sorter(tuple[list[bytes], list[Entry]])
        self.near_misses: dict[str, str] = {}
        self._made_ids, self._samples = made_ids, samples
        self._digest = blake2b(digest_size=8) if row_units else None
        self.sortedness = Sortedness()
        self.count = 0
        self.period: tuple[int, int] | None = None
        """The earliest time and the latest."""

    def add(self, rows: Rows, checked: Batch | None = None) -> None:
        """Given what intake made of the rows, `batches` need not ask it again."""
        lines, events = list(rows.lines), rows.events
        if checked and not (self._digest or self._samples):
            times = [_NO_TIME if entry.time is None else entry.time for entry in checked.entries]
            self._checked.add([times, lines], checked.keys, checked.entries)
            self.near_misses = checked.near_misses | self.near_misses
        else:
            times = [to_micros(event.time) if event.time else _NO_TIME for event in events]
        units = [f"{event.unit}" for event in events]
        exposes, encoded = [event.variant is not None for event in events], _ENCODE(events)
        self._chunks.write((lines, times, units, exposes, encoded))
        if self._made_ids and (ids := [f"{event.id:0>32}" for event in events if event.id]):
            halves = np.frombuffer(bytes.fromhex("".join(ids)), np.int64).reshape(-1, 2).T
            self._ids.add([*halves, list(compress(lines, (event.id for event in events)))])
        if self._digest:
            self._digest.update(encoded.replace(b"\n", b""))
        self.sortedness.add(events)
        self.count += len(events)
        if known := [*filter(_NO_TIME.__ne__, times), *(self.period or ())]:
            self.period = min(known), max(known)

    def batches(self, intake: Intake, now: int) -> Iterator[Batch]:
        """What `intake` makes of the `ordered` events."""
        if self._checked.count < self.count or self._repeats or self.sortedness.sorted_by:
            batches = (intake.read(rows.events, now) for rows in self.ordered(_BATCH))
        else:
            batches = (Batch(keys, entries) for _, (keys, entries) in self._checked)
        for batch in batches:
            batch.near_misses |= self.near_misses
            yield batch

    def ordered(self, size: int, *, by_unit: bool = False) -> Iterator[Rows]:
        """The events in batches of about `size`.

        With `by_unit` it is the units that come in time order, by their first exposure, and each
        brings all of its events in one batch.
        """
        by_unit = by_unit or bool(self._samples and not self.period)
        records = self._sorted(by_unit)
        prefix = self._digest and self._digest.hexdigest()
        ahead: list[Any] = []
        while rows := ahead + list(islice(records, size - len(ahead))):
            while (ahead := list(islice(records, 1))) and by_unit and ahead[0][2] == rows[-1][2]:
                rows += ahead
            lines, events = tuple(row[-2] for row in rows), [_DECODE(row[-1]) for row in rows]
            for line, event in zip(lines, events, strict=True) if prefix or self._repeats else ():
                event.unit = f"{prefix}-{event.unit}" if prefix else event.unit
                if line in self._repeats:
                    event.id = f"{event.id}-{self._repeats[line]}"
            if self._samples:
                self._samples.average(events)
            yield Rows(lines, events)

    def _sorted(self, by_unit: bool) -> Iterator[tuple[Any, ...]]:
        """For each row: what it is sorted by, then its line and its event."""
        tie = _shuffled if self._samples or self.sortedness.sorted_by else bool
        firsts: dict[str, tuple[bool, int, int]] = {}
        for *columns, _ in self._chunks if by_unit else ():
            for line, time, unit, exposes in zip(*columns, strict=True):
                firsts[unit] = min(own := (not exposes, time, line), firsts.get(unit, own))
        with closing(Sorter(tuple[list[bytes]])) as sorter:
            for lines, times, units, _, encoded in self._chunks:
                keys = [times, list(map(tie, units)), lines]
                if by_unit:
                    _, first_times, first_lines = zip(*map(firsts.__getitem__, units), strict=True)
                    keys = [first_times, keys[1], first_lines, times, lines]
                sorter.add(keys, encoded.splitlines())
            for part in sorter:
                yield from zip(*part.keys.tolist(), *part.columns, strict=True)

    def exposures(self) -> Iterator[tuple[str, int]]:
        """The unit and the time of each, in the file's order."""
        return chain.from_iterable(
            compress(zip(units, times, strict=True), exposes)
            for _, times, units, exposes, _ in self._chunks
        )

    def warnings(self, place: Callable[[int], str]) -> list[str]:
        warnings = []
        if self._repeats:
            warnings.append(
                "Rows that repeat the unit, time and values of an earlier row: "
                f"{len(self._repeats):,}, the first on {place(min(self._repeats))}. With no "
                "id column, each is added as a value of its own. If they were logged twice, remove "
                "them or add an id column."
            )
        if (name := self.sortedness.sorted_by) and not (self.period or self._samples):
            warnings.append(
                f"The file has no times and is sorted by {shown(name)}, which would mislead a "
                "sequential test, so its units are taken in a fixed random order."
            )
        return warnings

    def close(self) -> None:
        for store in (self._chunks, self._ids, self._checked):
            store.close()

    @cached_property
    def _repeats(self) -> dict[int, int]:
        """For each line whose made id has come before in its file, which time this is."""
        ids: Iterable[list[int]] = chain.from_iterable(part.keys.T.tolist() for part in self._ids)
        alike = groupby(ids, lambda row: (row[0], row[1], row[2] // LINES_A_FILE))
        return {row[2]: nth for _, rows in alike for nth, row in enumerate(rows, 1) if nth > 1}


def reorder(events: Sequence[Event | str], design: Design) -> tuple[str, list[int]] | None:
    """If a request is sorted by a value: its name, and the order that a file would be given."""
    # Fewer look sorted by chance too often, and then batching would change the order.
    if len(events) < _SAMPLED_EVENTS:
        return None
    sample = Sortedness()
    sample.add(e for e in events[:: len(events) // _SAMPLED_EVENTS] if isinstance(e, Event))
    if not sample.sorted_by:
        return None
    valid = {at: event for at, event in enumerate(events) if isinstance(event, Event)}
    counts = Counter(str(event.variant) for event in valid.values() if event.variant is not None)
    # Shuffling one slice of a sorted export would only hide it from the health checks.
    shares = zip(design.variants, design.shares, strict=True)
    if any(2 * counts[variant] <= share * counts.total() for variant, share in shares):
        return None
    with closing(Spool()) as spool:
        spool.add(Rows(list(valid), list(valid.values())))
        if (name := spool.sortedness.sorted_by or BY_VARIANT) == BY_VARIANT:
            return None
        order = next(spool.ordered(len(valid))).lines
    return name, [*order, *(at for at in range(len(events)) if at not in valid)]


def _shuffled(unit: str) -> int:
    # Personalised, to be unrelated to whichever hash assigned the variants.
    digest = blake2b(unit.encode(), digest_size=8, person=b"file order").digest()
    return int.from_bytes(digest) - 2**63
