"""Windowed metrics whose values have stopped coming."""

from collections.abc import Iterator

from peekproof.health.grading import Symptom, warning
from peekproof.timing import from_micros
from peekproof.units.horizons import silent_since
from peekproof.units.layout import Layout
from peekproof.units.records import Head


def silences(layout: Layout, head: Head) -> Iterator[Symptom]:
    for position in layout.windowed:
        since = silent_since(layout, position, head)
        if since and head.horizons.get(position, 0) < head.last_exposed_at:
            yield warning(
                "late_events",
                True,
                f"{layout.registration.metrics[position].key} has had no value timed after "
                f"{from_micros(since):%Y-%m-%d %H:%M} UTC, though exposures go on, so its looks "
                "wait. Check its feed; if there really were none, call `settle`.",
            )
