"""Puts the events of a file in order, however many there are."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from itertools import chain, compress, groupby, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from peekproof.design.registration import Design
from peekproof.files.cells import shown
from peekproof.files.column_intake import Checked, sorted_batches
from peekproof.files.event_columns import NO_TIME, EventColumns, numbered, values_by_name
from peekproof.files.samples import Samples
from peekproof.files.sortedness import BY_VARIANT, Sortedness
from peekproof.files.tables import LINES_A_FILE, Progress
from peekproof.files.tape import Sorter, Tape
from peekproof.stats.arrays import Ints
from peekproof.units.event import Event
from peekproof.units.intake import Batch, Intake
from peekproof.units.records import Entry

_ENCODE = msgspec.json.Encoder().encode_lines
_DECODE = msgspec.json.Decoder(Event).decode
# The second spares a request that looked sorted by chance from being gone through whole.
_SAMPLES = (100, 1000)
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
        self.near_misses: dict[str, str] = {}
        self._made_ids, self.samples = made_ids, samples
        self._digest = blake2b(digest_size=8) if row_units else None
        self.sortedness = Sortedness()
        self.on_progress: Progress = lambda stage, share: None
        """Hears of the sorting, which comes before the first batch."""
        self.count = 0
        self._period: Ints = np.empty(0, np.int64)

    def add(self, columns: EventColumns, entries: Sequence[Entry] = ()) -> None:
        """`batches` needs the `entries` that stand for the columns' forms."""
        self._chunks.write((replace(columns, moments=None), entries))
        if self._made_ids and (ids := [f"{id:0>32}" for id in columns.ids if id]):
            halves = np.frombuffer(bytes.fromhex("".join(ids)), np.int64).reshape(-1, 2).T
            self._ids.add([*halves, list(compress(columns.lines.tolist(), columns.ids))])
        if self._digest:
            self._digest.update(_ENCODE(columns.events()).replace(b"\n", b""))
        variants = [form.variant for form in columns.forms]
        self.sortedness.add(columns.units, variants, columns.form, columns.values)
        self.count += len(columns)
        if len(known := np.append(columns.times[columns.times != NO_TIME], self._period)):
            self._period = np.array([known.min(), known.max()])

    @property
    def period(self) -> list[int]:
        """The earliest time and the latest, if there are any."""
        return list(map(int, self._period))

    def batches(self, intake: Intake, now: int, *, stored: bool = True) -> Iterator[Batch]:
        """What `intake` makes of the `ordered` events. It is quicker if they are not `stored`."""
        batches = (
            (intake.read(rows.events, now) for rows in self.ordered(_BATCH))
            if self.samples
            else sorted_batches(self._finished(), intake.layout, stored)
        )
        for batch in batches:
            batch.near_misses |= self.near_misses
            yield batch

    def ordered(self, size: int, *, by_unit: bool = False) -> Iterator[Rows]:
        """The events in batches of about `size`.

        With `by_unit` it is the units that come in time order, by their first exposure, and each
        brings all of its events in one batch.
        """
        by_unit = by_unit or bool(self.samples and not self.period)
        records = self._sorted(by_unit)
        ahead: list[Any] = []
        while rows := ahead + list(islice(records, size - len(ahead))):
            while (ahead := list(islice(records, 1))) and by_unit and ahead[0][2] == rows[-1][2]:
                rows += ahead
            lines, events = tuple(row[-2] for row in rows), [_DECODE(row[-1]) for row in rows]
            if self.samples:
                self.samples.average(events)
            yield Rows(lines, events)

    def _sorted(self, by_unit: bool) -> Iterator[tuple[Any, ...]]:
        """For each row: what it is sorted by, then its line and its event."""
        firsts: dict[str, tuple[bool, int, int]] = {}
        for columns, _, _ in self._finished() if by_unit else ():
            times, lines = columns.times, columns.lines
            rows = zip((~columns.exposes).tolist(), times.tolist(), lines.tolist(), strict=True)
            for unit, own in zip(map(str, columns.units), rows, strict=True):
                firsts[unit] = min(own, firsts.get(unit, own))
        with closing(Sorter(tuple[list[bytes]])) as sorter:
            for columns, _, ties in self._finished():
                keys = [columns.times, ties, columns.lines]
                if by_unit:
                    first = np.array([firsts[str(unit)] for unit in columns.units]).T
                    keys = [first[1], ties, first[2], columns.times, columns.lines]
                sorter.add(keys, _ENCODE(columns.events()).splitlines())
            for part in sorter:
                yield from zip(*part.keys.tolist(), *part.columns, strict=True)

    def _finished(self) -> Iterator[Checked]:
        """Each chunk with its units and ids as they finally stand."""
        shuffles = self.samples or self.sortedness.sorted_by
        done = 0
        for columns, entries in self._chunks:
            self.on_progress("Sorting", (done := done + len(columns)) / self.count)
            ties = np.zeros(len(columns), np.int64)
            if shuffles:
                ties[:] = list(map(_shuffled, columns.units))
            if self._digest:
                prefix = self._digest.hexdigest()
                columns.units = [f"{prefix}-{unit}" for unit in columns.units]
            for row, line in enumerate(columns.lines.tolist()) if self.repeats else ():
                if line in self.repeats and columns.ids[row]:
                    columns.ids[row] += f"-{self.repeats[line]}"
            yield Checked(columns, entries, ties)

    def exposed_units(self) -> Iterator[str]:
        """The unit of each exposure, in the file's order."""
        chunks = (compress(each.units, each.exposes.tobytes()) for each, _ in self._chunks)
        return map(str, chain.from_iterable(chunks))

    def exposures(self) -> Iterator[tuple[str, int]]:
        """The same, with their times."""
        times = (each.times[each.exposes].tolist() for each, _ in self._chunks)
        return zip(self.exposed_units(), chain.from_iterable(times), strict=True)

    def lines_before(self, time: int) -> Iterator[int]:
        for each, _ in self._chunks:
            yield from each.lines[(each.times != NO_TIME) & (each.times < time)].tolist()

    def warnings(self, place: Callable[[int], str]) -> list[str]:
        warnings = []
        if self.repeats:
            warnings.append(
                "Rows that repeat the unit, time and values of an earlier row: "
                f"{len(self.repeats):,}, the first on {place(min(self.repeats))}. With no "
                "id column, each is added as a value of its own. If they were logged twice, remove "
                "them, or name a column of ids in the option `id`."
            )
        if (name := self.sortedness.sorted_by) and not (self.period or self.samples):
            warnings.append(
                f"The file has no times, and neighbouring rows are alike in {shown(name)}. That "
                "could mislead a sequential test, so its units are taken in a fixed random order."
            )
        return warnings

    def close(self) -> None:
        self._chunks.close()
        self._ids.close()

    @cached_property
    def repeats(self) -> dict[int, int]:
        """For each line whose made id has come before in its file, which time this is."""
        ids: Iterable[list[int]] = chain.from_iterable(part.keys.T.tolist() for part in self._ids)
        alike = groupby(ids, lambda row: (row[0], row[1], row[2] // LINES_A_FILE))
        return {row[2]: nth for _, rows in alike for nth, row in enumerate(rows, 1) if nth > 1}


def reorder(events: Sequence[Event | str], design: Design) -> tuple[str, list[int]] | None:
    """If a request is sorted by a value: its name, and the order that a file would be given."""
    # Fewer look sorted by chance too often, and then batching would change the order.
    if len(events) < _SAMPLES[0]:
        return None
    if not all(_looks_sorted(events[:: max(len(events) // size, 1)]) for size in _SAMPLES):
        return None
    valid = {at: event for at, event in enumerate(events) if isinstance(event, Event)}
    counts = Counter(str(event.variant) for event in valid.values() if event.variant is not None)
    # Shuffling one slice of a sorted export would only hide it from the health checks.
    shares = zip(design.variants, design.shares, strict=True)
    if any(2 * counts[variant] <= share * counts.total() for variant, share in shares):
        return None
    with closing(Spool()) as spool:
        spool.add(EventColumns.of(valid, valid.values()))
        if (name := spool.sortedness.sorted_by or BY_VARIANT) == BY_VARIANT:
            return None
        order = next(spool.ordered(len(valid))).lines
    return name, [*order, *(at for at in range(len(events)) if at not in valid)]


def _looks_sorted(events: Sequence[Event | str]) -> bool:
    sample, some = Sortedness(), [event for event in events if isinstance(event, Event)]
    sample.add([e.unit for e in some], *numbered([e.variant for e in some]), values_by_name(some))
    return sample.sorted_by is not None


def _shuffled(unit: str | int) -> int:
    # Personalised, to be unrelated to whichever hash assigned the variants.
    digest = blake2b(f"{unit}".encode(), digest_size=8, person=b"file order").digest()
    return int.from_bytes(digest) - 2**63
