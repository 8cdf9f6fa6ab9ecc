"""The checks that every design with events shares."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from peekproof.design.metric import Metric
from peekproof.health import arrival
from peekproof.health.checks import Context, Health
from peekproof.health.counts import Marks
from peekproof.health.grading import Symptom, warning
from peekproof.health.symptoms import Symptoms
from peekproof.stats.arrays import Floats, Ints
from peekproof.units.effects import Count
from peekproof.units.layout import Value
from peekproof.units.outcomes import Outcomes
from peekproof.units.records import Head


class EventHealth(Health):
    def telling(self) -> set[str]:
        """Those that only some units have, as buyers have an order's value."""
        exposed, found = sum(self.count(Count.EXPOSED)), set()
        for position, metric in enumerate(self._registration.metrics):
            missing = exposed - sum(self.count(Count.REPORTED.of(position)))
            # A few of a primary metric's values are always on their way.
            usual = exposed / self._rule.health.missing_one_in * (metric.role == "primary")
            hides = self.mended or metric.role == "secondary"
            if metric.window == "none" and missing > usual and hides:
                found.add(metric.key)
        return found

    def _marks(self, position: int, metric: Metric, rows: Outcomes) -> Marks:
        marks: defaultdict[str, list[Ints]] = defaultdict(list)
        if metric.is_binary:
            scores = rows.values[:, : rows.values.shape[1] - metric.adjusters.columns]
            marks[Count.ZEROS.of(position)] = [self._cells(rows)[(scores == 0).any(axis=1)]]
        for variant in range(self._width if metric.role != "secondary" else 0):
            steps, values = self._values_of(variant, rows)
            if len(values):
                moves = arrival.moves(
                    values, self.state.ends.setdefault(f"{position} {variant}", [])
                )
                for counter, rose in zip(arrival.COUNTERS, moves, strict=True):
                    marks[counter.of(position)].append(steps[rose] * self._width + variant)
        return {counter: np.concatenate(parts) for counter, parts in marks.items()}

    def _values_of(self, variant: int, rows: Outcomes) -> tuple[Ints, Floats]:
        """A variant's values in their order of arrival, with their steps."""
        raise NotImplementedError

    def _cells(self, rows: Outcomes) -> Ints:
        return rows.step * self._width + rows.variant

    def _shown(self, hidden: Collection[str]) -> list[tuple[int, Metric]]:
        metrics = enumerate(self._registration.metrics)
        return [(at, m) for at, m in metrics if m.key not in hidden or m.role != "secondary"]

    def _value_conflicts(self, symptoms: Symptoms, units: Ints) -> Iterator[Symptom]:
        yield from symptoms.conflicts(Count.VALUE_CONFLICTS, units)
        for name, value in self._layout.named.items():
            if symptoms.counts(Count.CONTRADICTED.of(value.position))[-1].any():
                yield from self._second_values(symptoms, name, value, units)

    def _second_values(
        self, symptoms: Symptoms, name: str, value: Value, units: Ints
    ) -> Iterator[Symptom]:
        metrics = self._registration.metrics
        deciding = any(metrics[reader].role != "secondary" for reader in value.readers)
        return symptoms.contradictions(name, value.position, units, deciding)

    def _warnings(self, head: Head, context: Context) -> Iterator[Symptom]:
        yield from super()._warnings(head, context)
        yield from self._misnamed(head, context.blind)
        if ahead := self.ahead:
            yield warning(
                "arrival_order",
                True,
                f"{ahead[0]} drifts over time and {ahead[1]} has been sent ahead of the rest, so a "
                "look could compare different periods. Looks resume when the variants arrive mixed "
                "again, or when `settle` says that all have been sent.",
            )
        yield warning(
            "rejected_events",
            head.rejected,
            f"Events rejected: {head.rejected:,}. The latest cause: {head.last_rejection}",
        )
        yield warning(
            "predates_registration",
            head.predating,
            f"Events older than the registration: {head.predating:,}. The guarantee holds only "
            "if the plan was chosen without seeing them.",
        )

    def _misnamed(self, head: Head, blind: bool) -> Iterator[Symptom]:
        """A metric with no window has no value in some variant, and a like name has come."""
        variants = self._registration.variants
        for position, metric in enumerate(self._registration.metrics):
            missed = [name for name in metric.outcomes if name in head.near_misses]
            if metric.window == "none" and missed:
                reported = self.count(Count.REPORTED.of(position))
                silent = [name for name, n in zip(variants, reported, strict=True) if not n]
                whose = f" for {', '.join(silent)}" if any(reported) else ""
                yield warning(
                    "missing_outcomes",
                    silent and not (whose and blind),
                    f"{metric.key} has had no value{whose}. Events carry "
                    f"{head.near_misses[missed[0]]!r}, which no metric reads: send it as "
                    f"{missed[0]!r}.",
                )
