"""Cohorts' sums into one summary for each arm of a comparison, and summaries into evidence."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from peekproof.design.calendar import Calendar
from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.looks.cohort_adjustment import adjust
from peekproof.looks.cohort_table import UNTIMED, CohortTable
from peekproof.looks.estimator import Estimator
from peekproof.looks.state import Sample, StoredCohorts
from peekproof.stats import cohorts, means
from peekproof.stats.arrays import Bools, Floats
from peekproof.stats.evidence import Evidence
from peekproof.stats.moments import Moments
from peekproof.stats.rates import Rates
from peekproof.stats.sketch import Sketch
from peekproof.stats.staged import StageColumns, Staged
from peekproof.timing import DAY, WEEK


class Figure(IntEnum):
    """The places in an arm's summary. From `N` to `SEEN` they are those of `Equivalent`.

    Snapshots store them in this order, so one more is a new `STATE_VERSION`.
    """

    LOOKS = 0
    """How many summaries came before. It stands where a sample has its count, to show news."""
    N, MEAN, SQUARES, CUBES, CARRIERS, SHARED, SEEN = range(1, 8)
    UNITS = 8
    """The arm's units in the analysis."""
    ALL_UNITS = 9
    FRACTION = 10
    SPAN = 11
    """Of the exposures; NaN where most have no time."""
    CLOSED_ONLY = 12
    WORTH = 13
    """The finished units that count towards the plan."""
    REMOVED, UNBALANCED = 14, 15


class Moment(NamedTuple):
    """A table at each of several looks. Every array has a last axis for them."""

    sums: Floats
    first: Floats
    last: Floats
    finished: Bools
    """For each stage, whether the cohort has finished it."""
    sketches: tuple[Sketch, ...] = ()
    """A quantile's at each look, unless they all have the table's."""


class CohortEstimator(Estimator):
    """Its samples are summaries: each arm as the finished units that would be as precise."""

    timed = True
    figures = len(Figure)

    def __init__(
        self, registration: Registration, metric: Metric, rule: Rule, calendar: Calendar
    ) -> None:
        super().__init__(registration, metric, rule.sample_size)
        self.columns, self._calendar = 0, calendar
        self.ages, self.doubts_tails = rule.ages(metric), rule.doubts_tails
        self._adjusters, self._keeps_width = metric.adjusters, rule.steadies_intervals
        self.layout = StageColumns(
            len(self.ages),
            len(metric.outcomes),
            self._adjusters.columns,
            metric.is_rate,
            rule.pools_open_windows,
        )
        self._pairs = np.array([self.positions(at) for at in range(1, self.samples)]).T
        # History, which comes unasked, must not make the looks rarer.
        named = self.layout.covariates - self._adjusters.history
        self.sums_a_cell = len(replace(self.layout, covariates=named).terms)
        self.most_cohorts = calendar.most_cohorts

    def table(self, stored: StoredCohorts, levels: list[int], most: int) -> CohortTable:
        return CohortTable(stored, self.layout, levels, self.samples, most)

    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        evidence, figures = self._test(samples), samples[0].sums
        if self.layout.covariates:
            evidence.removed = figures[Figure.REMOVED]
            evidence.unbalanced = figures[Figure.UNBALANCED] > 0
        return evidence

    def _test(self, samples: Sequence[Moments]) -> Evidence:
        control, treatment = (means.ArmSums(*s.sums[Figure.N : Figure.SHARED]) for s in samples)
        if self.layout.rate:
            counts = (
                figure for arm in (control, treatment) for figure in (arm.n, arm.n * arm.mean)
            )
            evidence: Evidence = Rates(*counts)
            evidence.ready = np.minimum(control.units, treatment.units) >= self.min_units / 2 - 1e-9
            return evidence
        estimate = means.compare(control, treatment, samples[0].sums[Figure.SHARED])
        arms = [(s.sums[Figure.N], s.sums[Figure.SEEN], s.sums[Figure.CUBES]) for s in samples]
        first, second = (squares / (n - 1) for n, squares, _ in arms)
        estimate = estimate._replace(
            units=estimate.units + 1e-9, unit_variances=(first, second), arms=tuple(arms)
        )
        return self._of_two_means(estimate)

    def count(self, sample: Sample) -> int:
        return int(sample[Figure.UNITS])

    def size(self, sample: Moments) -> Floats:
        return np.asarray(np.nan_to_num(sample.sums[Figure.WORTH]))

    def span(self, sample: Sample) -> float | None:
        return None if np.isnan(sample[Figure.SPAN]) else sample[Figure.SPAN]

    def closed_only(self, sample: Sample) -> bool:
        return bool(sample[Figure.CLOSED_ONLY])

    def lacking(self, samples: Sequence[Sample]) -> str | None:
        if all(sample[Figure.CARRIERS] >= self.min_units for sample in samples):
            return None
        if self.metric.window == "none":
            return "more units of each variant that were exposed at about the same time"
        days = f", {self.metric.window_end / DAY:.3g} days after exposure"
        return "more units of each variant whose windows have ended" + days * bool(
            self.metric.delay
        )

    @np.errstate(all="ignore")
    def summarise(self, table: CohortTable, moment: Moment, unlike: Bools, latch: bool) -> Floats:
        """The figures by arm, group, treatment and look.

        A treatment uses closed windows alone if its timing is `unlike` the control's or, with
        `latch`, from the look at which it is found to be.
        """
        figures, timing = self._figures(table, moment)
        if self.layout.stages > 1:
            limit = chdtri(self.layout.stages - 1, self._calendar.unlike_timing_alpha)
            found = (timing[0, 0] > limit) & latch
            closed_only = np.logical_or.accumulate(found, axis=-1) | unlike[:, None]
            if closed_only.any():
                closed = moment._replace(finished=moment.finished[[-1] * self.layout.stages])
                figures = np.where(closed_only, self._figures(table, closed)[0], figures)
            figures[Figure.CLOSED_ONLY] = closed_only
        return figures

    def _figures(self, table: CohortTable, moment: Moment) -> tuple[Floats, Floats]:
        calendar, finished = self._calendar, moment.finished[:, :, None, None, None]
        periods = table.starts // calendar.period
        slots = np.where(table.starts == UNTIMED, -1, periods % (WEEK // calendar.period))
        counts = moment.sums[0][:, :, self._pairs].swapaxes(1, 2) * finished
        weights = [cohorts.unit_weights(n, periods, slots, calendar.pooled_units) for n in counts]
        figures = np.zeros((self.figures, *counts.shape[2:]))
        figures[Figure.UNITS] = counts[0].sum(axis=0)
        known, timing = self._estimate(figures, table, moment, counts, weights)

        # Segments share the fraction and the span of all units.
        everyone = moment.sums[0, :, 0].sum(axis=1)
        begun, closed = ((everyone * moment.finished[at]).sum(axis=0) for at in (0, -1))
        figures[Figure.ALL_UNITS] = begun
        figures[Figure.FRACTION] = self._fraction(
            np.nan_to_num(figures[Figure.WORTH, :, 0]), closed
        )
        stage = (np.nan_to_num(known) < calendar.known_share).sum(axis=0)
        spanning = np.take_along_axis(counts[:, :, :, 0].sum(axis=2), stage[None, None], 0)[0]
        figures[Figure.SPAN] = self._span(spanning, table, moment)
        return figures, timing

    def _estimate(
        self,
        figures: Floats,
        table: CohortTable,
        moment: Moment,
        counts: Floats,
        weights: list[Floats],
    ) -> tuple[Floats, Floats]:
        """Fills in the arms' figures. Returns the share that is known by each stage but the last,
        and the test of the variants' timing."""
        finished = moment.finished[:, :, None, None, None]
        sums = moment.sums[:, :, :, self._pairs].swapaxes(2, 3)
        shift = table.shift[:, :, self._pairs].swapaxes(1, 2)[..., None]
        data = sums, shift, list(finished.astype(np.float64)), weights
        staged = Staged(self.layout.plain, *data)
        figures[Figure.N : Figure.UNITS] = staged.equivalent
        figures[Figure.WORTH] = staged.equivalent.n
        if table.has_covariates:
            full, history = Staged(self.layout, *data), self._adjusters.history
            fit = adjust(staged, full, history, keeps_width=self._keeps_width)
            figures[Figure.N : Figure.UNITS] = fit.arms
            figures[Figure.REMOVED], figures[Figure.UNBALANCED] = fit.removed, fit.unbalanced
            # A plan that counts on no gain has its looks where it would without covariates.
            if self.metric.correlation:
                figures[Figure.WORTH] = fit.worth
        if len(counts) > 1:
            return staged.known[:-1, 0, 0], staged.timing
        return (np.zeros((0, *counts.shape[-2:])),) * 2

    def _fraction(self, n: Floats, closed: Floats) -> Floats:
        """The share of the planned information. The planned sample, once closed, counts in full."""
        planned = np.array([[self.planned(at)] for at in range(1, self.samples)])
        information = n[0] * n[1] / np.maximum(n[0] + n[1], 1) / planned
        promised = np.minimum(closed / self._size, information / self._calendar.least_information)
        return np.asarray(np.maximum(information, promised))

    def _span(self, counts: Floats, table: CohortTable, moment: Moment) -> Floats:
        timed = counts * (table.starts != UNTIMED)[:, None, None]
        first, last, calendar = moment.first[:, None], moment.last[:, None], self._calendar
        span = cohorts.span(timed, first, last, calendar.strays, calendar.longest_pause)
        ramping = cohorts.ramping(timed, table.starts, WEEK, calendar.period)
        span = np.where(ramping, np.minimum(span, WEEK - calendar.period), span)
        return np.where(2 * timed.sum(axis=0) < counts.sum(axis=0), np.nan, span)
