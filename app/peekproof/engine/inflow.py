"""Whether each value that an experiment reads is arriving."""

from datetime import datetime
from typing import NamedTuple

from peekproof.engine.analysis import Analysis
from peekproof.timing import from_micros
from peekproof.units.effects import Count
from peekproof.units.layout import Layout
from peekproof.units.records import Head


class Inflow(NamedTuple):
    """One named value, over all variants together."""

    name: str
    metrics: list[str]
    events: list[str]
    """The track events that feed it."""
    arriving: bool
    received: int | None
    """None while the experiment is blind: beside the baseline, a count would hint at the effect."""
    latest: datetime | None
    near_miss: str | None
    """A like name that has come, and that no metric reads."""


def inflows_of(layout: Layout, head: Head, analysis: Analysis) -> list[Inflow]:
    found = []
    for name, value in layout.named.items():
        if not value.readers:
            continue
        metrics = [layout.registration.metrics[at].key for at in value.readers]
        counters = [value.heard] if value.windows else map(Count.REPORTED.of, value.readers)
        count = max(sum(analysis.health.count(counter)) for counter in counters)
        if layout.closes_units and value.windows:
            count = head.values_heard.get(value.position, 0)
        for arms in filter(None, map(head.totals.get, metrics)):
            count = sum(arm["n"] for arm in arms.values())
        latest = head.latest_values.get(value.position)
        found.append(
            Inflow(
                name,
                metrics,
                [event for event, feeds in layout.tracked.items() if name in feeds],
                bool(count or latest),
                None if analysis.monitor.blind else count,
                from_micros(latest[0]) if latest else None,
                head.near_misses.get(name),
            )
        )
    return found
