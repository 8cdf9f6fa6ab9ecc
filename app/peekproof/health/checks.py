"""Whether the data can be trusted. While a check fails, no look is taken.

Each design has its own symptoms. They read running counts with a row a step and a column a
variant, so the same code gates every unit of a batch and describes the present.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.health import arrival, lag, onset
from peekproof.health.aliases import before_merges, leeways_of
from peekproof.health.counts import NO_STEPS, HealthState, Marks, Tally
from peekproof.health.grading import Symptom, fails, made_good, too_late_to_matter, warning
from peekproof.health.symptoms import Symptoms
from peekproof.looks.contrast import Awaited
from peekproof.looks.feed import Feed
from peekproof.looks.leeway import Leeways
from peekproof.stats.arrays import Bools, Ints
from peekproof.units.effects import Count, Counter, Effects
from peekproof.units.layout import Layout
from peekproof.units.outcomes import Outcomes
from peekproof.units.records import Head

# The counters that fall when a person's units are merged.
_LOWERED = (Count.EXPOSED, Count.LINKED, Count.VARIANT_CONFLICTS)
# The counters of the faults that can begin part-way.
_NOTED = (
    *(Count.EXPOSED, Count.PAIRS, Count.VARIANT_CONFLICTS, Count.VALUE_CONFLICTS),
    *(Count.CONTRADICTED, Count.REPORTED, Count.NO_COVARIATE),
    *(Count.COVARIATES_IN, Count.COVARIATES_OUT, Count.WINDOWED_VALUES, Count.LATE_UNITS),
    *(Count.DOUBTED, Count.APART, Count.EARLY_IN, Count.EARLY_OUT),
    *arrival.COUNTERS,
)


class Context(NamedTuple):
    """What the checks need to know of the analysis."""

    staged: Tally
    """The counts of windows that are cut into stages, which give no rows."""
    blind: bool
    decided: int | None
    """The units on which the verdict rests, if there is one."""
    upheld: bool = False
    """Whether the data as they now stand bear out every decision that it rests on."""
    winner: int | None = None


class Health:
    """The checks of running totals, which show nothing of single units."""

    def __init__(self, registration: Registration, rule: Rule, state: HealthState) -> None:
        self.state = state
        self._registration, self._rule = registration, rule
        self._width, self._wait = len(registration.variants), registration.least_span(timed=False)
        self.withdrawn: Collection[int] = ()
        """The treatments whose comparison is paused while others go on."""

    def count(self, counter: str) -> list[int]:
        """A counter's present value for each variant."""
        return self.state.tally.get(counter) or [0] * self._width

    @property
    def mended(self) -> bool:
        """Whether today's checks apply. An earlier release's log gets them from its upgrade on."""
        return bool(self._rule.calendar) or Count.UPGRADED in self.state.tally

    @property
    def unheard(self) -> dict[int, str]:
        """For each windowed metric, any value of its that has never come."""
        return {
            position: name
            for position, metric in enumerate(self._registration.metrics)
            for name in reversed(metric.inputs if self.mended and metric.window != "none" else [])
            if Count.HEARD.of(self._layout.named[name].position) not in self.state.tally
        }

    @property
    def unsent(self) -> dict[tuple[int, int], Awaited]:
        """By metric and treatment, any windowed value whose absence holds that result back."""
        return {}

    @property
    def quiet(self) -> list[tuple[str, int]]:
        """Each value that a variant is seen to lack, though no look waits for it."""
        return []

    def rewind(self, exposed: list[int]) -> None:
        """Goes back to earlier totals."""
        self.state.tally[Count.EXPOSED] = exposed
        self.state.notes = [note for note in self.state.notes if note.units <= sum(exposed)]

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self._registration)

    @property
    def ahead(self) -> tuple[str, str] | None:
        """A metric and a variant whose drift and silence are holding the looks back."""
        for position, arrivals in self.state.trails.items():
            for variant, own in zip(self._registration.variants, arrivals, strict=True):
                if own.holding:
                    return self._registration.metrics[position].key, variant
        return None

    def gate(self, marks: Marks, feed: Feed) -> None:
        """Tells the feed at which steps a look may be taken. Moves the counts past them."""
        outcomes, steps = feed.outcomes, len(feed)
        for position, rows in enumerate(outcomes):
            if len(rows.step):
                marks = marks | self._marks(position, self._registration.metrics[position], rows)
        marks = {counter: cells for counter, cells in marks.items() if len(cells)}
        lowered = (counter for counter in _LOWERED if Count.TAKEN_BACK.of(counter) in marks)
        marks = dict.fromkeys(lowered, NO_STEPS) | marks

        @cache
        def running(counter: str) -> Ints:
            # A row a variant in memory makes the sums over variants several times faster.
            counts = np.array(self.count(counter))[:, None].repeat(steps, axis=1)
            for name, move in ((counter, np.add), (Count.TAKEN_BACK.of(counter), np.subtract)):
                if name in marks:
                    moves = np.bincount(marks[name], minlength=steps * self._width)
                    move(counts, moves.reshape(steps, self._width).T.cumsum(axis=1), out=counts)
            return counts.T

        passed: Bools = running(Count.DURATION_PASSED)[:, 0] > 0
        failing = np.zeros(steps, bool)
        for symptom in self._among(self._compared(), running, False):
            if symptom.state == "fail" and symptom.holds.any():
                failing |= symptom.holds
                self.state.split_failed |= symptom.check == "sample_ratio"
        permitted = ~failing if self._rule.calendar else ~failing & passed
        counts = {counter: running(counter)[-1].tolist() for counter in marks}
        if self.mended or Count.UPGRADED in marks:
            self._take_notes(running, self.state.tally | counts, failing)
        self.state.ends = dict(sorted(self.state.ends.items()))
        self.state.tally = dict(sorted((self.state.tally | counts).items()))
        settles = marks.get(Count.SETTLED, NO_STEPS) // self._width
        shares, limits = self._registration.shares, self._rule.health
        for position, arrivals in self.state.trails.items():
            rows = outcomes[position]
            # Cohorts make the order of arrival harmless, but only for units with times.
            rows = rows.take(rows.time == 0) if self._rule.calendar and rows.time.any() else rows
            held, bias = lag.lag_of(arrivals, shares, rows, settles, steps, limits)
            permitted &= ~held
            if bias is not None:
                feed.bias = bias if feed.bias is None else np.maximum(feed.bias, bias)
        feed.permitted, feed.early = permitted, ~passed & (self._wait > 0)
        feed.lifted = any(self.count(Count.WAIT_LIFTED))
        feed.ending = Count.SETTLED in marks or Count.WAIT_LIFTED in marks

    def only_lags(self) -> bool:
        """Whether all that holds the looks is a variant's lag within the `grace`. Cohorts make
        that harmless, and it may never end."""
        return False

    def symptoms(self, head: Head, context: Context) -> Iterator[Symptom]:
        """The present state of every check that applies."""
        yield from self._present(head, self.state.tally | context.staged, context)
        yield from self._warnings(head, context)

    def leeways(self, effects: Effects) -> Leeways:
        """Takes effects in which a horizon moved."""
        merges = self._rule.allows_for_merges and Count.DOUBTED in self.state.tally
        if not (effects.passed or merges):
            return {}
        return leeways_of(self._layout, self.count, self.state.periods, effects)

    def telling(self) -> set[str]:
        """The metrics whose counts would give away a blind test's outcome."""
        return set()

    def _take_notes(
        self, running: Callable[[str], Ints], counters: Collection[str], failing: Bools
    ) -> None:
        units = running(Count.PAIRS if self._registration.paired else Count.EXPOSED).sum(axis=1)
        for step in onset.steps_to_note(self.state.notes, units):
            noted = (name for name in sorted(counters) if name.startswith(_NOTED))
            counts = ((name, running(name)[step].tolist()) for name in noted)
            tally = {name: own for name, own in counts if any(own)}
            onset.keep(self.state.notes, onset.Note(int(units[step]), tally, bool(failing[step])))

    def _read(self, tallies: list[Tally], context: Context) -> Iterator[Symptom]:
        """The symptoms, with a row for each tally."""

        @cache
        def counts(counter: Counter) -> Ints:
            return np.array([tally.get(counter) or [0] * self._width for tally in tallies])

        return self._among(self._compared(context.winner), counts, context.blind)

    def _compared(self, winner: int | None = None) -> list[int]:
        """A withdrawn treatment's counts cannot bias the others' comparisons."""
        aside = () if self._registration.paired else self.withdrawn
        return [at for at in range(self._width) if at == winner or at not in aside]

    def _now(self, variants: list[int]) -> Symptoms:
        return Symptoms(self._rule.health, lambda c: np.array([self.count(c)])[:, variants])

    def _shares(self, variants: list[int]) -> list[float]:
        shares = [self._registration.shares[at] for at in variants]
        return shares if len(shares) == self._width else [share / sum(shares) for share in shares]

    def _among(
        self, variants: list[int], counts: Callable[[Counter], Ints], blind: bool
    ) -> Iterator[Symptom]:
        own = counts if len(variants) == self._width else cache(lambda c: counts(c)[:, variants])
        symptoms = Symptoms(self._rule.health, own, blind)
        return self._symptoms(symptoms, self._shares(variants), self.telling() if blind else ())

    def _present(self, head: Head, tally: Tally, context: Context) -> list[Symptom]:
        """A fault that began after the decision is only a warning.

        Late values may be ones that the decision lacked, so it must also hold with them counted.
        """
        symptoms, notes = list(self._read([tally], context)), self.state.notes
        if context.decided is None or not any(map(fails, symptoms)):
            return symptoms
        units = [note.units for note in notes]
        # An earlier release's rule never counts a late value.
        upheld = context.upheld and bool(self._rule.calendar)
        return [
            (made_good if now.check == "late_events" else too_late_to_matter)(now)
            if fails(now)
            and now.cells
            and (upheld or now.check != "late_events")
            and onset.began_after(
                context.decided, units, past.holds, np.column_stack(past.cells), past.analysed
            )
            else now
            for now, past in zip(
                symptoms, self._read([*(note.tally for note in notes), tally], context), strict=True
            )
        ]

    def _marks(self, position: int, metric: Metric, rows: Outcomes) -> Marks:
        """What a metric's rows add to the counters."""
        return {}

    def _symptoms(
        self, symptoms: Symptoms, shares: list[float], hidden: Collection[str]
    ) -> Iterator[Symptom]:
        """All that counts can show; within a check, the gravest first."""
        yield self._as_randomised(symptoms).sample_ratio(shares)

    def _as_randomised(self, symptoms: Symptoms) -> Symptoms:
        merges = self._rule.allows_for_merges and self._registration.kind == "independent"
        return before_merges(symptoms) if merges else symptoms

    def _warnings(self, head: Head, context: Context) -> Iterator[Symptom]:
        if self.mended and not self._registration.paired:
            compared = self._compared(context.winner)
            yield self._as_randomised(self._now(compared)).doubtful_split(self._shares(compared))
        if retracted := sum(self.count(Count.RETRACTED)):
            detail = (
                f"Posts of totals that were retracted: {retracted:,}. The guarantee holds only if "
                "they were wrong, and not merely unwelcome."
            )
            yield warning("retractions", True, detail)
        if self.state.split_failed:
            detail = "The split was off earlier and has recovered. Variants may arrive in lumps."
            if self.withdrawn:
                detail = "The split was off earlier, but is sound among the variants that are left."
            yield warning("sample_ratio", True, detail)
