"""The checks of a design in which each unit is scored under every variant."""

from collections.abc import Collection, Iterator

from peekproof.health.events import EventHealth
from peekproof.health.grading import Symptom
from peekproof.health.symptoms import Symptoms
from peekproof.stats.arrays import Floats, Ints
from peekproof.units.effects import Count
from peekproof.units.layout import Value
from peekproof.units.outcomes import Outcomes


class PairedHealth(EventHealth):
    def _values_of(self, variant: int, rows: Outcomes) -> tuple[Ints, Floats]:
        return rows.step, rows.values[:, variant]

    def _second_values(
        self, symptoms: Symptoms, name: str, value: Value, units: Ints
    ) -> Iterator[Symptom]:
        return symptoms.late_samples(name, value.position, units)

    def _symptoms(
        self, symptoms: Symptoms, shares: list[float], hidden: Collection[str]
    ) -> Iterator[Symptom]:
        pairs = symptoms.counts(Count.PAIRS).sum(axis=1)
        yield from self._value_conflicts(symptoms, pairs)
        for position, metric in self._shown(hidden):
            yield from symptoms.missing_outcomes(metric, position, pairs[:, None])
            yield from symptoms.arrival_order(metric, position)
