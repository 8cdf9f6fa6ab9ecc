"""A table's rows as events."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from itertools import compress, repeat
from operator import itemgetter
from typing import Any

import numpy as np

from peekproof.design.registration import Design
from peekproof.errors import InvalidInputError
from peekproof.files import joins
from peekproof.files.cells import MISSING, Cells, listed, plain, shown
from peekproof.files.columns import Columns, TableLayout, ValueSource
from peekproof.files.event_columns import NO_TIME, EventColumns, values_by_row
from peekproof.files.labels import Identifiers, LabelCells
from peekproof.files.numbers import Numbers
from peekproof.files.samples import Samples
from peekproof.files.spool import Spool
from peekproof.files.tables import ROW, Column, Progress, Tables
from peekproof.files.times import Times
from peekproof.timing import DAY, MICROSECOND

_CAUSES_LISTED = 20
_TO_DAY_END = DAY - 1

_Cells = Sequence[Sequence[str]]


class TableEvents:
    """Yields events in the table's order. They are finished by passing through `spool`."""

    def __init__(self, tables: Tables, design: Design, options: Columns) -> None:
        self._tables, self._design, self._options = tables, design, options
        tables.keep_only(options.where)
        self._layout = layout = TableLayout(tables, design, options)
        self._windowed = {n for m in design.metrics if m.window != "none" for n in m.outcomes}
        if variant := layout.roles.get("variant"):
            # An outcome belongs to its unit, whichever experiment or country its row leaves empty.
            cells, labels = _joined(variant), LabelCells(design.variants)
            tables.spare(
                lambda chunk: [not c for c in labels.read(cells(chunk.columns), chunk.lines, "")],
                variant,
            )
        else:
            layout.check_for_variants(design.variants)
        layout.check_for_one_experiment()
        layout.check_for_one_currency(design)
        self._empty: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()
        self._count = 0
        self.advice = ""
        """What to add to a refusal of the rows that have been read."""
        self._exposes = False
        self._fed_by: dict[str, set[str]] = {
            name: set()
            for name, feed in layout.feeds.items()
            if not feed.events and (feed.column is None or "event" in layout.roles)
        }
        """For each value that no `track` ties to an event, the names of the rows that held it."""
        self._unseen = {name for feed in layout.feeds.values() for name in feed.events}
        added = {
            name
            for metric in design.metrics
            if metric.window != "none" and not metric.is_binary
            for name in metric.outcomes
        }
        self._final = {name for m in design.metrics if m.window == "none" for name in m.outcomes}
        self._adding = sorted(added & set(layout.feeds))
        self._makes_ids = bool(self._adding) and "id" not in layout.roles

    def check_repeats(self, spool: Spool) -> None:
        if spool.repeats:
            self._layout.check_for_message_ids()

    def spool(self, samples: Samples | None) -> Spool:
        return Spool(made_ids=self._makes_ids, row_units=self._layout.by_row, samples=samples)

    def read(self, on_progress: Progress) -> Iterator[EventColumns]:
        layout, columns, unread = self._layout, self._columns(), joins.UnreadTimes()
        times = layout.unread_times if self._windowed and layout.may_be_a_join else []
        columns |= {at: self._tables.column(at, Cells()) for at in times}
        exposed = None
        if self._options.skip_others and "variant" in columns:
            exposed, columns["written"] = (
                self._exposed(),
                columns["variant"]._replace(cells=Cells()),
            )
        for lines, read in self._tables.read(columns, on_progress):
            size = len(lines)
            values = {name: read["value", name] for name in layout.feeds}
            for name, feed in layout.feeds.items():
                if feed.refunds:
                    refunded = [plain(event) in feed.refunds for event in read["event"]]
                    values[name] = np.where(refunded, -np.abs(values[name]), values[name])
            for name in self._final.intersection(values):
                self._empty[name] += int(np.isnan(values[name]).sum())
            read.setdefault("unit", range(self._count + 1, self._count + size + 1))
            self._count += size
            if exposed is not None:
                # `NA` marks an outcome if its unit is exposed, and else a unit with no variant.
                read["variant"] = [
                    variant or (cell if cell and unit not in exposed else None)
                    for variant, cell, unit in zip(
                        read["variant"], read["written"], read["unit"], strict=True
                    )
                ]
            self._exposes = self._exposes or any(read.get("variant", ()))
            if self._unseen:
                self._unseen -= set(map(plain, set(read["event"])))
            for name, found in self._fed_by.items():
                if len(found) < _CAUSES_LISTED:
                    found.update(compress(read.get("event", repeat("")), values[name] > 0))
            if times:
                windowed = {name: x for name, x in values.items() if name in self._windowed}
                unread.add(read["variant"], {columns[at].name: read[at] for at in times}, windowed)
            segments = {name: read["segment", name] for name in layout.segments}
            for events in (
                [EventColumns.of_table(lines, read, values, segments)]
                if layout.outcome_time is None
                else joins.apart(lines, read, values, segments, self._windowed)
            ):
                if NO_TIME in events.times:
                    self._advise_on_times()
                self._finish(events)
                if events := self._taken(events, read.get("event")):
                    yield events
        if times:
            unread.check(columns["time"].name)
        self._check_what_was_taken()

    def _exposed(self) -> set[str]:
        columns = {k: c for k, c in self._columns().items() if k in ("unit", "variant")}
        chunks = (read for _, read in self._tables.read(columns))
        return {unit for read in chunks for unit in compress(read.get("unit", ()), read["variant"])}

    def _check_what_was_taken(self) -> None:
        if self._count == self._skipped.total():
            cause = "that the options and the plan take" if self._count else "below its header"
            cause = "that `where` keeps" if self._tables.left_out else cause
            raise InvalidInputError(f"The file has no rows {cause}. {self._tables.described}")
        for name, found in self._fed_by.items():
            if self._layout.feeds[name].column is None and not found:
                raise InvalidInputError(
                    f"No row counts for {shown(name)}: {ROW} counts the rows with no variant, and "
                    "every row has one. Name a column that only outcomes fill, or remove the "
                    "variants from the outcomes."
                )

    def _advise_on_times(self) -> None:
        if self._windowed and not self.advice and (timely := self._timely):
            self.advice = f" If {shown(timely)} holds times, name it in the option `time`."

    @property
    def _timely(self) -> str | None:
        return next((self._tables.header[at] for at in self._layout.unread_times), None)

    def _columns(self) -> dict[Any, Column]:
        layout, design, tables = self._layout, self._design, self._tables
        readers = {
            "id": Identifiers(required=False),
            "unit": Identifiers(required=True),
            "variant": LabelCells(design.variants),
            "time": Times(self._options.dates),
            "event": Cells(),
        }
        columns: dict[Any, Column] = {
            role: Column(
                ",".join(tables.header[at] for at in positions),
                _joined(positions, _timestamp if role == "time" else _filled),
                readers[role],
            )
            for role, positions in layout.roles.items()
        }
        if layout.outcome_time is not None:
            columns["outcome_time"] = tables.column(layout.outcome_time, Times(self._options.dates))
        for name, at in layout.segments.items():
            columns["segment", name] = tables.column(at, LabelCells(design.segments[name]))
        for name, feed in layout.feeds.items():
            title = name if feed.column is None else tables.header[feed.column]
            columns["value", name] = Column(title, self._fed(feed), Numbers(self._options.decimal))
        return columns

    def _fed(self, feed: ValueSource) -> Callable[[_Cells], Sequence[str]]:
        """A value's cells, emptied in the rows that do not hold it."""
        at, events = feed.column, feed.events | feed.refunds
        if at is not None and not events:
            return itemgetter(at)
        late = self._layout.outcome_time
        if not events and late is not None and late not in self._layout.roles["time"]:
            return lambda columns: ["" if plain(cell) in MISSING else "1" for cell in columns[late]]
        marks = _joined(self._layout.roles.get("event" if events else "variant", []))

        def pick(columns: _Cells) -> Sequence[str]:
            names = marks(columns)
            # A row with no event's name, as in a file of orders, says for itself what it holds.
            fitting = events | {""} if at is not None or not events else events
            fits = {name: plain(name) in fitting for name in set(names)}
            cells = repeat("1") if at is None else columns[at]
            return [cell if fits[name] else "" for name, cell in zip(names, cells, strict=False)]

        return pick

    def _finish(self, events: EventColumns) -> None:
        if self._makes_ids:
            rows = zip(
                events.times.tolist(), values_by_row(events.values, len(events), None), strict=True
            )
            events.ids = [
                self._made_id(unit, time, values) if values and time != NO_TIME else None
                for unit, (time, values) in zip(events.units, rows, strict=True)
            ]
        moments: Any = events.moments
        for row in events.dated_outcomes if self._options.whole_days else ():
            events.times[row] += _TO_DAY_END
            moments[row] += _TO_DAY_END * MICROSECOND

    def _made_id(self, unit: str | int, time: int, values: dict[str, Any]) -> str | None:
        """An id from what the row says, so that any file that holds the row gives it the same."""
        added = [(name, values[name]) for name in self._adding if name in values]
        content = f"{unit}\0{time}\0{added!a}"
        return blake2b(content.encode(), digest_size=12).hexdigest() if added else None

    def _taken(self, rows: EventColumns, names: Sequence[str] | None) -> EventColumns:
        """Without the rows of events that no metric reads, or of units outside the experiment."""
        known, skips = self._design.variants, self._options.skip_others
        taken = [form.variant in known if form.variant else bool(form.names) for form in rows.forms]
        if all(taken):
            return rows
        kept = rows.by_form(taken, np.bool_)
        for at in np.flatnonzero(~kept).tolist():
            variant, name = rows.forms[rows.form[at]].variant, names[at] if names else ""
            if skips or (name and not variant):
                cause = str(variant or name)
                is_listed = cause in self._skipped or len(self._skipped) < _CAUSES_LISTED
                self._skipped[cause if is_listed else "…"] += 1
                continue
            kept[at] = True
            self.advice = " If such rows are outside the experiment, set the option `skip_others`."
            if variant and self._windowed:
                self.advice += " If they are outcomes, leave their variant empty."
            elif not variant and self._layout.absent:
                self.advice += (
                    f" If each is an outcome, set `values` to {self._layout.absent[0]}={ROW}."
                )
        return rows.take(np.flatnonzero(kept))

    @property
    def unread(self) -> list[str]:
        return [self._tables.header[at] for at in self._layout.unread]

    @property
    def warnings(self) -> list[str]:
        """Complete once every row has been read."""
        layout = self._layout
        warnings = []
        if unread := self.unread:
            warning = f"No metric reads these columns: {listed(unread)}."
            if layout.absent:
                warning += (
                    f" No column holds {listed(layout.absent)}: if one of them should, set the "
                    f"option `values` to {layout.absent[0]}=COLUMN."
                )
            if (timely := self._timely) and "time" not in layout.roles:
                warning += f" If {shown(timely)} is the event's time, set the option `time`."
            warnings.append(warning)
        if "event" in layout.roles and layout.absent:
            warnings.append(
                f"The rows are named events, and none feeds {listed(layout.absent)}. A metric's "
                "`track` names its event, and the property that must be a column; a funnel "
                "has `step_events`."
            )
        for name, found in self._fed_by.items():
            if len(events := sorted(set(map(plain, found)) - {""})) > 1:
                warnings.append(
                    f"{shown(name)} is counted in several events: {listed(events)}. If only one "
                    "is meant, name it in the metric's `track`."
                )
        if self._unseen:
            warnings.append(f"No row is an event named {listed(sorted(self._unseen))}.")
        warnings += self._tables.left_out_notes
        if self._skipped:
            counts = (f"{shown(k) if k else 'empty'} {n:,}" for k, n in self._skipped.items())
            warnings.append(
                f"Rows left out, of other variants or events: {self._skipped.total():,} "
                f"({', '.join(counts)})."
            )
        if not self._exposes:
            warnings.append(
                "No row has a variant, so a value counts only once its unit is exposed."
            )
        if layout.by_row:
            warnings.append(
                "Each row is a new unit, known only by its place in this file. Send no row again "
                "in a longer or edited file: it would count twice."
            )
        return warnings + [
            f"{shown(name)} is empty in {count:,} of {self._count:,} rows. An empty cell is no "
            "value: write 0 where 0 is meant."
            for name, count in self._empty.items()
            if count
        ]


def _filled(*cells: str) -> str:
    return " ".join(dict.fromkeys(filter(None, map(str.strip, cells))))


def _timestamp(*cells: str) -> str:
    """A date with its time of day, which may be a bare hour."""
    first, *rest = [cell.strip() for cell in cells if cell.strip()] or [""]
    if rest and rest[0].isdigit() and len(rest[0]) <= 2:
        rest = [":".join(part.zfill(2) for part in [*rest, "0"][:3])]
    # A spreadsheet gives its dates a time of day.
    return " ".join([first.removesuffix("T00:00:00") if rest else first, *rest])


def _joined(
    positions: list[int], join: Callable[..., str] = _filled
) -> Callable[[_Cells], Sequence[str]]:
    if len(positions) == 1:
        return itemgetter(positions[0])
    if not positions:
        return lambda columns: [""] * len(columns[0])
    return lambda columns: list(map(join, *(columns[at] for at in positions)))
