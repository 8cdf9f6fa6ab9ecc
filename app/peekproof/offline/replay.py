"""What would we have decided, and when? The served logic, on a clock that follows a file."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from math import inf

from peekproof.design.registration import Registration
from peekproof.engine.engine import Engine
from peekproof.engine.work import new_experiment
from peekproof.errors import InvalidInputError
from peekproof.files.columns import Columns
from peekproof.files.event_file import checked_file
from peekproof.files.spool import Spool
from peekproof.looks.results import LedgerEntry
from peekproof.planning.plan import freeze
from peekproof.timing import DAY, HOUR, SECOND, from_micros, to_micros, wall_clock
from peekproof.units.commands import EndOfFile
from peekproof.units.intake import Batch
from peekproof.units.records import UNEXPOSED, Entry, Fate
from peekproof.verdicts.status import Status

_MOST_STEPS = 1000
_STEPS = (SECOND, 10 * SECOND, 60 * SECOND, 600 * SECOND, HOUR, 6 * HOUR, DAY)
# Simulated data may lie in the future, as long as its windows end within the calendar.
_LATEST = 2_000_000 * DAY
_FATES = {
    "accepted": Fate.ACCEPTED,
    "duplicates": Fate.DUPLICATE,
    "conflicts": Fate.CONFLICT,
    "rejected": Fate.REJECTED,
}


class Replay(Status):
    """The status at the end of the file, and the decisions on the way."""

    decisions: list[LedgerEntry]
    started_at: datetime | None
    """The first exposure's time. If the file has none, no time in this reply means anything."""
    ended_at: datetime | None
    step_seconds: int
    """A decision's time may be late by up to this much. Its units are exact."""
    counts: dict[str, int]
    warnings: list[str]


def replay(
    registration: Registration,
    data: object,
    columns: Columns,
    through: datetime | None = None,
    on_progress: Callable[[str, float], None] = lambda stage, share: None,
) -> Replay:
    """Windows close if they end by `through`, which is by default the time of the last event."""
    registration, plan, rule = freeze(registration)
    with checked_file(data, registration, columns, _LATEST, on_progress) as file:
        spool = file.spool
        start, end = _period(spool, registration, through)
        span = end - start
        step = next((s for s in _STEPS if span <= s * _MOST_STEPS), span // _MOST_STEPS)
        engine = Engine(new_experiment(registration, plan, rule, start))
        fates, launch = bytearray(), None
        batches = spool.batches(engine.experiment.intake, _LATEST, stored=False)
        for batch in _in_steps(batches, step):
            last = batch.entries[-1].time
            launch = launch or next((e.time for e in batch.entries if e.variant != UNEXPOSED), None)
            fates.extend(engine.send(batch, start if last is None else last))
            on_progress("Replaying", len(fates) / spool.count)
        engine.settle(end, end)
        engine.apply(EndOfFile(), end)

        history = engine.history
        return Replay(
            **dict(engine.status),
            decisions=[e for e in history if isinstance(e, LedgerEntry) and e.kind == "decision"],
            started_at=from_micros(launch or start) if spool.period else None,
            ended_at=from_micros(end) if spool.period else None,
            step_seconds=step // SECOND,
            counts={name: fates.count(fate) for name, fate in _FATES.items()},
            warnings=file.warnings,
        )


def _in_steps(batches: Iterable[Batch], step: int) -> Iterator[Batch]:
    """Cuts batches that are in time order wherever a step of the clock ends."""

    def step_of(entry: Entry) -> float:
        return -inf if entry.time is None else entry.time // step

    for batch in batches:
        entries, end = batch.entries, 0
        while (start := end) < len(entries):
            end = bisect_right(entries, step_of(entries[start]), start, key=step_of)
            yield batch.part(start, end)


def _period(spool: Spool, registration: Registration, through: datetime | None) -> tuple[int, int]:
    if not spool.period:
        if registration.least_span(timed=False) or through:
            raise InvalidInputError(
                "`min_duration` and `through` need the events' times: set the option `time`."
            )
        return (now := wall_clock()), now
    first, last = spool.period
    if through and not last <= to_micros(through) <= _LATEST:
        raise InvalidInputError(
            f"`through` must be at or after the last event, {from_micros(last).isoformat()}."
        )
    return first, to_micros(through) if through else last
