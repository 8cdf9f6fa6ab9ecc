"""Takes an erased unit's event ids out of the log.

A logged id is a hash of the event's id and the unit's identifier, so whoever knew both could find
the unit again. Replay only asks which of a unit's ids are equal, so random ones serve as well.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from secrets import randbits
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection

from peekproof.store import bulk, codec, journal
from peekproof.store.tables import log
from peekproof.units.commands import Command, Events
from peekproof.units.records import EVENT_IDS

_ENTRIES_AT_ONCE = 100
_SOME = "SELECT seq, at, command FROM log WHERE experiment = ? AND seq {among}"


class _Opening(Struct, array_like=True):
    """The start of any command. Decoding no further makes a search several times as quick."""

    kind: str
    units: Any = ()


@dataclass
class Mentions:
    """The log entries that hold a unit's events."""

    experiment: int
    unit: int
    seqs: list[int] = field(default_factory=list)
    searched_through: int = 0

    def search(self, connection: Connection) -> None:
        """Goes on from the last search, so that the long one needs no lock."""
        last = journal.latest_seq(connection, self.experiment) or 0
        while page := journal.log_page(connection, self.experiment, self.searched_through, last):
            for seq, _, blob in page:
                opening = codec.unpack(blob, _Opening)
                if opening.kind == "events" and self.unit in opening.units:
                    self.seqs.append(seq)
            self.searched_through = page[-1].seq

    def replace_ids(self, connection: Connection) -> None:
        self.search(connection)
        new_ids = defaultdict[int, int](lambda: randbits(63))
        for start in range(0, len(self.seqs), _ENTRIES_AT_ONCE):
            seqs, rows = self.seqs[start : start + _ENTRIES_AT_ONCE], []
            for seq, at, blob in bulk.select_among(connection, _SOME, seqs, self.experiment):
                events: Events = codec.unpack(blob, Command)
                for unit, entry in zip(events.units, events.entries, strict=True):
                    if unit == self.unit and entry.id is not None:
                        entry.id = new_ids[entry.id % EVENT_IDS]
                rows.append((self.experiment, seq, at, codec.pack(events)))
            writes = bulk.Writes(connection)
            writes.insert(log, rows, replace=True)
            writes.send()
