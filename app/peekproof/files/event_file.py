"""Reads and checks files of events whole, whatever their size and format."""

from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from math import inf
from typing import NamedTuple

from peekproof.design.registration import Registration
from peekproof.errors import MAX_FAULTS, Fault, InvalidInputError, TooLargeError
from peekproof.files.column_intake import check
from peekproof.files.columns import Columns
from peekproof.files.event_columns import NO_TIME, EventColumns
from peekproof.files.formats import TableSource, first_records, sources_of
from peekproof.files.json_events import read_line
from peekproof.files.json_table import filled_lines
from peekproof.files.linkage import Linkage
from peekproof.files.opener import File
from peekproof.files.samples import Samples
from peekproof.files.spool import Spool
from peekproof.files.table import CHUNK_ROWS
from peekproof.files.table_events import TableEvents
from peekproof.files.tables import Progress, Tables
from peekproof.timing import DAY
from peekproof.units.event import Event
from peekproof.units.intake import MAX_WARNINGS, Intake

_Chunks = Iterable[EventColumns]
_YEAR = 365 * DAY
# So few rows with no real time only dilute a result.
_STRAY_SHARE = 0.01
_UNSET = (
    "Its time is in 1970 or before, as a null that was written as 0 is, or a number that was read "
    "in too small a unit. Give its real time, or leave the row out."
)


class EventFile(NamedTuple):
    """`spool.ordered` gives the events in time order, and `place` says where a line of it is."""

    spool: Spool
    warnings: list[str]
    place: Callable[[int], str]
    unread: list[str]
    """The columns that no metric reads."""


@contextmanager
def checked_file(
    data: object,
    registration: Registration,
    columns: Columns,
    now: int,
    on_progress: Progress = lambda stage, share: None,
    max_rows: float = inf,
) -> Iterator[EventFile]:
    """Reads a path, a body or a frame, or a list of them, or raises with the lines at fault."""
    if registration.source != "events":
        raise InvalidInputError("This experiment takes running totals, not events.")
    sources, samples = sources_of(data), Samples(registration) if registration.paired else None
    intake = Intake(registration)
    with ExitStack() as cleanup:
        chunks: _Chunks
        place: Callable[[int], str]
        if columns == Columns() and (own := _own_format(sources)):
            reader, spool = None, Spool(samples=samples)
            chunks, place = _ndjson(own, intake.layout.named, on_progress), "line {}".format
        else:
            tables = Tables.open(sources, columns.expected(registration), columns.sheet, cleanup)
            reader = TableEvents(tables, registration, columns)
            spool, chunks, place = reader.spool(samples), reader.read(on_progress), tables.place
        cleanup.enter_context(closing(spool))
        spool.on_progress = on_progress
        faults, warnings = _fill(spool, chunks, intake, now, place, max_rows)
        if faults:
            detail = "The file has invalid events, so none was taken."
            raise InvalidInputError(detail + (reader.advice if reader else ""), _brief(faults))
        if reader:
            reader.check_repeats(spool)
        warnings = [*(reader.warnings if reader else ()), *warnings, *spool.warnings(place)]
        unread = reader.unread if reader else []
        spool.near_misses |= intake.near_misses(unread)
        yield EventFile(spool, warnings, place, unread)


def too_many_rows(limit: float) -> TooLargeError:
    return TooLargeError(
        f"A request may hold {limit:,} rows. `peekproof import` sends a file of any size."
    )


def _fill(
    spool: Spool,
    chunks: _Chunks,
    intake: Intake,
    now: int,
    place: Callable[[int], str],
    max_rows: float,
) -> tuple[list[Fault], list[str]]:
    registration, linkage = intake.layout.registration, Linkage()
    # The times of an evaluation follow its test set, which is often ordered by topic.
    untimed = registration.paired and not registration.least_span(timed=False)
    faults: list[Fault] = []
    warnings: dict[str, None] = {}
    for columns in chunks:
        batch, invalid = check(columns, intake, now)
        faults += (Fault(location=place(line), detail=why) for line, why in invalid.items())
        if len(faults) >= MAX_FAULTS:
            break
        if not faults:
            if untimed:
                columns.times[:], columns.moments = NO_TIME, None
            spool.add(columns, batch.entries)
            spool.near_misses = batch.near_misses | spool.near_misses
            linkage.add(columns)
            batch.warnings += spool.samples.warnings(columns.events()) if spool.samples else []
        if spool.count > max_rows:
            raise too_many_rows(max_rows)
        if len(warnings) < MAX_WARNINGS:
            warnings |= dict.fromkeys(batch.warnings)
    if not faults and (unset := _unset_times(spool)):
        if len(unset) > _STRAY_SHARE * spool.count:
            faults = [Fault(location=place(line), detail=_UNSET) for line in unset[:MAX_FAULTS]]
        stray = f"Rows timed in 1970 or before: {len(unset):,}, the first on {place(unset[0])}."
        warnings[f"{stray} Their units' windows miss any real outcome."] = None
    return faults, [] if faults else [*warnings, *linkage.check(spool, registration.windowed)]


def _unset_times(spool: Spool) -> list[int]:
    """The lines timed in 1970 or before, unless the file is simulated and counts from 0."""
    first, last = spool.period or (_YEAR, _YEAR)
    if first >= _YEAR or 2 * abs(first) < last < 10 * _YEAR:
        return []
    return list(spool.lines_before(_YEAR))


def _brief(faults: list[Fault]) -> list[Fault]:
    """One fault for each cause, with the first few of its lines."""
    places: dict[str, list[str]] = {}
    for fault in faults[:MAX_FAULTS]:
        places.setdefault(fault["detail"], []).append(fault["location"])
    return [
        Fault(location=", ".join(where[:3]) + (" and more" if where[3:] else ""), detail=detail)
        for detail, where in places.items()
    ]


def _own_format(sources: list[TableSource]) -> File | None:
    """The one file, if it holds events as the API takes them, one a line."""
    if len(sources) > 1 or not isinstance(file := sources[0], File):
        return None
    records = first_records(file, CHUNK_ROWS)
    fields = {name for record in records for name in record}
    is_own = fields <= set(Event.__struct_fields__) or "values" in fields
    is_frame = len(records) == 1 and isinstance(records[0].get("unit"), dict | list)
    return file if "unit" in fields and is_own and not is_frame else None


def _ndjson(file: File, read: Container[str], on_progress: Progress) -> _Chunks:
    lines = filled_lines(file)
    while chunk := dict(islice(lines, CHUNK_ROWS)):
        yield EventColumns.of(chunk, map(read_line, chunk.values()), read)
        on_progress("Reading", file.share_read)
