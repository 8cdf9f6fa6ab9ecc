"""One metric's samples and contrasts, over all units and within each segment level."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.looks.contrast import Awaited, Contrast
from peekproof.looks.estimator import Estimator, RunningSample, estimator_of
from peekproof.looks.feed import Feed
from peekproof.looks.leeway import Leeway
from peekproof.looks.question import question_of
from peekproof.looks.results import Figures, Segment
from peekproof.looks.run import Run, Steps
from peekproof.looks.state import MetricState, Sample, Schedule, Standing
from peekproof.looks.timetable import latest_again, timetable
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.units.outcomes import Outcomes
from peekproof.units.records import Pauses


class Course(NamedTuple):
    """A metric through a run of steps. The arrays have a value for each step."""

    units: Floats
    """In the analysis, over all variants."""
    analysed: Floats
    """The finished units that would give as much information."""
    fractions: list[Floats]
    """Each treatment's information fraction."""
    short: list[Bools]
    """For each treatment, whether the exposures span less than `min_duration`."""
    samples: Iterator[list[list[RunningSample]]]
    """For each group in turn, the samples that each treatment's contrast compares."""


class Series:
    """Units with final values and no times: one cohort, with a look at every unit."""

    def __init__(
        self,
        registration: Registration,
        rule: Rule,
        metric: Metric,
        state: MetricState | None,
        estimator: Estimator | None = None,
    ) -> None:
        self.metric, self._rule = metric, rule
        self.estimator = estimator or estimator_of(registration, metric, rule.sample_size, rule)
        treatments = registration.variants[1:]
        self.pauses: Pauses = {}
        self._treatments = range(1, len(treatments) + 1)
        segments = [
            Segment(name=name, level=level)
            for name, levels in registration.segments.items()
            for level in levels
        ]
        self._levels = [
            (column, level)
            for column, levels in enumerate(registration.segments.values())
            for level in range(len(levels))
        ]
        groups, samples = 1 + len(segments), self.estimator.samples
        self.state = state or MetricState(
            [[self.estimator.empty() for _ in range(samples)] for _ in range(groups)],
            [[Standing() for _ in treatments] for _ in range(groups)],
            [Schedule() for _ in treatments],
        )
        several = sum(each.role == "primary" for each in registration.metrics) > 1
        self._contrasts: list[list[Contrast]] = []
        for segment, standings in zip([None, *segments], self.state.standings, strict=True):
            question, contrasts = question_of(metric, rule, segment is not None), []
            for index, name in enumerate(treatments):
                share = self.estimator.share(index + 1)
                levels = len(registration.segments[segment.name]) if segment else 0
                contrast = Contrast(
                    rule=rule,
                    metric=metric,
                    variant=name,
                    segment=segment,
                    question=question,
                    estimator=self.estimator,
                    schedule=self.state.schedules[index],
                    standing=standings[index],
                    even_share=rule.sample_size * share / levels if levels else None,
                    one_of_several=several and metric.role == "primary" and not segment,
                    mended=rule.calendar is not None,
                )
                contrasts.append(contrast)
            self._contrasts.append(contrasts)

    @property
    def units(self) -> int:
        """As `Course.analysed`, now."""
        counts = [np.array(self.estimator.count(sample)) for sample in self.state.samples[0]]
        return int(self.estimator.units(counts))

    @property
    def overall(self) -> list[Contrast]:
        """Each treatment's contrast over all units."""
        return self._contrasts[0]

    def inform(self, *, mended: bool, unheard: str | None) -> None:
        for contrasts in self._contrasts:
            for contrast in contrasts:
                contrast.mended, contrast.unheard = mended, unheard

    def miss(self, unsent: Mapping[int, Awaited]) -> None:
        """By treatment. Its segments share it."""
        for contrasts in self._contrasts:
            for treatment, contrast in enumerate(contrasts, 1):
                contrast.unsent = unsent.get(treatment)

    def note_silences(self, time: int) -> None:
        """For looks at new figures. Older ones stay held, as they may lack what has come since."""
        for contrast in self.overall:
            unheard = contrast.unheard and self._rule.doubts_silence
            unsent = contrast.unsent if contrast.unsent and contrast.unsent.since < time else None
            contrast.schedule.silent = bool(unsent or unheard)
            if unsent and unsent.flatters:
                contrast.forget_gains(unsent.since)

    def allow_for(self, leeways: Mapping[int, Leeway]) -> None:
        """By treatment. Its segments share it."""
        for contrasts in self._contrasts:
            for treatment, contrast in enumerate(contrasts, 1):
                contrast.leeway = leeways.get(treatment)

    @property
    def halted(self) -> Collection[int]:
        """The treatments that get no more data. Without cohorts, a pause cannot be stepped over."""
        return self.pauses.keys()

    @property
    def awaited(self) -> list[int]:
        """The indexes of the treatments whose final looks end the experiment."""
        going = [treatment - 1 for treatment in self._treatments if treatment not in self.halted]
        return going or [treatment - 1 for treatment in self._treatments]

    def _steps_of(self, treatment: int, steps: Ints) -> Ints:
        """The control's later units would be compared with a halted treatment's earlier ones."""
        return steps[:0] if treatment in self.halted else steps

    def is_short(self, early: bool) -> bool:
        """As `Course.short`, now, for any treatment."""
        return early

    def contrasts(self, *, segments: bool = False) -> Iterator[tuple[Contrast, list[Sample]]]:
        """Each contrast with the samples that it compares."""
        for group, treatment in self.places(segments=segments):
            yield self._contrasts[group][treatment - 1], self._samples(group, treatment)

    def places(self, *, segments: bool) -> list[tuple[int, int]]:
        """Those contrasts' groups and treatments."""
        groups = range(1, len(self._contrasts)) if segments else [0]
        return [(group, treatment) for group in groups for treatment in self._treatments]

    def observed(self, group: int, treatment: int) -> tuple[Figures, Figures | None]:
        """The plain figures of the units whose values are final, and of all units so far."""
        figures = self.estimator.observed(self._samples(group, treatment))
        return figures, figures if self.metric.window == "none" else None

    def store(self) -> None:
        """Brings `state` up to date."""

    def prepare(self, feed: Feed, position: int) -> int | None:
        """Returns a later step if the feed must be cut there, and the rest prepared again."""
        return None

    def extend(self, feed: Feed, position: int) -> Course:
        """Adds the metric's rows. A segment's are added as its `samples` are taken."""
        rows = feed.outcomes[position]
        overall = self._add(0, rows, len(feed))
        counts = [sample.n for sample in overall]
        units = self.estimator.units(counts)

        def samples() -> Iterator[list[list[RunningSample]]]:
            for group, level in enumerate([None, *self._levels]):
                own = self._add(group, rows.in_level(*level), len(feed)) if level else overall
                yield [[own[at] for at in self.estimator.positions(t)] for t in self._treatments]

        information = (self.estimator.information(counts, t) for t in self._treatments)
        fractions = [self._rule.fraction(units, share) for share in information]
        short = [np.broadcast_to(feed.early, len(feed))] * len(fractions)
        return Course(units, units, fractions, short, samples())

    def runs(
        self, course: Course, feed: Feed, steps: Ints, adjust: bool
    ) -> Iterator[tuple[Contrast, Run, Steps]]:
        """Each contrast's run over the permitted `steps`."""
        rule, clock = self._rule, Steps(feed.at, course.units)
        tables = [
            timetable(rule, schedule, own, fraction.take(own), short.take(own), feed)
            for schedule, fraction, short, own in zip(
                self.state.schedules,
                course.fractions,
                course.short,
                (self._steps_of(treatment, steps) for treatment in self._treatments),
                strict=True,
            )
        ]
        for contrasts, samples in zip(self._contrasts, course.samples, strict=True):
            for contrast, own, table in zip(contrasts, samples, tables, strict=True):
                latest = contrast.standing.latest
                if latest and (
                    again := latest.held and latest_again(rule, contrast.schedule, table)
                ):
                    own, table = [self.estimator.constant(s) for s in latest.samples], again
                yield contrast, Run(contrast, own, table, clock, adjust), clock

    def _samples(self, group: int, treatment: int) -> list[Sample]:
        return [self.state.samples[group][at] for at in self.estimator.positions(treatment)]

    def _add(self, group: int, rows: Outcomes, length: int) -> list[RunningSample]:
        running = self.estimator.extend(self.state.samples[group], rows, length)
        self.state.samples[group] = [sample.sample(-1) for sample in running]
        return running
