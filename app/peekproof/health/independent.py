"""The checks of a design in which each unit gets one variant."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from math import inf

import numpy as np

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.health import lag
from peekproof.health.absences import Absence, Shortfall, absences, shortfalls
from peekproof.health.aliases import alias_symptoms, shares_left
from peekproof.health.checks import Context
from peekproof.health.counts import NO_STEPS, HealthState, Marks, Tally
from peekproof.health.events import EventHealth
from peekproof.health.grading import Symptom, fails, lagging, too_late_to_matter, warning
from peekproof.health.lateness import Behind
from peekproof.health.lumps import LONGEST_LUMP, NO_VARIANT, Lumps
from peekproof.health.symptoms import EARLY_ONE_IN, Symptoms
from peekproof.health.times import misplaced_times
from peekproof.looks.contrast import Awaited
from peekproof.looks.feed import Feed
from peekproof.stats.arrays import Floats, Ints
from peekproof.units.effects import Count
from peekproof.units.outcomes import Outcomes
from peekproof.units.records import Head


class IndependentHealth(EventHealth):
    def __init__(self, registration: Registration, rule: Rule, state: HealthState) -> None:
        super().__init__(registration, rule, state)
        state.trails = state.trails or {
            position: [lag.Arrivals() for _ in registration.variants]
            for position, metric in enumerate(registration.metrics)
            if rule.waits_for_lag and metric.role != "secondary" and not self._staged(metric)
        }

    def _marks(self, position: int, metric: Metric, rows: Outcomes) -> Marks:
        cells = self._cells(rows)
        marks = {**super()._marks(position, metric, rows), Count.REPORTED.of(position): cells}
        if metric.covariates:
            absent = rows.values[:, len(metric.outcomes)] == 0
            marks[Count.NO_COVARIATE.of(position)] = cells[absent]
        return marks

    def _values_of(self, variant: int, rows: Outcomes) -> tuple[Ints, Floats]:
        own = np.flatnonzero(rows.variant == variant)
        return rows.step[own], rows.values[own, 0]

    def _symptoms(
        self, symptoms: Symptoms, shares: list[float], hidden: Collection[str]
    ) -> Iterator[Symptom]:
        yield from super()._symptoms(symptoms, shares, hidden)
        exposed = symptoms.counts(Count.EXPOSED)
        if self.mended:
            yield from symptoms.moved_units(shares)
        else:
            yield from symptoms.conflicts(Count.VARIANT_CONFLICTS, exposed.sum(axis=1))
        yield from alias_symptoms(symptoms, shares, self._registration, self._rule)
        yield from self._value_conflicts(symptoms, exposed.sum(axis=1))
        # Once the sample is in, a fault that holds back the one look must be named.
        enrolled = sum(self.count(Count.EXPOSED)) >= self._rule.sample_size
        for position, metric in self._shown(hidden):
            if metric.window == "none":
                named = enrolled or metric.role == "primary" or metric.key not in hidden
                yield from symptoms.missing_outcomes(metric, position, exposed, by_variant=named)
            if metric.is_binary:
                yield from symptoms.only_zeros(metric, position)
            if not self._staged(metric):
                yield from symptoms.arrival_order(metric, position)
            if metric.covariates:
                yield symptoms.covariates(metric, position, self._staged(metric))
        if self._registration.windowed:
            fields: defaultdict[str, bool] = defaultdict(bool)
            for metric in filter(self._staged, self._registration.metrics):
                for name in metric.inputs:
                    fields[name] |= metric.role != "secondary"
            yield from symptoms.late_events(fields or None)
            for name, value in self._layout.named.items():
                for span in () if value.earliest else EARLY_ONE_IN:
                    yield from symptoms.early_values(name, value.position, span)
                yield from symptoms.echoes(name, value.position)

    def _staged(self, metric: Metric) -> bool:
        """Such a metric has no rows of final values, and no order of arrival."""
        return bool(self._rule.calendar) and metric.window != "none"

    def gate(self, marks: Marks, feed: Feed) -> None:
        super().gate(marks, feed)
        state, cells = self.state, marks.get(Count.EXPOSED, NO_STEPS)
        steps, variants = np.divmod(cells, self._width)
        times = np.zeros(len(feed), np.int64)
        if len(feed.exposures.step):
            times[feed.exposures.step] = feed.exposures.time
            state.periods.add(feed.exposures, self._width)
            if self._rule.excuses_steady_lag:
                state.lateness.add(feed.exposures.variant, feed.exposures.time, self._width)
        shares = self._registration.shares
        lasting = self._longest_lump if self._rule.excuses_steady_lag else inf
        lumps = state.lumps.setdefault(Count.EXPOSED, Lumps())
        lumps.add(variants, feed.at[steps], times[steps], shares, lasting)
        for position in state.trails:
            # Values are a lump of their own only if no exposure comes with them, or between.
            stream, rows = np.full(len(feed), self._width), feed.outcomes[position]
            stream[rows.step], stream[steps] = rows.variant, NO_VARIANT
            own = np.flatnonzero(stream != self._width)
            lumps = state.lumps.setdefault(Count.REPORTED.of(position), Lumps())
            lumps.add(stream[own], feed.at[own], 0 * own, shares, lasting)
        state.complete = feed.ending or (state.complete and not len(cells))

    @property
    def _longest_lump(self) -> int:
        return max(LONGEST_LUMP, self._layout.grace * self._rule.excuses_steady_lag)

    def _present(self, head: Head, tally: Tally, context: Context) -> list[Symptom]:
        """A fault that may be only a variant's lag holds the looks, but shows as a warning."""
        symptoms = super()._present(head, tally, context)
        if not self.mended:
            return symptoms
        compared = self._compared(context.winner)
        periods, behind = self.state.periods.among(compared), self._behind()
        test = self._test_of_periods(compared, behind)
        if any(map(fails, symptoms)) and not periods.is_off(*test):
            lumps = {} if self.state.complete else self.state.lumps
            shares, now = self._registration.shares, head.last_event_at or 0
            coming = {
                c: own.on_the_way(shares, now, self._longest_lump) for c, own in lumps.items()
            }
            landed = self._read([self._landed(tally, behind, coming)], context)
            symptoms = [
                lagging(now)
                if fails(now)
                and now.check in ("sample_ratio", "missing_outcomes")
                and not later.holds[-1]
                else now
                for now, later in zip(symptoms, landed, strict=True)
            ]
        swings = periods.swings(*test)
        if fails(swings) and context.decided and not fails(periods.swings(*test, context.decided)):
            swings = too_late_to_matter(swings)
        return [*symptoms, swings]

    def only_lags(self) -> bool:
        behind, compared = self._behind(), self._compared()
        if self.ahead or not 0 < behind.lags.max() <= self._layout.grace:
            return False
        landed = self._landed(self.state.tally, behind, {})
        return self.state.periods.among(compared).is_sound(
            *self._test_of_periods(compared, behind)
        ) and not any(map(fails, self._read([landed], Context({}, False, None))))

    def _behind(self) -> Behind:
        state = self.state
        return state.lateness.behind(self._registration.shares, self._longest_lump, state.complete)

    def _test_of_periods(
        self, compared: list[int], behind: Behind
    ) -> tuple[list[float], float, int | None]:
        shares, lumps = self._shares(compared), self.state.lumps.get(Count.EXPOSED, Lumps())
        if self._rule.allows_for_merges and Count.DOUBTED in self.state.tally:
            shares = shares_left(self._now(compared), shares)
        # A `stop` or a `settle` does not bring the exposures that a lagging variant has in flight.
        complete = self.state.complete and not behind.lags.any()
        return shares, self._rule.health.alpha, None if complete else lumps.delay + behind.spread

    def _landed(self, tally: Tally, behind: Behind, coming: dict[str, int]) -> Tally:
        """The counts, were a lag's events and the lumps that may be `coming` to even them out."""
        shares = self._registration.shares
        late = self.state.periods.on_the_way(shares, behind.lags, self.state.lateness.first)
        exposed = np.array(self.count(Count.EXPOSED))
        even = np.rint((exposed / shares).max() * np.array(shares)).astype(np.int64)
        added = np.minimum(even - exposed, coming.pop(Count.EXPOSED, 0) + late)
        return (
            tally
            | {Count.EXPOSED: (exposed + added).tolist()}
            | {
                counter: (np.minimum(np.add(tally.get(counter, 0), more), exposed) + added).tolist()
                for counter, more in coming.items()
            }
        )

    def _warnings(self, head: Head, context: Context) -> Iterator[Symptom]:
        yield from super()._warnings(head, context)
        tally = self.state.tally | context.staged
        for position, name in self.unheard.items():
            metric, miss = self._registration.metrics[position], head.near_misses.get(name)
            ended, zeros = (tally.get(c.of(position), [0]) for c in (Count.REPORTED, Count.ZEROS))
            # An earlier release kept no note of what had come, so its figures must tell.
            silent = self._rule.calendar or zeros == ended
            yield warning(
                "missing_outcomes",
                silent and (miss or sum(ended) >= self._rule.health.few),
                f"No value named {name!r} has come, so {metric.key} has no result. "
                + (f"Events carry {miss!r}, which no metric reads. " if miss else "")
                + "Send it under that name; if nothing has happened yet, one 0 shows that.",
            )
        yield from self._absent_values(head, context)
        yield from misplaced_times(self._layout, head, self.state.periods, self._rule.health.alpha)
        if moved := sum(self.count(Count.MOVED_AFTER_STOP)):
            yield warning(
                "variant_conflicts",
                True,
                f"Units seen in another variant since the stop: {moved:,}. That is harmless, "
                "though it dilutes the effect in any window that was still open.",
            )
        if head.late_covariates:
            yield warning(
                "covariates",
                True,
                f"Units whose covariate is timed after their exposure: {head.late_covariates:,}. "
                "It may show the variant's effect, so it counts 0. Send it with the exposure, or "
                "with the time at which it was measured.",
            )

    @property
    def unsent(self) -> dict[tuple[int, int], Awaited]:
        awaited = (
            ((each.position, at), each.awaited)
            for each in self._shortfalls()
            if each.awaited
            for at in each.treatments(self._width)
        )
        short = dict(sorted(awaited, key=lambda item: -item[1].since))
        held = (absence for absence in self._absences() if self._waits_for(absence))
        return short | {(absence.position, absence.treatment): absence.awaited for absence in held}

    @property
    def quiet(self) -> list[tuple[str, int]]:
        return [
            (each.name, each.variant)
            for each in self._shortfalls()
            if each.variant is not None and not each.awaited
        ]

    def _shortfalls(self) -> Iterator[Shortfall]:
        if self._rule.doubts_silence:
            yield from shortfalls(self._layout, self.state, self._rule.health.alpha)

    def _absences(self) -> Iterator[Absence]:
        return absences(self._registration, self.count, self._rule.health.few)

    def _waits_for(self, absence: Absence) -> bool:
        return self._rule.doubts_silence and absence.holds_back

    def _absent_values(self, head: Head, context: Context) -> Iterator[Symptom]:
        for absence in self._absences():
            held = self._waits_for(absence)
            ended = sum(context.staged.get(Count.REPORTED.of(absence.position), [0]))
            # Once the sample is in, what holds back the last look must be named, blind or not.
            named = held and ended >= self._rule.sample_size
            if absence.lacking:
                named |= absence.due and not context.blind
            else:
                heard = head.values_heard.get(self._layout.named[absence.name].position, 0)
                named |= min(heard, ended) >= self._rule.health.few
                named &= absence.position not in self.unheard
            miss = head.near_misses.get(absence.name)
            detail = absence.detail(held=held, blind=context.blind, near_miss=miss)
            yield warning("missing_outcomes", named, detail)
        variants = self._registration.variants
        for each in self._shortfalls():
            key = self._registration.metrics[each.position].key
            figures = "" if context.blind else each.figures
            waits = f", so looks at {key} wait for it" if each.awaited else ""
            treatments = each.treatments(self._width)
            told = each.beside_a_win or not (context.blind or context.winner in treatments)
            symptom = warning(
                "missing_outcomes", told, f"{each.finding}{figures}{waits}. {each.advice}"
            )
            yield symptom.doubting([key], (variants[at] for at in treatments), each.doubted)
