"""An outcome that is sent for all experiments, and what it means to each."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from peekproof.units.event import Event
from peekproof.units.intake import Intake
from peekproof.units.layout import Layout
from peekproof.units.records import UNEXPOSED, Entry, Unit

Source = tuple[str | None, str | None]
"""Where values come from: a track event and None, or None and a value's name."""


class SharedOutcome(Struct, array_like=True, omit_defaults=True, gc=False):
    """It names nobody, and no experiment. Field order is part of the stored format."""

    values: dict[str, float | bool | None]
    """By name; for a track event, by property."""
    time: datetime | None = None
    id: int | None = None
    """Hashed, as in an `Entry`."""
    track: str | None = None
    segments: dict[str, str | None] | None = None

    @property
    def sources(self) -> list[Source]:
        return [(self.track, None)] if self.track else [(None, name) for name in self.values]


def names_by_source(layout: Layout) -> dict[Source, Iterable[str]]:
    """The experiment's values that each source feeds."""
    found: dict[Source, Iterable[str]] = {(None, name): [name] for name in layout.named}
    return found | {(event, None): feeds for event, feeds in layout.tracked.items()}


def event_of(layout: Layout, outcome: SharedOutcome) -> Event | str | None:
    """As the experiment reads it, or why it cannot. The unit and the id are stand-ins."""
    sent = outcome.values
    if outcome.track is None:
        values = {name: sent[name] for name in layout.named if name in sent}
    else:
        values = {}
        for name, (property, refund) in layout.tracked.get(outcome.track, {}).items():
            if property and property not in sent:
                return (
                    f"Segment event {outcome.track!r}: Its property {property!r} must be a number."
                )
            amount = (sent[property] or 0.0) if property else 1.0
            values[name] = -abs(amount) if refund else amount
    id = None if outcome.id is None else 0
    return Event(0, None, values, outcome.time, id, outcome.segments) if values else None


def entry_of(intake: Intake, outcome: SharedOutcome, arrived_at: int) -> Entry | str | None:
    """What the experiment's own route would have made of it: None if it reads none of it."""
    if (event := event_of(intake.layout, outcome)) is None:
        return None
    batch = intake.read([event], arrived_at)
    if batch.faults:
        return batch.faults[0]["detail"]
    (entry,) = batch.entries
    if entry.id is not None:
        entry.id = outcome.id
    return entry


def history_of(intake: Intake, outcome: SharedOutcome, arrived_at: int) -> Entry | None:
    """All that an experiment reads of an outcome that was sent before its registration."""
    if not isinstance(entry := entry_of(intake, outcome, arrived_at), Entry):
        return None
    values = {at: amount for at, amount in entry.values.items() if at in intake.layout.history}
    return Entry(UNEXPOSED, values, entry.time, entry.id) if values else None


def history_sources(layout: Layout) -> list[Source]:
    return [
        source
        for source, names in names_by_source(layout).items()
        if any(layout.named[name].has_history for name in names)
    ]


def is_past_windows(unit: Unit, time: int | None, longest: int) -> bool:
    """An exposure can only move earlier, so a value that is too late now always will be."""
    return time is not None and unit.variant != UNEXPOSED and time >= unit.exposed_at + longest
