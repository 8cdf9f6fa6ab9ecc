"""Repeated samples in a paired design: a question that is put to each model several times."""

from collections import defaultdict
from collections.abc import Iterable
from math import fsum
from typing import Any

from peekproof.design.fields import MAX_MAGNITUDE
from peekproof.design.registration import Design
from peekproof.units.event import Event


class Samples:
    """Gives each of a unit's samples their mean, so that the unit enters the analysis once."""

    def __init__(self, design: Design) -> None:
        averaged = {name for m in design.metrics for name in m.outcomes}
        binary = [metric for metric in design.metrics if metric.type == "binary"]
        self._rates = {name for m in binary if design.is_share(m) for name in m.outcomes}
        self._names = averaged - {name for m in binary for name in m.outcomes} | self._rates

    def average(self, events: Iterable[Event | str]) -> None:
        for name, samples in self._differing(events):
            mean = fsum(values[name] for values in samples) / len(samples)
            for values in samples:
                values[name] = mean

    def warnings(self, events: Iterable[Event | str]) -> list[str]:
        return [
            f"Units have several samples of {name!r} under one variant. They are averaged, and "
            "the later ones count as duplicates."
            for name in dict(self._differing(events))
        ]

    def _is_valid(self, name: str, value: float) -> bool:
        return 0 <= value <= 1 if name in self._rates else abs(value) <= MAX_MAGNITUDE

    def _differing(self, events: Iterable[Event | str]) -> list[tuple[str, list[dict[str, Any]]]]:
        groups: defaultdict[tuple[str, str, str], list[dict[str, Any]]] = defaultdict(list)
        for event in events:
            if isinstance(event, Event) and event.values:
                for name, value in event.values.items():
                    # An invalid value is left as it is, to be rejected alone.
                    if name in self._names and value is not None and self._is_valid(name, value):
                        groups[name, str(event.unit), str(event.variant)].append(event.values)
        return [
            (name, samples)
            for (name, _, _), samples in groups.items()
            if len(samples) > 1 and len({values[name] for values in samples}) > 1
        ]
