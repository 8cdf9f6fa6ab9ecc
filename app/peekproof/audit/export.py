"""An experiment's log as NDJSON that a person can read and `verify` can replay.

The first line holds the registration and its rule, each further line a command, and the last the
result. Its `digest` is the SHA-256 of all the lines as written, with that digest left empty.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import msgspec

from peekproof.audit.record import record_of
from peekproof.engine.experiment import Experiment
from peekproof.errors import ConflictError
from peekproof.service.reader import Reader
from peekproof.store import codec, journal
from peekproof.store.database import Database
from peekproof.timing import from_micros
from peekproof.units import commands
from peekproof.units.event import Event
from peekproof.units.layout import Layout
from peekproof.units.records import EVENT_IDS, UNEXPOSED, Entry

EXPORT_FORMAT = 2

_CHUNK_BYTES = 2**18

_ExportLine = dict[str, Any]


def export(database: Database, reader: Reader, experiment: Experiment) -> Iterator[bytes]:
    """Refuses at once if it must. The lines are read as they are needed."""
    with database.read() as connection:
        _, head, snapshot = journal.current(connection, experiment)
    if head.state == "archived":
        raise ConflictError("The experiment is archived, so its log has been dropped.")
    if experiment.rule.blind and snapshot.fold(experiment)[0].monitor.blind:
        raise ConflictError("A fixed experiment shows no outcome before its one look.")
    return _chunks(_lines(database, reader, experiment))


def _chunks(lines: Iterator[_ExportLine]) -> Iterator[bytes]:
    """Joins lines, because each chunk that is sent costs a change of thread."""
    digest, chunk = sha256(), bytearray()
    for line in lines:
        digest.update(encoded := msgspec.json.encode(line) + b"\n")
        if last := "digest" in line:
            encoded = msgspec.json.encode(line | {"digest": digest.hexdigest()}) + b"\n"
        chunk += encoded
        if last or len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()


def _lines(database: Database, reader: Reader, experiment: Experiment) -> Iterator[_ExportLine]:
    view = reader.view(experiment)
    yield {
        "type": "registration",
        "format": EXPORT_FORMAT,
        "experiment": experiment.registered.model_dump(mode="json", exclude={"state"}),
        "rule": experiment.rule,
    }
    after = 0
    while True:
        with database.read() as connection:
            page = journal.log_page(connection, experiment.id, after, view.seq)
        if not page:
            break
        for seq, at, blob in page:
            fields = _fields(experiment.layout, codec.unpack(blob, commands.Command))
            yield {"type": "command", "seq": seq, "at": from_micros(at)} | fields
        after = page[-1].seq
    yield {"type": "result", "seq": view.seq, "status": record_of(view.status_json), "digest": ""}


def _fields(layout: Layout, command: commands.Command) -> _ExportLine:
    """The command's name and fields, with times and events as a person would write them."""
    fields: _ExportLine = {
        "command": command.__struct_config__.tag,
        **msgspec.structs.asdict(command),
    }
    if "through" in fields:
        fields["through"] = from_micros(fields["through"])
    if "entries" in fields:
        names = list(layout.named)
        pairs = zip(fields.pop("units"), fields.pop("entries"), strict=True)
        fields["events"] = [_event(layout, names, unit, entry) for unit, entry in pairs]
    return fields


def _event(layout: Layout, names: list[str], unit: int, entry: Entry) -> Event:
    registration = layout.registration
    levels = zip(registration.segments.items(), entry.segments or (), strict=False)
    return Event(
        unit,
        None if entry.variant == UNEXPOSED else registration.variants[entry.variant],
        # An event with a variant needs no values, and one with neither still needs to be valid.
        {names[at]: amount for at, amount in entry.values.items()}
        or ({names[0]: None} if entry.variant == UNEXPOSED else None),
        None if entry.time is None else from_micros(entry.time),
        None if entry.id is None else f"{entry.id % EVENT_IDS:x}",
        {name: known[level] for (name, known), level in levels if level >= 0} or None,
    )
