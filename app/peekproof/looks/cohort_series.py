"""A metric whose units have times, and so are compared within cohorts."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from math import ceil

import numpy as np

from peekproof.design.calendar import Calendar
from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.looks.cohort_estimator import CohortEstimator, Figure, Moment
from peekproof.looks.cohort_table import UNTIMED
from peekproof.looks.estimator import RunningSample
from peekproof.looks.feed import Feed
from peekproof.looks.pauses import cutoffs, paused_now
from peekproof.looks.quantile_estimator import QuantileEstimator, SketchTable
from peekproof.looks.results import Figures, Observed
from peekproof.looks.series import Course, Series
from peekproof.looks.state import MetricState, Sample, StoredCohorts
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.stats.moments import Moments, monomials
from peekproof.stats.sketch import Distribution
from peekproof.stats.staged import StageColumns

# Bounds on what an experiment with very many comparisons stores, and computes at once.
_MOST_SUMS, _FEWEST_COHORTS, _CELLS_AT_ONCE = 4_000_000, 30, 300_000
_AHEAD = 8
# Looks up to the plan, where there is no window: the most, unless they would cost too much in all.
_MOST_LOOKS, _FEWEST_LOOKS, _LOOKS_IN_ALL = 100, 10, 2000


class CohortSeries(Series):
    """With no window, a look is taken at each hundredth of the plan, in the order of arrival."""

    estimator: CohortEstimator

    def __init__(
        self,
        registration: Registration,
        rule: Rule,
        calendar: Calendar,
        metric: Metric,
        state: MetricState,
    ) -> None:
        kind = QuantileEstimator if metric.kind.sketched else CohortEstimator
        estimator = kind(registration, metric, rule, calendar)
        super().__init__(registration, rule, metric, state, estimator)
        assert state.cohorts
        self._stored, self._wait = state.cohorts, registration.least_span(timed=True)
        groups, variants, metrics = (
            len(state.standings),
            estimator.samples,
            len(registration.metrics),
        )
        room = _MOST_SUMS // (estimator.sums_a_cell * groups * variants * metrics)
        self._most = min(max(room, _FEWEST_COHORTS), estimator.most_cohorts)
        # Cohorts that no look has reached are widened only as the looks do, if there is room.
        most = (
            max(min(room, _AHEAD * self._most), self._most)
            if metric.window != "none"
            else self._most
        )
        levels = [len(levels) for levels in registration.segments.values()]
        self.table = estimator.table(state.cohorts, levels, most)
        self._shape = (estimator.figures, 2, groups, variants - 1, 1)
        looks = _LOOKS_IN_ALL // (groups * (variants - 1) * metrics)
        self._spacing = rule.sample_size / min(max(looks, _FEWEST_LOOKS), _MOST_LOOKS)

    def store(self) -> None:
        self.table.store()

    def prepare(self, feed: Feed, position: int) -> int | None:
        rows = feed.outcomes[position]
        return self.table.open(rows.time, rows.step) if len(rows.step) else None

    def extend(self, feed: Feed, position: int) -> Course:
        before = self._latest
        steps, added = self._take(feed, position)
        self.__dict__.pop("_present", None)
        figures = np.concatenate([before, *added], axis=-1)
        figures[Figure.LOOKS] = before[Figure.LOOKS] + np.arange(len(steps) + 1)
        self._stored.latest = figures[..., -1].tobytes()
        column = steps.searchsorted(np.arange(len(feed)), side="right")
        units, fraction, span = figures[Figure.ALL_UNITS : Figure.CLOSED_ONLY, 0, 0]
        short = np.where(np.isnan(span)[:, column], feed.early, (span < self._wait)[:, column])
        return Course(
            units[0, column],
            np.rint(fraction[self.awaited].min(axis=0) * self._rule.sample_size)[column],
            list(fraction[:, column]),
            list(short),
            (
                [
                    [RunningSample(Moments(np.zeros(0), arm), column) for arm in pair]
                    for pair in group
                ]
                for group in figures.transpose(2, 3, 1, 0, 4)
            ),
        )

    @property
    def units(self) -> int:
        fraction = self._present[Figure.FRACTION, 0, 0][self.awaited].min()
        return int(np.rint(fraction * self._rule.sample_size))

    @property
    def halted(self) -> Collection[int]:
        return super().halted if self._untimed else paused_now(self.pauses)

    @property
    def _untimed(self) -> bool:
        """A quantile has a table even while no unit has a time."""
        return np.array_equal(self.table.starts, [UNTIMED])

    def _steps_of(self, treatment: int, steps: Ints) -> Ints:
        """A cohort that lacks one of the variants carries nothing, so looks can go on."""
        return super()._steps_of(treatment, steps) if self._untimed else steps

    def is_short(self, early: bool) -> bool:
        span = self._present[Figure.SPAN, 0, 0][self.awaited].min()
        return early if np.isnan(span) else bool(span < self._wait)

    def observed(self, group: int, treatment: int) -> tuple[Figures, Figures | None]:
        ended = self._unpaused(self._now(), treatment).finished[-1, :, 0]
        closed, everyone = (
            Figures(
                control=self.table.plain(cohorts, group, 0),
                treatment=self.table.plain(cohorts, group, treatment),
            )
            for cohorts in (ended, np.ones_like(ended))
        )
        return closed, everyone

    def distributions(self, treatment: int) -> list[tuple[int, Distribution]]:
        assert isinstance(self.table, SketchTable)
        ended = self._unpaused(self._now(), treatment).finished[-1, :, 0]
        return [self.table.values(ended, 0, variant) for variant in (0, treatment)]

    def ended(self) -> list[Observed]:
        """Each variant's units whose windows have ended, in a pause or not."""
        ended = self._now().finished[-1, :, 0]
        return [self.table.plain(ended, 0, variant) for variant in range(self.estimator.samples)]

    def _unpaused(self, moment: Moment, treatment: int) -> Moment:
        """With no window, the values that a pause has touched never reach the table."""
        return moment

    def _samples(self, group: int, treatment: int) -> list[Sample]:
        samples: list[Sample] = self._present[:, :, group, treatment - 1, 0].T.tolist()
        return samples

    def _take(self, feed: Feed, position: int) -> tuple[Ints, list[Floats]]:
        """Adds the steps to the table. Returns those that bring a look, and the looks' figures."""
        rows, table = feed.outcomes[position], self.table
        units, ends = int(table.sums[0, :, 0].sum()), list[int]()
        while (end := max(self._stored.next_look - units, 1)) <= len(rows.step):
            ends.append(end)
            self._stored.next_look = self._after(units + end)
        figures, start = [], 0
        for part in self._in_parts(np.array(ends)):
            tables = []
            for end in part:
                table.add(rows.take(slice(start, start := end)))
                tables.append(
                    (table.sums.copy(), table.first.copy(), table.last.copy(), table.sketch)
                )
            sums, first, last, sketches = zip(*tables, strict=True)
            finished = np.ones((1, len(table.starts), len(part)), bool)
            moment = Moment(
                np.stack(sums, -1),
                np.stack(first, 1),
                np.stack(last, 1),
                finished,
                tuple(filter(None, sketches)),
            )
            figures.append(self._summarise(moment))
        table.add(rows.take(slice(start, None)))
        if feed.ending:
            return np.zeros(1, np.int64), [self._summarise(self._now())]
        return rows.step[np.array(ends, np.int64) - 1], figures

    def _after(self, units: int) -> int:
        """The units at the next look: closer at first, and further apart past the plan."""
        size = self._rule.sample_size
        spacing = min(units / 4, self._spacing * max(2 * units / size - 1, 1))
        scheduled = (ceil(look * size) for look in self._rule.looks)
        return min([units + max(ceil(spacing), 1), *(due for due in scheduled if due > units)])

    def _in_parts(self, looks: Ints) -> Iterator[Ints]:
        cells = 2 * self.table.sums[0].size + (len(s.keys) // 8 if (s := self.table.sketch) else 0)
        size = max(_CELLS_AT_ONCE // max(cells, 1), 1)
        return (looks[start : start + size] for start in range(0, len(looks), size))

    def _now(self) -> Moment:
        table = self.table
        finished = np.ones((1, len(table.starts), 1), bool)
        return Moment(table.sums[..., None], table.first[:, None], table.last[:, None], finished)

    def _summarise(self, moment: Moment, *, latch: bool = False) -> Floats:
        unlike = self._latest[Figure.CLOSED_ONLY, 0, 0, :, 0] > 0
        if not len(self.table.starts):
            return self._latest
        return self.estimator.summarise(self.table, moment, unlike, latch)

    @property
    def _latest(self) -> Floats:
        """The figures at the latest look."""
        stored = self._stored.latest
        return np.frombuffer(stored).reshape(self._shape) if stored else np.zeros(self._shape)

    @cached_property
    def _present(self) -> Floats:
        """The figures with every value that has come."""
        return self._summarise(self._now()) if self._stored.stale else self._latest


class WindowedSeries(CohortSeries):
    """A look is taken at the end of each cohort's time, with all that had happened by then.

    Looks are at the events' own times, so they are the same in whatever order the events came.
    """

    def prepare(self, feed: Feed, position: int) -> int | None:
        rows = feed.exposures
        return self.table.open(rows.time, rows.step) if len(rows.step) else None

    def next_stop(self, horizon: int) -> int:
        """How far towards `horizon` the present cohorts serve. Widens those that serve no further.

        So a backfill's looks meet the widths that they would have met in live traffic. It also
        stops where a value began to be missed, as the looks before that are free.
        """
        for contrast in self.overall:
            since = contrast.unsent.since if contrast.unsent else 0
            if self._stored.horizon < (stop := since - since % self.table.width) < horizon:
                horizon = stop
        while (beyond := self.table.starts[self._most :]).size and beyond[0] < horizon:
            if beyond[0] > self._stored.horizon:
                return int(beyond[0])
            self.table.widen()
            self._stored.stale = True
        return horizon

    def pass_to(self, horizon: int, settled: bool, *, barred: bool) -> Ints:
        """Moves the horizon. Returns the times of the looks that are due.

        Those that are `barred` stay due, so that they see the data once those are mended.
        """
        stored, width, ages = self._stored, self.table.width, self.estimator.ages
        end = horizon if settled else horizon // width * width
        if end <= stored.horizon <= horizon and not settled:
            return np.zeros(0, np.int64)
        stored.horizon, stored.looked = end, min(stored.looked, end)
        if barred:
            stored.stale = True
            self.__dict__.pop("_present", None)
            return np.zeros(0, np.int64)
        last = self.table.last[np.isfinite(self.table.last)].astype(np.int64)
        times = np.unique(-(-np.add.outer(last, ages) // width) * width)
        due = (times > stored.looked) & (times >= last.min(initial=end) + ages[-1]) & (times < end)
        return np.append(times[due], end)

    def finished(self, treatment: int) -> Bools:
        """For each stage and cohort, whether it is finished in that treatment's comparison."""
        return self._unpaused(self._now(), treatment).finished[..., 0]

    def _take(self, feed: Feed, position: int) -> tuple[Ints, list[Floats]]:
        self._stored.stale |= feed.late or bool((feed.exposures.time < self._stored.horizon).any())
        self.table.add(feed.exposures, sums=False)
        if position in feed.changes:
            self.table.add(feed.changes[position], counts=False)
        steps, figures = feed.looks.get(position, np.zeros(0, np.int64)), []
        for times in self._in_parts(feed.at[steps]):
            figures.append(self._summarise(self._at(times), latch=True))
            self._stored.latest, self._stored.stale = figures[-1][..., -1].tobytes(), False
            # Until some windows have ended, a backfill can still have the looks that it missed.
            if (figures[-1][Figure.CARRIERS, :, 0, :, -1] >= self.estimator.min_units).all(0).any():
                self._stored.looked = int(times[-1])
        return steps, figures

    def _now(self) -> Moment:
        return self._at(np.array([self._stored.horizon]))

    def _unpaused(self, moment: Moment, treatment: int) -> Moment:
        """A cohort never finishes a stage that ends after the first pause that it meets."""
        if treatment not in self.pauses:
            return moment
        ends = np.add.outer(self.estimator.ages, self.table.last)
        clean = ends <= cutoffs(self.pauses[treatment], self.table.first)
        return moment._replace(finished=moment.finished & clean[:, :, None])

    def _summarise(self, moment: Moment, *, latch: bool = False) -> Floats:
        alike = defaultdict[object, list[int]](list)
        for treatment in self._treatments:
            alike[tuple(self.pauses.get(treatment, ()))].append(treatment)
        figures = np.zeros(1)
        for treatments in alike.values():
            own = super()._summarise(self._unpaused(moment, treatments[0]), latch=latch)
            figures = np.where(np.isin(self._treatments, treatments)[:, None], own, figures)
        return figures

    def _at(self, times: Ints) -> Moment:
        ends = np.add.outer(self.estimator.ages, self.table.last)
        return super()._now()._replace(finished=ends[:, :, None] <= times)


def with_cohorts(registration: Registration, rule: Rule, plain: Series) -> CohortSeries:
    """The series of a metric that is windowed or a quantile, or that is about to get its first unit
    with a time. The units that it had before then are the cohort with no time."""
    metric, state, calendar = plain.metric, plain.state, rule.calendar
    assert calendar
    if state.cohorts is None:
        width = calendar.width(metric)
        # Before a window's first look no stage has finished, so there is nothing to summarise.
        untimed = metric.window == "none"
        state.cohorts = stored = StoredCohorts(width, untimed=untimed, stale=untimed)
        samples, columns = np.array(state.samples).transpose(2, 0, 1), plain.estimator.columns
        shift, sums = samples[:columns], samples[columns:]
        if not stored.untimed:
            staged = len(rule.ages(metric)) * len(metric.outcomes)
            shift = np.zeros((staged + metric.adjusters.columns, *shift.shape[1:]))
        else:
            layout = StageColumns(1, len(metric.outcomes), metric.adjusters.columns, metric.is_rate)
            sums = sums[[monomials(columns, 3)[term] for term in layout.terms]]
            stored.starts, stored.sums = np.array([UNTIMED]).tobytes(), sums.tobytes()
            stored.ends = np.array([np.inf, -np.inf]).tobytes()
        stored.shift, state.samples = shift.tobytes(), []
        for standing in (each for standings in state.standings for each in standings):
            standing.seen, standing.latest, standing.waypoints = 0.0, None, ()
    kind = CohortSeries if metric.window == "none" else WindowedSeries
    series = kind(registration, rule, calendar, metric, state)
    series.pauses = plain.pauses
    return series
